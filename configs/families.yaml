# Federated, gossip and opportunistic learning on the same data, device speeds and bandwidth.
data:
  name: fashion-mnist
  partition: {kind: labels, labels: 4, examples: 200}
model: logistic
train: {lr: 0.05, batch_size: 50}
devices: {count: 30, step_time: {lognormal: [500ms, 0.4]}}
contacts: {kind: levy-walk, area: [200m, 200m], range: 30m}
network: {bandwidth: 200kbps, latency: 10ms}
evaluate: {every: 1min, per_label: 100}
stop: {time: 30min}
sweep:
  together:
    - {strategy: central, contacts: star}
    - {strategy: {name: fedavg, clients_per_round: 10}, contacts: star}
    - {strategy: fedbuff, contacts: star}
    - {strategy: d-psgd, contacts: regular}
    - {strategy: {name: gossip, exchanges: 3}}
    - {strategy: {name: opportunistic, exchanges: 3}}
    - {strategy: {name: local, exchanges: 3}}
  seed: [0, 1, 2]
