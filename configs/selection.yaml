# Five ways to choose 10 of 100 clients, whose data and speeds differ widely.
data: {name: fashion-mnist, partition: {kind: dirichlet, alpha: 0.3, min_examples: 10}}
model: logistic
train: {lr: 0.05, batch_size: 32, steps: 20}
strategy: {name: fedavg, fraction: 0.1}
devices: {count: 100, step_time: {lognormal: [50ms, 1]}}
network: {bandwidth: 5Mbps, latency: 20ms}
evaluate: {every_rounds: 5, per_label: 200}
stop: {rounds: 60}
sweep:
  strategy.selection: [uniform, poisson, by-examples, power-of-choice, oort]
