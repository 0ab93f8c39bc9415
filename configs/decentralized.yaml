# 32 devices with two shards each. Most are on a random graph of degree 4. As in their papers,
# epidemic draws its peers from all devices, and one push-sum follows the exponential graph.
data: {name: fashion-mnist, partition: shards}
model: logistic
train: {lr: 0.05, batch_size: 32}
devices: {count: 32, step_time: {lognormal: [50ms, 0.5]}}
network: {bandwidth: 10Mbps, latency: 5ms}
evaluate: {every_rounds: 25, per_label: 100}
stop: {rounds: 300}
sweep:
  together:
    - {strategy: d-psgd, contacts: regular}
    - {strategy: ad-psgd, contacts: regular}
    - {strategy: push-sum, contacts: regular}
    - {strategy: push-sum, contacts: exponential}
    - {strategy: {name: epidemic, fanout: 4}, contacts: complete}
    - {strategy: {name: choco-sgd, gamma: 0.3, uplink: {name: top-k, share: 0.1}}, contacts: regular}
