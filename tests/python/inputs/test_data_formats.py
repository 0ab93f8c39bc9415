"""Python must be able to feed a saved model from data.json alone, and get Starling's score."""

import io
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.special
from conftest import PROGRAM, rows
from PIL import Image, ImageOps
from safetensors.numpy import load_file

RANDOM = np.random.default_rng(0)
JOB = {
    "model": "logistic",
    "strategy": "fedavg",
    "devices": {"count": 2},
    "stop": {"rounds": 2},
    "output": {"models": True},
    "runtime": {"dtype": "float64"},
}


def described(starling):
    (path,) = starling.folder.glob("out/runs/*/data.json")
    return json.loads(path.read_text())


def describe(starling, data, **keys):
    config = starling.config(data=data, **{**JOB, "output": {}, **keys})
    starling("run", config, "--out", "out", "--force", "--no-report", "--dry-run")
    return described(starling)


def refusal(starling, data, **keys):
    return starling("check", starling.config(data=data, **JOB, **keys), status=2).stderr


def expect_score(starling, summary, x, y):
    about = described(starling)
    x = np.asarray(x, float).reshape(-1, *about["shape"]) / about["divide_by"]
    if normal := about["normalize"]:
        along = (-1, 1, 1) if normal["axis"] == 0 else (-1,)
        x = (x - np.reshape(normal["mean"], along)) / np.reshape(normal["std"], along)
    weights = load_file(starling.saved("server"))
    logits = x.reshape(len(x), -1) @ weights["0.weight"].T + weights["0.bias"]
    y = [about["labels"].index(str(name)) for name in y]
    loss = -scipy.special.log_softmax(logits, 1)[np.arange(len(y)), y].mean()
    assert float(summary["loss"]) == pytest.approx(loss, abs=1e-6)
    assert float(summary["accuracy"]) == pytest.approx((logits.argmax(1) == y).mean(), abs=1e-6)


def rows_tested(about, read):
    parts = [(read(part["path"]), part["rows"]) for part in about["test"]]
    return pd.concat([table if some == "all" else table.iloc[some] for table, some in parts])


def encoded(table, about):
    features = []
    for column in about["columns"]:
        cells = table[column["name"]]
        if "categories" in column:
            features += [cells.isna() if c is None else cells == c for c in column["categories"]]
        elif "length" in column:
            features += list(np.stack(cells).T)
        else:
            features.append(cells.astype(float).fillna(column.get("fill")))
    return np.column_stack(features)


def pixels(file, about):
    channels, height, width = about["shape"]
    image = ImageOps.exif_transpose(Image.open(file)).convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def patients(count):
    table = pd.DataFrame(
        {
            "age": RANDOM.normal(60, 15, count).round(1),
            "ward": RANDOM.choice(["icu", "day care", "surgery, east"], count),
            "smokes": RANDOM.random(count) < 0.3,
            "visits": RANDOM.integers(0, 9, count),
        }
    )
    table["outcome"] = np.where(table.age + 20 * (table.ward == "icu") > 65, "stays", "leaves")
    table.loc[RANDOM.random(count) < 0.2, "age"] = None
    table.loc[RANDOM.random(count) < 0.1, "ward"] = None
    return table


def photo(height=6, width=5):
    return Image.fromarray(RANDOM.integers(0, 256, (height, width, 3), dtype=np.uint8))


def saved(image, form="PNG", **options):
    with io.BytesIO() as file:
        image.save(file, form, **options)
        return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_parquet(path, table, features=None, **options):
    if features:
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = table.replace_schema_metadata(metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, **options)


def test_a_hospital_table_is_rebuilt_from_data_json_alone(starling, tmp_path):
    (tmp_path / "wards").mkdir()
    for name in ("north", "south"):
        patients(100).to_csv(tmp_path / f"wards/{name}.csv")
    data = {"format": "csv", "path": "wards", "label": "outcome", "missing": "median"}
    summary = starling.run(data={**data, "normalize": True, "validation": 0.1}, **JOB)
    about = described(starling)
    test = rows_tested(about, pd.read_csv)
    assert len(test) == 40
    expect_score(starling, summary, encoded(test, about), test[about["targets"][0]])

    pairs = zip(about["test"], about["validation"], strict=True)
    train = pd.concat(pd.read_csv(a["path"]).drop(a["rows"] + b["rows"]) for a, b in pairs)
    assert about["columns"][0]["fill"] == pytest.approx(train.age.median())
    assert about["normalize"]["mean"][-1] == pytest.approx(train.visits.mean())


