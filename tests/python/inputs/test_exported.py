"""A module that torch.export saved must train as it does in PyTorch, on every path."""

import copy
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from conftest import PROGRAM, ROOT, rows, tables
from exporting import (
    export,
    keys_for,
    largest_gap,
    loss_of,
    prepare,
    profile_of,
    train,
    write_examples,
)
from safetensors.torch import load_file, save_file
from torch import nn
from user_modules import CLASSES, PLAIN, VISION, VOCABULARY, CharLstm, Custom


def expect_pytorchs_steps(starling, name, lr, dtype="float32"):
    module, x, y, keys = prepare(starling.folder, name, 12)
    if dtype == "float64":
        module, x = module.double(), x.double()
    fresh = copy.deepcopy(module)
    train(module, keys["task"], x, y, steps=5, lr=lr, momentum=0.5)
    assert largest_gap(fresh.state_dict(), module.state_dict()) > 1e-3
    for kernels in ("tuned", "library"):
        summary = starling.run(
            **keys,
            train={"lr": lr, "momentum": 0.5, "batch_size": "full", "epochs": 5},
            runtime={"kernels": kernels, "dtype": dtype},
            network={"precision": dtype},
        )
        fresh.load_state_dict(load_file(starling.saved("server")), strict=True)
        assert largest_gap(fresh.state_dict(), module.state_dict()) < 1e-4
        with torch.no_grad():
            loss = float(loss_of(fresh.eval(), keys["task"], x, y))
        assert float(summary["loss"]) == pytest.approx(loss, rel=1e-4)


