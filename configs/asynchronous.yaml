# Clients differ widely in speed, drop out and come back, and pay for it all from a battery.
data:
  name: fashion-mnist
  partition: {kind: dirichlet, alpha: 0.3, min_examples: 20}
model: logistic
train: {lr: 0.05, batch_size: 32}
devices:
  count: 100
  speed: {lognormal: [10MFLOP/s, 1]}
  uplink: {uniform: [100kbps, 1Mbps]}
  compute_watts: 2W
  send_energy: 1uJ
  battery: 200J
availability: {kind: on-off, mean_on: 5min, mean_off: 2min}
evaluate: {every: 20s, per_label: 200}
stop: {time: 5min}
sweep:
  strategy:
    - {name: fedavg, clients_per_round: 10}
    - {name: fedavg, clients_per_round: 10, over_selection: 0.3}
    - {name: fedavg, clients_per_round: 10, deadline: 4s, partial_work: true}
    - {name: fedasync, concurrency: 10, alpha: 0.3}
    - {name: fedbuff, concurrency: 10, buffer: 5}
