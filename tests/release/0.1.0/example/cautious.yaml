data: {name: synthetic, partition: {kind: labels, labels: 3, examples: 60}}
model: logistic
train: {lr: 0.1}
devices: {count: 20}
contacts: random-pairs
stop: {time: 30min}
sweep:
  strategy: [gossip, cautious, {name: cautious, limit: 10}]
