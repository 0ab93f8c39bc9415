data: {name: synthetic, partition: {kind: labels, labels: 2, examples: 60}}
model: 2nn
train: {lr: 0.05, batch_size: 20}
devices: {count: 20, step_time: 50ms}
network: {bandwidth: 10Mbps, latency: 10ms}
strategy: {clients_per_round: 4}
stop: {rounds: 20}
sweep:
  strategy.name: [fedavg, by-loss, private-head, drift]
