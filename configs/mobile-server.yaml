# Walkers keep to nine home districts, each with its own labels. They gossip, broadcast, or bring
# their steps to a server that walks among them.
data:
  name: fashion-mnist
  partition: {kind: districts, labels: 3, examples: 90}
model: logistic
train: {lr: 0.1, batch_size: 30}
devices: [{count: 1, step_time: 100ms}, {count: 35, step_time: 100ms}]
contacts: {kind: levy-walk, area: [300m, 300m], range: 30m, districts: 9}
network: {bandwidth: 1Mbps, latency: 10ms}
evaluate: {every: 20min, per_label: 100}
stop: {time: 4h}
sweep:
  together:
    - {strategy: gossip}
    - {strategy: {name: b-gossip, updates: 3}}
    - {strategy: fl-client, devices.0.strategy: {name: fl-server, updates: 3}}
