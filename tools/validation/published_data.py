"""Writes the data that some published tables need."""

import gzip
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Images = tuple[NDArray[np.uint8], NDArray[np.uint8]]
"""Pixels and labels."""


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


def fetched(name: str, starling: str, cache: Path) -> Path:
    """The folder of a named data set."""
    config = Path(__file__).resolve().parents[2] / "configs" / "fedavg.yaml"
    command = [starling, "check", str(config), "--set", f"data.name={name}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return cache / "data" / name


def all_images(folder: Path) -> Images:
    """The training and the test images of MNIST or Fashion-MNIST together."""

    def content(name: str) -> bytes:
        plain, packed = folder / name, folder / f"{name}.gz"
        return plain.read_bytes() if plain.exists() else gzip.decompress(packed.read_bytes())

    def read(kind: str, header_bytes: int) -> NDArray[np.uint8]:
        files = [content(f"{split}-{kind}-ubyte") for split in ("train", "t10k")]
        return np.concatenate(
            [np.frombuffer(file, np.uint8, offset=header_bytes) for file in files]
        )

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def write_all_for_training(path: Path, images: Images) -> None:
    """A run needs a test set, so ten of them repeat there."""
    x, y = images
    firsts = np.unique(y, return_index=True)[1]
    np.savez(path, x_train=x, y_train=y, x_test=x[firsts], y_test=y[firsts])


def write_fedvls_split(path: Path, images: Images, alpha: float) -> None:
    """The figures depend on the draw, so it is the authors': NumPy's, seed 1.

    The training examples are also the test set, and the other quarter is the validation set.
    """
    clients, fewest = 10, 256
    (x, y), random = images, np.random.RandomState(1)
    held, own = np.split(random.permutation(len(y)), [len(y) // 4])
    sizes, users = np.zeros(clients), np.zeros(len(own), int)
    while sizes.min() < fewest:
        sizes[:] = 0
        for label in np.unique(y):
            random.shuffle(places := np.flatnonzero(y[own] == label))
            # A client that has its even share gets no further labels.
            shares = random.dirichlet(np.full(clients, alpha)) * (sizes < len(own) / clients)
            ends = (np.cumsum(shares / shares.sum()) * len(places)).astype(int)
            users[places] = np.searchsorted(ends[:-1], np.arange(len(places)), side="right")
            sizes += np.bincount(users[places], minlength=clients)
    np.savez(
        path,
        x_train=x[own],
        y_train=y[own],
        users_train=users,
        x_test=x[own],
        y_test=y[own],
        x_val=x[held],
        y_val=y[held],
    )
