# 32 devices with two shards each, on a random graph of degree 4.
data: {name: fashion-mnist, partition: shards}
model: logistic
train: {lr: 0.05, batch_size: 32}
devices: {count: 32, step_time: {lognormal: [50ms, 0.5]}}
contacts: {kind: regular, degree: 4}
network: {bandwidth: 10Mbps, latency: 5ms}
evaluate: {every_rounds: 25, per_label: 100}
stop: {rounds: 300}
sweep:
  strategy:
    - d-psgd
    - ad-psgd
    - push-sum
    - epidemic
    - {name: choco-sgd, gamma: 0.3, uplink: {name: top-k, share: 0.1}}
