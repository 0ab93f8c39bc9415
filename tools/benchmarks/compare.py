"""Runs each job in Starling and in its peers, in turn, as whole processes on the same two cores."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from timing import Contender, use_two_cores
from workloads import (
    CONFIGS,
    METHODS,
    PRETRAINED,
    PYTHON_JOBS,
    WORKLOADS,
    run_folder,
    simulated_seconds,
    summary,
)

PEERS = Path(__file__).resolve().parent / "peers"
ACCURACY_TOLERANCE = 0.03  # The peers draw other batches and, but for niid, other weights.
BUILT_IN = "the built-in model"
LOOPBACK_ONLY = [
    *("unshare", "--map-root-user", "--net"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
QUIET_PEERS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@dataclass
class Bench:
    starling: str
    data: str
    peers_python: str
    out: Path

    def loop(self, script: str, *arguments: str) -> list[Contender]:
        command = [sys.executable, str(PEERS / script), self.data, *arguments, "--threads"]
        return [Contender(f"PyTorch, threads={n}", [*command, str(n)]) for n in (1, 2)]

    def isolated(self, script: str, *arguments: str) -> list[str]:
        return [*LOOPBACK_ONLY, self.peers_python, str(PEERS / script), self.data, *arguments]

    def flower(self, *job: str) -> Contender:
        return Contender("Flower, actors=2", self.isolated("fedavg_flower.py", *job), True)

    def federated_peers(self, name: str) -> list[Contender]:
        command = WORKLOADS[name].command(self.starling, self.out, "output.partition=true")
        subprocess.run([*command, "--dry-run"], check=True, stdout=subprocess.DEVNULL)
        partition = (run_folder(self.out) / "partition.csv").rename(self.out.parent / "shares.csv")
        job = ["--job", name, *(["--partition", str(partition)] if name == "niid" else [])]

        pfl = self.isolated("fedavg_pfl.py", *job)
        peers = [
            *self.loop("fedavg_pytorch.py", *job),
            Contender("pfl, workers=1", pfl),
            Contender("pfl, workers=2", [*pfl, "--workers", "2"], True),
        ]
        return peers if name == "pfl-cnn" else [*peers, self.flower(*job)]

    def peers(self, name: str) -> list[Contender]:
        if name in ("fedavg", "niid", "pfl-cnn"):
            return self.federated_peers(name)
        if name in ("dropout", "batchnorm", "transformer"):
            return self.loop("fedavg_pytorch.py", "--job", name)
        if name in METHODS:
            return self.loop("methods_pytorch.py", "--method", name)
        if name == "dp-sgd":
            return [Contender("Opacus, threads=2", self.isolated("dp_sgd_opacus.py"))]
        if name == "exported":
            built_in = WORKLOADS["fedavg"].command(self.starling, self.out.parent / "built-in")
            return [Contender(BUILT_IN, [*built_in, "--threads", "2"])]
        contacts = str(self.out.parent / f"{name}.csv")
        export = [self.starling, "contacts", *WORKLOADS[name].arguments(), "--out", contacts]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
        if name == "droppcl":
            return self.loop("droppcl_pytorch.py", contacts)
        # A second thread only slows calls this small.
        gossip = [sys.executable, str(PEERS / "gossip_pytorch.py"), self.data, contacts]
        return [Contender("PyTorch, threads=1", gossip)]

    def same_start(self, name: str) -> list[str]:
        """Ten rounds under label skew are too few to forget the initial weights."""
        if name != "niid":
            return []
        weights = self.out.parent / "lenet.safetensors"
        subprocess.run([sys.executable, PEERS / "save_lenet.py", weights], check=True)
        return [f"model.init={weights}"]

    def race(self, name: str, repeats: int) -> bool:
        """Prints a table, and says whether the accuracies agree."""
        if job := WORKLOADS[name].exports:
            subprocess.run(
                [sys.executable, PEERS / "export_job.py", job, self.out.parent], check=True
            )
        command = WORKLOADS[name].command(self.starling, self.out, *self.same_start(name))
        ours = Contender("Starling", [*command, "--threads", "2"])
        alone = Contender("Starling, threads=1", [*command, "--threads", "1"])
        peers = self.peers(name)
        inner: dict[str, list[float]] = {ours.name: [], alone.name: []}
        rates = []
        for _ in range(repeats):
            for each in (ours, alone):
                each.run()
                each.output = summary(self.out)["accuracy"]
                inner[each.name].append(simulated_seconds(self.out))
            rates.append(float(subprocess.check_output([sys.executable, PEERS / "matrix_rate.py"])))
            for each in peers:
                each.run()
                if each.name == BUILT_IN:
                    each.output = summary(self.out.parent / "built-in")["accuracy"]

        accuracies = show(name, ours, [ours, alone, *peers])
        fastest = min(peers, key=Contender.median)
        two, one = (statistics.median(inner[each.name]) for each in (ours, alone))
        flops = float(summary(self.out)["flops"]) + WORKLOADS[name].test_flops
        rate = max(rates)
        print(
            f"{fastest.median() / ours.median():.2f} times as fast as {fastest.name}.\n"
            f"Without start-up: {two:.2f} s, which is {one / two:.2f} times as fast as one thread "
            f"and {flops / rate / two:.0%} of PyTorch's rate on large matrices "
            f"({flops / 1e9:.0f} GFLOP at {rate / 1e9:.0f} GFLOP/s).",
            flush=True,
        )
        return agree(accuracies)

    def sides_in_python(self, name: str, in_own_cache: list[str]) -> list[Contender]:
        if name in PRETRAINED:
            path = "PYTHONPATH={PYTHONPATH}:{STARLING_PACKAGES}".format_map(os.environ)
            loop = ["env", path, sys.executable, str(PEERS / "pretrained.py"), PRETRAINED[name]]
            ours = [*in_own_cache, *loop, "--out", str(self.out)]
            return [
                Contender("new module", ours),
                Contender("cached", ours),
                Contender("PyTorch, threads=2", loop),
            ]
        config, strategy = PYTHON_JOBS[name]
        subprocess.run([self.starling, "check", CONFIGS / config], check=True, capture_output=True)
        script = [sys.executable, str(PEERS / "from_python.py"), config, str(self.out)]
        if strategy is None:
            module = [*in_own_cache, *script, "--module", "fedavg"]
            return [Contender("new module", module), Contender("cached", module), self.flower()]
        written = Contender("written in Python", [*script, "--strategy", f"my-{strategy}"])
        if strategy == "plain":
            written.command += ["--module", "fedavg"]
            return [written, *self.loop("eager_pytorch.py")]
        return [written, Contender("built in", [*script, "--strategy", strategy])]

    def race_from_python(self, name: str, repeats: int) -> bool:
        """The same for a job of the package. Each side also times its one call, without imports."""
        # A cache of its own shows what a module's first run takes, and leaves the user's alone.
        if not (cache := self.out.parent / "cache").exists():
            cache.mkdir()
            (cache / "data").symlink_to(Path(self.data).parent)
        sides = self.sides_in_python(name, ["env", f"STARLING_CACHE={cache}"])
        calls: dict[str, list[float]] = {each.name: [] for each in sides}
        for _ in range(repeats):
            shutil.rmtree(cache / "modules", ignore_errors=True)
            for each in sides:
                each.run()
                calls[each.name].append(float(each.output.split()[-2]))

        accuracies = show(name, sides[0], sides)
        for side, seconds in calls.items():
            print(f"The call alone, {side}: {statistics.median(seconds):.2f} s")
        return agree(accuracies)


def agree(accuracies: list[float]) -> bool:
    return all(abs(each - accuracies[0]) <= ACCURACY_TOLERANCE for each in accuracies)


def show(name: str, ours: Contender, contenders: list[Contender]) -> list[float]:
    print(f"\n{name:20} median s        range s  ratio  peak MiB  ratio  accuracy")
    accuracies = [float(each.output.split()[-1]) for each in contenders]
    for each, accuracy in zip(contenders, accuracies, strict=True):
        spread = f"{min(each.seconds):.2f}-{max(each.seconds):.2f}"
        print(
            f"{each.name:20} {each.median():8.2f} {spread:>14} {each.median() / ours.median():6.1f}"
            f" {each.peak_mib():9.0f} {each.peak_mib() / ours.peak_mib():6.1f} {accuracy:9.4f}"
        )
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starling", required=True)
    parser.add_argument("--data", required=True, help="where Starling caches Fashion-MNIST")
    parser.add_argument(
        "--peers-python", required=True, help="a Python with Flower, pfl and Opacus"
    )
    parser.add_argument("--repeats", type=int, default=3)
    jobs = [*WORKLOADS, *PYTHON_JOBS, *PRETRAINED]
    parser.add_argument("jobs", nargs="*", choices=jobs, help="default: all")
    arguments = parser.parse_args()
    use_two_cores()
    os.environ.update(QUIET_PEERS)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        bench = Bench(arguments.starling, arguments.data, arguments.peers_python, out)
        agreed = [
            (bench.race if name in WORKLOADS else bench.race_from_python)(name, arguments.repeats)
            for name in arguments.jobs or jobs
        ]
    if not all(agreed):
        sys.exit("the accuracies differ, so these were not the same job")


if __name__ == "__main__":
    main()
