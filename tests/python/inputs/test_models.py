"""Each model must take the step that the same torch.nn model takes, through safetensors both ways."""

import numpy as np
import pytest
import torch
from conftest import rows, tables
from exporting import export
from safetensors.torch import load_file, save_file
from torch import nn

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


class Residual(nn.Module):
    def __init__(self, before, after, norm):
        super().__init__()
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, after // before, 1, bias=False),
            norm(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), norm(after)
        shortcut = (
            [nn.Conv2d(before, after, 1, 2, bias=False), norm(after)] if after > before else []
        )
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet(norm):
    model = nn.Sequential()
    model.conv1, model.bn1, model.relu = nn.Conv2d(2, 64, 3, 1, 1, bias=False), norm(64), nn.ReLU()
    for stage, width in enumerate((64, 128, 256, 512), 1):
        model.add_module(
            f"layer{stage}",
            nn.Sequential(Residual(max(width // 2, 64), width, norm), Residual(width, width, norm)),
        )
    model.pool, model.flat, model.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 3)
    return model


class DeepConvLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3, self.conv4 = (
            nn.Conv2d(width, 64, (5, 1)) for width in (2, 64, 64, 64)
        )
        self.lstm, self.fc = nn.LSTM(64 * 16, 128, 2), nn.Linear(128, 3)

    def forward(self, x):
        for conv in (self.conv1, self.conv2, self.conv3, self.conv4):
            x = conv(x).relu()
        return self.fc(self.lstm(x.permute(2, 0, 1, 3).flatten(2))[0][-1])


def convolutions(*stages, dense):
    layers = []
    for before, after, kernel, padding, pools in stages:
        layers += [
            nn.Conv2d(before, after, kernel, padding=padding),
            nn.ReLU(),
            *[nn.MaxPool2d(2)] * pools,
        ]
    layers.append(nn.Flatten())
    for before, after in zip(dense, [*dense[1:], 3], strict=True):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def stack():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, 2, 1),
        nn.BatchNorm2d(4),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(320, 5),
        nn.BatchNorm1d(5),
        nn.Linear(5, 3),
    )


STACK = {
    "name": "layers",
    "layers": [
        {"conv": 4, "stride": 2, "padding": 1},
        "batch_norm",
        "tanh",
        {"dense": 5},
        "batch_norm",
    ],
}
MODELS = {
    "lenet": (
        {"name": "lenet"},
        lambda: convolutions((2, 6, 5, 0, 1), (6, 16, 5, 0, 1), dense=[32, 120, 84]),
    ),
    "mcmahan": (
        {"name": "mcmahan-cnn"},
        lambda: convolutions((2, 32, 5, 2, 1), (32, 64, 5, 2, 1), dense=[1280, 512]),
    ),
    "cnn": (
        {"name": "cnn"},
        lambda: convolutions(
            (2, 32, 3, 1, 0),
            (32, 32, 3, 0, 1),
            (32, 64, 3, 1, 0),
            (64, 64, 3, 0, 1),
            dense=[384, 512],
        ),
    ),
    "resnet": ({"name": "resnet18"}, lambda: resnet(nn.BatchNorm2d)),
    "resnet-group": (
        {"name": "resnet18", "norm": "group"},
        lambda: resnet(lambda width: nn.GroupNorm(2, width)),
    ),
    "deepconvlstm": ({"name": "deepconvlstm", "dropout": 0}, DeepConvLstm),
    "layers": (STACK, stack),
}
EXACT = {
    "data": {"format": "npz", "path": "a.npz"},
    "strategy": "fedavg",
    "devices": {"count": 1},
    "train": {"lr": 0.1, "batch_size": "full"},
    "stop": {"rounds": 1},
    "network": {"precision": "float64"},
    "runtime": {"dtype": "float64"},
    "output": {"models": True},
}


