# Differential privacy for each of 3,000 clients, with the noise calibrated to three budgets.
data: {name: fashion-mnist, partition: iid}
model: logistic
train: {lr: 0.1, batch_size: 10}
strategy: {name: fedavg, selection: poisson, fraction: 0.05}
privacy: {level: client, clip: 0.5, delta: 1e-5}
devices: {count: 3000}
evaluate: {every_rounds: 10, per_label: 200}
stop: {rounds: 100}
sweep:
  privacy.epsilon: [0.5, 2, 8]
