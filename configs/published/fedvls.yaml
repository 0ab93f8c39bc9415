# The MNIST columns of Table 1 of Guo et al., Exploring vacant classes in label-skewed federated
# learning, AAAI 2025. The authors' code trains on three quarters of all 70,000 images, and scores
# those same images. `tools/validate fedvls-0.5` and `fedvls-0.1` write such a file, with the authors'
# draw of the clients, and set data.path to it. So here `accuracy` is on the training examples, and
# `val_accuracy` is on the last quarter.
data: {format: npz, path: fedvls.npz, partition: natural, normalize: {mean: 0.5, std: 0.5}}
model: 2nn
train: {lr: 0.01, momentum: 0.9, l2: 1e-5, batch_size: 64, epochs: 5, drop_last: true}
devices: {count: 10}
evaluate: {every_rounds: 1}
stop: {rounds: 50}
sweep:
  strategy:
    - fedavg
    - {name: moon, mu: 0.01, temperature: 0.5}
    - {name: fedlc, tau: 0.5}
    - {name: fedsam, rho: 0.1}
