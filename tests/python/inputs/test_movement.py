"""Movement that SUMO itself makes, from its XML to a report."""

import gzip
import itertools
import math
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import rows

RANGE = 60
# Cars cross a grid of streets in three ways, and people walk along one of them.
ROUTES = """<routes>
  <flow id="east" begin="0" end="120" period="15" from="A0B0" to="C2D2"/>
  <flow id="west" begin="0" end="120" period="20" from="D2C2" to="B0A0"/>
  <flow id="north" begin="5" end="120" period="25" from="B0B1" to="B2B3"/>
  <personFlow id="walker" begin="6" end="60" period="30"><walk edges="B0B1 B1B2"/></personFlow>
</routes>"""
STUDY = {
    "data": {"name": "synthetic", "examples": 420, "test_examples": 100},
    "model": "logistic",
    "strategy": "gossip",
    "devices": {"step_time": "100ms"},
    "network": {"radio": "802.11p", "bandwidth": "10kbps"},
    "output": {"contacts": True},
}


def call(folder, *command):
    # Without this option SUMO may fetch its schemas from the network.
    command = [*command, "--xml-validation", "never"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    if not shutil.which("sumo"):
        pytest.skip("SUMO is not installed")
    folder = tmp_path_factory.mktemp("city")
    grid = ("--grid", "--grid.number", "4", "--grid.length", "150", "--sidewalks.guess")
    call(folder, "netgenerate", *grid, "--output-file", "net.xml")
    (folder / "routes.xml").write_text(ROUTES)
    for name, *options in (("fcd.xml",), ("clock.xml.gz", "--human-readable-time")):
        files = ("--net-file", "net.xml", "--route-files", "routes.xml", "--fcd-output", name)
        call(folder, "sumo", *files, "--xml-validation.net", "never", "--end", "200", *options)
    return folder


def places_by_second(path):
    return {
        float(step.get("time")): {
            mover.get("id"): (float(mover.get("x")), float(mover.get("y"))) for mover in step
        }
        for step in ElementTree.parse(path).getroot()
    }


def moving(path, layout="sumo", **keys):
    return {"kind": "trace", "format": layout, "path": str(path), "range": f"{RANGE}m", **keys}


def contacts_of(starling, contacts):
    starling("contacts", starling.config(contacts=contacts), "--out", "contacts.csv", "--force")
    return (starling.folder / "contacts.csv").read_text()


def test_a_scenario_runs_to_a_report_with_the_contacts_of_its_positions(starling, tmp_path, city):
    contacts = moving(city / "fcd.xml", duration_known=False)
    starling("run", starling.config(**STUDY, contacts=contacts), "--out", "out")
    (summary,) = rows(tmp_path / "out/summary.csv")
    scores = [float(row["accuracy"]) for row in rows(tmp_path / "out/accuracy.csv")]
    assert summary["status"] == "ok" and scores[-1] > scores[0]
    assert 'id="replay-devices"' in (tmp_path / "out/report.html").read_text()

    (profiles,) = tmp_path.glob("out/runs/*/profiles.csv")
    names = {row["device"]: row["name"] for row in rows(profiles)}
    places = places_by_second(city / "fcd.xml")
    assert set(names.values()) == set().union(*places.values()) >= {"walker.0", "east.7"}
    sides = rows(tmp_path / "out/contacts.csv")
    assert {"used", "cut"} <= {side["outcome"] for side in sides}
    spans = [
        ((names[side["device"]], names[side["peer"]]), float(side["start_s"]), float(side["end_s"]))
        for side in sides
    ]

    # Between any two of SUMO's timesteps, this measures every pair three times.
    for second, share in itertools.product(list(places)[:-1], (0.1, 0.5, 0.9)):
        before, after = places[second], places[second + 1]
        here = {
            name: [a + share * (b - a) for a, b in zip(before[name], after[name], strict=True)]
            for name in before.keys() & after.keys()
        }
        pairs = itertools.permutations(here, 2)
        near = {(one, other) for one, other in pairs if math.dist(here[one], here[other]) <= RANGE}
        assert {pair for pair, start, end in spans if start <= second + share <= end} == near


def test_other_forms_of_the_same_movement_give_the_same_contacts(starling, tmp_path, city):
    expected = contacts_of(starling, moving(city / "fcd.xml"))
    assert expected.count("\n") > 50
    assert b'time="00:01:30"' in gzip.decompress((city / "clock.xml.gz").read_bytes())
    assert contacts_of(starling, moving(city / "clock.xml.gz")) == expected

    newest_first = [
        f"{y};2024-05-01 08:{second // 60:02.0f}:{second % 60:02.0f};{name};{x}\n"
        for second, places in reversed(places_by_second(city / "fcd.xml").items())
        for name, (x, y) in places.items()
    ]
    (tmp_path / "table.csv").write_text("Y;Time;Vehicle ID;X\n" + "".join(newest_first))
    assert contacts_of(starling, moving("table.csv", "positions")) == expected


def test_sumos_other_files_are_refused_with_the_option_that_makes_the_right_one(starling, city):
    config = starling.config(contacts=moving(city / "net.xml"))
    assert "--fcd-output" in starling("contacts", config, status=2).stderr