def test_parquet_gives_what_the_same_table_does_as_csv(starling, tmp_path):
    table = patients(60)
    table.to_csv(tmp_path / "t.csv", index=False)
    keys = {"label": "outcome", "missing": "mean", "normalize": True}
    expected = starling.run(data={"format": "csv", "path": "t.csv", **keys}, **JOB)
    typed = table.astype({"ward": "category", "outcome": "category", "visits": "UInt8"})
    for frame, options in (
        (table, {}),
        (typed.set_axis(RANDOM.permutation(60)), {"compression": "zstd", "row_group_size": 7}),
    ):
        frame.to_parquet(tmp_path / "t.parquet", **options)
        summary = starling.run(data={"format": "parquet", "path": "t.parquet", **keys}, **JOB)
        assert summary["loss"] == expected["loss"]


def test_hugging_face_shards_of_images_with_class_names(starling, tmp_path):
    names = ["zebra", "ant", "never seen", "moth"]
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    for shard in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        images = [{"bytes": saved(photo(), form), "path": None} for form in ("PNG", "JPEG") * 3]
        table = pa.table({"id": list("abcdef"), "image": images, "label": [0, 1, 3] * 2})
        write_parquet(tmp_path / f"hub/data/{shard}.parquet", table, features)
    write(tmp_path / "hub/README.md", b"A data set")
    data = {"format": "parquet", "path": "hub"}
    summary = starling.run(data=data, **JOB)
    about = described(starling)
    assert about["labels"] == names and about["examples"] == {"train": 12, "test": 6}
    test = rows_tested(about, pd.read_parquet)
    x = [pixels(io.BytesIO(image["bytes"]), about) for image in test.image]
    expect_score(starling, summary, x, [names[label] for label in test.label])

    secret = table.set_column(2, "label", [[0, 0, -1, 0, 0, 0]])
    write_parquet(tmp_path / "hub/data/test-00000-of-00001.parquet", secret, features)
    assert "00001.parquet, row 2: column 3 'label' holds -1" in refusal(starling, data)
    (tmp_path / "hub/data/train-00001-of-00002.parquet").unlink()
    assert "1 of the 2 shards" in refusal(starling, data)


def test_parquet_lists_are_features_labels_or_tokens(starling, tmp_path):
    vectors = RANDOM.normal(size=(20, 3)).astype(np.float32)
    ids = RANDOM.integers(0, 7, (20, 5))
    table = pa.table(
        {
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 3),
            "label": [0, 1] * 10,
            "tags": [[0, 2], [], [1], [2]] * 5,
            "x": list(ids[:, :-1]),
            "y": list(ids[:, 1:]),
            "notes": [{"a": 1}] * 20,
        }
    )
    tags = {"feature": {"names": list("abcd"), "_type": "ClassLabel"}, "_type": "Sequence"}
    write_parquet(tmp_path / "t.parquet", table, {"tags": tags})
    data = {"format": "parquet", "path": "t.parquet", "features": ["vector"]}
    summary = starling.run(data=data, **JOB)
    test = rows_tested(described(starling), pd.read_parquet)
    expect_score(starling, summary, encoded(test, described(starling)), test.label)

    about = describe(starling, {**data, "label": "tags"}, task="multi-label")
    assert about["labels"] == list("abcd") and about["outputs"] == 4
    about = describe(starling, {**data, "features": "x", "label": "y"}, **NEXT_TOKEN)
    assert about["shape"] == [4] and about["outputs"] == 7
    assert "row 1: column 3 'tags' holds a list of 0" in refusal(starling, {**data, "features": 3})
    assert "'notes' is of the type struct" in refusal(starling, {**data, "features": "notes"})