def expect_the_same_on_every_executor(starling, name):
    *_, keys = prepare(starling.folder, name, 23, rate=0.25)
    keys |= {"devices": {"count": 3}, "train": {"lr": 0.01, "batch_size": 5}}
    keys |= {"network": {"precision": "float64"}}
    results = []
    for runtime in ({"threads": 1}, {"threads": 3}, {"batch": True}):
        profile = profile_of(starling, **keys, runtime={"dtype": "float64", **runtime})
        results.append((load_file(starling.saved("server")), tables(starling.folder / "out")))
    assert largest_gap(results[0][0], results[1][0]) == 0
    assert results[0][1] == results[1][1]
    assert largest_gap(results[0][0], results[2][0]) < 1e-8
    config = starling.folder / starling.config(**keys, runtime={"dtype": "float64"})
    on_stand_in = subprocess.run(
        [Path(PROGRAM).parent / "tests/learning_tests", "--gtest_filter=Exported.*"],
        env={**os.environ, "STARLING_EXPORTED_CONFIG": str(config)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "PASSED  ] 1 test" in on_stand_in.stdout, on_stand_in.stdout
    return profile


@pytest.mark.parametrize("name", PLAIN)
def test_five_steps_end_where_pytorchs_do(starling, name):
    expect_pytorchs_steps(starling, name, lr=0.05)


@pytest.mark.parametrize("name", VISION)
def test_torchvision_five_steps_end_where_pytorchs_do(starling, name):
    # In float32, rounding turns some of ResNet's ReLUs on or off. PyTorch then ends over 1e-4 from
    # itself if the batch is merely reversed.
    dtype = "float64" if name == "resnet18" else "float32"
    expect_pytorchs_steps(starling, name, lr=0.001, dtype=dtype)


@pytest.mark.parametrize("name", PLAIN)
def test_threads_and_batching_give_the_same_with_dropout(starling, name):
    profile = expect_the_same_on_every_executor(starling, name)
    if name == "unrolled":
        assert profile["training_passes"] == profile["steps"]
        assert "aten::" in profile["unbatched"][0]["what"]
    else:
        assert profile["training_passes"] < profile["steps"]
        assert profile["unbatched"] == []


@pytest.mark.parametrize("name", ["mobilenet", "vit"])
def test_torchvision_threads_and_batching_give_the_same(starling, name):
    profile = expect_the_same_on_every_executor(starling, name)
    assert profile["training_passes"] < profile["steps"]


def test_a_module_works_with_every_strategy_and_codec_or_is_refused(starling, tmp_path):
    """Seeded worlds, as in the C++ tests, which cannot export a module."""
    *_, keys = prepare(tmp_path, "siamese", 24, rate=0.1)
    keys["model"] |= {"freeze": ["norm.*"], "init": "saved"}
    keys |= {"contacts": "ring", "stop": {"time": "3s"}, "train": {"batch_size": 4}, "output": {}}
    keys |= {"devices": {"count": 4, "step_time": "400ms"}, "network": {"latency": "300ms"}}
    keys |= {"runtime": {"dtype": "float64"}}
    keys["data"] |= {"local_test": 0.2, "public": 0.2}
    reference = starling("describe", "--all").stdout
    strategies, codecs = (
        re.findall(
            "^### (.*)", reference.split(f"\n## {kind}\n")[1].split("\n## ")[0], re.MULTILINE
        )
        for kind in ("strategies", "codecs")
    )
    draws = random.Random(0)
    accepted = []
    for turn, name in enumerate(strategies):
        codec = codecs[turn % len(codecs)]
        world = {"strategy": {"name": name, "uplink": codec}, "seed": draws.randrange(100)}
        if name == "passive":  # Alone, it would never let the clock advance.
            continue
        checked = subprocess.run(
            [PROGRAM, "check", starling.config(**keys | world)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        # The sweep below has other runs that use the ring.
        if checked.returncode == 0 or "contacts has no effect" in checked.stderr:
            accepted.append(world)
        else:
            assert re.search(
                "several sizes|not suit this model|ReLU layers|has no effect|[Uu]se uniform|fl-(client|server)",
                checked.stderr,
            ), checked.stderr
    assert len(accepted) > 30
    losses = []
    for batch in (False, True):
        keys["runtime"]["batch"] = batch
        starling.run(**keys, sweep={"together": accepted})
        summary = rows(tmp_path / "out/summary.csv")
        assert {row["status"] for row in summary} == {"ok"}
        # The sign of a number that is zero but for rounding can be either.
        smooth = [row for row in summary if "sign" not in row["strategy"]]
        losses.append([float(row["loss"] or 0) for row in smooth])
    assert losses[0] == pytest.approx(losses[1], abs=1e-6)


def test_an_op_without_a_batching_rule_runs_device_by_device(starling, tmp_path):
    keys = keys_for(
        tmp_path,
        Custom(
            lambda x: (
                x.cummax(1).values
                + x.kthvalue(3, 1, True)[0]
                + x.renorm(2, 0, 1)
                + x.quantile(0.5, 1, True)
            )
        ),
    )
    keys["devices"] = {"count": 3}
    starling.run(**keys)
    alone = load_file(starling.saved("server"))
    profile = profile_of(starling, **keys, runtime={"batch": True})
    assert largest_gap(alone, load_file(starling.saved("server"))) < 1e-6
    assert profile["training_passes"] == 1
    assert "aten::renorm" in [each["what"] for each in profile["unbatched"]]


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: nn.functional.dropout(x, 0.3) * 0.7,
        lambda x: x * torch.empty_like(x).bernoulli_(0.7),
        lambda x: x * (torch.rand_like(x) < 0.7),
        lambda x: x * (torch.randn_like(x) < 0.5244),
    ],
)
def test_random_ops_keep_the_share_that_they_should(starling, tmp_path, draw):
    class Noisy(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.zeros(20_000))

        def forward(self, x, y):
            return draw(self.weight.expand(x.size(0), -1)).sum(1) + 0 * y.sum(1)

    x, y = write_examples(tmp_path, "images custom", 2)
    *_, keys = prepare(tmp_path, "quantile", 2)
    keys["model"] = export(Noisy(), (x, y), tmp_path / "model.pt2", both_modes=True)
    starling.run(**keys, train={"lr": 2})
    times_kept = -load_file(starling.saved("server"))["weight"].round()
    shares = [float((times_kept == count).float().mean()) for count in range(3)]
    assert shares == pytest.approx([0.09, 0.42, 0.49], abs=0.015)


def test_an_exported_stack_is_the_built_in_one(starling, tmp_path):
    module = nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.3)),
        *(nn.Flatten(), nn.Linear(36, CLASSES)),
    )
    save_file(module.state_dict(), tmp_path / "start.safetensors")
    layers = [{"conv": 4}, "batch_norm", "relu", "max_pool", {"dropout": 0.3}]
    # A fixed batch size does no harm to these layers, and evaluation mode is undone.
    keys = keys_for(tmp_path, module.eval(), dynamic=False)
    keys |= {"devices": {"count": 2}, "train": {"batch_size": 4}, "runtime": {"device": "cpu"}}
    profile = profile_of(starling, **keys)
    assert profile["tuned_flops"] == profile["flops"]
    exported = rows(tmp_path / "out/summary.csv")[0], load_file(starling.saved("server"))
    keys["model"] = {"name": "layers", "layers": layers, "init": "start.safetensors"}
    built_in = starling.run(**keys)
    assert {**exported[0], "run": ""} == {**built_in, "run": ""}
    assert largest_gap(exported[1], load_file(starling.saved("server"))) == 0


