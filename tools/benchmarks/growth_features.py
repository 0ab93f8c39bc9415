"""What growth.py runs. Names come from the program's catalog, so that a new one is covered."""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import growth_files

Config = dict[str, Any]
Catalog = Callable[[str], list[str]]
UNEVEN = {"lognormal": ["100ms", 0.5]}


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str
    """What grows."""
    size: int
    configs: Callable[[int], list[Config]]
    """For a size, the worlds in which it may run, in the order in which they are tried."""
    is_dry: bool = True
    files: Callable[[Path, int], None] | None = None
    afterwards: tuple[str, ...] = ()
    """If given, what is measured is `report`, or a second run with these options."""
    seeds: int = 5
    """At the usual size a run is short beside start-up, so a sweep repeats it."""

    def title(self) -> str:
        return f"{self.name}, in {self.unit}"


def changed(config: Config, changes: Config) -> Config:
    """The changes have dotted keys."""
    for key, value in changes.items():
        first, _, rest = key.partition(".")
        config = {**config, first: changed(config.get(first, {}), {rest: value}) if rest else value}
    return config


def federation(clients: int, rounds: int = 10, strategy: str = "fedavg") -> Config:
    partition = {"kind": "labels", "labels": 2, "examples": 20}
    data = {"name": "synthetic", "features": 8, "examples": 2000, "test_examples": 50}
    return {
        "data": {**data, "partition": partition},
        "model": {"name": "logistic"},
        "strategy": {"name": strategy},
        "devices": {"count": clients, "step_time": UNEVEN},
        "network": {"bandwidth": "1Mbps", "latency": "10ms"},
        "stop": {"rounds": rounds},
    }


def smallest_run() -> Config:
    return federation(2, 1)


def graph(devices: int, rounds: int = 10, strategy: str = "d-psgd") -> Config:
    return {**federation(devices, rounds, strategy), "contacts": {"kind": "ring"}}


def area_for(devices: int) -> list[str]:
    return [f"{30 * devices**0.5:.0f}m"] * 2


def crowd(devices: int, minutes: int = 10, strategy: str = "gossip") -> Config:
    contacts = {"kind": "random-waypoint", "area": area_for(devices), "range": "10m"}
    # A replay takes a sample of a fixed size, whose cost would hide the growth of a short run.
    changes = {"contacts": contacts, "stop": {"time": f"{minutes}min"}, "output.replay": False}
    return changed(federation(devices, 1, strategy), changes)


def dense_crowd(devices: int, strategy: str = "gossip") -> Config:
    """Its area stays the same, so its contacts grow as the square of its devices."""
    changes = {"contacts.area": ["150m", "150m"], "contacts.range": "40m", "stop.time": "20s"}
    return changed(crowd(devices, 1, strategy), {**changes, "data.features": 200})


def variant(
    name: str,
    world: Callable[[int], Config],
    size: int,
    changes: Config | Callable[[int], Config],
    unit: str = "devices",
    **options: Any,
) -> Feature:
    def configs(size: int) -> list[Config]:
        return [changed(world(size), changes(size) if callable(changes) else changes)]

    if "files" in options or "afterwards" in options:
        options.setdefault("seeds", 1)
    return Feature(name, unit, size, configs, **options)