def test_parquet_keeps_its_splits_and_its_copies_apart(starling, tmp_path):
    table = pd.DataFrame(RANDOM.normal(size=(60, 3)), columns=list("abc")).assign(label=[0, 1] * 30)
    pd.concat([table] * 3).to_parquet(tmp_path / "thrice.parquet", index=False)
    about = describe(starling, {"format": "parquet", "path": "thrice.parquet", "validation": 0.2})
    for split in ("test", "validation"):
        assert set(np.bincount(np.array(about[split][0]["rows"]) % 60)) == {0, 3}

    for name, part in (("train", table[:40]), ("validation", table[40:46]), ("test", table[46:])):
        write_parquet(tmp_path / f"hub/{name}.parquet", pa.Table.from_pandas(part))
    data = {"format": "parquet", "path": "hub"}
    assert starling.run(data=data, **JOB)["val_accuracy"]
    about = described(starling)
    assert about["examples"] == {"train": 40, "test": 14}
    assert [Path(file["path"]).stem for file in about["validation"]] == ["validation"]
    about = describe(starling, {**data, "test_path": "hub/validation.parquet"})
    assert about["examples"] == {"train": 40, "test": 6}


def test_pretraining_never_sees_what_devices_hold_out(starling, tmp_path):
    # Each example has a feature of its own, whose weights move only if it is trained on.
    np.savez(tmp_path / "a.npz", x=np.eye(40), y=np.arange(40) % 2)
    data = {"format": "npz", "path": "a.npz", "local_test": 0.25}
    weights = []
    for lr in (0.1, 0.5):
        model = {"name": "logistic", "pretrain": {"examples": 24, "epochs": 1, "lr": lr}}
        starling.run(data=data, **JOB | {"model": model})
        weights.append(load_file(starling.saved("server"))["0.weight"])
    assert (weights[0] != weights[1]).any(0).sum() == 24


def test_bad_parquet_is_refused_with_its_cause(starling, tmp_path):
    data = {"format": "parquet", "path": "t.parquet"}
    write_parquet(tmp_path / "t.parquet", pa.table({"x": [1.0, 2.0, None], "label": [0, 1, 0]}))
    assert "t.parquet, row 2: column 1 'x'" in refusal(starling, data)
    assert "set data.format to parquet" in refusal(starling, {**data, "format": "csv"})

    lone = Path(shutil.copy(PROGRAM, tmp_path))
    command = [lone, "check", starling.config(data=data, **JOB)]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PATH": "/bin"}, capture_output=True, check=False
    )
    assert done.returncode == 2 and b"needs the program starling-parquet" in done.stderr

    whole = (tmp_path / "t.parquet").read_bytes()
    for damaged, cause in (
        (whole[:-9], "cut short"),
        (whole[:4] + bytes(40) + whole[44:], "cannot read this Parquet file"),
    ):
        (tmp_path / "t.parquet").write_bytes(damaged)
        assert cause in refusal(starling, data)


@pytest.mark.parametrize("keys", [{"size": [4, 7], "normalize": True}, {"size": 5, "channels": 1}])
def test_image_folders_give_the_pixels_that_pillow_does(starling, tmp_path, keys):
    files = {
        f"a-{mode}.png": saved(photo().convert(mode)) for mode in ("1", "L", "LA", "P", "RGBA")
    }
    for mode in ("L", "RGB", "CMYK"):
        files[f"b-{mode}.JPG"] = saved(photo(23, 40).convert(mode), "JPEG", progressive=True)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        form = ("jpeg", "png")[orientation % 2]
        files[f"c-{orientation}.{form}"] = saved(photo(9, 3), form, exif=exif)
    for index, (name, content) in enumerate(files.items()):
        for part in ("train", "val"):
            write(tmp_path / f"set/{part}/{('train', 'bus')[index % 2]}/{name}", content)
    write(tmp_path / "set/train/bus/Thumbs.db", b"\0")
    summary = starling.run(data={"format": "images", "path": "set", **keys}, **JOB)
    about = described(starling)
    test = [Path(file["path"]) for file in about["test"]]
    assert len(test) == len(files) and all("val" in file.parts for file in test)
    x = [pixels(file, about) for file in test]
    expect_score(starling, summary, x, [file.parent.name for file in test])


