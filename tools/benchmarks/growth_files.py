"""Writes input files of a given size into a folder, for growth.py."""

import json
import random
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

ROWS_OF_A_DEVICE = 100


def write(path: Path, lines: Iterable[str], header: str | None = None) -> None:
    with path.open("w") as file:
        if header:
            print(header, file=file)
        file.writelines(f"{line}\n" for line in lines)


def meetings(rows: int) -> Iterator[tuple[int, int, int, int]]:
    """Two devices, a start and an end. The devices grow in number with the rows."""
    draws = random.Random(0)
    devices = rows // ROWS_OF_A_DEVICE
    for row in range(rows):
        a, start = draws.randrange(devices), 20 * (row // devices) + 20
        yield a, (a + draws.randrange(1, devices)) % devices, start, start + draws.randrange(1, 20)


def fixes(rows: int) -> Iterator[tuple[int, int, float, float]]:
    """A time, a device, and its place. The devices keep their density as they grow in number."""
    draws = random.Random(0)
    devices = rows // ROWS_OF_A_DEVICE
    side = 150 * devices**0.5
    places = [(draws.uniform(0, side), draws.uniform(0, side)) for _ in range(devices)]
    for step in range(ROWS_OF_A_DEVICE):
        for device, (x, y) in enumerate(places):
            yield 10 * step, device, x, y
            places[device] = (x + draws.uniform(-30, 30), y + draws.uniform(-30, 30))


def intervals(folder: Path, rows: int) -> None:
    lines = (f"p{a}x,p{b}x,{start},{end}" for a, b, start, end in meetings(rows))
    write(folder / "trace", lines, "a,b,start,end")


def connection_events(folder: Path, rows: int) -> None:
    events = sorted(
        (time, a, b, state)
        for a, b, start, end in meetings(rows)
        for time, state in ((start, "up"), (end, "down"))
    )
    write(folder / "trace", (f"{time} CONN {a} {b} {state}" for time, a, b, state in events))


def haggle(folder: Path, rows: int) -> None:
    write(folder / "trace", (f"{a} {b} {start} {end}" for a, b, start, end in meetings(rows)))


def sightings(folder: Path, rows: int) -> None:
    write(folder / "trace", (f"{start} {a} {b}" for a, b, start, _ in meetings(rows)))


def positions(folder: Path, rows: int) -> None:
    lines = (f"{device},{time},{x:.1f},{y:.1f}" for time, device, x, y in fixes(rows))
    write(folder / "trace", lines, "device,time,x,y")


def bonnmotion(folder: Path, rows: int) -> None:
    paths: dict[int, list[str]] = {}
    for time, device, x, y in fixes(rows):
        paths.setdefault(device, []).append(f"{time} {x:.1f} {y:.1f}")
    write(folder / "trace", map(" ".join, paths.values()))


def ns2(folder: Path, rows: int) -> None:
    lines = (
        f'$ns_ at {time} "$node_({device}) setdest {x:.1f} {y:.1f} 5"'
        if time > 0
        else f"$node_({device}) set X_ {x:.1f}\n$node_({device}) set Y_ {y:.1f}"
        for time, device, x, y in fixes(rows)
    )
    write(folder / "trace", lines)


def sumo(folder: Path, rows: int) -> None:
    steps: dict[int, list[str]] = {}
    for time, device, x, y in fixes(rows):
        steps.setdefault(time, []).append(f'<vehicle id="{device}" x="{x:.1f}" y="{y:.1f}"/>\n')
    lines = [
        f'<timestep time="{time}">\n{"".join(cars)}</timestep>' for time, cars in steps.items()
    ]
    write(folder / "trace", [*lines, "</fcd-export>"], "<fcd-export>")


TRACES = {
    "csv": intervals,
    "one": connection_events,
    "haggle": haggle,
    "sightings": sightings,
    "positions": positions,
    "bonnmotion": bonnmotion,
    "ns2": ns2,
    "sumo": sumo,
}


def links(folder: Path, devices: int) -> None:
    lines = (f"{a} {(a + hop) % devices}" for a in range(devices) for hop in (1, 7))
    write(folder / "links.txt", lines)


def periods_online(folder: Path, devices: int) -> None:
    lines = (
        f"{device},{start + device % 5},{start + device % 5 + 8}"
        for device in range(devices)
        for start in range(0, 100, 10)
    )
    write(folder / "online.csv", lines, "device,start,end")


def step_times(folder: Path, devices: int) -> None:
    lines = (f"{device},{1 + device % 9}" for device in reversed(range(devices)))
    write(folder / "devices.csv", lines, "device,step_time")


def hands(folder: Path, devices: int) -> None:
    lines = (f"{example % devices},{example}" for example in range(20 * devices))
    write(folder / "hands.csv", lines, "device,example")


def examples(rows: int, columns: int = 8) -> Iterator[tuple[str, list[float], int]]:
    """A user, the features and the label."""
    draws = np.random.default_rng(0)
    for row in range(rows):
        yield f"user{row // ROWS_OF_A_DEVICE}", draws.random(columns).round(3).tolist(), row % 3


def table(folder: Path, rows: int, columns: int = 8) -> None:
    header = ",".join(["user", *(f"x{column}" for column in range(columns)), "label"])
    lines = (",".join(map(str, [user, *x, y])) for user, x, y in examples(rows, columns))
    write(folder / "data.csv", lines, header)


def wide_table(folder: Path, columns: int) -> None:
    table(folder, 50, columns)


def parquet(folder: Path, rows: int) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    table(folder, rows)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(folder / "data.csv"), folder / "data.parquet")


def npz(folder: Path, rows: int) -> None:
    ids = np.arange(rows)
    x = np.random.default_rng(0).random((rows, 8), dtype=np.float32)
    np.savez(folder / "data.npz", x=x, y=ids % 3, users=ids // ROWS_OF_A_DEVICE)


def leaf(folder: Path, rows: int) -> None:
    users: dict[str, dict[str, list[object]]] = {}
    for user, x, y in examples(rows):
        own = users.setdefault(user, {"x": [], "y": []})
        own["x"].append(x)
        own["y"].append(y)
    counts = [len(own["y"]) for own in users.values()]
    whole = {"users": list(users), "num_samples": counts, "user_data": users}
    (folder / "data.json").write_text(json.dumps(whole))


def text(folder: Path, words: int) -> None:
    draws = random.Random(0)
    lexicon = ["".join(draws.choices("abcdefghij", k=5)) for _ in range(500)]
    write(folder / "data.txt", (" ".join(draws.choices(lexicon, k=10)) for _ in range(words // 10)))


def images(folder: Path, count: int) -> None:
    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + zlib.crc32(content).to_bytes(4)

    draws = random.Random(0)
    head = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0))
    for image in range(count):
        path = folder / f"images/class{image % 3}/{image}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = b"".join(b"\0" + draws.randbytes(8) for _ in range(8))
        path.write_bytes(head + chunk(b"IDAT" + zlib.compress(pixels)) + chunk(b"IEND"))
