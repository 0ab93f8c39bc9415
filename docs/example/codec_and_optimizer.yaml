data: {name: synthetic, partition: iid}
model: 2nn
train: {optimizer: lion, lr: 0.001, batch_size: 20}
devices: {count: 10}
strategy: {name: fedavg}
stop: {rounds: 5}
sweep:
  strategy.uplink: [float32, block-int8]
