"""The report, in a real browser."""

import html
import json
import math
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import rows

STUDY = {
    "data": {"name": "synthetic", "examples": 200, "test_examples": 50},
    "devices": {"count": 4, "size": 2, "power": {"cycle": [1, 2]}},
    "contacts": "random-pairs",
    "evaluate": {"every": "2min"},
    "stop": {"time": "6min"},
}
PERSONAL = {"strategy": "ditto", "data": STUDY["data"] | {"local_test": 0.25}}
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const line = document.querySelector('#accuracy-time [data-series="1"]');
const seen = { figures: all(".figures svg").length, title: all("h1")[0].textContent, boxes: all("#switches input:checked").length };
seen.drawn = line.getBoundingClientRect().width > 0;
all("#switches label")[0].dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
seen.dimmed = getComputedStyle(line).opacity;
all("#switches input")[1].click();
seen.hidden = getComputedStyle(line).display;
all("#settings th")[2].click();
seen.accuracy = all("#settings tbody tr").map((row) => Number(row.cells[2].dataset.value));
seen.requests = performance.getEntriesByType("resource").length;
document.body.textContent = JSON.stringify(seen);
</script>"""


# It lists each text that leaves its figure, or runs into another.
LAYOUT_PROBE = """<script>
const faults = [];
const figures = [...document.querySelectorAll(".figures svg")];
for (const figure of figures) {
  const edge = figure.getBoundingClientRect();
  const texts = [...figure.querySelectorAll("text")].map((text) => [text.textContent, text.getBoundingClientRect()]);
  texts.forEach(([words, box], index) => {
    if (box.left < edge.left || box.right > edge.right || box.top < edge.top || box.bottom > edge.bottom)
      faults.push([figure.parentNode.id, words]);
    for (const [others, other] of texts.slice(0, index)) {
      const across = Math.min(box.right, other.right) - Math.max(box.left, other.left);
      const down = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
      if (across > 0 && down > box.height / 4) faults.push([figure.parentNode.id, words, others]);
    }
  });
}
document.body.textContent = JSON.stringify({ figures: figures.length, faults });
</script>"""


def in_browser(folder, probe=PROBE):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    (folder / "probe.html").write_text((folder / "out/report.html").read_text() + probe)
    offline = [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
        "--disable-background-networking",
    ]
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        *offline,
        f"--user-data-dir={folder}/profile",
        "--dump-dom",
        (folder / "probe.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", page, re.DOTALL)[1]))


def test_it_draws_toggles_and_sorts_and_names_stay_text(starling, tmp_path):
    name = "<script>document.title = 1</script> & co"
    starling(
        "run",
        starling.config(
            name=name, **STUDY, sweep={"strategy": ["local", "gossip", "DROppCL"], "seed": [0, 1]}
        ),
        "--out",
        "out",
    )
    for figure in tmp_path.glob("out/figures/*.svg"):
        assert ElementTree.parse(figure).getroot().tag.endswith("svg")
        assert not re.search(r"\b(nan|inf)\b", figure.read_text())
    seen = in_browser(tmp_path)
    means = sorted(
        (float(row["accuracy_mean"]) for row in rows(tmp_path / "out/comparison.csv")), reverse=True
    )
    assert seen == {
        "figures": len(list(tmp_path.glob("out/figures/*.svg"))),
        "title": name,
        "boxes": 3,
        "drawn": True,
        "dimmed": "0.2",
        "hidden": "none",
        "accuracy": means,
        "requests": 0,
    }


@pytest.mark.parametrize(
    ("keys", "figures"),
    [
        (
            PERSONAL | {"evaluate": {"every_rounds": 1, "metric": "accuracy"}},
            {"personal", "personal-devices", "worst-tenth"},
        ),
        (
            PERSONAL | {"evaluate": {"every_rounds": 1, "metric": "personal_accuracy"}},
            {"test-set", "devices", "worst-tenth"},
        ),
        ({"privacy": {"level": "client", "clip": 1, "noise": 1}}, {"accuracy-epsilon"}),
        ({"strategy": {"name": "hierarchical", "edges": 2}}, {"tiers"}),
    ],
)
def test_a_feature_adds_its_own_figures(starling, tmp_path, keys, figures):
    plain = {"data": STUDY["data"], "strategy": "fedavg", "devices": {"count": 4}}
    plain |= {"evaluate": {"every_rounds": 1}, "stop": {"rounds": 3}}
    starling("run", starling.config(**plain), "--out", "plain")
    starling("run", starling.config(**plain | keys), "--out", "out")
    with_it, without = (
        {path.stem: path.read_text() for path in (tmp_path / name).glob("figures/*.svg")}
        for name in ("out", "plain")
    )
    assert with_it.keys() - without.keys() == figures
    for name in figures:
        assert "data-series" in with_it[name]
        assert not re.search(r"\b(nan|inf)\b", with_it[name])


def test_no_noise_is_compared_as_an_infinite_epsilon(starling, tmp_path):
    config = starling.config(
        data=STUDY["data"],
        strategy="fedavg",
        devices={"count": 4},
        privacy={"level": "client", "clip": 1},
        stop={"rounds": 2},
        sweep={"privacy.noise": [0, 1], "seed": [0, 1]},
    )
    printed = starling("run", config, "--out", "out").stdout
    without, with_noise = (
        float(row["epsilon_mean"]) for row in rows(tmp_path / "out/comparison.csv")
    )
    assert 0 < with_noise < without == math.inf
    assert printed.split().count("inf") == 1
    assert (tmp_path / "out/report.html").read_text().count(">inf</td>") == 1
    assert (
        "of noise: fedavg, noise 0." in (tmp_path / "out/figures/accuracy-epsilon.svg").read_text()
    )


def test_no_text_is_cut_off_or_overlaps_with_forty_settings(starling, tmp_path):
    sweep = {
        "strategy": ["local", "gossip", "opportunistic (low thres.)", "DROppCL"],
        "train.lr": [0.01, 0.02, 0.05, 0.1, 0.2],
        "devices.compute_watts": ["1W", "500W"],
    }
    study = STUDY | {"devices": STUDY["devices"] | {"step_time": "1s", "power": 2}}
    starling("run", starling.config(**study, sweep=sweep), "--out", "out")
    for options in ([], ["--facet", "train.lr"]):
        starling("report", "out", *options)
        seen = in_browser(tmp_path, LAYOUT_PROBE)
        assert seen["figures"] > 10 and seen["faults"] == []


def test_a_setting_without_a_mean_sorts_last_in_either_order(starling, tmp_path):
    sweep = {"train.lr": [0.1, 3e38, 0.2]}
    starling("run", starling.config(**STUDY, strategy="gossip", sweep=sweep), "--out", "out")
    probe = """<script>
    const lastAfterClick = () => {
      document.querySelectorAll("#settings th")[2].click();
      return document.querySelector("#settings tbody tr:last-child td:last-child").textContent;
    };
    document.body.textContent = JSON.stringify([lastAfterClick(), lastAfterClick()]);
    </script>"""
    assert in_browser(tmp_path, probe) == ["1 of 1 diverged"] * 2


def test_five_hundred_runs(starling, tmp_path):
    starling(
        "run",
        starling.config(
            **STUDY,
            strategy="gossip",
            sweep={"train.lr": [rate / 1000 for rate in range(1, 251)], "seed": [0, 1]},
        ),
        "--out",
        "out",
        "--quiet",
    )
    seen = in_browser(tmp_path)
    assert (seen["boxes"], len(seen["accuracy"])) == (48, 250)
    assert (tmp_path / "out/report.html").stat().st_size < 2_000_000


def test_time_and_bytes_to_a_target(starling, tmp_path):
    starling("run", starling.config(**STUDY, strategy="gossip", train={"lr": 0.5}), "--out", "out")
    evaluations = rows(tmp_path / "out/accuracy.csv")
    best = max(evaluations, key=lambda row: float(row["accuracy"]))
    starling("report", "out", "--target", best["accuracy"])
    (setting,) = rows(tmp_path / "out/comparison.csv")
    assert float(setting["time_to_target_s_mean"]) == float(best["time_s"]) > 0
    assert float(setting["bytes_to_target_mean"]) == float(best["bytes_sent"])
    before = evaluations[evaluations.index(best) - 1]
    assert float(setting["time_before_target_s_mean"]) == float(before["time_s"])
    starling("report", "out", "--target", 1)
    assert rows(tmp_path / "out/comparison.csv")[0]["runs_reaching"] == "0"
