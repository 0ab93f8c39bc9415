"""A config's data as tensors, arrays, DataFrames and Datasets."""

import datetime
import decimal
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from conftest import tables
from package_worlds import FEDERATED, assert_same
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import starling

pytestmark = pytest.mark.usefixtures("program")

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (90, 6, 5, 3), dtype=np.uint8)
X = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255
Y = torch.arange(90) % 3


def run(data, **changes):
    return starling.run(FEDERATED | {"data": data}, set=changes, report=False)


class Indexed(Dataset):
    def __init__(self, x, y, row=lambda x, y: (x, int(y))):
        self.x, self.y, self.row = x, y, row

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.row(self.x[index], self.y[index])


class Streamed(IterableDataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        return zip(self.x, self.y, strict=True)


def picture_record(x, y):
    """As a Hugging Face data set gives its rows."""
    pixels = (255 * x).round().byte().permute(1, 2, 0).numpy()
    return {"img": Image.fromarray(pixels), "label": int(y)}


FORMS = {
    "tensors": lambda x, y: (x, y),
    "tensors with gradients": lambda x, y: [x.double().requires_grad_(), y[:, None]],
    "arrays": lambda x, y: (x.numpy(), y.tolist()),
    "channels last": lambda x, y: (x.permute(0, 2, 3, 1).numpy(), pd.Series(y.numpy())),
    "text labels": lambda x, y: (x, pd.Series(["abc"[label] for label in y])),
    "TensorDataset": TensorDataset,
    "Subset": lambda x, y: Subset(TensorDataset(x.flip(0), y.flip(0)), range(len(x))[::-1]),
    "Dataset": Indexed,
    "IterableDataset": Streamed,
    "list of examples": lambda x, y: list(zip(x, y, strict=True)),
    "records": lambda x, y: Indexed(x, y, lambda x, y: {"pixel_values": x, "label": y}),
    "pictures": lambda x, y: Indexed(x, y, picture_record),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_what_a_file_does(program, form):
    np.savez("data.npz", x_train=X[:60], y_train=Y[:60], x_test=X[60:], y_test=Y[60:])
    program("run", program.config(**FEDERATED | {"data": {"format": "npz", "path": "data.npz"}}))
    results = run({"train": FORMS[form](X[:60], Y[:60]), "test": FORMS[form](X[60:], Y[60:])})
    assert_same(results, starling.load("results/test"), tolerance=1e-5 * (form == "pictures"))


SIZES = [3 + device for device in range(12)]


@pytest.mark.parametrize("form", ["tensors", "Dataset", "pictures", "list of examples", "table"])
def test_each_device_gets_its_own_examples_in_the_lists_order(form):
    def table(x, y):
        return pd.DataFrame({"a": x[:, 0, 0, 0], "b": x[:, 1, 0, 0], "label": y})

    make = FORMS.get(form, table)
    data = {"train": [make(X[:size], Y[:size]) for size in SIZES], "test": make(X, Y)}
    results = run(data, **{"devices": {}, "train.batch_size": 1, "stop.rounds": 1})
    clients = results.devices.query("device != 'server'").groupby("device").steps.max()
    assert [clients[str(device)] for device in range(12)] == SIZES


def test_devices_are_scored_on_their_own_test_examples():
    def part(label):
        return X[label == Y], Y[label == Y]

    data = {"train": {"b": part(1), "a": part(0)}, "test": {"a": part(0), "b": part(0)}}
    results = run(data, strategy="local", devices={}, contacts="ring", **{"stop.rounds": 20})
    assert list(results.devices.accuracy[-2:]) == [1, 0]


FRAME = pd.DataFrame(
    {
        "age": RANDOM.normal(size=90).astype(np.float32),
        "ward": RANDOM.choice(["east", "west, upper", 'the "new" one'], 90),
        "zip": RANDOM.choice(["01234", "56789"], 90),
        "grade": pd.Categorical(RANDOM.choice([1, 5, 9], 90)),
        "smokes": RANDOM.random(90) < 0.5,
        "dose": np.where(RANDOM.random(90) < 0.1, np.nan, RANDOM.random(90)),
        "site": RANDOM.choice(list("abcdef"), 90),
        "outcome": RANDOM.choice(["well", "ill"], 90),
    },
    index=RANDOM.permutation(90),
)


def test_a_dataframe_gives_what_its_csv_file_does_and_keeps_its_categories(program):
    FRAME.to_csv("table.csv", index=False)
    keys = {"device": "site", "missing": "mean", "partition": "natural"}
    file = {
        "format": "csv",
        "path": "table.csv",
        "label": "outcome",
        "categorical": ["zip", "grade"],
    }
    program("run", program.config(**FEDERATED | {"data": file | keys}))
    expected = starling.load("results/test")
    assert_same(run({"train": FRAME, "label": "outcome", **keys}), expected)
    assert_same(run({"train": (FRAME.drop(columns="outcome"), FRAME.outcome), **keys}), expected)
    records = FRAME.astype({"age": float}).to_dict("records")
    assert_same(
        run({"train": records, "label": "outcome", "categorical": ["grade"], **keys}), expected
    )


def test_targets_may_be_numbers_and_examples_may_have_any_shape():
    class Video(torch.nn.Linear):
        def forward(self, x):
            assert x.shape[1:] == (3, 2, 3, 5)
            return super().forward(x.flatten(1))

    data = {"train": (X.view(90, 3, 2, 3, 5), X[:, :2, 0, 0])}
    mse = run(data, task="regression", model=Video(90, 2), **{"train.lr": 0.01}).accuracy.mse
    assert mse.iloc[-1] < mse.iloc[0]


def test_a_stream_with_a_random_transform_is_refused_and_a_shuffled_one_is_not():
    class Noisy(Streamed):
        def __iter__(self):
            return zip(self.x + torch.randn_like(self.x), self.y, strict=True)

    with pytest.raises(starling.ConfigError, match="only from a Dataset with an index"):
        run({"train": Noisy(X, Y)})

    class Shuffled(Streamed):
        def __iter__(self):
            return ((self.x[index], self.y[index]) for index in torch.randperm(len(self.x)))

    assert_same(run({"train": Shuffled(X, Y)}), run({"train": Shuffled(X, Y)}))


RANDOM_ROWS = {
    "lists": lambda x, y: {"x": (x + torch.rand(1)).flatten().tolist(), "label": int(y)},
    "labels": lambda x, y: (x, int(torch.randint(3, ()))),
    "seldom": lambda x, y: (x * (torch.rand(1) > 0.003), y),
}


@pytest.mark.parametrize("change", RANDOM_ROWS)
def test_features_that_change_are_drawn_again_and_labels_that_do_are_refused(change):
    changing = Indexed(X.repeat(20, 1, 1, 1), Y.repeat(20), RANDOM_ROWS[change])
    config = FEDERATED | {"data": {"train": changing}, "stop": {"rounds": 1}}
    if change == "labels":
        with pytest.raises(starling.ConfigError, match=r"one fixed draw, as list\(dataset\)"):
            starling.check(config)
    else:
        (profile,) = starling.run(config, profile=True).path.glob("runs/*/profile.json")
        assert "other examples each time" in profile.read_text()
    assert list(run({"train": list(changing)}, **{"stop.rounds": 1}).summary.status) == ["ok"]


class Records(list):
    """As a Hugging Face data set describes its columns."""

    def __init__(self, features, **columns):
        rows = zip(*columns.values(), strict=True)
        super().__init__(dict(zip(columns, row, strict=True)) for row in rows)
        self.features = features


def class_label(names):
    return SimpleNamespace(names=list(names))


def test_class_labels_are_categories_and_lists_of_them_are_sets():
    tags = {"label": SimpleNamespace(feature=class_label("abc")), "ward": class_label("zy")}
    lists = [[[0], [1, 2], []][label] for label in Y]
    indicators = torch.tensor([[1.0, 0, 0], [0, 1, 1], [0, 0, 0]])[Y]
    assert_same(
        run({"train": Records(tags, x=X, label=lists)}, task="multi-label"),
        run({"train": (X, indicators)}, task="multi-label"),
    )
    table = Records(tags, age=X[:, 0, 0, 0], ward=Y % 2, label=lists)
    (path,) = run({"train": table}, task="multi-label").path.glob("runs/*/data.json")
    about = json.loads(path.read_text())
    assert about["features"] == ["age", "ward=y", "ward=z"] and about["outputs"] == 3


def test_a_column_or_a_partitioner_says_whose_the_images_are():
    sites = ["a.b", "c d", "e/f"]
    parts = {site: (X[label == Y], Y[label == Y]) for label, site in enumerate(sites)}

    class Partitioner:
        num_partitions = 3
        partition_id_to_natural_id = dict(enumerate(reversed(sites)))

        def load_partition(self, index):
            return parts[self.partition_id_to_natural_id[index]]

    def given(train, **keys):
        return run({"train": train, "test": (X, Y), **keys}, devices={})

    order = Y.argsort(stable=True)
    records = Records({}, x=X[order], label=Y[order], site=np.repeat(sites, 30), note=["-"] * 90)
    expected = given(parts)
    assert_same(given(Partitioner()), expected)
    assert_same(given(records, device="site", ignore="note", partition="natural"), expected)


def test_grey_pictures_join_those_in_colour():
    pictures = [Image.fromarray(pixels) for pixels in PIXELS]
    mixed = [pictures[0].convert("L"), *pictures[1:]]
    assert_same(
        run({"train": list(zip(mixed, Y, strict=True))}),
        run({"train": list(zip([each.convert("RGB") for each in mixed], Y, strict=True))}),
    )


def test_a_modules_own_loss_is_dealt_its_examples_by_their_labels():
    class Smoothed(torch.nn.Linear):
        def forward(self, x, y):
            logits = super().forward(x.flatten(1))
            return torch.nn.functional.cross_entropy(logits, y, label_smoothing=0.1)

    data = {"train": (X, Y), "test": (X, Y), "partition": {"kind": "dirichlet", "min_examples": 1}}
    results = run(data, task="custom", model=Smoothed(90, 3), **{"train.lr": 0.01})
    assert results.accuracy.loss.iloc[-1] < results.accuracy.loss.iloc[0]


def test_examples_under_another_key_are_refused_at_once():
    with pytest.raises(starling.ConfigError, match="^data.validation cannot be set alone"):
        run({"train": (X, Y)}, **{"data.validation": (X, Y)})
    with pytest.raises(starling.ConfigError, match=r"^train.lr has an array of the shape"):
        run({"train": (X, Y)}, **{"train.lr": torch.zeros(2_000_000)})


def test_a_device_may_be_called_test():
    table = FRAME[["age", "outcome"]]
    data = {"train": {"test": table[:40], "ward": table[40:]}, "label": "outcome"}
    assert set(run(data, devices={}).devices.device) == {"0", "1", "server"}


def with_nan():
    x = X.clone()
    x[7, 0, 0, 0] = float("nan")
    return x, Y


REFUSED = {
    "data.train has 90 examples and 80 targets": {"train": (X, Y[:80])},
    "example 7 holds nan": {"train": with_nan()},
    "data.train is Tensor, but must be a pair": {"train": X},
    "is a DataLoader": {"train": DataLoader(TensorDataset(X, Y))},
    "is a dict of splits": {"train": {"train": Indexed(X, Y), "test": Indexed(X, Y)}},
    r"data.train\[1\] holds no examples": {"train": [Indexed(X, Y), Indexed(X[:0], Y[:0])]},
    "example 1 has the shape": {"train": [(X[0], 0), (X[1, :2], 1)]},
    "are bytes .* and others numbers": {"train": (PIXELS, Y), "test": (X, Y)},
    "not for those of data.train": {"train": [(X, Y), (X, Y)], "test": [(X, Y)]},
    "examples are pairs": {"train": (X, Y), "label": "y"},
    "labels are kept secret": {"train": (X, Y), "test": (X, torch.full((90,), -1))},
    "feature 1 looks like a row number": {"train": (np.arange(90)[:, None], Y.sort().values)},
    "takes no path": {"train": (X, Y), "path": "data.npz"},
    "has no column label": {"train": Indexed(X, Y, lambda x, y: {"x": x, "y": y})},
    "different indexes": {"train": (FRAME[["age"]], FRAME.outcome.sort_index())},
    "also among the features": {"train": (FRAME, FRAME.outcome)},
    f"data.train, row {FRAME.dose.isna().argmax()}: .*dose": {"train": FRAME, "label": "outcome"},
    "name or its place": {"train": pd.DataFrame(np.eye(4)), "label": 3},
    "both tables and arrays": {"train": (X, Y), "test": FRAME},
    "data.test cannot be set alone": {"name": "synthetic", "test": TensorDataset(X, Y)},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_data_that_cannot_be_read_says_why(cause):
    with pytest.raises(starling.ConfigError, match=cause):
        run(REFUSED[cause])


def test_parquet_gives_what_it_does_on_the_command_line(program):
    table = pa.table(
        {
            **{name: pa.array(FRAME[name]) for name in FRAME},
            "half": pa.array(RANDOM.random(90).astype(np.float16)),
            "grid": RANDOM.integers(0, 9, (90, 2, 2)).tolist(),
            "price": [decimal.Decimal(f"{n}.25") for n in range(90)][::-1],
            "day": [datetime.date(2020, 1, 1 + n % 3) for n in range(90)],
            "unreadable": [{"a": 1}] * 90,
        }
    )
    pq.write_table(table, "table.parquet")
    data = {"format": "parquet", "path": "table.parquet", "label": "outcome", "missing": "mean"}
    data |= {"categorical": ["day"], "ignore": ["unreadable"], "normalize": True}
    config = program.config(**FEDERATED | {"data": data})
    program("run", config, "--out", "out")
    assert tables(starling.run(config).path) == tables("out")
