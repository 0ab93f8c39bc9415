"""Published figures, and how a study's results are shown beside them. docs/validation.md cites them."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

Runs = list[dict[str, str]]
"""The rows of summary.csv that differ only in their seed."""

# Steps and accuracy (three seeds) of UT-MPC/swarm at f87fe31, in the order of swarm-table.yaml.
SWARM = [
    (180, 0.193),
    (360, 0.772),
    (36, 0.722),
    (180, 0.789),
    (144, 0.732),
    (144, 0.733),
    (150, 0.751),
    (180, 0.740),
    (30, 0.719),
    (180, 0.784),
    (150, 0.786),
    (96, 0.744),
    (24, 0.703),
    (6, 0.590),
]


@dataclass(frozen=True)
class Cell:
    """One published accuracy, in percent."""

    name: str
    setting: int
    """Its place in the config's sweep."""
    published: float
    band: float | None
    """How far ours may be from it, if that is judged."""
    column: str = "best_accuracy"


PERSONAL = "best_personal_accuracy"
NIID = [
    Cell("`fedavg`", 0, 88.09, 1),
    Cell("`fedprox`", 1, 88.15, 1),
    Cell("`scaffold`", 2, 88.44, 1),
    Cell("`fednova`", 3, 88.22, 1),
]
NIID_IID = [Cell("IID", 0, 89.23, 2)]
NIID_LABELS = [Cell("Three labels a client", 0, 82.43, 2)]
FLTRUST = [
    Cell("`mean`, no attack", 0, 90, 2, "accuracy"),
    Cell("`mean`, flipped labels", 1, 86, 2, "accuracy"),
    Cell("`median`, no attack", 2, 86, 2, "accuracy"),
    Cell("`median`, flipped labels", 3, 79, 2, "accuracy"),
    Cell("`krum`, no attack", 4, 84, 2, "accuracy"),
    Cell("`krum`, flipped labels", 5, 85, 2, "accuracy"),
]
PFEDME = [
    Cell("Logistic, FedAvg", 0, 77.62, 1.5, PERSONAL),
    Cell("Logistic, Per-FedAvg", 1, 81.49, 1.5, PERSONAL),
    Cell("Logistic, pFedMe's global model", 2, 78.65, 1.5),
    Cell("Logistic, pFedMe's personal models", 2, 83.20, 1.5, PERSONAL),
    Cell("Hidden layer, FedAvg", 3, 83.64, 1.5, PERSONAL),
    Cell("Hidden layer, Per-FedAvg", 4, 85.01, 1.5, PERSONAL),
    Cell("Hidden layer, pFedMe's global model", 5, 84.17, 1.5),
    Cell("Hidden layer, pFedMe's personal models", 5, 86.36, 1.5, PERSONAL),
    Cell("Logistic, Per-FedAvg as defined", 6, 81.49, None, PERSONAL),
    Cell("Hidden layer, Per-FedAvg as defined", 7, 85.01, None, PERSONAL),
]
PFLLIB = [
    Cell("`fedavg`", 0, 85.85, None, PERSONAL),
    Cell("`per-fedavg`", 1, 95.10, None, PERSONAL),
    Cell("`pfedme`", 2, 97.25, None, PERSONAL),
    Cell("`ditto`", 3, 97.47, None, PERSONAL),
    Cell("`fedper`", 4, 97.44, None, PERSONAL),
    Cell("`fedrep`", 5, 97.56, None, PERSONAL),
]
DP_SGD = [Cell("DP-SGD", 0, 86.0, 1, "accuracy")]
FEDVLS_MILD = [
    Cell("`fedavg`", 0, 98.96, 1.5),
    Cell("`moon`", 1, 99.18, 1.5),
    Cell("`fedlc`", 2, 98.97, 1.5),
    Cell("`fedsam`", 3, 99.21, 1.5),
]
FEDVLS_SKEWED = [
    Cell("`fedavg`", 0, 96.69, 3),
    Cell("`moon`", 1, 96.94, 3),
    Cell("`fedlc`", 2, 95.59, 3),
    Cell("`fedsam`", 3, 97.24, 3),
]
# Rounds to 97%. Each has as many settings of mcmahan.yaml as its grid has rates.
MCMAHAN = {
    "IID, batches of 10": 87,
    "IID, full batches": 1474,
    "Two shards, batches of 10": 664,
    "Two shards, full batches": 1796,
}


def show_cells(cells: Sequence[Cell], settings: list[Runs]) -> list[bool]:
    print("| Cell | Starling | Published | Rounds | Seeds | Within the band |\n" + "|---" * 6 + "|")
    verdicts = []
    for cell in cells:
        runs = settings[cell.setting]
        finished = [100 * float(run[cell.column]) for run in runs if run["status"] == "ok"]
        ours = statistics.mean(finished) if len(finished) == len(runs) else float("nan")
        spread = f" ± {statistics.stdev(finished):.2f}" if len(finished) > 1 else ""
        verdicts.append(abs(ours - cell.published) <= (cell.band or 100))
        verdict = "" if cell.band is None else f"{'yes' if verdicts[-1] else 'NO'} ({cell.band})"
        print(
            f"| {cell.name} | {ours:.2f}{spread} | {cell.published} | {runs[0]['rounds']} | {len(runs)} | {verdict} |"
        )
    return verdicts


def _rounds_to_97(runs: Runs) -> float:
    if all(run["status"] == "ok" and float(run["accuracy"]) >= 0.97 for run in runs):
        return statistics.mean(int(run["rounds"]) for run in runs)
    return math.inf


def show_mcmahan(settings: list[Runs]) -> list[bool]:
    print(
        "| Cell | At each rate | Best | Published | Within a factor of two |\n" + "|---" * 5 + "|"
    )
    verdicts = []
    grids = itertools.batched(settings, len(settings) // len(MCMAHAN), strict=True)
    for (name, published), grid in zip(MCMAHAN.items(), grids, strict=True):
        rounds = [_rounds_to_97(runs) for runs in grid]
        verdicts.append(published / 2 <= min(rounds) <= published * 2)
        each = ", ".join(f"{count:.0f}".replace("inf", "never") for count in rounds)
        print(
            f"| {name} | {each} | {min(rounds):.0f} | {published} | {'yes' if verdicts[-1] else 'NO'} |"
        )
    return verdicts


def show_swarm(settings: list[Runs]) -> list[bool]:
    print(
        "| `strategy` | `l2` | Steps | Original | Accuracy | Original | Within the band |\n"
        + "|---" * 7
        + "|"
    )
    verdicts = []
    for runs, (steps, accuracy) in zip(settings, SWARM, strict=True):
        ours = statistics.mean(float(run["accuracy"]) for run in runs)
        band = 0.08 if steps == 6 else 0.04
        verdicts.append(
            all(int(run["steps"]) == steps for run in runs) and abs(ours - accuracy) <= band
        )
        print(
            f"| `{runs[0]['strategy']}` | {runs[0]['train.l2']} | {runs[0]['steps']} | {steps} | {ours:.3f} | {accuracy:.3f} | {'yes' if verdicts[-1] else 'NO'} |"
        )
    return verdicts
