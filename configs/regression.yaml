# Regression: eight clinics of uneven size predict how far diabetes has gone after a year.
# The data is that of Efron, Hastie, Johnstone and Tibshirani (2004).
task: regression
data:
  name: diabetes
  normalize: true
  partition: {kind: quantity, alpha: 2, min_examples: 10}
model: logistic
train: {optimizer: sgd, lr: 0.01, batch_size: 10, epochs: 1}
strategy: fedavg
devices: {count: 8}
evaluate: {every_rounds: 5}
stop: {rounds: 60}
