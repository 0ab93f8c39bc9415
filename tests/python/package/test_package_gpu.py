"""Code that was written for a GPU. Most of these tests need STARLING_TEST_CARD to name one."""

import copy

import pytest
import torch
from conftest import GPU, tables
from exporting import export, largest_gap, prepare
from package_worlds import FEDERATED, WALKING, assert_same
from torch import nn
from user_modules import MODULES, examples

import starling

pytestmark = pytest.mark.usefixtures("program")
needs_a_gpu = pytest.mark.skipif(not GPU, reason="STARLING_TEST_CARD names no GPU")

SAVING = FEDERATED | {"output": {"models": True}}


def trained(config, device="cpu", **options):
    return starling.run(config, device=device, report=False, **options).state_dict("server")


class Placed(nn.Module):
    """It names its device in each of the usual ways."""

    def __init__(self, device):
        super().__init__()
        self.device, self.gru, self.out = device, nn.GRU(4, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, x):
        start = torch.zeros(1, x.size(0), 5, device=self.device)
        shift = torch.arange(4.0).to(torch.device(self.device))
        x = x.cuda() if self.device == "cuda" else x
        return self.out(self.gru(x.view(-1, 2, 4).to(self.device) + shift, start)[1][0])


def test_a_module_that_names_a_gpu_trains_as_one_that_does_not():
    module = Placed("cpu")
    expected = trained(SAVING | {"model": module})
    assert largest_gap(expected, module.state_dict()) > 0.01
    module.device = "cuda"
    assert largest_gap(trained(SAVING | {"model": module}), expected) == 0
    starling.export(module, torch.zeros(2, 8), "model.pt2")
    from_a_file = SAVING | {"model": {"name": "exported", "path": "model.pt2"}}
    assert largest_gap(trained(from_a_file), expected) == 0


def gossip_with(name, nudge):
    @starling.strategy(name)
    class Nudging(starling.Device):
        async def on_contact(self, contact):
            await self.train(steps=1)
            if (theirs := await contact.swap(self.model)) is not None:
                self.model = nudge(self.model, theirs)

    return WALKING | {"strategy": name, "runtime": {"dtype": "float64"}}


def halfway_on(device):
    return starling.op(lambda mine, theirs: (mine + theirs) / torch.full((1,), 2, device=device))


def test_an_op_that_names_a_gpu_computes_as_one_that_does_not():
    plain, placed = (
        starling.run(gossip_with(f"halfway on {device}", halfway_on(device)), device="cpu")
        for device in ("cpu", "cuda")
    )
    assert_same(plain, placed)


@needs_a_gpu
def test_an_op_may_use_a_tensor_that_is_on_the_gpu():
    half = torch.tensor([0.5], device=GPU)
    config = gossip_with("half", starling.op(lambda mine, theirs: (mine + theirs) * half))
    expected = starling.run(gossip_with("halfway", halfway_on("cpu")), device="cpu")
    assert_same(starling.run(config, device=GPU), expected, tolerance=1e-6)


class Scaled(nn.Linear):
    def __init__(self, device):
        super().__init__(8, 3, device=device)
        self.scale = torch.arange(8.0, device=device) / 8

    def forward(self, x):
        return super().forward(x * self.scale)


@needs_a_gpu
def test_a_module_and_data_on_the_gpu_stay_there_and_train_as_from_the_cpu():
    x, y = torch.randn(60, 8), torch.arange(60) % 3
    plain, placed = Scaled("cpu"), Scaled(GPU)
    placed.load_state_dict(plain.state_dict())
    expected = trained(SAVING | {"model": plain, "data": {"train": (x, y), "test": (x, y)}})
    pair = (x.to(GPU), y.to(GPU))
    config = SAVING | {"model": placed, "data": {"train": pair, "test": pair}}
    assert largest_gap(trained(config), expected) == 0
    with torch.device(GPU):
        found = trained(config, GPU)
    assert largest_gap({name: each.cpu() for name, each in found.items()}, expected) < 1e-5
    assert placed.weight.is_cuda and placed.scale.is_cuda


