# Table III(c) of Cao, Fang, Liu and Gong, FLTrust, NDSS 2021: robust aggregators on Fashion-MNIST,
# with no attack and with a fifth of the clients flipping their labels. The authors' code sums the
# loss over a batch, so their rate of 0.006 is 0.192 on the mean of 32.
data: {name: fashion-mnist, partition: {kind: label-bias, bias: 0.5}}
model:
  name: layers
  layers: [{conv: 30}, relu, max_pool, {conv: 50}, relu, max_pool, {dense: 100}, relu]
train: {lr: 0.192, batch_size: 32}
strategy: federated
devices: {count: 100}
faults: {kind: flip-labels}
evaluate: {every_rounds: 50}
stop: {rounds: 2500}
sweep:
  strategy.aggregator: [mean, median, krum]
  faults.share: [0, 0.2]
