"""The methods that change the loss or send tensors, against plain loops and against fluke."""

import baseline_loops as loops
import fedproto  # noqa: F401
import fluke_runs
import moon  # noqa: F401
import pytest
import torch
from baseline_loops import CLIENTS, PUBLIC, ROUNDS, TEST, flat, network
from conftest import ROOT
from own_steps import TRAIN, WORLD, assert_agrees, minibatches, run

import starling

pytestmark = pytest.mark.usefixtures("program")

WITH_PUBLIC = {"data": WORLD["data"] | {"public": PUBLIC}}
MIXED = {"devices": [{"count": 2}, {"count": 1, "model": network(4, seed=1)}]}


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("moon", {"mu": 2.0, "temperature": 0.3}),
        ("my-moon", {"mu": 2.0}),
        ("fedlc", {"tau": 0.7}),
        ("fedsam", {"rho": 0.3}),
        ("feddyn", {"alpha": 0.2}),
    ],
)
def test_the_server_ends_where_a_plain_loop_does(name, keys):
    expected = getattr(loops, name.removeprefix("my-"))(minibatches(), **keys)
    assert_agrees(run({"name": name, **keys}).state_dict(device="server"), expected)


def mixed_networks():
    return [network(), network(), network(4, seed=1)]


def assert_clients_agree(results, expected):
    for k, (net, start) in enumerate(zip(expected, mixed_networks(), strict=True)):
        assert_agrees(results.state_dict(device=k), net, start)


@pytest.mark.parametrize("strategy", [{"name": "fedproto", "lambda": 3.0}, {"name": "my-fedproto"}])
def test_fedproto_joins_different_architectures_by_their_prototypes(strategy):
    expected = loops.fedproto(minibatches(), mixed_networks(), strategy.get("lambda", 1.0))
    assert_clients_agree(run(strategy, **MIXED), expected)


def test_fedmd_digests_the_consensus():
    expected = loops.fedmd(minibatches(**WITH_PUBLIC), mixed_networks(), 2)
    assert_clients_agree(
        run({"name": "fedmd", "digest_epochs": 2}, **MIXED, **WITH_PUBLIC), expected
    )


def test_feddf_distils_all_clients_into_each_architecture():
    means = loops.feddf(minibatches(**WITH_PUBLIC), mixed_networks()[1:], [0, 0, 1], 4, 0.01)
    results = run({"name": "feddf", "server_steps": 4, "server_lr": 0.01}, **MIXED, **WITH_PUBLIC)
    assert_clients_agree(results, [means[0], means[0], means[1]])


def test_ifca_trains_each_cluster_on_the_clients_that_it_suits_best():
    world = {"strategy": {"name": "ifca", "clusters": 2}, "seed": 1}
    # At this rate nothing moves, and so the clients' models show where the clusters start.
    still = run(**world, train={"lr": 1e-300}, stop={"rounds": 1})
    starts = [network(), network()]
    for k, cluster in zip(still.metrics["device"], still.metrics["value"], strict=True):
        starts[int(cluster)].load_state_dict(still.state_dict(device=int(k)))
    expected, chosen = loops.ifca(minibatches(seed=1), starts)
    assert set(chosen) == {0, 1}
    results = run(**world)
    for k, net in enumerate(expected):
        assert_agrees(results.state_dict(device=k), net)


@pytest.mark.parametrize("cut", [{}, {"cut": "encoder"}])
def test_split_learning_with_one_client_is_central_training(cut):
    torch.manual_seed(0)
    layers = network()
    layers.encoder.insert(1, torch.nn.BatchNorm1d(9).double()).append(torch.nn.Dropout(0.3))
    alone = {"model": layers, "data": {"train": CLIENTS[0], "test": TEST}, "devices": {"count": 1}}
    alone["train"] = TRAIN | {"epochs": 1}
    split = run({"name": "split-learning", **cut}, **alone).state_dict(device="server")
    layers.load_state_dict(run("central", **alone).state_dict(device="server"))
    assert_agrees(split, layers, loops.with_numbers(layers, 0 * flat(layers)))


def test_split_learning_sends_activations_up_and_their_gradients_down():
    results = run(
        {"name": "split-learning", "cut": "encoder"},
        train=TRAIN | {"batch_size": "full"},
        output={"models": True, "transfers": True},
    )
    transfers = results.table("transfers")
    order = transfers[transfers["kind"] == "global_model"]["to"].astype(int).tolist()
    assert sorted(order) == sorted([0, 1, 2] * ROUNDS)
    expected = loops.split_learning([(k, [CLIENTS[k]] * 2) for k in order])
    assert_agrees(results.state_dict(device="server"), expected)
    for end, numbers in (("from", loops.HIDDEN + 1), ("to", loops.HIDDEN)):
        sizes = transfers[transfers["kind"] == "at_the_cut"].groupby(end)["bytes"].first()
        headers = sizes[["0", "1", "2"]] - [8 * numbers * count for count in loops.COUNTS]
        assert headers.nunique() == 1
        assert 0 < headers.min() < 100


