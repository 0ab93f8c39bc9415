# What secure aggregation costs, and how it fares as clients drop out.
data: {name: fashion-mnist, partition: {kind: iid, examples: 200}}
model: logistic
train: {lr: 0.1, batch_size: 20}
strategy: {name: fedavg, clients_per_round: 20}
devices: {count: 100, step_time: {lognormal: [200ms, 0.5]}}
availability: {kind: on-off, mean_on: 1min, mean_off: 20s}
network: {bandwidth: 1Mbps, latency: 50ms}
evaluate: {every_rounds: 2, per_label: 200}
stop: {rounds: 30}
sweep:
  strategy.secure_aggregation: [false, {neighbours: 8, threshold: 5}, {neighbours: 8, threshold: 8}]
