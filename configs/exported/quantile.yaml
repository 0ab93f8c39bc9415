# A module's own loss: eight clinics learn an upper bound on how far diabetes will have gone.
# Run `python quantile.py` first, which writes quantile.pt2 beside this file.
task: custom
data: {name: diabetes, normalize: true, partition: iid}
model: {name: exported, path: quantile.pt2, one_graph: true}
train: {optimizer: sgd, lr: 0.001, batch_size: 10}
strategy: fedavg
devices: {count: 8}
evaluate: {every_rounds: 5}
stop: {rounds: 60}
