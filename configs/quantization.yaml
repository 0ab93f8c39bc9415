# A learner meets peers whose links allow from 2 to 64 bits a number.
data:
  name: fashion-mnist
  partition: {kind: labels, labels: all, examples: 50}
model: {name: 2nn, init: glorot}
train: {optimizer: adam, lr: 0.001, l2: 0.001, batch_size: full}
devices:
  - count: 1
    partition: {kind: labels, labels: [0, 1], examples: 50}
  - count: 30
    strategy: passive
    power: {cycle: [10, 8, 6, 4, 2]}
    max_bits: {cycle: [64, 32, 16, 8, 4, 2]}
contacts: {kind: sequence, learner: 0, duration: 1min, repeat: 6}
network: {precision: float64}
evaluate: {every: 10min, per_label: 100}
sweep:
  strategy:
    - No Q
    - Q. grad
    - mixed Q. grad
    - Q. params
    - Q. grad & params
    - Q. Net
