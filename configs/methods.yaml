# Methods that change the loss, or send something other than weights, on one small world.
# The examples of data.public are those on which feddf and fedmd distil.
data: {name: fashion-mnist, partition: {kind: iid, examples: 1024}, public: 0.02}
model: 2nn
train: {lr: 0.05, batch_size: 32}
devices: {count: 10}
stop: {rounds: 20}
sweep:
  strategy: [fedavg, moon, feddyn, fedsam, fedlc, fedproto, feddf, fedmd, split-learning]
