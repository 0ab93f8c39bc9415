# Ten thousand walkers gossip a linear classifier for an hour: about a million contacts.
data:
  name: fashion-mnist
  partition: {kind: labels, labels: 2, examples: 20}
model: logistic
train: {optimizer: sgd, lr: 0.05, batch_size: full}
strategy: gossip
devices: {count: 10000, step_time: 50ms}
contacts: {kind: random-waypoint, area: [3km, 3km], speed: 1.4m/s, pause: 0, range: 10m}
network: {bandwidth: 1Mbps, latency: 10ms}
evaluate: {per_label: 20}
stop: {time: 1h}
