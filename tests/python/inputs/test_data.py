"""Data that NumPy and SciPy wrote must give the loss that NumPy works out from the same arrays."""

import gzip
import io
import json
import resource
import shutil
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.special
from conftest import rows, sample
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
ONE_ROUND = {
    "model": "logistic",
    "strategy": "fedavg",
    "devices": {"count": 2},
    "stop": {"rounds": 1},
    "output": {"models": True},
    "runtime": {"dtype": "float64"},
}


def images(*shape):
    return RANDOM.integers(0, 256, shape, dtype=np.uint8)


def loss(path, x, y):
    weights = load_file(path)
    logits = x.reshape(len(y), -1) @ weights["0.weight"].T + weights["0.bias"]
    return -scipy.special.log_softmax(logits, 1)[np.arange(len(y)), y].mean()


def expect(starling, data, x, y):
    summary = starling.run(data=data, **ONE_ROUND)
    assert float(summary["loss"]) == pytest.approx(loss(starling.saved("server"), x, y), abs=1e-6)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_idx_and_emnist(starling, tmp_path):
    x, y = images(12, 5, 7), np.arange(12, dtype=np.uint8) % 3
    (tmp_path / "own").mkdir()
    with zipfile.ZipFile(tmp_path / "gzip.zip", "w") as archive:
        for mnist, emnist in (("train", "train"), ("t10k", "test")):
            (tmp_path / f"own/{mnist}-images.idx3-ubyte").write_bytes(idx(x))
            (tmp_path / f"own/{mnist}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(y)))
            stem = f"gzip/emnist-letters-{emnist}"
            archive.writestr(f"{stem}-images-idx3-ubyte.gz", gzip.compress(idx(x.swapaxes(1, 2))))
            archive.writestr(f"{stem}-labels-idx1-ubyte.gz", gzip.compress(idx(y + 1)))
    expect(starling, {"format": "idx", "path": "own"}, x / 255, y)
    expect(starling, {"name": "mnist", "path": "own"}, x / 255, y)
    expect(starling, {"name": "emnist", "split": "letters", "path": "gzip.zip"}, x / 255, y)


@pytest.mark.parametrize(
    ("data", "files", "columns"),
    [
        ({"name": "cifar-10"}, ["data_batch_1", "data_batch_2", "test_batch"], [0]),
        ({"name": "cifar-100"}, ["train", "test"], [0, 1]),
        ({"name": "cifar-100", "labels": "coarse"}, ["train", "test"], [1, 0]),
    ],
)
def test_cifar(starling, tmp_path, data, files, columns):
    x, y = images(8, 3, 32, 32), images(8, 2) % 10
    records = np.hstack([y[:, : len(columns)], x.reshape(8, -1)]).tobytes()
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        for name in files:
            member = tarfile.TarInfo(f"cifar-binary/{name}.bin")
            member.size = len(records)
            archive.addfile(member, io.BytesIO(records))
    expect(starling, {**data, "path": "cifar.tar.gz"}, x / 255, y[:, columns[-1]])


def write_svhn(folder, x, y, compressed):
    for part in ("train", "test"):
        arrays = {
            "X": x.transpose(2, 3, 1, 0),
            "y": np.where(y == 0, 10, y).astype(np.uint8)[:, None],
        }
        scipy.io.savemat(folder / f"{part}_32x32.mat", arrays, do_compression=compressed)


@pytest.mark.parametrize("compressed", [False, True])
def test_svhn_with_normalized_channels(starling, tmp_path, compressed):
    x, y = images(10, 3, 6, 4), np.arange(10)
    write_svhn(tmp_path, x, y, compressed)
    standard = (x - x.mean((0, 2, 3), keepdims=True)) / x.std((0, 2, 3), keepdims=True)
    expect(starling, {"name": "svhn", "path": ".", "normalize": True}, standard, y)


def test_npz_in_any_order_type_and_layout(starling, tmp_path):
    x, y = images(9, 3, 5, 6), np.arange(9) % 3
    forms = [
        (x, y),
        (x.transpose(0, 2, 3, 1), y[:, None] + 0.0),
        (np.asfortranarray(x), np.array(["ant", "bee", "émeu"] * 2 + ["ant", "bee", "e\u0301meu"])),
        ((x / 255).astype(">f4"), y.astype(">i2")),
    ]
    for save, (features, labels) in zip([np.savez, np.savez_compressed] * 2, forms, strict=True):
        save(tmp_path / "a.npz", X_train=features, y_train=labels, X_test=features, y_test=labels)
        expect(starling, {"format": "npz", "path": "a.npz"}, x / 255, y)


def test_natural_users_are_scored_on_their_own_test_data(starling, tmp_path):
    x, y = RANDOM.normal(size=(2, 3, 4, 5)).astype(np.float32), RANDOM.integers(0, 3, (2, 3, 4))
    for split, part in enumerate(("train", "test")):
        users = {
            f"u{user}": {"x": x[split, user].tolist(), "y": (y[split, user] + 0.0).tolist()}
            for user in (2, 0, 1)
        }
        (tmp_path / "leaf" / part).mkdir(parents=True)
        (tmp_path / "leaf" / part / "all.json").write_text(
            json.dumps({"users": list(users), "user_data": users})
        )
    data = {"format": "leaf", "path": "leaf", "partition": "natural"}
    starling.run(**{**ONE_ROUND, "data": data, "strategy": "local", "devices": {"step_time": 0}})
    for row in rows(tmp_path / "out/devices.csv")[-3:]:
        user = int(row["device"])
        assert float(row["personal_loss"]) == pytest.approx(
            loss(starling.saved(user), x[1, user], y[1, user])
        )


def test_the_leaf_sample(starling):
    data = {
        "format": "leaf",
        "path": str(sample("leaf/synthetic_1_1_test.json.gz")),
        "partition": "natural",
    }
    said = starling(
        "check", starling.config(data=data, strategy="fedavg", stop={"rounds": 1})
    ).stdout
    assert "30 devices" in said and "1084 examples" in said


def test_labels_that_look_alike_are_pointed_out(starling, tmp_path):
    config = starling.config(data={"format": "csv", "path": "t.csv"}, **ONE_ROUND)
    for name, warns in (("ann.", True), ("anne", False)):
        (tmp_path / "t.csv").write_text("x,label\n" + f"0.5,ann\n0.7,{name}\n" * 5)
        assert ("look alike" in starling("check", config).stderr) == warns


def test_tables_however_they_were_saved(starling, tmp_path):
    x, y = RANDOM.normal(size=(12, 2)).round(3), np.arange(12) % 2
    frame = pd.DataFrame(
        {"height (m)": x[:, 0], "Label": np.array(["no", "yes, sir"])[y], "age": x[:, 1]}
    )
    frame[["age", "Label", "height (m)"]].to_csv(tmp_path / "test.csv", index=False)
    for options in (
        {},
        {"sep": ";", "decimal": ",", "lineterminator": "\r\n", "encoding": "utf-8-sig"},
        {"sep": "\t", "encoding": "utf-16", "index": False},
    ):
        frame.to_csv(tmp_path / "train.csv", **options)
        expect(starling, {"format": "csv", "path": "train.csv", "test_path": "test.csv"}, x, y)


@pytest.mark.parametrize(
    "form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT, None]
)
def test_an_archive_keeps_files_with_long_or_accented_paths(starling, tmp_path, form):
    folder = tmp_path / "users" / ("n" * 99)
    folder.mkdir(parents=True)
    for name in ("ann", "bob", "zoë"):
        (folder / f"{name}.csv").write_text("x,label\n" + "0.5,0\n0.7,1\n" * 5)
    (folder / "twin.csv").hardlink_to(folder / "ann.csv")
    archive = tmp_path / "archive"
    if form is None:
        Path(shutil.make_archive(archive, "zip", tmp_path / "users")).rename(archive)
    else:
        if form == tarfile.USTAR_FORMAT:  # It cannot name so long a link's target.
            (folder / "twin.csv").unlink()
            shutil.copy(folder / "ann.csv", folder / "twin.csv")
        with tarfile.open(archive, "w", format=form) as packed:
            packed.add(folder, folder.name)
    data = {"format": "csv", "path": "archive", "partition": "natural"}
    config = starling.config(data=data, model="logistic", strategy="fedavg", stop={"rounds": 1})
    assert "(32 training, 8 test)" in starling("check", config).stdout

    whole = archive.read_bytes().rstrip(b"\0")
    for kept in (len(whole) - 40, len(whole) + -len(whole) % 512 if form is not None else 200):
        archive.write_bytes(whole.ljust(kept, b"\0")[:kept])
        assert "cut short" in starling("check", config, status=2).stderr


def test_windows_stay_within_a_device_and_tests_share_no_row_with_training(starling, tmp_path):
    x, y = RANDOM.normal(size=(20, 2, 3)).round(3), RANDOM.integers(0, 2, (20, 2))
    table = np.dstack([x, np.tile([7, 9], (20, 1)), 406516 * y]).reshape(40, 5)
    np.savetxt(tmp_path / "stream.dat", table)
    data = {
        "format": "csv",
        "path": "stream.dat",
        "label": 5,
        "device": 4,
        "features": ["1-3"],
        "window": 4,
        "stride": 2,
    }
    ends = [(end, user) for end in (18, 20) for user in (0, 1)]
    expect(
        starling,
        data,
        np.array([x[end - 4 : end, user] for end, user in ends]),
        np.array([y[end - 1, user] for end, user in ends]),
    )
    assert "(12 training, 4 test)" in starling("check", "test.yaml").stdout


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))


