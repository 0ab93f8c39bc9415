# Each client sees mostly a few labels, and is scored on a quarter of its own examples.
data: {name: fashion-mnist, partition: {kind: labels, labels: 3, examples: 200}, local_test: 0.25}
model: {name: layers, layers: [{dense: 64}, batch_norm, relu]}
train: {lr: 0.02, batch_size: 15}
devices: {count: 30, step_time: {lognormal: [20ms, 0.5]}}
network: {bandwidth: 10Mbps, latency: 20ms}
evaluate: {every_rounds: 2, per_label: 100}
stop: {rounds: 20}
sweep:
  strategy: [fedavg, ditto, pfedme, per-fedavg, fedper, fedrep, fedbn]