def test_flexlora_averages_products_and_charges_each_rank_its_own_bytes():
    ranks = [1, 3, 2]
    results = run(
        {"name": "flexlora", "ranks": ranks},
        model=loops.Adapted(),
        output={"models": True, "transfers": True},
    )
    (net := loops.Adapted()).load_state_dict(results.state_dict(device="server"))
    expected = loops.flexlora(minibatches(), ranks)
    # An SVD leaves the sign of each pair of vectors open.
    signs = (net.lora_A.weight * expected.lora_A.weight).sum(1).sign().detach()
    expected.lora_A.weight.data *= signs[:, None]
    expected.lora_B.weight.data *= signs
    assert_agrees(net.state_dict(), expected, loops.Adapted())
    transfers = results.table("transfers")
    for kind, end in (("global_model", "to"), ("update", "from")):
        sizes = transfers[transfers["kind"] == kind].groupby(end)["bytes"].first()
        assert list(sizes - sizes.min()) == [
            8 * (rank - 1) * (loops.FEATURES + 8) for rank in ranks
        ]


@pytest.mark.parametrize(
    ("name", "keys", "theirs", "rounds"),
    [
        ("moon", {"mu": 2.0, "temperature": 0.3}, {"mu": 2.0, "tau": 0.3}, ROUNDS),
        ("fedlc", {"tau": 0.7}, {"tau": 0.7}, ROUNDS),
        ("fedsam", {"rho": 0.3}, {"rho": 0.3}, ROUNDS),
        ("fedproto", {"lambda": 3.0}, {"lam": 3.0, "n_protos": loops.CLASSES}, ROUNDS),
        ("feddyn", {"alpha": 0.2}, {"alpha": 0.2, "clipping": 0}, 1),
    ],
)
def test_they_agree_with_fluke(name, keys, theirs, rounds):
    # Its clients keep their optimizers, and weigh FedDyn's term by their examples.
    clients = [(x[:12], y[:12]) for x, y in CLIENTS] if name == "feddyn" else CLIENTS
    results = run(
        {"name": name, **keys},
        data={"train": clients, "test": TEST},
        train=TRAIN | {"batch_size": "full", "epochs": 5, "keep_optimizer": True},
        stop={"rounds": rounds},
    )
    server, nets = fluke_runs.run(name, theirs, clients, rounds, epochs=5)
    if name == "fedproto":
        for k, net in enumerate(nets):
            assert_agrees(results.state_dict(device=k), net)
    elif name == "feddyn":
        # Its clients store their changes with the other sign and times alpha, so only their first
        # training is the paper's. From that, the paper's server moves twice as far as the mean.
        twice = loops.with_numbers(server, 2 * flat(server) - flat(network()))
        assert_agrees(results.state_dict(device="server"), twice)
    else:
        assert_agrees(results.state_dict(device="server"), server)


def test_each_is_a_short_file():
    folders = [ROOT / "devices/strategies" / name for name in ("objectives", "knowledge", "parts")]
    lengths = {
        path.stem: len(path.read_text().splitlines()) for each in folders for path in each.iterdir()
    }
    assert len(lengths) == 10
    assert max(lengths.values()) <= 60, lengths
    for name in ("moon", "fedproto"):
        assert len((ROOT / f"docs/python/{name}.py").read_text().splitlines()) < 30


def test_ifca_divides_clients_among_adapters_that_start_alike():
    (net := loops.Adapted()).head.requires_grad_(False)
    net.lora_B.weight.data.zero_()
    many = {"data": {"train": CLIENTS * 4, "test": TEST}, "devices": {"count": 12}}
    assert set(run("ifca", model=net, **many).metrics["value"]) == {0, 1}


def test_split_learning_refuses_weights_that_its_server_cannot_know():
    with pytest.raises(starling.ConfigError, match="whose server computes the loss"):
        run("split-learning", train=TRAIN | {"class_weights": "balanced"})


@pytest.mark.parametrize("name", ["fedproto", "fedmd", "feddf", "ifca"])
def test_a_server_without_a_model_of_its_own_saves_none(name):
    saved = run(name, **WITH_PUBLIC).path.glob("runs/*/models/*")
    assert sorted(each.stem for each in saved) == ["0", "1", "2"]
