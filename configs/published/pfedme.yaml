# Table 1 of Dinh, Tran and Nguyen, Personalized federated learning with Moreau envelopes, NeurIPS
# 2020, on Synthetic(0.5, 0.5). `tools/validate pfedme` draws the data, and sets data.path to it.
data: {format: npz, path: pfedme.npz, partition: natural, local_test: 0.25}
train: {batch_size: 20, steps: 20}
evaluate: {every_rounds: 1, metric: personal_accuracy}
stop: {rounds: 600}
sweep:
  together:
    - model: logistic
      train.lr: 0.02
      strategy: {name: fedavg, clients_per_round: 10}
    - model: logistic
      train.lr: 0.002
      strategy: {name: per-fedavg, clients_per_round: 10, inner_lr: 0.02, variant: both-steps}
    - model: logistic
      train.lr: 0.01
      strategy: {name: pfedme, clients_per_round: 10, lambda: 20}
    - model: {name: layers, layers: [{dense: 20}, relu]}
      train.lr: 0.03
      strategy: {name: fedavg, clients_per_round: 10}
    - model: {name: layers, layers: [{dense: 20}, relu]}
      train.lr: 0.001
      strategy: {name: per-fedavg, clients_per_round: 10, inner_lr: 0.01, variant: both-steps}
    - model: {name: layers, layers: [{dense: 20}, relu]}
      train.lr: 0.01
      strategy: {name: pfedme, clients_per_round: 10, lambda: 30}
    # The table's Per-FedAvg kept both steps. These two are the method as its own paper defines it.
    - model: logistic
      train.lr: 0.002
      strategy: {name: per-fedavg, clients_per_round: 10, inner_lr: 0.02}
    - model: {name: layers, layers: [{dense: 20}, relu]}
      train.lr: 0.001
      strategy: {name: per-fedavg, clients_per_round: 10, inner_lr: 0.01}
