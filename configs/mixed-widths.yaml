# Clients of four sizes train one model.
data:
  name: fashion-mnist
  partition: {kind: dirichlet, alpha: 0.3, min_examples: 20}
model: 2nn
train: {lr: 0.05, batch_size: 32}
devices: {count: 100, size: {cycle: [10, 5, 3, 1]}}
evaluate: {every_rounds: 2, per_label: 200}
stop: {rounds: 30}
sweep:
  strategy:
    - heterofl
    - fedrolex
    - federated-dropout
  strategy.clients_per_round: [10]