def test_images_in_an_archive_of_16_bits_or_damaged(starling, tmp_path):
    grey = RANDOM.integers(0, 256, (10, 6, 5), dtype=np.uint16)
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for index in RANDOM.permutation(10):
            deep = saved(Image.fromarray(grey[index] * 257))
            archive.writestr(f"set/{index % 2}/{index}.png", deep)
    summary = starling.run(data={"format": "images", "path": "set.zip"}, **JOB)
    test = [int(Path(file["path"]).stem) for file in described(starling)["test"]]
    expect_score(starling, summary, grey[test], [index % 2 for index in test])

    shutil.unpack_archive(tmp_path / "set.zip", tmp_path)
    data = {"format": "images", "path": "set"}
    assert starling.run(data=data, **JOB)["run"] == summary["run"]
    (tmp_path / "set/0/0.png").rename(tmp_path / "set/0/1.png")
    assert starling.run(data=data, **JOB)["run"] != summary["run"]
    for content, cause in (
        (saved(photo(7, 5)), "set data.size"),
        (saved(photo())[:-30], "cut short"),
        (saved(photo(), "JPEG")[:-30], "Premature end"),
        (saved(photo(), "GIF"), "neither a PNG nor a JPEG"),
    ):
        write(tmp_path / "set/1/odd.png", content)
        said = refusal(starling, data)
        assert "set/1/odd.png" in said and cause in said


NEXT_TOKEN = {"task": "next-token", "model": "char-lstm"}


def test_arrays_for_each_task(starling, tmp_path):
    data = {"format": "npz", "path": "a.npz"}
    ids = RANDOM.integers(0, 9, 104)
    windows = np.lib.stride_tricks.sliding_window_view(ids, 5)
    np.savez(tmp_path / "a.npz", x=windows[:, :-1], y=windows[:, 1:])
    about = describe(starling, {**data, "vocabulary": 50}, **NEXT_TOKEN)
    assert about["outputs"] == 50
    assert about["test"][0]["rows"] == list(range(80, 100)) and about["examples"]["train"] == 76
    assert describe(starling, data, task="regression")["outputs"] == 4
    assert "0 or 1" in refusal(starling, data, task="multi-label")
    assert "data.vocabulary" in refusal(starling, {**data, "vocabulary": 5}, task="next-token")
    shuffled = RANDOM.permutation(np.lib.stride_tricks.sliding_window_view(ids, 21))
    np.savez(tmp_path / "a.npz", x=shuffled[:, :-1], y=shuffled[:, 1:])
    assert "give them in order" in refusal(starling, data, task="next-token")
    np.savez(tmp_path / "a.npz", x=windows, y=windows)
    assert "the tokens themselves" in refusal(starling, data, task="next-token")
    np.savez(tmp_path / "a.npz", x=np.eye(3), y=[[0, 1], [2, np.nan], [3, 4]])
    assert "y.npy: example 1, column 1" in refusal(starling, data, task="regression")


def test_a_sweep_keeps_a_large_data_json_once_and_misses_a_lost_one(starling, tmp_path):
    np.savez(tmp_path / "a.npz", x=RANDOM.normal(size=(80_000, 1)), y=np.arange(80_000) % 2)
    config = starling.config(data={"format": "npz", "path": "a.npz"}, sweep={"seed": [1, 2]}, **JOB)
    command = ("run", config, "--out", "out", "--dry-run", "--no-report")
    starling(*command)
    first, second = tmp_path.glob("out/runs/*/data.json")
    assert first.samefile(second)
    first.unlink()
    assert "data.json" in starling(*command, "--resume").stderr
    assert first.read_bytes() == second.read_bytes()
    assert len(rows(tmp_path / "out/summary.csv")) == 2


def test_targets_stay_with_their_rows_in_every_format(starling, tmp_path):
    x, y = RANDOM.normal(size=(30, 3)).astype(np.float32), RANDOM.integers(0, 2, (30, 2))
    np.savez(tmp_path / "a.npz", x=x, y=np.asfortranarray(y))
    write_parquet(tmp_path / "a.parquet", pa.table({"x": list(x), "label": list(y)}))
    users = {"users": ["u"], "user_data": {"u": {"x": x.tolist(), "y": y.tolist()}}}
    (tmp_path / "a.leaf").write_text(json.dumps(users))
    for form, task in (("npz", "regression"), ("parquet", "multi-label"), ("leaf", "regression")):
        summary = starling.run(task=task, data={"format": form, "path": f"a.{form}"}, **JOB)
        tested = described(starling)["test"][0]["rows"]
        weights = load_file(starling.saved("server"))
        outputs = x[tested] @ weights["0.weight"].T + weights["0.bias"]
        losses = {
            "regression": (outputs - y[tested]) ** 2,
            "multi-label": np.logaddexp(0, outputs) - outputs * y[tested],
        }
        assert float(summary["loss"]) == pytest.approx(losses[task].mean(), abs=1e-6)
