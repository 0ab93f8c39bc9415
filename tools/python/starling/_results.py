"""Results, as DataFrames and state dicts."""

import html
import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from . import _core
from ._calls import supervised
from ._errors import ConfigError

if TYPE_CHECKING:
    import pandas as pd

_MOST_BYTES_HELD = 1 << 20


@dataclass(frozen=True)
class Report:
    """A study's report.html. A notebook shows it inline."""

    path: Path
    html: str

    def __repr__(self) -> str:
        return f"Report({str(self.path)!r})"

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 0; background: white"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


class Results:
    """The results of a study, from `run` or `load`. docs/outputs.md explains the tables.

    It prints as the command line's closing table, and a notebook shows it as the report.
    """

    path: Path
    """The folder that has the files."""

    def __init__(self, folder: str, closing_table: str) -> None:
        self.path = Path(folder).absolute()
        self._closing_table = closing_table
        self._tables: dict[str, pd.DataFrame] = {}
        # A later run may replace the folder. Small files are kept, and the rest are recognised.
        shared = [*self.path.glob("*.csv"), *self.path.glob("report.html")]
        shared += self.path.glob("notes.json")
        self._stamps = {file: _stamp(file) for file in [*shared, self.path / "study.json"]}
        self._held = {f: f.read_bytes() for f in shared if f.stat().st_size <= _MOST_BYTES_HELD}

    def _unchanged(self, file: Path) -> Path:
        if _stamp(file) != self._stamps[file]:
            raise FileNotFoundError(
                f"the results in {self.path} have been replaced or removed since these were made"
            )
        return file

    def _read(self, name: str) -> bytes:
        file = self.path / name
        if file not in self._stamps:
            present = ", ".join(sorted(each.name for each in self._stamps))
            raise FileNotFoundError(f"these results have no {name}, but only {present}")
        return self._held[file] if file in self._held else self._unchanged(file).read_bytes()

    def table(self, name: str) -> "pd.DataFrame":
        """Any of the study's CSVs, such as "choices", "groups", "metrics" or "transfers"."""
        import pandas as pd

        if name not in self._tables:
            # Before 3.1, pandas rounds a number's last digits unless it is told not to.
            is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
            options: dict[str, Any] = {} if is_exact else {"float_precision": "round_trip"}
            self._tables[name] = pd.read_csv(
                io.BytesIO(self._read(f"{name}.csv")),
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                **options,
            )
        return self._tables[name]

    @property
    def summary(self) -> "pd.DataFrame":
        """A row for each run."""
        return self.table("summary")

    @property
    def accuracy(self) -> "pd.DataFrame":
        """A row of scores for each evaluation."""
        return self.table("accuracy")

    @property
    def communication(self) -> "pd.DataFrame":
        """A row of running totals of traffic for each evaluation."""
        return self.table("communication")

    @property
    def devices(self) -> "pd.DataFrame":
        """A row for each device and evaluation."""
        return self.table("devices")

    @property
    def comparison(self) -> "pd.DataFrame":
        """A row for each setting, with means and intervals over its seeds."""
        return self.table("comparison")

    @property
    def differences(self) -> "pd.DataFrame":
        """A row for each pair of settings and metric, with their difference, paired by seed."""
        return self.table("differences")

    @property
    def metrics(self) -> "pd.DataFrame":
        """A row for each number that a strategy has logged."""
        return self.table("metrics")

    @property
    def notes(self) -> "pd.DataFrame":
        """A row for each run and each `text` about it: a warning, an assumption, or a limit of
        the comparison, as `kind` says."""
        import pandas as pd

        has_notes = self.path / "notes.json" in self._stamps
        notes = json.loads(self._read("notes.json")) if has_notes else []
        rows = [(run, note["kind"], note["text"]) for note in notes for run in note["runs"]]
        return pd.DataFrame(rows, columns=["run", "kind", "text"])

    @property
    def report(self) -> Report:
        """The report, unless the study was run without one."""
        return Report(self.path / "report.html", self._read("report.html").decode())

    def state_dict(
        self, device: int | str | None = None, run: str | None = None
    ) -> dict[str, torch.Tensor]:
        """A final model, for `load_state_dict`. The config must have `output: {models: true}`.

        Args:
            device: A device's number, or "server". It may be left out if there is only one model.
            run: A value of the column `run`. It may be left out if there is only one run.
        """
        from safetensors.torch import load_file

        runs = list(self.summary["run"])
        if run not in runs and (run is not None or len(runs) != 1):
            raise ConfigError(f"run must be one of {_some(runs)}")
        self._unchanged(self.path / "study.json")
        folder = self.path / "runs" / (run or runs[0]) / "models"
        files = {file.stem: file for file in sorted(folder.glob("*.safetensors"))}
        if not files:
            raise ConfigError(
                f"{folder.parent} has no saved models; set output.models to true, "
                "and check in the summary that the run did not diverge"
            )
        if str(device) not in files and (device is not None or len(files) > 1):
            raise ConfigError(f"device must be one of {_some(list(files))}")
        mapped = load_file(files.get(str(device), next(iter(files.values()))))
        # Copies stay valid if the file is later rewritten.
        return {name: tensor.clone() for name, tensor in mapped.items()}

    def __repr__(self) -> str:
        return f"{self._closing_table}The results are in {self.path}"

    def _repr_html_(self) -> str | None:
        return self.report._repr_html_() if self.path / "report.html" in self._stamps else None


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def load(folder: str | os.PathLike[str]) -> Results:
    """Opens the results that `run` or the command line wrote into a folder."""
    path, table, _ = supervised(lambda _: _core.load(os.fspath(folder)))
    if not Path(path, "summary.csv").exists():
        raise ConfigError(f"{path}: it has no tables yet; starling.report makes them from its runs")
    return Results(path, table)


def _conditions(only: Mapping[str, object] | Sequence[str]) -> list[str]:
    """Each as the command line's KEY=VALUE."""
    if not isinstance(only, Mapping):
        return [only] if isinstance(only, str) else list(only)
    conditions = []
    for key, given in only.items():
        values = given if isinstance(given, list | tuple) else [given]
        if not values:
            raise ConfigError(f"only: give at least one value for {key}")
        for value in values:
            is_json = value is None or isinstance(value, dict | list | tuple)
            conditions.append(
                f"{key}={json.dumps(value, ensure_ascii=False) if is_json else value}"
            )
    return conditions


def report(
    *folders: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    target: float | None = None,
    force: bool = False,
    only: Mapping[str, object] | Sequence[str] = (),
    facet: str | None = None,
) -> Results:
    """Rebuilds the tables and the report from finished runs, as `starling report` does.

    Args:
        folders: Folders of results or of shards, which are merged.
        out: Where the tables and the report go. By default it is the first folder.
        target: The accuracy, or other main score, to give the time and the bytes for.
        force: Replaces other tables that are in `out`. Runs that are there stay.
        only: The settings that the report shows, as swept keys with a value or a list of values,
            or as strings of the form "KEY=VALUE". The tables keep every setting.
        facet: A swept key. The figures get a panel for each of its values.
    """
    if not folders:
        raise ConfigError("give at least one folder of results")
    options = _core.Options()
    options.out, options.force = None if out is None else os.fspath(out), force
    options.only, options.facet = _conditions(only), facet
    names = [os.fspath(folder) for folder in folders]
    path, table, _ = supervised(lambda _: _core.rebuild(names, options, target))
    return Results(path, table)
