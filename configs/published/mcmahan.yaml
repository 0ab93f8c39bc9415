# The 2NN rows of Table 1 of McMahan et al., Communication-efficient learning of deep networks from
# decentralized data, AISTATS 2017: the rounds to 97%, at the best rate of a grid.
data: {name: mnist, partition: iid}
model: 2nn
train: {epochs: 1}
strategy: {name: fedavg, clients_per_round: 10}
devices: {count: 100}
evaluate: {every_rounds: 1}
stop: {accuracy: 0.97, rounds: 2000}
sweep:
  data.partition: [iid, {kind: shards, per_device: 2}]
  train:
    - {batch_size: 10, lr: 0.046}
    - {batch_size: 10, lr: 0.1}
    - {batch_size: 10, lr: 0.215}
    - {batch_size: 10, lr: 0.464}
    - {batch_size: full, lr: 0.215}
    - {batch_size: full, lr: 0.316}
    - {batch_size: full, lr: 0.464}
    - {batch_size: full, lr: 0.681}
