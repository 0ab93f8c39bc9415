"""What the figures show and leave out, and the statistics behind them. docs/report.md has the rules."""

import csv
import math
import re
import shutil
from collections import Counter
from statistics import mean
from xml.etree import ElementTree

import pytest
from conftest import RELEASES, Starling, rows, tables
from scipy import stats

WORLD = {
    "data": {"name": "synthetic", "examples": 200, "test_examples": 50},
    "devices": {
        "count": 6,
        "size": 2,
        "power": {"cycle": [1, 2]},
        "step_time": "1s",
        "compute_watts": "2W",
        "send_energy": "1mJ",
    },
    "contacts": {"kind": "levy-walk", "area": ["60m", "60m"], "range": "20m"},
    "network": {"bandwidth": "8kbps", "loss": 0.1},
    "evaluate": {"every": "2min"},
    "stop": {"time": "6min"},
}
SWEEP = {"strategy": ["local", "gossip", "DROppCL"], "train.lr": [0.1, 0.5], "seed": [0, 1, 2]}
NAMES = [f"{name}, lr {rate}" for name in SWEEP["strategy"] for rate in SWEEP["train.lr"]]
OF_SETTINGS = {
    *("accuracy-time", "accuracy-bytes", "accuracy-energy", "frontier", "differences"),
    *("declined", "time", "energy", "bytes", "sizes", "bits"),
    *("devices", "devices-power", "devices-contacts"),
}


class Figure:
    def __init__(self, folder, name):
        self.source = (folder / f"figures/{name}.svg").read_text()
        self.root = ElementTree.fromstring(self.source)
        self.texts = [each.text for each in self.root.findall(".//{*}text")]
        self.notes = " ".join(each.text for each in self.root.findall("{*}text[@class='note']"))
        self.hints = [each.text for each in self.root.findall(".//{*}title")]

    def lines(self):
        """The colour and the dashes of each line that is drawn, by its setting's name."""
        return {
            line.find("{*}title").text: (line.get("stroke"), line.get("stroke-dasharray"))
            for group in self.root.findall("{*}g")
            for line in group.findall("{*}polyline")
            if group.get("display") != "none"
        }

    def parts(self, setting):
        """The amounts in a setting's bar, in the unit that each is labelled with."""
        found = (re.fullmatch(rf"{re.escape(setting)}: (.+), (\S+).*", hint) for hint in self.hints)
        return {match[1]: float(match[2]) for match in found if match}


def figures_in(folder):
    return {path.stem for path in folder.glob("figures/*.svg")}


def change(path, edit):
    """Rewrites a stored table, where `edit` changes a row in place."""
    table = rows(path)
    for row in table:
        edit(row)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)


