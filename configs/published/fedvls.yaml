# The MNIST columns of Table 1 of Guo et al., Exploring vacant classes in label-skewed federated
# learning, AAAI 2025. The authors pool all 70,000 images and test on a quarter of them, so
# `tools/validate fedvls` writes such a file, and sets data.path to it.
data:
  format: npz
  path: fedvls.npz
  partition: {kind: dirichlet, alpha: 0.5, min_examples: 10}
  normalize: {mean: 0.5, std: 0.5}
model: 2nn
train: {lr: 0.01, momentum: 0.9, l2: 1e-5, batch_size: 64, epochs: 5}
devices: {count: 10}
evaluate: {every_rounds: 1}
stop: {rounds: 50}
sweep:
  data.partition.alpha: [0.5, 0.1]
  strategy:
    - fedavg
    - {name: moon, mu: 0.01, temperature: 0.5}
    - {name: fedlc, tau: 0.5}
    - {name: fedsam, rho: 0.1}
