# Federated averaging over 100 clients, with the two-layer network of McMahan et al. (2017).
# tools/benchmark times this job against a plain PyTorch loop.
data: {name: fashion-mnist, partition: iid}
model: 2nn
train:
  optimizer: sgd
  lr: 0.05
  batch_size: 10
  epochs: 1
strategy:
  name: fedavg
  clients_per_round: 10
devices: {count: 100}
contacts: star
evaluate: {every_rounds: 1}
stop: {rounds: 20}
