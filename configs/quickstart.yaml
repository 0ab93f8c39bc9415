# Twenty people walk around a square for three hours. Each phone holds pictures of only three of the
# ten kinds of clothing but wants to recognise them all. The links are slow, and four phones in five
# have the power to train only half of the network's width for another.
#
#   local     trains alone.
#   gossip    swaps whole models with a passer-by, and keeps their mean. It runs twice: with
#             32 bits for each weight, and with 8.
#   baseline  asks a passer-by for a gradient of its whole model, if power and time allow.
#   DROppCL   asks for a gradient of a narrower model, in as many bits as the contact has time for.
data:
  name: fashion-mnist
  partition: {kind: labels, labels: 3, examples: 120}
model: {name: layers, layers: [{dense: 64}, relu], sizes: 4}
train: {optimizer: adam, lr: 0.002, batch_size: 32}
devices:
  count: 20
  size: 4
  power: {cycle: [4, 2, 2, 2, 2]}
  step_time: 200ms
contacts: {kind: levy-walk, area: [200m, 200m], range: 30m}
network: {bandwidth: 50kbps, latency: 10ms}
evaluate: {every: 10min, examples: 1000}
stop: {time: 3h}
sweep:
  strategy: [local, gossip, {name: gossip, uplink: {name: uniform, bits: 8}}, baseline, DROppCL]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
