"""Runs and checks configs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from . import _core, _declarations
from ._calls import LOG, is_watched, supervised
from ._code import _class_state
from ._config import ConfigWriter
from ._errors import ConfigError, RunError, error_for
from ._export import _generators
from ._results import Results

FilePath = str | os.PathLike[str]
Config = FilePath | Mapping[str, Any]


def run(
    config: Config,
    *,
    set: Mapping[str, Any] | None = None,
    out: FilePath | None = None,
    threads: int | None = None,
    device: object = None,
    dry_run: bool = False,
    resume: bool = False,
    force: bool = False,
    shard: tuple[int, int] | None = None,
    report: bool = True,
    profile: bool = False,
    progress: bool | None = None,
    split: bool = False,
) -> Results:
    """Runs an experiment or a sweep, as `starling run` does.

    Args:
        config: A YAML file, or a dict of the same keys. In a dict and in `set`, `model` may be an
            `nn.Module` or a function that makes one for each seed, and `data` may have `train` and
            `test` examples.
        set: Values that replace those at dotted keys, such as `{"train.lr": 0.1}`.
        out: The folder of the results. By default it is `results/NAME`, or `results/NAME-2` and so
            on if that is taken.
        threads: How many compute. By default there is one for each core.
        device: "auto", "cpu", "cuda" or "cuda:N", or such a `torch.device`. Several GPUs are
            "cuda:all", or a list in one string, such as "cuda:0,cuda:2".
        dry_run: Works out the traffic and the steps without training.
        resume: Keeps the finished runs in the folder, and goes on from checkpoints.
        force: Replaces the results in the folder.
        shard: `(i, n)` takes every nth run, from run i on. `starling.report` merges the shards.
        report: Whether to write the report and its figures.
        profile: Prints where the wall time went, and writes each run's `profile.json`.
        progress: Whether to show a bar. By default there is one in a terminal or a notebook.
        split: Spreads each run over all the GPUs of `device`. Otherwise each takes whole runs.

    Raises:
        ConfigError: The input is wrong, and nothing has run.
        RunError: A run failed. If a strategy raised an exception, that is raised instead, with a
            note of the device and the virtual time. The other runs are finished first.
    """
    if resume and force:
        raise ConfigError("resume keeps the results that are there, and force replaces them")
    catalog, options = _prepare(config, set, threads, device, dry_run)
    options.out = None if out is None else os.fspath(out)
    options.resume, options.force, options.report = resume, force, report
    options.split = split
    if shard is not None:
        if not (shard[1] >= 1 and 0 <= shard[0] <= shard[1]):
            raise ConfigError("shard must be (i, n), with i from 0 to n - 1, or from 1 to n")
        options.set_shard(*shard)

    def work(call: _core.Call) -> Results:
        folder, table, failures = call.run(catalog, options, profile)
        if failures:
            raise error_for(*failures[0])
        for state in _class_state.watched.values():
            if fault := state.fault():
                raise RunError(f"the results in {folder} may be wrong, since {fault}")
        return Results(folder, table)

    before = _generators.states()
    with _rows_for_lines():
        results = supervised(work, is_watched() if progress is None else progress)
    warn_if_generators_were_used(before)
    return results


def check(
    config: Config,
    *,
    set: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: object = None,
    dry_run: bool = False,
) -> str:
    """Validates every run and its inputs, as `starling check` does, and says what they need.

    It takes the arguments of `run`, and raises `ConfigError` if something is wrong.
    """
    catalog, options = _prepare(config, set, threads, device, dry_run)
    with _rows_for_lines():
        return supervised(lambda call: call.check(catalog, options))


def _prepare(
    config: Config,
    changes: Mapping[str, Any] | None,
    threads: int | None,
    device: object,
    dry_run: bool,
) -> tuple[_core.Catalog, _core.Options]:
    if threads is not None and not 1 <= threads <= 1024:
        raise ConfigError(f"threads is {threads}, but must be from 1 to 1024")
    if device is not None and not _core.is_device_name(str(device)):
        raise ConfigError(f"device is '{device}', but {_core.DEVICE_RULE}")
    catalog, options = _core.Catalog(), _core.Options()
    writer = ConfigWriter(catalog)
    if isinstance(config, Mapping):
        options.config_path = "the config"
        options.set_config(writer.yaml({"name": "study", **config}))
    else:
        options.config_path = os.fspath(config)
    options.assignments = [
        f"{key}={writer.yaml(value, key)}" for key, value in (changes or {}).items()
    ]
    _declarations.add_all_to(catalog)
    options.threads, options.dry_run = threads, dry_run
    options.device = None if device is None else str(device)
    return catalog, options


@contextmanager
def _rows_for_lines() -> Iterator[None]:
    """A DataFrame is read as CSV, whose second line is its row 0."""
    try:
        yield
    except ConfigError as error:
        place = r"(\bdata\.(?:train|test|validation|public|server|tests\.\w+)(?:/[^:]*)?):(\d+)"
        words = re.sub(place, lambda at: f"{at[1]}, row {max(int(at[2]) - 2, 0)}", str(error))
        error.args = (words,)
        raise


def warn_if_generators_were_used(before: dict[str, bytes]) -> None:
    if _declarations.declared and (used := _generators.used_since(before)):
        LOG.warning(
            "something drew from %s during the call. If that was a strategy, its runs will not "
            "repeat or resume; draw from self.random instead",
            " and ".join(used),
        )
