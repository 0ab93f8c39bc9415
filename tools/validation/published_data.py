"""Writes the data that two published tables need."""

import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def write_pfedme_synthetic(path: Path) -> None:
    """Synthetic(0.5, 0.5). The figures depend on the draw, so it is the authors': NumPy's, seed 0.

    The test set is a further draw from the same clients, a quarter as large.
    """
    clients, features, classes = 100, 60, 10
    random = np.random.RandomState(0)
    sizes = 5 * (random.lognormal(4, 2, clients).astype(int) + 50)
    weight_means, centre_means = random.normal(0, 0.5, (2, clients))
    centres = random.normal(centre_means[:, None], 1, (clients, features))
    covariance = np.diag(np.arange(1, features + 1) ** -1.2)
    rules, train = [], []
    for mean, centre, size in zip(weight_means, centres, sizes, strict=True):
        rules.append(random.normal(mean, 1, (features + 1, classes)))
        train.append(random.multivariate_normal(centre, covariance, size))
    test = [
        random.multivariate_normal(centre, covariance, size // 4)
        for centre, size in zip(centres, sizes, strict=True)
    ]

    def labels(parts: list[NDArray[np.float64]]) -> NDArray[np.intp]:
        """The last row of a client's rule is its bias."""
        outputs = [x @ rule[:-1] + rule[-1] for x, rule in zip(parts, rules, strict=True)]
        return np.asarray(np.concatenate(outputs).argmax(1))

    np.savez(
        path,
        x_train=np.concatenate(train).astype(np.float32),
        y_train=labels(train),
        users_train=np.repeat(np.arange(clients), sizes),
        x_test=np.concatenate(test).astype(np.float32),
        y_test=labels(test),
    )


def write_all_of_fashion_mnist(path: Path, starling: str, cache: Path) -> None:
    """All 70,000 images are for training. A run needs a test set, so ten of them repeat there."""
    config = Path(__file__).resolve().parents[2] / "configs" / "fedavg.yaml"
    subprocess.run([starling, "check", config], check=True, stdout=subprocess.DEVNULL)

    def read(kind: str, header_bytes: int) -> NDArray[np.uint8]:
        files = [
            cache / "data" / "fashion-mnist" / f"{split}-{kind}-ubyte"
            for split in ("train", "t10k")
        ]
        return np.concatenate([np.fromfile(file, np.uint8, offset=header_bytes) for file in files])

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    firsts = np.unique(labels, return_index=True)[1]
    np.savez(path, x_train=images, y_train=labels, x_test=images[firsts], y_test=labels[firsts])
