"""Folders, files and links, as people lay out their examples."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import rows
from PIL import Image, PngImagePlugin
from test_data_formats import (
    JOB,
    RANDOM,
    describe,
    described,
    expect_score,
    photo,
    pixels,
    refusal,
    saved,
    write,
    write_parquet,
)

IMAGES = {"format": "images", "path": "pics"}
BY_USER = {"devices": {}, "train": {"batch_size": 1}, "stop": {"rounds": 1}}


def write_images(folder, pattern, sites=("north", "south"), splits=("train", "test")):
    for site in sites:
        for split in splits:
            for label in ("ant", "bee"):
                place = folder / pattern.format(site=site, split=split, label=label)
                for number in range(5):
                    write(place / f"{site}{split}{number}.png", saved(photo()))


def examples_by_user(starling, data):
    """With minibatches of one, a device takes a step for each of its examples."""
    describe(starling, data | {"partition": "natural"}, **BY_USER)
    table = rows(starling.folder / "out/devices.csv")
    return list({r["device"]: int(r["steps"]) for r in table if r["device"] != "server"}.values())


@pytest.mark.parametrize(
    ("pattern", "keys"),
    [
        ("{site}/{split}/{label}", {}),
        ("{site}/data/{split}/{label}/images", {}),
        ("{split}/hospital_{site}/{label}", {}),
        ("client_{site}_{split}/{label}", {}),
        ("{split}/{label}/site-{site}", {}),
        ("{split}/{site}/{label}", {"layout": ["user", "class"]}),
        ("{split}/{label}/{site}", {"layout": ["class", "user"]}),
    ],
)
def test_sites_are_users_and_not_classes(starling, tmp_path, pattern, keys):
    write_images(tmp_path / "pics", pattern)
    assert examples_by_user(starling, IMAGES | keys) == [10, 10]
    about = described(starling)
    assert about["labels"] == ["ant", "bee"] and about["examples"] == {"train": 20, "test": 20}


@pytest.mark.parametrize(
    "pattern", ["{label}/{split}", "{split}/{label}/{label}_{site}", "x_{split}/x_{split}/{label}"]
)
def test_other_folders_are_neither(starling, tmp_path, pattern):
    write_images(tmp_path / "pics", pattern)
    about = describe(starling, IMAGES)
    assert about["labels"] == ["ant", "bee"] and about["examples"] == {"train": 20, "test": 20}


@pytest.mark.parametrize("place", ["pics/test", "held"])
def test_one_test_set_may_serve_all_sites(starling, tmp_path, place):
    write_images(tmp_path / "pics", "site_{site}/{label}", splits=["train"])
    write_images(tmp_path / place, "{label}", sites=["all"], splits=["test"])
    summary = starling.run(data=IMAGES | ({"test_path": place} if place == "held" else {}), **JOB)
    about = described(starling)
    test = [Path(file["path"]) for file in about["test"]]
    assert about["examples"] == {"train": 20, "test": 10}
    expect_score(starling, summary, [pixels(f, about) for f in test], [f.parent.name for f in test])


def test_test_images_may_lie_deeper_than_training_ones(starling, tmp_path):
    write_images(tmp_path / "pics", "train/{label}")
    write_images(tmp_path / "pics", "test/{site}/{label}")
    assert describe(starling, IMAGES)["labels"] == ["ant", "bee"]


def test_a_site_with_a_level_more_is_refused(starling, tmp_path):
    write_images(tmp_path / "pics", "site_{site}/{label}")
    write_images(tmp_path / "pics", "site_east/images/{label}")
    assert "its class could be 'images' or 'ant'" in refusal(starling, IMAGES)


def test_folders_that_could_be_sites_or_classes_are_refused(starling, tmp_path):
    write_images(tmp_path / "pics", "{site}/{label}")
    assert "set data.layout to [user, class] if 'north' is a site" in refusal(starling, IMAGES)
    assert describe(starling, IMAGES | {"layout": ["class"]})["labels"] == ["north", "south"]


@pytest.mark.parametrize("folder", ["images", "batch_{site}"])
def test_a_test_folder_without_labels_is_refused(starling, tmp_path, folder):
    write_images(tmp_path / "pics/train", "{label}/images")
    write_images(tmp_path / "pics/test", folder)
    assert "images without labels cannot be scored" in refusal(starling, IMAGES)


def test_a_class_may_be_behind_a_link_in_a_folder_or_an_archive(starling, tmp_path):
    write_images(tmp_path / "pics", "{label}")
    write(tmp_path / "elsewhere/cow/0.png", saved(photo()))
    (tmp_path / "pics/cow").symlink_to("../elsewhere/cow")
    (tmp_path / "pics/ant/up").symlink_to("..")
    assert describe(starling, IMAGES)["labels"] == ["ant", "bee", "cow"]

    def packed():
        with tarfile.open(tmp_path / "pics.tar", "w") as archive:
            archive.add(tmp_path / "pics", ".")
        return IMAGES | {"path": "pics.tar"}

    assert "cow: this is a link to something that is not a file" in refusal(starling, packed())
    (tmp_path / "pics/cow").unlink()
    (tmp_path / "elsewhere").rename(tmp_path / "pics/.store")
    (tmp_path / "pics/.store/latest").symlink_to("cow")
    (tmp_path / "pics/cow").symlink_to(".store/latest")
    assert describe(starling, packed())["labels"] == ["ant", "bee", "cow"]


def test_an_orientation_counts_wherever_pillow_finds_it(starling, tmp_path):
    upright, turned = Image.Exif(), Image.Exif()
    upright[0x0112], turned[0x0112] = 1, 8
    attribute, element = '<a tiff:Orientation="6"/>', "<tiff:Orientation>3</tiff:Orientation>"
    xmp, profile = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    xmp.add_itxt("XML:com.adobe.xmp", attribute)
    profile.add_text("Raw profile type exif", f"\nexif\n32\n{turned.tobytes().hex()}\n", zip=True)
    files = {
        "a/0.jpg": saved(photo(5, 5), "JPEG", xmp=attribute.encode()),
        "a/1.jpg": saved(photo(5, 5), "JPEG", xmp=element.encode()),
        "b/2.jpg": saved(photo(5, 5), "JPEG", xmp=element.encode(), exif=upright),
        "b/3.png": saved(photo(5, 5), pnginfo=xmp),
        "b/4.png": saved(photo(5, 5), pnginfo=profile),
    }
    for name, content in files.items():
        write(tmp_path / "pics" / name, content)
    summary = starling.run(data=IMAGES | {"test_path": "pics"}, **JOB)
    x = [pixels(io.BytesIO(content), described(starling)) for content in files.values()]
    expect_score(starling, summary, x, [name[0] for name in files])


def arrays(count, features=3):
    return {"x": RANDOM.normal(size=(count, features)), "y": np.arange(count) % 2}


@pytest.mark.parametrize(
    "pattern",
    [
        "{user}.npz:{array}_{split}",
        "{split}/{user}.npz:{array}",
        "{user}/{split}.npz:{array}",
        "{user}/{array}_{split}.npy:",
        "{user}/{split}/{array}.npy:",
    ],
)
def test_each_device_may_have_arrays_of_its_own(starling, tmp_path, pattern):
    files, tested = {}, []
    for user, count in ((2, 4), (10, 6)):
        for split in ("train", "test"):
            part = arrays(count)
            tested += [part] * (split == "test")
            for array, values in part.items():
                name, key = pattern.format(user=user, split=split, array=array).split(":")
                files.setdefault(tmp_path / "sites" / name, {})[key] = values
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, content[""]) if "" in content else np.savez(path, **content)
    data = {"format": "npz", "path": "sites"}
    summary = starling.run(data=data, **JOB)
    expect_score(starling, summary, *(np.concatenate([p[key] for p in tested]) for key in "xy"))
    assert examples_by_user(starling, data) == [4, 6]


def test_arrays_of_devices_must_be_alike(starling, tmp_path):
    (tmp_path / "sites").mkdir()
    np.savez(tmp_path / "sites/0.npz", **arrays(10))
    np.savez(tmp_path / "sites/1.npz", **arrays(10, features=4))
    data = {"format": "npz", "path": "sites"}
    assert "1.npz/x.npy: its examples differ in shape" in refusal(starling, data)
    np.savez(tmp_path / "sites/1.npz", **arrays(0))
    assert examples_by_user(starling, data) == [8]


def test_partitioned_parquet_has_a_user_for_each_value(starling, tmp_path):
    for folder, count in {
        "label=0/site=a": 5,
        "label=1/site=a": 5,
        "label=1/site=b%20c": 10,
    }.items():
        for part, length in enumerate((count, count, 0)):
            table = pa.table({"x": RANDOM.normal(size=length)})
            write_parquet(tmp_path / f"sites/{folder}/part-{part}.snappy.parquet", table)
    data = {"format": "parquet", "path": "sites"}
    assert examples_by_user(starling, data) == [16, 16]
    assert described(starling)["features"] == ["x"] and described(starling)["labels"] == ["0", "1"]
    write(tmp_path / "sites/_delta_log/0.json", b"{}")
    assert "Delta table" in refusal(starling, data)


def test_bytes_in_parquet_are_text_unless_they_are_images(starling, tmp_path):
    data = {"format": "parquet", "path": "t.parquet"}
    columns = {"x": RANDOM.normal(size=21), "label": [b"no", b"yes", b"no"] * 7}
    write_parquet(tmp_path / "t.parquet", pa.table(columns | {"ward": [None, b"icu", b"day"] * 7}))
    about = describe(starling, data)
    assert about["features"] == ["x", "ward=day", "ward=icu", "ward="]
    assert about["labels"] == ["no", "yes"]
    images = [saved(photo()) for _ in range(21)]
    write_parquet(tmp_path / "t.parquet", pa.table(columns | {"scan": images}))
    assert describe(starling, data)["shape"] == [3, 6, 5]
    write_parquet(tmp_path / "t.parquet", pa.table(columns | {"scan": [None, *images[1:]]}))
    assert "row 1: column 3 'scan' holds bytes that are not text" in refusal(starling, data)


def test_images_that_a_table_only_names_are_read_and_hashed(starling, tmp_path):
    files = [tmp_path / f"set/{number}.png" for number in range(6)]
    for file in files:
        write(file, saved(photo()))
    paths = [*map(str, files[:4]), "4.png", "set/5.png"]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    images = pa.array([{"bytes": None, "path": path} for path in paths], kind)
    write_parquet(tmp_path / "set/t.parquet", pa.table({"image": images, "label": [0, 1] * 3}))
    data = {"format": "parquet", "path": "set/t.parquet", "test_path": "set/t.parquet"}
    summary = starling.run(data=data, **JOB)
    expect_score(starling, summary, [pixels(f, described(starling)) for f in files], [0, 1] * 3)
    write(files[2], saved(photo()))
    assert starling.run(data=data, **JOB)["run"] != summary["run"]
    files[2].unlink()
    assert "row 2: its image is not embedded" in refusal(starling, data)


def test_lists_of_a_class_label_name_their_classes(starling, tmp_path):
    table = pa.table({"x": RANDOM.normal(size=20), "label": [[0], [1]] * 10})
    tags = {"feature": {"names": list("abc"), "_type": "ClassLabel"}, "_type": "List"}
    write_parquet(tmp_path / "t.parquet", table, {"label": tags})
    about = describe(starling, {"format": "parquet", "path": "t.parquet"}, task="multi-label")
    assert about["labels"] == list("abc") and about["outputs"] == 3


@pytest.mark.parametrize("form", ["text", "csv"])
def test_views_of_windows_train_as_their_copies_do(starling, tmp_path, form):
    stream = RANDOM.integers(97, 123, 101)
    windows = np.lib.stride_tricks.sliding_window_view(stream, 9)[::4]
    if form == "text":
        (tmp_path / "t").write_bytes(bytes(stream.tolist()))
        np.savez(tmp_path / "t.npz", x=windows[:, :-1], y=windows[:, 1:])
        viewed, copied = {"window": 8, "tokens": "bytes"}, {"vocabulary": 256}
        job = JOB | {"task": "next-token", "model": {"name": "char-lstm", "units": 4}}
    else:
        pd.DataFrame({"x": stream / 128, "label": stream % 2}).to_csv(tmp_path / "t", index=False)
        np.savez(tmp_path / "t.npz", x=windows / 128, y=windows[:, -1] % 2)
        viewed, copied, job = {"window": 9}, {}, JOB
    viewed |= {"format": form, "path": "t", "test_path": "t", "stride": 4}
    copied |= {"format": "npz", "path": "t.npz", "test_path": "t.npz"}
    assert starling.run(data=viewed, **job)["loss"] == starling.run(data=copied, **job)["loss"]


@pytest.mark.parametrize("form", ["csv", "npz"])
def test_unix_times_keep_their_seconds(starling, tmp_path, form):
    x, y = 1_700_000_000 + 2 * np.arange(40), np.arange(40) // 20
    pd.DataFrame({"time": x, "label": y}).to_csv(tmp_path / "t.csv", index=False)
    np.savez(tmp_path / "t.npz", x=x[:, None], y=y)
    data = {"format": form, "path": f"t.{form}", "test_path": f"t.{form}", "normalize": True}
    summary = starling.run(data=data | {"features": "time" if form == "csv" else "all"}, **JOB)
    assert described(starling)["normalize"]["std"] == pytest.approx([x.std()])
    expect_score(starling, summary, x, y)
