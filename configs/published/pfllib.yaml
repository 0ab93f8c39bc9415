# The Fashion-MNIST column of Zhang et al., PFLlib, JMLR 2025, under Dirichlet(0.1) label skew.
# `tools/validate pfllib` puts all 70,000 images in one file, and sets data.path to it. No image is
# left for a common test set, so only the personal scores mean anything.
data:
  format: npz
  path: pfllib.npz
  partition: {kind: dirichlet, alpha: 0.1, min_examples: 40}
  normalize: {mean: 0.5, std: 0.5}
  local_test: 0.25
model:
  name: layers
  layers: [{conv: 32, kernel: 5}, relu, max_pool, {conv: 64, kernel: 5}, relu, max_pool, {dense: 512}, relu]
train: {lr: 0.005, batch_size: 10}
devices: {count: 20}
evaluate: {every_rounds: 1, metric: personal_accuracy}
stop: {rounds: 2000}
sweep:
  strategy:
    - fedavg
    - per-fedavg
    - {name: pfedme, lambda: 15, inner_lr: 0.01, beta: 1}
    - ditto
    - fedper
    - {name: fedrep, head_epochs: 1}