def runs_of(folder, strategy, rate):
    table = rows(folder / "summary.csv")
    return [run for run in table if (run["strategy"], run["train.lr"]) == (strategy, rate)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    starling = Starling(tmp_path_factory.mktemp("study"))
    starling("run", starling.config(**WORLD, sweep=SWEEP), "--out", "out")
    return starling.folder / "out"


@pytest.fixture
def out(study, tmp_path):
    """A copy of the study that a test may change."""
    return shutil.copytree(study, tmp_path / "out")


def test_every_figure_draws_or_names_every_setting(study):
    assert figures_in(study) == OF_SETTINGS | {"partition", "contacts"}
    for name in OF_SETTINGS - {"sizes", "bits"}:
        hints = " ".join(Figure(study, name).hints)
        assert all(setting in hints for setting in NAMES), name
    assert (
        "requests: every setting of local; every setting of gossip." in Figure(study, "sizes").notes
    )


def test_bars_are_the_tables_means_over_seeds(study):
    runs = runs_of(study, "DROppCL", "0.1")
    sides = Counter()
    for run in runs:
        for row in rows(study / "runs" / run["run"] / "outcomes.csv"):
            name = ": ".join(filter(None, (row["outcome"], row["reason"])))
            sides[name] += int(row["sides"]) / len(runs)
    assert len(sides) > 2
    assert Figure(study, "declined").parts("DROppCL, lr 0.1") == pytest.approx(sides, rel=1e-5)

    devices = [row for run in runs for row in rows(study / "runs" / run["run"] / "activity.csv")]
    shares = {
        part: mean(100 * float(row[f"{part}_s"]) / 360 for row in devices)
        for part in ("computing", "sending")
    }
    assert Figure(study, "time").parts("DROppCL, lr 0.1") == pytest.approx(shares, rel=1e-5)

    joules = {
        part: mean(float(run[column]) for run in runs)
        for part, column in (("computing", "compute_j"), ("radio", "radio_j"))
    }
    assert Figure(study, "energy").parts("DROppCL, lr 0.1") == {
        part: float(f"{amount:.4g}") for part, amount in joules.items()
    }
    score = mean(float(run["accuracy"]) for run in runs)
    end = f"DROppCL, lr 0.1: {score:.4f} at {sum(joules.values()):.4g} J"
    assert end in Figure(study, "accuracy-energy").hints


def test_devices_are_grouped_by_their_own_power(study):
    last = [
        row
        for row in rows(study / "devices.csv")
        if (row["strategy"], row["train.lr"], row["time_s"]) == ("DROppCL", "0.5", "360")
    ]
    for power in (1, 2):
        score = mean(float(row["accuracy"]) for row in last if int(row["device"]) % 2 == power - 1)
        assert f"DROppCL, lr 0.5: {score:.4f} at {power}" in Figure(study, "devices-power").hints


def test_differences_are_scipys_paired_intervals(study):
    table = rows(study / "differences.csv")
    pairs = [("gossip", "local"), ("DROppCL", "local"), ("DROppCL", "gossip")]
    assert [
        (
            row["strategy"],
            row["versus_strategy"],
            row["train.lr"],
            row["versus_train.lr"],
            row["metric"],
        )
        for row in table
    ] == [
        (*pair, rate, rate, metric)
        for pair in pairs
        for rate in ("0.1", "0.5")
        for metric in ("accuracy", "bytes_sent")
    ]
    for row in table:
        ours, theirs = (
            [float(run[row["metric"]]) for run in runs_of(study, row[side], row["train.lr"])]
            for side in ("strategy", "versus_strategy")
        )
        expected = [mean(ours) - mean(theirs), *stats.ttest_rel(ours, theirs).confidence_interval()]
        found = [float(row[f"difference_{end}"]) for end in ("mean", "low", "high")]
        assert found == pytest.approx(expected, rel=1e-9)


def test_a_setting_with_a_failed_run_is_in_no_figure_and_no_difference(starling, out):
    run = runs_of(out, "DROppCL", "0.1")[0]["run"]
    change(out / "runs" / run / "summary.csv", lambda row: row.update(status="failed"))
    starling("report", out)
    for row in rows(out / "differences.csv"):
        is_troubled = (row["strategy"], row["train.lr"]) == ("DROppCL", "0.1")
        assert (row["seeds"], row["difference_mean"] == "") == (
            "0" if is_troubled else "3",
            is_troubled,
        )
    for name in figures_in(out) - {"partition", "contacts"}:
        figure = Figure(out, name)
        assert "diverged or failed: DROppCL, lr 0.1 (1 of 3)." in figure.notes, name
        assert not any("DROppCL, lr 0.1" in hint for hint in figure.hints), name


@pytest.mark.parametrize(
    ("sweep", "pairs"),
    [
        (
            {
                "together": [
                    {"strategy": "local", "train.lr": 0.1},
                    {"strategy": "gossip", "train.lr": 0.5},
                ]
            },
            [("0.5", "0.1")],
        ),
        (
            {
                "strategy": ["local", "gossip"],
                "train.lr": [0.1, 0.5],
                "exclude": [{"strategy": "gossip", "train.lr": 0.1}],
            },
            [("0.5", "0.5")],
        ),
        ({"strategy": ["gossip"], "train.lr": [0.1, 0.2, 0.5]}, [("0.2", "0.1"), ("0.5", "0.1")]),
    ],
    ids=["tuned apart", "excluded", "one strategy"],
)
def test_which_settings_are_paired(starling, tmp_path, sweep, pairs):
    starling(
        "run", starling.config(**WORLD, sweep=sweep), "--out", "out", "--dry-run", "--no-report"
    )
    table = [row for row in rows(tmp_path / "out/differences.csv") if row["metric"] == "bytes_sent"]
    assert [(row["train.lr"], row["versus_train.lr"]) for row in table] == pairs


def test_no_bound_is_outside_what_its_quantity_can_be(starling, out):
    for run, accuracy, sent in zip(
        runs_of(out, "local", "0.1"), (0.1, 0.5, 0.9), (1, 2, 9000), strict=True
    ):
        cells = {"accuracy": accuracy, "bytes_sent": sent}
        change(
            out / "runs" / run["run"] / "summary.csv", lambda row, cells=cells: row.update(cells)
        )
    assert "0.0000..1.0000" in starling("report", out).stdout
    first = rows(out / "comparison.csv")[0]
    assert [first[end] for end in ("accuracy_low", "accuracy_high", "bytes_sent_low")] == [
        "0",
        "1",
        "0",
    ]
    uncut = stats.ttest_1samp([1, 2, 9000], 0).confidence_interval()
    assert uncut.low < 0 and float(first["bytes_sent_high"]) == pytest.approx(uncut.high)
    assert rows(out / "differences.csv")[0]["difference_low"] == "-1"
    assert ">0.0000 to 1.0000<" in (out / "report.html").read_text()


def test_an_infinite_score_is_neither_dropped_nor_drawn(starling, out):
    run = out / "runs" / runs_of(out, "gossip", "0.1")[1]["run"]
    change(run / "summary.csv", lambda row: row.update(accuracy="inf"))
    for table in ("accuracy.csv", "devices.csv"):
        change(run / table, lambda row: row["time_s"] == "360" and row.update(accuracy="inf"))
    starling("report", out)
    setting = rows(out / "comparison.csv")[2]
    assert (float(setting["accuracy_mean"]), setting["accuracy_low"]) == (math.inf, "")
    for name in ("accuracy-time", "frontier", "differences", "devices", "devices-power"):
        figure = Figure(out, name)
        assert "gossip, lr 0.1" in figure.notes, name
        assert not re.search(r"\b(nan|inf)\b", figure.source)


def test_a_strategy_keeps_its_colour_and_its_settings_differ(starling, study, tmp_path):
    lines = Figure(study, "accuracy-time").lines()
    assert len(set(lines.values())) == 6
    colours = {(name.split(",")[0], colour) for name, (colour, _) in lines.items()}
    assert len(colours) == len({colour for _, colour in colours}) == 3
    assert Figure(study, "devices-contacts").lines() == lines

    sweep = {"strategy": ["DROppCL", "baseline", "gossip"]}
    starling("run", starling.config(**WORLD, sweep=sweep), "--out", "other")
    other = Figure(tmp_path / "other", "accuracy-bytes").lines()
    assert {(name, other[name][0]) for name in ("DROppCL", "gossip")} < colours


def test_only_chooses_what_is_shown_and_leaves_the_tables_whole(starling, study, out):
    starling(
        "report",
        "--only",
        "strategy=droppcl",
        "--only",
        "strategy=gossip",
        "--only",
        "train.lr=5e-1",
        out,
    )
    assert tables(out) == tables(study)
    whole = Figure(study, "accuracy-time").lines()
    assert Figure(out, "accuracy-time").lines() == {
        name: whole[name] for name in ("gossip, lr 0.5", "DROppCL, lr 0.5")
    }
    for name in OF_SETTINGS:
        assert "the other 4 of 6 are left out" in Figure(out, name).notes
    assert "local," not in (out / "report.html").read_text()


def test_facet_gives_each_value_a_panel(starling, study, out):
    starling("report", out, "--facet", "train.lr")
    assert tables(out) == tables(study)
    for name in OF_SETTINGS:
        assert {"train.lr = 0.1", "train.lr = 0.5"} <= set(Figure(out, name).texts), name
    figure = Figure(out, "accuracy-time")
    whole = Figure(study, "accuracy-time").lines()
    assert all(colour == whole[name][0] for name, (colour, _) in figure.lines().items())
    on_the_left = {
        line.find("{*}title").text
        for line in figure.root.findall(".//{*}polyline")
        if float(line.get("points").split(",")[0]) < float(figure.root.get("width")) / 2
    }
    assert on_the_left == set(NAMES[::2])


def test_forty_settings_are_all_drawn_and_more_are_accounted_for(starling, tmp_path):
    rates = [rate / 20 for rate in range(1, 26)]
    sweep = {"strategy": ["local", "gossip"], "train.lr": rates}
    starling("run", starling.config(**WORLD, sweep=sweep), "--out", "out")
    out = tmp_path / "out"
    figure = Figure(out, "accuracy-time")
    assert (
        "2 of the 50 settings, which are all but the 48 with the best final accuracy"
        in figure.notes
    )
    scores = {
        f"{run['strategy']}, lr {run['train.lr']}": float(run["accuracy"])
        for run in rows(out / "summary.csv")
    }
    assert sorted(scores[name] for name in figure.lines()) == sorted(scores.values())[2:]

    starling("report", out, *(f"--only=train.lr={rate}" for rate in rates[:20]))
    figure = Figure(out, "accuracy-time")
    assert len(figure.lines()) == 40 and "lack of room" not in figure.notes


def test_a_dry_run_has_the_figures_that_need_no_scores(starling, tmp_path):
    sweep = {"strategy": ["local", "gossip"]}
    starling("run", starling.config(**WORLD, sweep=sweep), "--out", "out", "--dry-run")
    assert figures_in(tmp_path / "out") == {
        "declined",
        "time",
        "energy",
        "bytes",
        "partition",
        "contacts",
    }


def test_another_main_score_is_the_one_drawn(starling, tmp_path):
    keys = WORLD | {"evaluate": {"metric": "loss"}, "sweep": {"strategy": ["local", "gossip"]}}
    starling("run", starling.config(**keys), "--out", "out")
    for name in ("accuracy-time", "accuracy-bytes", "accuracy-energy", "devices", "devices-power"):
        assert "loss" in Figure(tmp_path / "out", name).texts
    local, gossip = (float(run["loss"]) for run in rows(tmp_path / "out/summary.csv"))
    assert f"gossip − local: {gossip - local:.4f}" in Figure(tmp_path / "out", "differences").hints


def test_a_releases_results_get_the_figures_that_their_tables_allow(starling, tmp_path):
    out = shutil.copytree(RELEASES[0] / "finished", tmp_path / "out")
    starling("report", out)
    assert {"accuracy-time", "energy", "differences", "partition"} <= figures_in(out)
    assert not {"time", "devices-power", "accuracy-energy"} & figures_in(out)


def test_ten_thousand_devices_are_sampled_and_it_says_so(starling, tmp_path):
    config = starling.config(
        data={"name": "synthetic", "examples": 10_000, "test_examples": 10},
        devices=WORLD["devices"] | {"count": 10_000},
        strategy="gossip",
        contacts={"kind": "levy-walk", "area": ["9km", "9km"], "range": "20m"},
        stop={"time": "5s"},
    )
    starling("run", config, "--out", "out")
    out = tmp_path / "out"
    assert "an even sample of 3000" in Figure(out, "devices-power").notes
    assert "the first 100 of 10000 devices" in Figure(out, "partition").notes
    assert sum(path.stat().st_size for path in out.glob("figures/*")) < 300_000


def test_a_users_own_contacts_file_is_left_alone(starling, out):
    (out / "contacts.csv").write_text("mine")
    starling("report", out)
    assert (out / "contacts.csv").read_text() == "mine"
