# FedAvg over 100 clients whose data differs widely in amount and in labels. All of them train in
# every round, so a GPU has many steps to batch. gpu-check times this job.
data:
  name: fashion-mnist
  partition:
    kind: dirichlet
    alpha: 0.3
    min_examples: 10
model: 2nn
train:
  optimizer: sgd
  lr: 0.05
  batch_size: 32
  epochs: 1
strategy: fedavg
devices: {count: 100}
contacts: star
stop: {rounds: 3}
