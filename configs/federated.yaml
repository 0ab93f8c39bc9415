# Synchronous algorithms under label skew, with ten of a hundred clients a round.
data:
  name: fashion-mnist
  partition: {kind: dirichlet, alpha: 0.3, min_examples: 20}
model: 2nn
train: {lr: 0.05, batch_size: 32}
devices: {count: 100}
evaluate: {every_rounds: 2, per_label: 200}
stop: {rounds: 30}
sweep:
  strategy:
    - fedavg
    - fedprox
    - scaffold
    - fednova
    - {name: fedavgm, momentum: 0.5}
    - fedadam
    - fedyogi
  strategy.clients_per_round: [10]
