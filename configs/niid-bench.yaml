# Four cells of NIID-Bench (Li, Diao, Chen and He, ICDE 2022): Fashion-MNIST under Dirichlet(0.5)
# label skew. Each is 470,500 steps. docs/validation.md has the results beside the published ones.
data:
  name: fashion-mnist
  partition: {kind: dirichlet, alpha: 0.5, min_examples: 10}
model: lenet
train: {optimizer: sgd, lr: 0.01, momentum: 0.9, l2: 1e-5, batch_size: 64, epochs: 10}
devices: {count: 10}
contacts: star
evaluate: {every_rounds: 1}
stop: {rounds: 50}
sweep:
  strategy: [fedavg, {name: fedprox, mu: 0.01}, scaffold, fednova]
