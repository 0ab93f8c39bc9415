# One learner meets 30 peers of mixed power and link quality, six times each.
# tools/validate runs this, and sets the results beside the swarm simulator's.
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
evaluate: {per_label: 800}
sweep:
  together:
    - {strategy: local, train.l2: 0.01}
    - {strategy: greedy, train.l2: 0.01}
    - {strategy: hetero, train.l2: 0.01}
    - {strategy: no dropout, train.l2: 0.01}
    - {strategy: {name: mixed dropout, min_size: 3}, train.l2: 0}
    - {strategy: {name: momentum dropout, min_size: 3}, train.l2: 0.001}
    - {strategy: auto m. dropout, train.l2: 0.001}
    - {strategy: {name: dropout only, sub_size: 5}, train.l2: 0.001}
    - {strategy: No Q, train.l2: 0.01}
    - {strategy: {name: Q. grad, bits: 4}, train.l2: 0.01}
    - {strategy: {name: mixed Q. grad, min_bits: 4}, train.l2: 0.01}
    - {strategy: {name: c_DROppCL, min_size: 3, min_bits: 8}, train.l2: 0.001}
    - {strategy: {name: c_only quant, min_bits: 8}, train.l2: 0.001}
    - {strategy: no dropout nor Q., train.l2: 0.001}
  seed: [0, 1, 2, 3, 4]