def test_the_built_in_char_lstm_is_pytorchs(starling, tmp_path):
    module, x, y, keys = prepare(tmp_path, "lstm", 12)
    save_file(module.state_dict(), tmp_path / "start.safetensors")
    keys["model"] = {"name": "char-lstm", "embedding": 4, "units": 5, "init": "start.safetensors"}
    summary = starling.run(**keys, train={"lr": 0.5, "batch_size": "full", "epochs": 3})
    train(module, "next-token", x, y, steps=3, lr=0.5)
    fresh = CharLstm(0)
    fresh.load_state_dict(load_file(starling.saved("server")), strict=True)
    assert largest_gap(fresh.state_dict(), module.state_dict()) < 1e-6
    assert int(summary["flops"]) == 3 * 12 * 6 * 3 * 2 * (20 * 9 + 20 * 10 + 5 * VOCABULARY)


@pytest.mark.parametrize("model", ["exported", "layers"])
def test_frozen_tensors_neither_train_nor_travel(starling, tmp_path, model):
    module = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, CLASSES)
    )
    save_file(module.state_dict(), tmp_path / "start.safetensors")
    keys = keys_for(tmp_path, module)
    if model == "layers":
        layers = [{"conv": 4}, "batch_norm", "relu"]
        keys["model"] = {"name": "layers", "layers": layers, "init": "start.safetensors"}
    keys["model"]["freeze"] = ["0.*", "1.*"]
    summary = starling.run(**keys, train={"lr": 0.1, "batch_size": "full"})
    x, y = write_examples(tmp_path, "images classification", 12)
    nn.functional.cross_entropy(module.eval()(x), y).backward()
    torch.optim.SGD(module[4].parameters(), lr=0.1).step()
    assert largest_gap(module.state_dict(), load_file(starling.saved("server"))) < 1e-6
    module.load_state_dict(load_file(starling.saved("server")), strict=True)
    assert int(summary["payload_bytes"]) == 2 * 4 * 145 * CLASSES
    assert int(summary["flops"]) == 12 * 2 * (144 * 27 + 2 * 144 * CLASSES)


