# A fifth of the clients are faulty.
data: {name: fashion-mnist, partition: {kind: iid, examples: 200}}
model: logistic
train: {lr: 0.1, batch_size: 20}
strategy: fedavg
devices: {count: 20}
faults: {share: 0.2, scale: 5}
evaluate: {every_rounds: 2, per_label: 200}
stop: {rounds: 20}
sweep:
  faults.kind: [flip-labels, flip-signs, noise]
  strategy.aggregator: [mean, median, trimmed-mean, krum]
