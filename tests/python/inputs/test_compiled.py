"""A compiled step must give what the interpreter does."""

import pytest
from conftest import rows
from exporting import keys_for, largest_gap, prepare, profile_of
from safetensors.torch import load_file
from torch import nn
from user_modules import PLAIN, VISION, Custom


def expect_compiled_as_interpreted(starling, **keys):
    """Gives the profile of the compiled run."""
    # A batch norm over a last batch of two would magnify rounding, also between LibTorch's own paths.
    keys |= {"devices": {"count": 2}, "train": {"lr": 0.01, "batch_size": 6, "momentum": 0.5}}
    keys |= {"network": {"precision": "float64"}}
    ends = []
    for kernels in ("library", "tuned"):
        runtime = {"kernels": kernels, "dtype": "float64", "device": "cpu"}
        profile = profile_of(starling, **keys, runtime=runtime)
        loss = float(rows(starling.folder / "out/summary.csv")[0]["loss"])
        ends.append((load_file(starling.saved("server")), loss))
    assert largest_gap(ends[0][0], ends[1][0]) < 1e-9
    assert ends[0][1] == pytest.approx(ends[1][1], rel=1e-9)
    return profile


@pytest.mark.parametrize(
    "name", [*PLAIN, *(pytest.param(n, id=f"torchvision-{n}") for n in VISION)]
)
def test_a_compiled_step_is_the_interpreted_one(starling, name):
    *_, keys = prepare(starling.folder, name, 23, rate=0.25)
    profile = expect_compiled_as_interpreted(starling, **keys)
    assert profile["tuned_flops"] == profile["flops"], profile["untuned"]


def test_an_op_without_a_tuned_kernel_is_a_call_within_the_compiled_step(starling, tmp_path):
    volume = nn.Sequential(
        nn.Unflatten(1, (1, 3, 8, 8)), nn.Conv3d(1, 1, 3, padding=1), nn.Flatten()
    )
    profile = expect_compiled_as_interpreted(starling, **keys_for(tmp_path, Custom(volume)))
    assert 0 < profile["tuned_flops"] < profile["flops"]
    assert all("convolution" in each["what"] for each in profile["untuned"])


def test_a_step_that_depends_on_its_numbers_is_interpreted(starling, tmp_path):
    keys = keys_for(tmp_path, Custom(lambda x: x * x.sigmoid().cumprod(1)))
    profile = expect_compiled_as_interpreted(starling, **keys)
    assert profile["tuned_flops"] == 0
    assert "cannot be compiled" in profile["untuned"][0]["why"]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("seed", [1, 2]),
        ("runtime.dtype", ["float32", "float64", "bfloat16"]),
        ("data.normalize", [False, True]),
    ],
)
@pytest.mark.parametrize("model", ["2nn", {"name": "2nn", "freeze": ["0.*"]}])
def test_a_run_that_may_share_a_sweeps_passes_is_the_run_alone(starling, model, key, values):
    def losses(sweep):
        starling.run(
            data="synthetic",
            model=model,
            strategy="fedavg",
            devices={"count": 2},
            train={"steps": 3},
            stop={"rounds": 1},
            sweep={key: sweep},
        )
        return [float(row["loss"]) for row in rows(starling.folder / "out/summary.csv")]

    together = losses(values)
    assert len(set(together)) == len(values)
    assert together == [losses([value])[0] for value in values]