@needs_a_gpu
@pytest.mark.parametrize("name", ["mlp", "gru", "lstm", "gpt", "encoder"])
def test_a_file_that_was_exported_on_the_gpu_trains_as_one_from_the_cpu(name, tmp_path):
    module, x, _, keys = prepare(tmp_path, name, 24)
    expected = trained(keys)
    export(copy.deepcopy(module).to(GPU), (x[:2].to(GPU),), tmp_path / "model.pt2")
    assert largest_gap(trained(keys), expected) < 1e-6
    assert largest_gap(trained(keys, GPU), expected) < 1e-5


class Gathering(nn.Module):
    """By default, CUDA adds up the gradients of these ops in whatever order its threads finish."""

    def __init__(self, _rate):
        super().__init__()
        self.conv, self.out = nn.Conv2d(3, 4, 3, padding=1), nn.Linear(4 * 9, 3)
        self.register_buffer("places", torch.arange(64) % 5)

    def forward(self, x):
        x = self.conv(x).flatten(2).index_select(2, self.places)
        x = x.gather(2, self.places.expand(x.size())).view(-1, 4, 8, 8)
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.out(nn.functional.avg_pool2d(x, 5).flatten(1))


@needs_a_gpu
@pytest.mark.parametrize("name", [*MODULES, "gathering"])
def test_a_run_on_the_gpu_repeats_to_the_last_bit(name):
    make, kind = MODULES.get(name, (Gathering, "images classification"))
    pair = examples(kind, 768)
    config = SAVING | {"task": kind.split()[1], "model": make(0.2), "devices": {"count": 3}}
    config |= {"data": {"train": pair, "test": pair}, "stop": {"rounds": 2}}
    config["train"] = {"lr": 0.01, "batch_size": 128}
    assert largest_gap(trained(config, GPU), trained(config, GPU)) == 0


@needs_a_gpu
def test_the_callers_cuda_settings_neither_change_nor_matter():
    def state():
        flags = torch.backends.cudnn, torch.backends.cuda.matmul
        return (
            [each.allow_tf32 for each in flags],
            torch.backends.cudnn.benchmark,
            torch.are_deterministic_algorithms_enabled(),
            torch.utils.deterministic.fill_uninitialized_memory,
            torch.cuda.get_rng_state(GPU).tolist(),
        )

    config = SAVING | {"model": "lenet", "data": SAVING["data"] | {"features": [1, 16, 16]}}
    expected = trained(config, GPU)
    with (
        torch.backends.cudnn.flags(enabled=False, benchmark=True, allow_tf32=True),
        torch.autocast("cuda"),
        torch.cuda.stream(torch.cuda.Stream()),
    ):
        before = state()
        assert largest_gap(trained(config, GPU), expected) == 0
        assert state() == before


MANY_MODELS = WALKING | {
    "model": {"name": "layers", "layers": [{"dense": 2000}, "relu", {"dense": 2000}, "relu"]},
    "devices": {"count": 60, "step_time": "100ms"},
    "network": {},
    "stop": {"time": "20s"},
}


@needs_a_gpu
def test_large_models_come_back_whole_from_the_host():
    """Each takes long enough to copy for a missing wait between the two streams to show."""
    device, pinned, host = (
        tables(starling.run(MANY_MODELS | {"runtime": runtime}, device=GPU).path)["devices.csv"]
        for memory in ("device", "pinned", "host")
        for runtime in [{"memory": memory, "batch_memory": "512MiB"}]
    )
    assert device == pinned == host


@needs_a_gpu
def test_a_full_gpu_fails_with_advice_that_works():
    config = MANY_MODELS | {"runtime": {"memory": "device", "batch_memory": "64MiB"}}
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.6e9 / torch.cuda.mem_get_info(GPU)[1], GPU)
    try:
        with pytest.raises(starling.RunError, match="out of memory.*runtime.memory=pinned"):
            starling.run(config, device=GPU, out="out")
        advice = {"runtime.memory": "pinned"}
        results = starling.run(config, set=advice, device=GPU, out="out", resume=True)
        assert list(results.summary.status) == ["ok"]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, GPU)
