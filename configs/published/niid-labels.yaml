# FedAvg on the split of NIID-Bench (Li, Diao, Chen and He, ICDE 2022) that gives each client three
# labels. Which labels fall together moves the accuracy by points, so it takes several seeds.
data: {name: fashion-mnist, partition: {kind: label-count, labels: 3}}
model: lenet
train: {optimizer: sgd, lr: 0.01, momentum: 0.9, l2: 1e-5, batch_size: 64, epochs: 10}
strategy: fedavg
devices: {count: 10}
contacts: star
evaluate: {every_rounds: 1}
stop: {rounds: 50}
sweep:
  seed: [0, 1, 2]
