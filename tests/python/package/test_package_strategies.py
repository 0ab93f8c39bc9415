"""Strategies that are written in Python."""

import random
import subprocess
import sys
import traceback

import pytest
import python_twins  # noqa: F401
import robust  # noqa: F401
import torch
from conftest import ROOT, tables
from package_worlds import FEDERATED, RING, WALKING, assert_same

import starling

pytestmark = pytest.mark.usefixtures("program")

TWINS = {
    "gossip": (WALKING, {}),
    "b-gossip": (WALKING, {"updates": 3}),
    "epidemic": (RING, {"fanout": 1}),
    "push-sum": (RING, {"fanout": 1}),
    "ad-psgd": (RING, {}),
    "fedprox": (FEDERATED, {"mu": 0.5, "clients_per_round": 3}),
    "scaffold": (FEDERATED, {"clients_per_round": 3}),
    "fedasync": (FEDERATED, {"concurrency": 3}),
}
LAYERS = {"name": "layers", "layers": [{"dense": 6}, "tanh", {"dropout": 0.2}]}
WORLD_CHOICES = {
    "model": ["logistic", LAYERS],
    "strategy.uplink": [None, "float32", {"name": "random-k", "share": 0.5}],
    "network.loss": [0, 0.1],
    "availability": [None, {"kind": "on-off", "mean_on": "20s", "mean_off": "2s"}],
    "train.batch_size": [5, "full"],
    "runtime.batch": [False, True],
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", TWINS)
def test_a_twin_of_a_built_in_strategy_matches_it_in_a_seeded_world(name, seed):
    config, parameters = TWINS[name]
    draw = random.Random(f"{name} {seed}")
    world = {key: draw.choice(options) for key, options in WORLD_CHOICES.items()}
    world |= {"seed": seed, "runtime.dtype": "float64"}
    if name == "push-sum":  # The built-in one refuses links that lose messages.
        world |= {"network.loss": 0, "availability": None}
    if config is WALKING:
        world["contacts.duration_known"] = [True, False, {"error": 0.5}, False][seed]
        world["network.radio"] = "bluetooth-le" if seed >= 2 else None

    def run(strategy, **options):
        chosen = {"strategy": {"name": strategy, **parameters}}
        return starling.run(config | chosen, set=world, report=False, **options)

    twin = run(f"my-{name}", threads=1)
    assert twin.summary.steps[0] > 0 and twin.summary.status[0] == "ok"
    assert_same(twin, run(name), tolerance=1e-6)
    assert tables(twin.path) == tables(run(f"my-{name}", threads=3).path)
    assert_same(twin, run(f"my-{name}", dry_run=True), tables=["communication"])
    world["runtime.pack_messages"] = True
    assert_same(twin, run(f"my-{name}"))


@pytest.mark.parametrize("name", ["gossip", "fedprox"])
def test_the_manuals_strategies_are_short_and_give_the_built_in_ones_very_numbers(name):
    assert len((ROOT / f"docs/python/{name}.py").read_text().splitlines()) < 30
    config, parameters = TWINS[name]
    runs = [
        starling.run(config | {"strategy": {"name": n, **parameters}}) for n in (name, f"my-{name}")
    ]
    assert_same(*runs, tables=["accuracy", "communication", "devices", "choices"])


def test_a_sweep_runs_python_strategies_side_by_side():
    sweep = {"sweep": {"strategy": ["my-gossip", "my-b-gossip"], "seed": range(3)}}
    one, four = (starling.run(WALKING | sweep, threads=threads) for threads in (1, 4))
    assert len(one.summary) == 6 and tables(one.path) == tables(four.path)


def test_a_selector_chooses_for_a_built_in_server_and_pays_for_its_questions():
    losses = {}

    @starling.strategy("worst", base="fedavgm")
    class Worst(robust.HighestLoss):
        async def choose(self, count):
            chosen = await super().choose(count)
            reports = await self.poll(self.clients, starling.LossRequest(self.model))
            losses.update({client: self.read(each.loss) for client, each in reports.items()})
            return chosen

    strategy = {"name": "worst", "clients_per_round": 2, "momentum": 0.5}
    results = starling.run(
        FEDERATED, set={"strategy": strategy, "stop.rounds": 1, "output.transfers": True}
    )
    transfers = results.table("transfers")
    trained = set(transfers[transfers.kind == "update"]["from"].astype(int))
    assert trained == set(sorted(losses, key=losses.get)[-2:])
    assert (transfers.kind == "loss_request").sum() == 12


@pytest.mark.parametrize(
    "config", [FEDERATED, RING, FEDERATED | {"strategy": {"name": "fedbuff", "buffer": 3}}]
)
def test_an_aggregator_works_in_built_in_strategies(config):
    @starling.op
    def middle(vectors):
        return torch.stack(vectors).quantile(0.5, dim=0)

    @starling.aggregator("my-median")
    async def median(vectors, weights):
        return middle(vectors)

    own, built_in = (
        starling.run(config, set={"strategy.aggregator": a}) for a in (median, "median")
    )
    assert_same(own, built_in, tolerance=1e-5)


def test_an_aggregator_has_its_parameters_and_is_refused_where_it_cannot_work():
    def moved(bound):
        aggregator = {"name": "clipped-mean", "bound": bound}
        losses = starling.run(FEDERATED, set={"strategy.aggregator": aggregator}).accuracy.loss
        return losses.iloc[0] - losses.iloc[-1]

    assert 0 < 100 * moved(1e-4) < moved(100)
    for name, cause in (("scaffold", "no robust aggregator"), ("my-scaffold", "no effect")):
        with pytest.raises(starling.ConfigError, match=cause):
            starling.check(FEDERATED | {"strategy": {"name": name, "aggregator": "clipped-mean"}})


@pytest.mark.parametrize("packed", [False, True])
def test_a_message_may_have_several_lists_of_one_kind(packed):
    @starling.message
    class Lists:
        sizes: list[int]
        rates: list[float]
        older: list[starling.Weights]
        newer: list[starling.Weights]
        last: int

    @starling.strategy("listing")
    class Listing(starling.Device):
        async def on_contact(self, contact):
            mine = Lists([7] * self.id, [0.5, 1.5], [self.model] * (self.id % 2), [self.model], 9)
            if theirs := await contact.swap(mine):
                peer = contact.peer_id
                assert (theirs.sizes, theirs.rates, theirs.last) == ([7] * peer, [0.5, 1.5], 9)
                assert (len(theirs.older), len(theirs.newer)) == (peer % 2, 1)
                self.log_metric("peer", peer)

    results = starling.run(WALKING, set={"strategy": Listing, "runtime.pack_messages": packed})
    assert results.table("metrics").value.nunique() > 2


def test_a_message_arrives_as_it_was_sent_and_is_as_long_as_its_members():
    @starling.message
    class Everything:
        count: int
        many: list[float]
        flag: bool
        change: starling.Change
        distance: starling.Number

    @starling.strategy("chatty")
    class Chatty(starling.Device):
        async def on_contact(self, contact):
            mine = Everything(
                self.id,
                [0.5, self.id],
                True,
                self.model,
                starling.squared_distance(self.model, 0 * self.model),
            )
            if theirs := await contact.swap(mine):
                peer = contact.peer_id
                assert (theirs.count, theirs.many, theirs.flag) == (peer, [0.5, peer], True)
                assert self.read(theirs.distance) == self.read(mine.distance) > 0
                self.log_metric("peer", theirs.count)

    def lengths(strategy, kind):
        results = starling.run(WALKING, set={"strategy": strategy, "output.transfers": True})
        return results, set(results.table("transfers").query("kind == @kind").length)

    (results, (length,)), (_, (of_a_model,)) = (
        lengths(Chatty, "Everything"),
        lengths("gossip", "swap_offer"),
    )
    assert len(results.metrics) > 5 and length == of_a_model + 5 * 8


def test_private_parameters_stay_with_their_clients():
    starling.strategy("own-head", private="2.*", evaluated=True)(
        type("Head", (starling.Client,), {})
    )
    model = {"name": "layers", "layers": [{"dense": 4}, "relu"]}
    shared, private = (
        starling.run(FEDERATED, set={"model": model, "strategy": name, "output.models": True})
        for name in ("fedavg", "own-head")
    )
    saved = shared.summary.payload_bytes[0] - private.summary.payload_bytes[0]
    assert saved == 4 * 2 * 6 * (4 * 3 + 3) * 4
    assert not torch.equal(private.state_dict(0)["2.weight"], private.state_dict(1)["2.weight"])


def test_parameters_are_typed_checked_and_described():
    seen = []

    @starling.strategy("typed")
    class Typed(starling.Device):
        rounds: int = 2
        wait: starling.Seconds = 1.5
        greedy: bool = False
        mode: str = "near"

        async def on_contact(self, contact):
            before = self.now
            await self.pause(self.wait)
            seen.append((self.rounds, round(self.now - before, 9), self.greedy, self.mode))

    starling.run(WALKING | {"strategy": {"name": Typed, "wait": "250ms", "greedy": True}})
    assert set(seen) == {(2, 0.25, True, "near")}
    with pytest.raises(starling.ConfigError, match="strategy.rounds.*whole number"):
        starling.check(WALKING | {"strategy": {"name": "typed", "rounds": 1.5}})
    with pytest.raises(starling.ConfigError, match="did you mean.*greedy"):
        starling.check(WALKING | {"strategy": {"name": "typed", "gredy": True}})


def test_its_own_random_stream_follows_the_seed_and_another_is_warned_of(caplog):
    @starling.strategy("drawing")
    class Drawing(starling.Device):
        sloppy: bool = False

        def on_contact(self, contact):
            self.log_metric("draw", (random if self.sloppy else self.random).random())

    def draws(**changes):
        return list(starling.run(WALKING | {"strategy": "drawing"}, set=changes).metrics.value)

    first = draws()
    assert (
        first == draws() and len(set(first)) == len(first) and not set(first) & set(draws(seed=1))
    )
    assert "self.random" not in caplog.text
    draws(**{"strategy.sloppy": True})
    assert "self.random" in caplog.text


def test_a_device_that_crashes_or_runs_out_starts_afresh_or_halts():
    births = []

    @starling.strategy("mortal")
    class Mortal(python_twins.gossip.Gossip):
        def __init__(self):
            births.append(self.id)

        async def on_contact(self, contact):
            try:
                await super().on_contact(contact)
            except Exception:
                births.clear()

    world = {
        "availability": {"kind": "on-off", "mean_on": "20s", "mean_off": "1s", "crash": 1},
        "devices.compute_watts": "1W",
        "devices.battery": "0.35J",
    }
    own, built_in = (
        starling.run(WALKING, set=world | {"strategy": s}) for s in ("mortal", "gossip")
    )
    assert_same(own, built_in)
    assert len(births) > 6 and {"crashed", "exhausted"} <= set(own.table("choices").event)


def test_an_exception_reaches_the_caller_with_its_traceback_device_and_time():
    def helper(device):
        return 1 / (device.id - 4)

    @starling.strategy("broken")
    class Broken(starling.Device):
        async def on_contact(self, contact):
            await self.train(steps=1)
            times.append(self.now)
            helper(self)

    times = []
    with pytest.raises(ZeroDivisionError) as caught:
        starling.run(WALKING | {"sweep": {"strategy": ["broken", "gossip"]}}, out="out")
    shown = "".join(traceback.format_exception(caught.value))
    assert "helper(self)" in shown and "in helper" in shown
    assert f"device 4 at {times[-1]} s of virtual time" in shown
    summary = starling.load("out").summary
    assert list(summary.status) == ["failed", "ok"]
    assert "ZeroDivisionError: division by zero (test_package_strategies.py:" in summary.error[0]


async def forgets_to_await(self, contact):
    self.train(steps=1)


async def forgets_before_another(self, contact):
    self.train(steps=1)
    await contact.swap(self.model)


async def awaits_asyncio(self, contact):
    import asyncio

    await asyncio.sleep(0)


SHARED = {}


async def shares_through_a_global(self, contact):
    self.model = SHARED.setdefault("model", self.model)


async def peeks_at_another(self, contact):
    SHARED.setdefault("device", self).model  # noqa: B018


async def keeps_a_contact(self, contact):
    SHARED.setdefault(self.id, contact).peer_id  # noqa: B018


async def assigns_a_tensor(self, contact):
    self.model = torch.zeros(3)


async def branches_on_a_number(self, contact):
    if await self.loss(self.model):
        pass


async def sends_a_dict(self, contact):
    await contact.swap({"model": self.model})


async def broadcasts_unheard(self, contact):
    await self.broadcast(self.model)


MISTAKES = {
    forgets_to_await: r"device \d at .* s: on_contact called train\(\) without await",
    forgets_before_another: r"train\(\) was called without await",
    awaits_asyncio: "awaits something that is not Starling's",
    shares_through_a_global: "belongs to another device",
    peeks_at_another: "knows of others only by messages",
    keeps_a_contact: "only within the hook",
    assigns_a_tensor: "expected starling.Weights, but got .*Tensor",
    branches_on_a_number: r"self.read\(number\)",
    sends_a_dict: "cannot send dict",
    broadcasts_unheard: "on_message",
}


@pytest.mark.parametrize("hook", MISTAKES, ids=lambda hook: hook.__name__)
def test_a_mistake_that_would_give_wrong_numbers_is_an_error(hook):
    kind = type("Mistaken", (starling.Device,), {"on_contact": hook})
    SHARED.clear()
    starling.strategy("mistaken")(kind)
    with pytest.raises((starling.RunError, ValueError, TypeError), match=MISTAKES[hook]):
        starling.run(WALKING | {"strategy": "mistaken"})


def test_what_outlasts_its_run_cannot_be_used():
    kept = []

    @starling.strategy("hoarder")
    class Hoarder(starling.Device):
        def on_contact(self, contact):
            kept[:] = self, contact, self.model

    starling.run(WALKING | {"strategy": "hoarder"})
    device, contact, model = kept
    for use in (
        lambda: device.now,
        lambda: contact.end,
        lambda: model + model,
        lambda: model.count,
    ):
        with pytest.raises(ValueError, match="only within a strategy's hooks"):
            use()


def test_a_hook_that_may_take_no_time_cannot_wait():
    @starling.strategy("late")
    class Late(python_twins.Epidemic):
        async def end_round(self, received):
            await self.train(steps=1)

    with pytest.raises(ValueError, match="train.. takes virtual time, but end_round may take none"):
        starling.run(RING | {"strategy": {"name": "late", "fanout": 1}})


@pytest.mark.parametrize(
    ("base", "method", "cause"),
    [
        (starling.Device, "on_contacts", "nothing calls Wrong.on_contacts"),
        (starling.Client, "train_round", "none of the hooks"),
        (starling.RoundDevice, "end_round", "needs a method start_round"),
        (object, "on_contact", "must derive from"),
    ],
)
def test_a_class_whose_hook_would_never_run_is_refused(base, method, cause):
    with pytest.raises(TypeError, match=cause):
        starling.strategy("wrong")(type("Wrong", (base,), {method: lambda self, given: None}))


def test_divergence_is_no_exception_even_where_the_strategy_reads_it():
    @starling.strategy("reading")
    class Reading(starling.Device):
        async def on_contact(self, contact):
            await self.train(steps=1, gain=1e300)
            try:
                self.read(await self.loss(self.model))
            except BaseException:
                await self.pause(1)

    assert starling.run(WALKING | {"strategy": "reading"}).summary.status[0] == "diverged"


PLUGIN = """
import starling
import helpers
SHARE = 0.5

@starling.strategy("mine")
class Mine(starling.Device):
    async def on_contact(self, contact):
        await self.train(steps=1)
        theirs = await contact.swap(self.model)
        if theirs is not None:
            self.model = helpers.mix(self.model, theirs, SHARE)
"""
HELPERS = "def mix(a, b, share):\n    return a + share * (b - a)\n"


def python(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-B", *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done


def test_the_command_line_loads_a_plugin_and_knows_when_its_code_changes(program, tmp_path):
    (tmp_path / "code").mkdir()
    plugin, helpers = tmp_path / "code/mine.py", tmp_path / "code/helpers.py"
    plugin.write_text(PLUGIN)
    helpers.write_text(HELPERS)
    config = program.config(**WALKING | {"strategy": "mine"})
    command = ("-m", "starling", "run", config, "--plugin", plugin, "--out", "out", "--resume")
    python(*command)
    script = "import sys; sys.path.append('code'); import mine, starling; "
    python("-c", script + f"starling.run({config!r}, out='imported')")
    assert tables("out") == tables("imported")

    plugin.write_text("# A comment moves every line.\n" + PLUGIN)
    assert "already done" in python(*command).stderr
    helpers.write_text(HELPERS.replace("b - a", "a - b"))
    assert "the Python code of mine" in python(*command, status=2).stderr

    helpers.write_text(HELPERS.replace("share *", "missing *"))
    failed = python(*command[:-1], "--force", status=1).stderr
    assert "in mix" in failed and "NameError" in failed and " at " in failed
    plugin.write_text("def broken(:")
    assert 'mine.py", line 1' in python(*command, status=2).stderr
    assert "has no Python" in program("check", config, "--plugin", plugin, status=2).stderr


def test_a_run_id_follows_the_globals_and_ops_that_the_code_reads():
    def run_id(limit=0.1, sign="+", unread=0):
        scope = {"__name__": "notebook", "starling": starling, "model": unread}
        exec(
            f"SETTINGS = {{'limit': {limit}}}\n"
            f"step = starling.op(lambda a: a {sign} SETTINGS['limit'])\n"
            "@starling.strategy('cell')\n"
            "class Cell(starling.Device):\n"
            "    def on_contact(self, contact): self.model = step(self.model)\n",
            scope,
        )
        results = starling.run(WALKING | {"strategy": "cell"})
        return results.summary.run[0]

    assert run_id() == run_id(unread=1)
    assert len({run_id(), run_id(limit=0.2), run_id(sign="-")}) == 3
