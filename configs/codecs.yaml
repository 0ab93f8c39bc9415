# What compressing FedAvg's uploads saves, and what it costs.
data:
  name: fashion-mnist
  partition: {kind: dirichlet, alpha: 0.3, min_examples: 20}
model: 2nn
train: {lr: 0.05, batch_size: 32}
devices: {count: 100}
strategy: {name: fedavg, clients_per_round: 10}
evaluate: {every_rounds: 2, per_label: 200}
stop: {rounds: 20}
sweep:
  strategy.uplink:
    - float32
    - float16
    - bfloat16
    - {name: uniform, bits: 4, scale: tensor}
    - {name: qsgd, bits: 4}
    - {name: top-k, share: 0.01, error_feedback: true}
    - {name: random-k, share: 0.1}
    - {name: sign, error_feedback: true}