def test_a_thousand_clients_hold_one_frozen_backbone(starling, tmp_path):
    def peak_bytes(width):
        backbone = nn.Sequential(
            nn.Flatten(), nn.Linear(192, width), nn.Linear(width, width), nn.Linear(width, 8)
        )
        keys = keys_for(tmp_path, nn.Sequential(backbone.requires_grad_(False), nn.Linear(8, 3)))
        write_examples(tmp_path, "images classification", 1000, 6)
        keys |= {"devices": {"count": 1000}, "output": {}}
        keys["runtime"] = {"threads": 2, "device": "cpu"}
        command = [PROGRAM, "run", starling.config(**keys), "--out=out", "--force", "--no-report"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
            peak = 0
            while process.poll() is None:
                with open(f"/proc/{process.pid}/status") as status:
                    lines = [line for line in status if line.startswith("VmHWM")]
                peak = int(lines[0].split()[1]) * 1024 if lines else peak
        assert int(rows(tmp_path / "out/summary.csv")[0]["payload_bytes"]) == 1000 * 2 * 4 * 27
        return peak

    backbone_bytes = 4 * 10**7
    assert peak_bytes(3100) - peak_bytes(10) < 1.5 * backbone_bytes


def test_the_example_of_a_modules_own_loss_reaches_its_quantile(starling, tmp_path):
    shutil.copytree(ROOT / "configs/exported", tmp_path / "example")
    subprocess.run([sys.executable, tmp_path / "example/quantile.py"], check=True)
    starling("run", "example/quantile.yaml", "--out=out")
    (summary,) = rows(tmp_path / "out/summary.csv")
    assert float(summary["coverage"]) == pytest.approx(0.9, abs=0.07)
    assert (summary["main_metric"], summary["accuracy"]) == ("loss", "")
    assert "Loss against rounds" in (tmp_path / "out/report.html").read_text()


class Peeking(CharLstm):
    def forward(self, tokens):
        return super().forward(tokens.flip(1))


@torch.library.custom_op("mine::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


twice.register_fake(torch.empty_like)


def transposed_twin():
    module = Custom(nn.Linear(192, 192))
    module.twin = nn.Parameter(module.before.weight.t())
    return module


REFUSED = {
    "different views of the same numbers": transposed_twin,
    "mine::twice cannot run": lambda: Custom(twice),
    "aten::randperm cannot run": lambda: Custom(lambda x: x[:, torch.randperm(192)]),
    "higher_order::cond": lambda: Custom(
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    ),
    "aten::randn_like draws random numbers": lambda: Custom(lambda x: x + torch.randn_like(x)),
    "derivative for aten::heaviside": lambda: Custom(lambda x: torch.heaviside(x, x)),
    "it must give 3 logits for each example": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(192, 5)
    ),
    "it has no parameter to train": lambda: Custom(torch.relu).requires_grad_(False),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_check_names_what_cannot_run(starling, tmp_path, cause):
    keys = keys_for(tmp_path, REFUSED[cause]())
    assert cause in starling("check", starling.config(**keys), status=2).stderr


def test_check_names_what_does_not_suit_the_data(starling, tmp_path):
    def refusal(keys):
        return starling("check", starling.config(**keys), status=2).stderr

    keys = keys_for(tmp_path, Custom(lambda x: x / x.size(0)), dynamic=False)
    assert "batches of exactly 4" in refusal(keys)
    export(Custom(torch.relu), (torch.zeros(4, 8, 8, 3),), tmp_path / "model.pt2")
    assert "[8, 8, 3], but the data's have the shape [3, 8, 8]" in refusal(keys)
    keys = keys_for(tmp_path, Custom(torch.relu))
    assert "matches 'head.*'" in refusal({**keys, "model": {**keys["model"], "freeze": "head.*"}})
    assert "needs a model with several sizes" in refusal({**keys, "strategy": "heterofl"})
    _, x, _, keys = prepare(tmp_path, "lstm", 12)
    export(Peeking(0), (x,), tmp_path / "model.pt2")
    assert "sees what it must predict" in refusal(keys)
    export(nn.Sequential(nn.Embedding(5, VOCABULARY)), (x,), tmp_path / "model.pt2")
    assert "aten::embedding in '0' failed" in refusal(keys)


def test_one_graph_serves_both_modes_only_for_torchs_own_classes_or_with_consent(
    starling, tmp_path
):
    def check(module, status, **more):
        keys = keys_for(tmp_path, module)
        keys["model"] = {"name": "exported", "path": "model.pt2", **more}
        return starling("check", starling.config(**keys), status=status).stderr

    check(nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(192, CLASSES)), 0)
    for module in (Custom(torch.relu), nn.Sequential(Custom(torch.relu))):
        assert re.search(r"user_modules\.Custom.* model\.one_graph: true", check(module, 2))
    check(Custom(torch.relu), 0, one_graph=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused_with_the_way_to_export(starling, tmp_path):
    keys = keys_for(tmp_path, Custom(torch.relu))
    torch.jit.script(nn.Linear(192, CLASSES)).save(tmp_path / "model.pt")
    for name in ("torchscript", "exported"):
        config = starling.config(**keys | {"model": {"name": name, "path": "model.pt"}})
        assert re.search(
            r"TorchScript.* starling\.export", starling("check", config, status=2).stderr
        )


def test_a_file_that_is_damaged_or_of_another_kind_is_named(starling, tmp_path):
    keys = keys_for(tmp_path, Custom(torch.relu))
    path = tmp_path / "model.pt2"
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def refusal():
        message = starling("check", starling.config(**keys), status=2).stderr
        assert "model.pt2" in message
        return message

    for member, change, cause in (
        ("models/model.json", lambda text: text.replace(b'"major": 8', b'"major": 9'), "version 9"),
        ("models/model.json", lambda text: text[:-9], "JSON is damaged"),
        ("weights/weight_1", lambda numbers: numbers[:-4], "'fc.weight': the file lacks"),
    ):
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, change(content) if name.endswith(member) else content)
        assert cause in refusal()
    path.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in refusal()
    torch.save(nn.Linear(2, 2).state_dict(), path)
    assert "not a file of torch.export.save" in refusal()