def test_cut_files_and_lying_headers_are_refused_in_little_memory(starling, tmp_path):
    def refused(data, cause):
        assert (
            cause
            in starling(
                "check", starling.config(data=data, **ONE_ROUND), status=2, preexec_fn=cap_memory
            ).stderr
        )

    for name in ("train-images-idx3", "train-labels-idx1"):
        (tmp_path / name).write_bytes(b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3)
    refused({"format": "idx", "path": "."}, "header claims")

    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, io.BytesIO() as header:
        np.lib.format.write_array_header_1_0(
            header, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 99)}
        )
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, header.getvalue() + bytes(64))
    refused({"format": "npz", "path": "a.npz"}, "header claims")
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:-30])
    refused({"format": "npz", "path": "a.npz"}, "cut short")
    np.savez(tmp_path / "a.npz", x=np.array([{}, {}]), y=[0, 1])
    refused({"format": "npz", "path": "a.npz"}, "pickled")
    np.savez(tmp_path / "a.npz", x=np.eye(2), y=["cat", "nan"])
    refused({"format": "npz", "path": "a.npz"}, "example 1 has 'nan'")

    write_svhn(tmp_path, images(10, 3, 6, 4), np.arange(10), compressed=False)
    whole = (tmp_path / "train_32x32.mat").read_bytes()
    (tmp_path / "train_32x32.mat").write_bytes(whole[:-300])
    refused({"name": "svhn", "path": "."}, "cut short")
    for height in (7, 2**31 - 1):
        lie = whole.replace(struct.pack("<4i", 6, 4, 3, 10), struct.pack("<4i", height, 4, 3, 10))
        (tmp_path / "train_32x32.mat").write_bytes(lie)
        refused({"name": "svhn", "path": "."}, "train_32x32.mat")

    (tmp_path / "deep.json").write_text("[" * 10**6)
    refused({"format": "leaf", "path": "deep.json"}, "not LEAF")
