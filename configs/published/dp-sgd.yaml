# DP-SGD with the small CNN of Tramer and Boneh, Differentially private learning needs better
# features (or much more data), ICLR 2021. The 1,172 steps are 40 epochs at the expected batch size.
data: fashion-mnist
model:
  name: layers
  layers:
    - {conv: 16, kernel: 8, stride: 2, padding: 2}
    - tanh
    - {max_pool: 2, stride: 1}
    - {conv: 32, kernel: 4, stride: 2}
    - tanh
    - {max_pool: 2, stride: 1}
    - {dense: 32}
    - tanh
train: {lr: 4, momentum: 0.9, batch_size: 2048, steps: 293}
privacy: {level: example, clip: 0.1, noise: 2.15, delta: 1e-5}
strategy: central
devices: {count: 1}
evaluate: {every_rounds: 1}
stop: {rounds: 4}