def worlds_of(strategy: str, devices: int, length: int) -> list[Config]:
    """A strategy refuses those that do not suit it."""
    layered = {"model": {"name": "layers", "layers": [{"dense": 10}, "relu"], "sizes": 10}}
    served = changed(federation(devices, length, strategy), {**layered, "data.local_test": 0.25})
    if strategy in ("fedasync", "fedbuff"):
        served["stop"] = {"time": f"{length * 200}ms"}
    if strategy == "fedbn":
        served["model"] = {"name": "layers", "layers": [{"dense": 8}, "batch_norm", "relu"]}
    walking = changed(crowd(devices, length // 2, strategy), layered)
    if strategy in ("fl-client", "fl-server"):
        walking["devices"]["strategy"] = {"cycle": ["fl-server", *["fl-client"] * 9]}
    return [walking, graph(devices, length, strategy), served]


def strategies(catalog: Catalog) -> Iterator[Feature]:
    for name in catalog("strategies"):
        yield Feature(f"strategy {name}", "devices", 200, partial(worlds_of, name, length=10))
        yield Feature(f"strategy {name}", "rounds or minutes", 10, partial(worlds_of, name, 200))


def sampled_federation(clients: int) -> Config:
    """Each client is chosen about once, ten at a time."""
    return changed(federation(clients, clients // 10), {"strategy.clients_per_round": 10})


def asynchronous_federation(clients: int) -> Config:
    changes = {"strategy.concurrency": clients // 10}
    return changed(federation(clients, clients, "fedasync"), changes)


def servers(catalog: Catalog) -> Iterator[Feature]:
    for name in catalog("selectors"):
        changes: Config = {"strategy.selection": name}
        yield variant(f"selector {name}", sampled_federation, 1500, changes, "clients and rounds")
        if name != "poisson":
            title = f"selector {name}, asynchronous"
            yield variant(title, asynchronous_federation, 1500, changes, "clients and updates")
    short = partial(federation, rounds=2)
    for name in catalog("aggregators"):
        changes = {"strategy.aggregator": name, "data.features": 100}
        yield variant(f"aggregator {name}", short, 100, changes, "clients", is_dry=False)
        yield of_a_model(f"aggregator {name}", {"strategy.aggregator": name})
    for name in catalog("codecs"):
        codec = {"name": name, **({"share": 0.1} if name.endswith("-k") else {})}
        yield of_a_model(f"codec {name}", {"strategy.uplink": codec, "runtime.pack_messages": True})
    changes = {"strategy.downlink": {"name": "top-k", "share": 0.1}}
    yield variant("a downlink of changes", sampled_federation, 1000, changes, "clients and rounds")
    yield variant("over-selection", sampled_federation, 1000, {"strategy.over_selection": 0.3})
    changes = {"strategy.deadline": "150ms", "strategy.partial_work": True}
    yield variant("deadlines", federation, 200, changes)
    hierarchy = partial(federation, rounds=2, strategy="hierarchical")
    churn = {"kind": "on-off", "mean_on": "1s", "mean_off": "200ms"}
    yield variant(
        "a hierarchy under churn",
        hierarchy,
        500,
        lambda clients: {"strategy.edges": clients // 10, "availability": churn},
        "clients and edges",
    )
    for kind in ("flip-labels", "flip-signs", "noise"):
        changes = {"faults": {"share": 0.2, "kind": kind}}
        yield variant(f"faults {kind}", short, 200, changes, is_dry=False)


def of_a_model(name: str, changes: Config) -> Feature:
    def wide(features: int) -> Config:
        return changed(federation(10, 3), {"data.features": features, "data.examples": 100})

    return variant(name, wide, 1000, changes, "features", is_dry=False)


def training(catalog: Catalog) -> Iterator[Feature]:
    for name in catalog("optimizers"):
        yield of_a_model(f"optimizer {name}", {"train.optimizer": name})
    long_run = partial(federation, 4)
    for name in catalog("schedules"):
        schedule: Config = {"name": name}
        if name in ("step", "cosine", "linear", "inverse-sqrt"):
            schedule["length"] = 100
        if name in ("step", "exponential"):
            schedule["factor"] = 0.99
        changes: Config = {"train.schedule": schedule}
        yield variant(f"schedule {name}", long_run, 100, changes, "rounds", is_dry=False)

    def stack(units: int, depth: int) -> Config:
        layers = [{"dense": units}, "relu"] * depth
        return changed(federation(10), {"model": {"name": "layers", "layers": layers}})

    yield variant("a model", partial(stack, depth=1), 1000, {}, "units", is_dry=False)
    yield variant("a model", partial(stack, 32), 5, {}, "layers", is_dry=False)
    ways_to_run: dict[str, Config] = {
        "batching": {"runtime.batch": True},
        "spilling": {"runtime.spill": "spill", "runtime.memory_limit": "1GiB"},
        "checkpoints": {"output.checkpoint_every": "20ms"},
        "saved models": {"output.models": True},
    }
    for name, changes in ways_to_run.items():
        yield variant(name, partial(crowd, minutes=3), 200, changes, is_dry=False)
        yield variant(name, partial(crowd, 100), 5, changes, "minutes", is_dry=False)
    resume = ("--resume", "--set=stop.rounds=6")
    yield variant("resuming", partial(graph, rounds=5), 1000, {}, is_dry=False, afterwards=resume)


def unequal_clients(count: int) -> Config:
    partition = {"kind": "dirichlet", "alpha": 1, "min_examples": 1}
    return changed(federation(count, 2), {"data.examples": 30 * count, "data.partition": partition})


def privacy() -> Iterator[Feature]:
    for level in ("client", "example"):
        for accountant in ("pld", "rdp"):
            for goal in ("noise", "epsilon"):
                changes = {
                    "privacy": {"level": level, "clip": 1, goal: 2, "accountant": accountant},
                    "strategy.fraction": 0.2,
                    "train.batch_size": 5,
                    "evaluate.every_rounds": 5,
                }
                name = f"privacy for {level}s, {accountant}, given {goal}"
                yield variant(name, partial(federation, 20), 100, changes, "rounds", seeds=1)
        changes = {"privacy": {"level": level, "clip": 1, "noise": 2}, "train.batch_size": 5}
        yield variant(f"privacy for {level}s", unequal_clients, 200, changes, is_dry=False, seeds=1)
    for name, size, masks in (
        ("", 30, True),
        (" with 8 neighbours", 200, {"neighbours": 8, "threshold": 5}),
    ):
        changes = {"strategy.secure_aggregation": masks}
        world = partial(federation, rounds=2)
        yield variant(f"secure aggregation{name}", world, size, changes, "clients", is_dry=False)


def contacts(catalog: Catalog) -> Iterator[Feature]:
    def worlds(kind: str, devices: int, length: int) -> list[Config]:
        keys: Config = {
            "erdos-renyi": {"probability": 12 / devices},
            "edge-list": {"path": "links.txt"},
            "levy-walk": {"area": area_for(devices), "range": "10m"},
            "random-waypoint": {"area": area_for(devices), "range": "10m"},
            "sequence": {"duration": f"{6000 // devices}ms", "repeat": length},
        }
        changes = {"contacts": {"kind": kind, **keys.get(kind, {})}}
        linked = graph(devices, length // 5, "push-sum")
        return [changed(linked, changes), changed(crowd(devices, length), changes)]

    for kind in catalog("contacts"):
        if kind == "trace":
            continue
        devices = 40 if kind == "complete" else 300
        files = growth_files.links if kind == "edge-list" else None
        name = f"contacts {kind}"
        yield Feature(name, "devices", devices, partial(worlds, kind, length=10), files=files)
        if not files:
            yield Feature(name, "rounds or minutes", 10, partial(worlds, kind, devices))
    short = partial(graph, rounds=3)
    yield variant("fresh graphs", short, 500, {"contacts": {"kind": "regular", "fresh": True}})
    yield variant("gossip on links", partial(graph, strategy="gossip"), 200, {})
    yield variant("gossip on a star", partial(graph, strategy="gossip"), 100, {"contacts": "star"})
    yield variant("a denser crowd", dense_crowd, 40, {})
    yield variant("a denser crowd, b-gossip", partial(dense_crowd, strategy="b-gossip"), 25, {})
    for key, value in (("when_busy", "parallel"), ("hold", "contact"), ("duration_known", False)):
        yield variant(f"a denser crowd, {key}", dense_crowd, 50, {f"contacts.{key}": value})
    for layout, write in growth_files.TRACES.items():
        trace: Config = {"kind": "trace", "path": "trace", "format": layout}
        if layout == "haggle":
            trace["columns"] = ["a", "b", "start", "end"]
        changes = {"contacts": trace, "strategy": "passive", "devices": {}, "stop": {}}
        yield variant(f"trace {layout}", crowd, 20_000, changes, "rows", files=write)


def networks(catalog: Catalog) -> Iterator[Feature]:
    short_crowd = partial(crowd, minutes=3)
    for name in catalog("radios"):
        yield variant(f"radio {name}", short_crowd, 300, {"network.radio": name})
    radio = {"network.radio": "bluetooth-le"}
    yield variant("radio", partial(crowd, 100), 10, radio, "minutes")
    yield variant("radio in a denser crowd", dense_crowd, 60, radio)
    broadcasting = partial(dense_crowd, strategy="b-gossip")
    yield variant("radio in a denser crowd, b-gossip", broadcasting, 30, radio)
    ports = {"devices.uplink": {"lognormal": ["100kbps", 0.5]}, "devices.downlink": "200kbps"}
    server = {"server": {"uplink": "100kbps", "downlink": "100kbps"}}
    churn = {"availability": {"kind": "on-off", "mean_on": "5s", "mean_off": "1s", "crash": 0.1}}
    energy = {"devices.compute_watts": "1W", "devices.battery": {"lognormal": ["1J", 0.5]}}
    worlds: dict[str, Callable[[int], Config]] = {
        "clients": partial(federation, rounds=4),
        "walkers": short_crowd,
        "linked devices": partial(graph, rounds=4),
    }
    for unit, world in worlds.items():
        yield variant("uplinks and downlinks", world, 300, ports, unit)
        yield variant("lost messages", world, 300, {"network.loss": 0.1}, unit)
        yield variant("churn", world, 300, churn, unit)
        yield variant("batteries", world, 300, energy, unit)
    yield variant("churn, b-gossip", partial(crowd, minutes=1, strategy="b-gossip"), 500, churn)
    yield variant("churn, asynchronous", asynchronous_federation, 1500, churn, "clients")
    yield variant("a server's link", worlds["clients"], 300, server, "clients")
    yield variant("a server's and its clients' links", worlds["clients"], 300, server | ports)
    changes: Config = {"availability": {"kind": "trace", "path": "online.csv"}}
    world = partial(federation, rounds=1)
    yield variant("churn from a file", world, 3000, changes, files=growth_files.periods_online)
    changes = {"devices.step_time": {"file": "devices.csv", "column": "step_time", "unit": "s"}}
    yield variant("a table of devices", world, 2500, changes, files=growth_files.step_times)

    def groups(count: int) -> Config:
        return {"devices": [{"count": 2, "step_time": f"{n + 1}ms"} for n in range(count)]}

    yield variant("groups of devices", world, 200, groups, "groups")


def data(catalog: Catalog) -> Iterator[Feature]:
    def dealt(kind: str, devices: int) -> Config:
        keys: Config = {
            "file": {"path": "hands.csv"},
            "labels": {"examples": 20},
            "phases": {"examples": 20, "phases": [{"peers": 3, "labels": [0, 1]}]},
            "districts": {"examples": 20},
            "dirichlet": {"min_examples": 1},
            "quantity": {"min_examples": 0},
        }
        changes = {"data.partition": {"kind": kind, **keys.get(kind, {})}}
        if kind != "districts":
            return {**changes, "data.examples": 50 * devices}
        walk = {"kind": "levy-walk", "area": area_for(devices), "range": "10m", "districts": 4}
        return {**changes, "contacts": {**walk, "duration": "1min"}, "server.reach": "always"}

    one_round = partial(federation, rounds=1)
    for kind in catalog("partitions"):
        if kind == "natural":
            continue
        options = {"files": growth_files.hands} if kind == "file" else {}
        changes = partial(dealt, kind)
        yield variant(
            f"partition {kind}", one_round, 500, changes, "devices and examples", **options
        )

    def from_file(keys: Config) -> Callable[[int], Config]:
        def config(_: int) -> Config:
            is_text = keys["format"] == "text"
            has_users = keys["format"] not in ("images", "text") and "ignore" not in keys
            return changed(
                federation(10, 1),
                {
                    "data": {**keys, "partition": "natural" if has_users else "iid"},
                    "devices": {} if has_users else {"count": 10},
                    **({"model": "char-lstm", "task": "next-token"} if is_text else {}),
                },
            )

        return config

    table = {"path": "data.csv", "label": "label"}
    parquet = {**table, "path": "data.parquet", "device": "user"}
    for name, keys, unit, size, write in (
        ("csv", {**table, "device": "user"}, "rows and users", 30_000, growth_files.table),
        ("csv", {**table, "ignore": ["user"]}, "columns", 3000, growth_files.wide_table),
        ("parquet", parquet, "rows and users", 30_000, growth_files.parquet),
        ("npz", {"path": "data.npz"}, "rows and users", 100_000, growth_files.npz),
        ("leaf", {"path": "data.json"}, "rows and users", 20_000, growth_files.leaf),
        ("images", {"path": "images"}, "images", 2000, growth_files.images),
        ("text", {"path": "data.txt"}, "words", 300_000, growth_files.text),
    ):
        yield variant(
            f"data {name}", from_file({"format": name, **keys}), size, {}, unit, files=write
        )

    def with_data(key: str, size: int) -> Config:
        return changed(federation(10, 1), {"data.partition": "iid", f"data.{key}": size})

    for name, key, size, more in (
        ("scoring", "test_examples", 20_000, {}),
        ("scoring two classes", "test_examples", 20_000, {"data.classes": 2}),
        ("validation", "examples", 20_000, {"data.validation": 0.1}),
        ("scoring", "classes", 100, {"data.test_examples": 2000}),
    ):
        unit = key.replace("_", " ")
        yield variant(name, partial(with_data, key), size, more, unit, is_dry=False)
    yield variant("personal scores", one_round, 300, {"data.local_test": 0.25}, is_dry=False)


def outputs() -> Iterator[Feature]:
    every_round = {"evaluate.every_rounds": 1}
    yield variant("evaluations", partial(graph, rounds=5), 200, every_round, is_dry=False)
    yield variant("evaluations", partial(graph, 10), 100, every_round, "rounds", is_dry=False)
    yield variant("evaluations", partial(federation, 10), 200, every_round, "a server's rounds")
    for key in ("transfers", "contacts", "timeline", "tensorboard", "partition"):
        changes = {f"output.{key}": True, "evaluate.every": "1min"}
        yield variant(f"output {key}", partial(crowd, minutes=3), 300, changes)
        yield variant(f"output {key}", partial(crowd, 100), 10, changes, "minutes")
    report: Config = {"is_dry": False, "afterwards": ("report",)}
    often = {"evaluate.every": "10s", "output.replay": True}
    yield variant("report and replay", partial(crowd, minutes=2), 500, often, **report)
    yield variant("report and replay", partial(crowd, 50), 30, often, "minutes", **report)
    yield variant("replay", partial(crowd, minutes=3), 300, {"output.replay": True})
    for unit, size, sweep in (
        ("seeds", 50, lambda runs: {"seed": list(range(runs))}),
        ("settings", 20, lambda runs: {"train.lr": [(n + 1) / 1000 for n in range(runs)]}),
    ):

        def swept(runs: int, sweep: Callable[[int], Config] = sweep) -> Config:
            return {**smallest_run(), "sweep": {"strategy": ["fedavg", "fedprox"], **sweep(runs)}}

        yield variant("a sweep", swept, size, {}, unit, is_dry=False, seeds=1)
        yield variant("a sweep's report", swept, size, {}, unit, **report)
        yield variant("a finished sweep, resumed", swept, size, {}, unit, afterwards=("--resume",))


def features(starling: str) -> Iterator[Feature]:
    def catalog(kind: str) -> list[str]:
        return subprocess.check_output([starling, "list", kind], text=True).splitlines()

    for family in (strategies, servers, training, contacts, networks, data):
        yield from family(catalog)
    yield from privacy()
    yield from outputs()
