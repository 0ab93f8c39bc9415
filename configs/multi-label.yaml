# Multi-label: ten labs predict which of 14 functions each gene of yeast has.
# The data is that of Elisseeff and Weston (2001).
task: multi-label
data: {name: yeast, normalize: true, partition: iid}
model: 2nn
train: {optimizer: sgd, lr: 0.3, batch_size: 16, epochs: 1}
strategy: fedavg
devices: {count: 10}
evaluate: {every_rounds: 5}
stop: {rounds: 30}
