data:
  name: synthetic
  features: 3
  classes: 3
  examples: 60
  test_examples: 12
  validation: 0.2
  partition: dirichlet
model: {name: layers, layers: [{dense: 4}, batch_norm, relu], sizes: 2}
train: {lr: 0.1, batch_size: 4}
devices: {count: 3, power: {cycle: [2, 1]}, step_time: 1s, compute_watts: 1W}
network: {bandwidth: 10kbps, loss: 0.1, precision: float64}
evaluate: {every: 15s, groups: {all: [0, 1, 2]}}
stop: {time: 30s}
runtime: {dtype: float64}
output: {models: true, transfers: true, partition: true}
sweep:
  together:
    - {strategy: {name: fedavg, uplink: qsgd}, contacts: star}
    - {strategy: d-psgd, contacts: ring}
    - {strategy: DROppCL, contacts: {kind: random-pairs, every: 5s}}