def write_data(folder, count=6):
    torch.manual_seed(0)
    x, y = torch.randn(count, 2, 20, 16).float(), torch.arange(count) % 3
    np.savez(folder / "a.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    return x.double(), y


@pytest.mark.parametrize("name", MODELS)
def test_one_step_and_its_loss_match_pytorch(starling, tmp_path, name):
    x, y = write_data(tmp_path)
    config, model = MODELS[name][0], MODELS[name][1]()
    save_file(model.state_dict(), tmp_path / "start.safetensors")
    summary = starling.run(model={**config, "init": "start.safetensors"}, **EXACT)

    nn.functional.cross_entropy(model(x), y).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert float(summary["loss"]) == pytest.approx(
        nn.functional.cross_entropy(model.eval()(x), y).item(), rel=1e-9
    )
    saved = load_file(starling.saved("server"))
    for key, tensor in model.state_dict().items():
        assert saved[key].dtype == tensor.dtype
        assert "num_batches" in key or torch.allclose(saved[key], tensor, rtol=0, atol=1e-10), key
    model.load_state_dict(saved, strict=True)
    if name == "layers":
        # The first layer's input needs no gradient.
        assert int(summary["flops"]) == 6 * 2 * (2 * 4 * 18 * 80 + 3 * (320 * 5 + 15))


class Unusual(nn.Module):
    """It has frozen and tied weights, integer buffers, and a buffer that it changes."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(640, 4).requires_grad_(False)
        self.first, self.second, self.last = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 3)
        self.second.weight = self.first.weight
        self.norm = nn.BatchNorm1d(4, momentum=0.3)
        self.register_buffer("order", torch.tensor([2, 0, 3, 1], dtype=torch.int32))
        self.register_buffer("mask", torch.tensor([True, True, False, True]))
        self.register_buffer("level", torch.zeros(()))

    def forward(self, x):
        x = self.frozen(x.flatten(1))[:, self.order] * self.mask
        if self.training:
            self.level.lerp_(x.detach().mean(), 0.5)
        return self.last(self.second(self.norm(self.first(x + self.level)).tanh()))


def test_a_module_trains_and_is_saved_as_in_pytorch_and_frozen_weights_stay_home(
    starling, tmp_path
):
    x, y = write_data(tmp_path)
    export(Unusual(), (x,), tmp_path / "model.pt2", both_modes=True)
    # These are other weights, without the tensors that a file may leave out.
    model = Unusual()
    start = model.state_dict()
    for name in ("second.weight", "order", "mask"):
        del start[name]
    save_file(start, tmp_path / "start.safetensors")
    starling.run(
        **{
            **EXACT,
            "model": {"name": "exported", "path": "model.pt2", "init": "start.safetensors"},
            "train": {**EXACT["train"], "l2": 0.1},
            "stop": {"rounds": 3},
        }
    )

    optimizer = torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    saved = load_file(starling.saved("server"))
    model.norm.num_batches_tracked.zero_()
    torch.testing.assert_close(saved, dict(model.state_dict()), rtol=0, atol=1e-10)
    Unusual().load_state_dict(saved, strict=True)
    trained, statistics = 16 + 4 + 4 + 15 + 8, 8 + 1
    sent = int(rows(tmp_path / "out/communication.csv")[-1]["payload_bytes"])
    assert sent == 3 * 2 * 8 * (trained + statistics)


def test_dropout_and_augmentation_do_not_depend_on_threads(starling, tmp_path):
    x, _ = write_data(tmp_path, 40)
    module = nn.Sequential(nn.Linear(640, 9), nn.Dropout(0.5), nn.GELU(), nn.Linear(9, 3))
    export(module, (x.flatten(1),), tmp_path / "model.pt2")
    for model in (
        {"name": "layers", "layers": [{"dense": 9}, {"dropout": 0.5}]},
        {"name": "exported", "path": "model.pt2"},
    ):
        config = starling.config(
            **{
                **EXACT,
                "data": {**EXACT["data"], "augment": True},
                "model": model,
                "devices": {"count": 8},
                "stop": {"rounds": 5},
            }
        )
        for threads in (1, 4):
            starling("run", config, "--threads", threads, "--out", threads, "--force")
        assert tables(tmp_path / "1") == tables(tmp_path / "4")


def test_dropout_and_augmentation_are_what_they_say(starling, tmp_path):
    """From zero weights, one step at rate 2 on label 0 leaves the mean input in the first row."""
    x = np.zeros((4000, 1, 5, 5), np.float32)
    x[:, 0, 2, 0] = 1
    np.savez(tmp_path / "a.npz", x_train=x, y_train=np.zeros(4000), x_test=x[:2], y_test=[0, 1])

    def mean_input(layers, augment):
        first = str(len(layers))
        save_file(
            {f"{first}.weight": torch.zeros(2, 25), f"{first}.bias": torch.zeros(2)},
            tmp_path / "zero.safetensors",
        )
        model = {"name": "layers", "layers": layers, "init": "zero.safetensors"}
        starling.run(
            **{
                **EXACT,
                "data": {**EXACT["data"], "augment": augment},
                "model": model,
                "train": {"lr": 2, "batch_size": "full"},
            }
        )
        return load_file(starling.saved("server"))[f"{first}.weight"][0].view(5, 5).numpy()

    assert mean_input([{"dropout": 0.75}], False)[2, 0] == pytest.approx(1, abs=0.1)
    assert mean_input([{"dropout": 0.75}], False)[2, 0] != pytest.approx(1, abs=1e-6)
    expected = np.zeros((5, 5))
    expected[1:4, [0, 1, 3, 4]] = 1 / 18
    assert mean_input([], {"crop": 1, "flip": True}) == pytest.approx(expected, abs=0.015)


def test_batch_norm_statistics_are_averaged_by_examples(starling, tmp_path):
    x, y = np.repeat([0.0, 40, 40, 40], 4).reshape(4, 1, 2, 2), np.arange(4) % 2
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y, x_test=x, y_test=y, users_train=[0, 1, 1, 1])
    data = {**EXACT["data"], "partition": "natural", "channels": "first"}
    starling.run(
        **{
            **EXACT,
            "data": data,
            "model": {"name": "layers", "layers": ["batch_norm"]},
            "devices": {"count": 2},
        }
    )
    saved = load_file(starling.saved("server"))
    assert saved["0.running_mean"].item() == pytest.approx(3)  # Of 0 and 4.
    assert saved["0.num_batches_tracked"].dtype == torch.int64


@pytest.mark.parametrize("norm", [[], ["batch_norm"]])
def test_devices_with_a_lone_example_or_a_short_batch_train(starling, tmp_path, norm):
    write_data(tmp_path, 120)
    devices = [
        {"count": 1, "partition": {"kind": "labels", "examples": count}} for count in (1, 5, 33)
    ]
    model = {"name": "layers", "layers": [{"dense": 4}, *norm, "relu"]}
    summary = starling.run(
        **{**EXACT, "model": model, "devices": devices, "train": {"batch_size": 32}}
    )
    assert (summary["status"], summary["steps"]) == ("ok", "4")


def test_pretraining_and_validation(starling, tmp_path):
    data = {"name": "synthetic", "validation": 0.2}
    summary = starling.run(
        data=data,
        model={"name": "logistic", "pretrain": {"examples": 2000, "epochs": 3, "lr": 0.1}},
        strategy="local",
        devices={"count": 2},
        contacts="sequence",
    )
    start = rows(tmp_path / "out/accuracy.csv")[0]
    assert (start["steps"], summary["steps"]) == ("0", "2")
    assert float(start["accuracy"]) > 0.7
    assert 0 < abs(float(start["val_accuracy"]) - float(start["accuracy"])) < 0.05


def test_a_crash_goes_back_to_the_initial_weights(starling, tmp_path):
    (tmp_path / "online.csv").write_text("device,start,end\n0,0,30\n1,0,99\n")
    starling.run(
        data={"name": "synthetic"},
        strategy="local",
        devices={"count": 2},
        contacts="sequence",
        evaluate={"every": "20s"},
        availability={"kind": "trace", "path": "online.csv", "crash": 1},
    )
    first = [row for row in rows(tmp_path / "out/devices.csv") if row["device"] == "0"]
    assert first[1]["loss"] != first[0]["loss"] == first[2]["loss"]
    assert first[2]["steps"] == "1"
