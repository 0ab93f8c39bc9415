# A learner holds labels 0 and 1 but wants 0 to 4. The labels of those it meets drift in three
# phases, and half of the peers hold two labels at random.
data: fashion-mnist
model:
  name: 2nn
  pretrain: {examples: 600, epochs: 2, lr: 0.05, batch_size: 50}
train: {optimizer: sgd, lr: 0.02, batch_size: full}
devices:
  - count: 1
    goal: [0, 1, 2, 3, 4]
    partition: {kind: labels, labels: [0, 1], examples: 60}
  - count: 150
    strategy: passive
    partition:
      kind: phases
      phases: [{peers: 50, labels: [2, 3]}, {peers: 50, labels: [3, 4, 5]}, {peers: 50, labels: [4, 5, 6]}]
      examples: 60
      noise: 0.5
contacts: sequence
evaluate:
  every: 5min
  per_label: 100
  groups: {own: [0, 1], wanted: [2, 3, 4]}
sweep:
  strategy:
    - local
    - greedy
    - opportunistic
    - opportunistic (low thres.)
    - opportunistic-weighted
    - gradient replay
    - federated (opportunistic)
