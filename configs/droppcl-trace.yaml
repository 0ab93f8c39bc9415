# The DROppCL study: 45 phones of mixed model size and power help each other over short contacts.
# Walkers stand in for its HYCCUPS trace. With a trace of your own, add
#   --set "contacts={kind: trace, path: FILE, merge: false, when_busy: skip, hold: contact}"
data:
  name: fashion-mnist
  partition: {kind: labels, labels: all, examples: 1000}
model: {name: 2nn, init: glorot}
train: {optimizer: adam, lr: 2e-4, l2: 0.001, batch_size: full}
devices:
  count: 45
  size: {cycle: [10, 10, 8, 6, 4]}
  power: {cycle: [10, 8, 6, 4, 2]}
  step_time: 240ms
contacts:
  kind: levy-walk
  area: [300m, 300m]
  range: 10m
  duration: 6h
  when_busy: skip
  hold: contact
network: {bandwidth: 2Mbps, precision: float64}
evaluate: {every: 1h, per_label: 800, over: all}
sweep:
  strategy: [baseline, quantize, dropout, DROppCL]
