"""The caches: damage, the size limit, clearing, and erasing an image."""

import os
import re
import shutil
import threading
from hashlib import md5
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

import birt_engine
from birt_engine import InputError
from birt_engine.common.progress import no_progress
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin import cifar
from birt_engine.data.cache import decoded
from birt_engine.data.cache.archives import local_file
from birt_engine.data.cache.clearing import clear_caches, forget_images, list_caches
from birt_engine.data.cache.row_cache import Entry, RowCache, entries_in
from birt_engine.data.images.digests import content_digest
from birt_engine.training.learner import encoded_cache
from birt_engine.training.learner.encoded_files import encode_files
from tests.data.drawing import draw, noise, survey
from tests.photos import model_settings, photo_preset, photo_run, photo_settings
from tests.support import call, tiny_preset


def zeroed(contents):
    return contents[: len(contents) // 2].ljust(len(contents), b"\0")


def flipped(contents):
    changed = bytearray(contents)
    changed[len(contents) // 3] ^= 0x40
    return changed


def cut(contents):
    return contents[: len(contents) // 2 + 1]


def damage(file, change):
    status = file.stat()
    file.write_bytes(change(file.read_bytes()))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def zipped(folder):
    return shutil.make_archive(folder, "zip", folder)


def decode_all(path):
    found = survey(path)
    return decoded.decode_files([row.file for row in found.rows], found, Data(), no_progress)


def cached_bytes(home):
    files = [file for file in (home / "cache").rglob("*") if file.is_file() and file.stat().st_size]
    return b"".join(bytes(file) + file.read_bytes() for file in files)


@pytest.mark.parametrize("change", [zeroed, flipped, cut])
def test_a_run_ends_with_the_same_weights_whichever_file_is_damaged(tmp_path, home, change):
    photo_settings(tmp_path)
    settings = {"data.path": zipped(tmp_path / "photos"), "training.min_steps": 4}

    def outcome():
        summary = photo_run(tmp_path, settings).summary()
        return summary.weights_sha256, summary.data_fingerprint, summary.last_accuracy

    sound = outcome()
    kinds = {f.suffix or f.name for f in home.glob("cache/*/*/*") if f.is_file()}
    assert kinds - {".lock"} == {"manifest", "rows", "index", ".fingerprint"}
    unread = ["images/*/rows", "archives/*/files/ant/0.png"]  # while later caches stand in
    for pattern in [
        "encoded/*/rows",
        "encoded/*/index",
        "images/*/index",
        "images/*/*.fingerprint",
        "archives/*/manifest",
        *unread,
    ]:
        (file,) = (home / "cache").glob(pattern)
        damage(file, change)
        if pattern in unread:
            assert clear_caches(["encoded"])
        assert outcome() == sound, pattern


def test_a_damaged_label_file_of_an_archive_is_unpacked_again(tmp_path, home):
    draw(tmp_path / "set", "images", 4, ["all"])
    (tmp_path / "set/labels.csv").write_text("file,label\n0.png,a\n1.png,a\n2.png,b\n3.png,b\n")
    archive = zipped(tmp_path / "set")
    rows = survey(archive).rows
    (labels,) = home.rglob("labels.csv")
    damage(labels, lambda contents: contents.replace(b"1.png,a", b"1.png,b"))
    shutil.copy(local_file(rows[0].file), labels.with_name("stray.png"))
    assert survey(archive).rows == rows
    assert not labels.with_name("stray.png").exists()


def test_a_row_that_is_damaged_after_its_first_reading_is_made_again_once(tmp_path, home):
    draw(tmp_path / "set", "{}")
    images, every = decode_all(tmp_path / "set"), np.arange(15)
    os.utime(file := images.pixels.folder / "rows", (0, 0))
    sound = images.pixels[every]
    file.write_bytes(flipped(file.read_bytes()))
    with mock.patch.object(decoded, "decode", wraps=decoded.decode) as decode:
        assert (images.pixels[every] == sound).all()
        assert (images.pixels[every] == sound).all()
    assert decode.call_count == 1
    damage(file, zeroed)
    noise("other").save(tmp_path / "set/cow/4.png")
    with pytest.raises(InputError, match=r"4\.png again: It has changed"):
        images.pixels[every]


def test_another_torch_gets_its_own_encoded_cache(tmp_path, monkeypatch):
    photo_run(tmp_path)
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    photo_run(tmp_path)
    assert [cache.kind for cache in list_caches()].count("encoded") == 2


def test_runs_take_turns_on_the_same_images_and_do_not_wait_for_others(home):
    def fill(keys, filled):
        cache = RowCache(home / "cache/encoded" / f"{'0' * 20}-1", "encoded", None)
        with cache.filling(keys, no_progress) as missing:
            filled()
            for key in missing:
                cache.append([Entry(key, key, key)], np.array([[key[0]]]))
        assert cache[np.array([cache.entries[key].place for key in keys])].tolist() == [
            [k[0]] for k in keys
        ]
        added.extend(missing)

    one, two, added = b"\1" * 16, b"\2" * 16, []
    rival = threading.Thread(target=fill, args=[[one], lambda: None])
    fill([one], lambda: (rival.start(), fill([two], lambda: None)))
    rival.join()
    assert added == [two, one]


def test_the_least_recently_used_cache_goes_unless_it_is_in_use(tmp_path, monkeypatch):
    for name in "abcde":
        draw(tmp_path / name, "{}")
    held = decode_all(tmp_path / "a")
    folders = {name: decode_all(tmp_path / name).pixels.folder for name in "abc"}
    for age, folder in enumerate(folders.values()):
        os.utime(folder, (age, age))
    monkeypatch.setenv("BIRT_TUI_CACHE_GB", str(3.5 * list_caches()[0].bytes / 1e9))
    decode_all(tmp_path / "b")
    folders["d"] = decode_all(tmp_path / "d").pixels.folder
    assert [name for name, folder in folders.items() if folder.exists()] == ["a", "b", "d"]
    del held
    decode_all(tmp_path / "e")
    assert [name for name, folder in folders.items() if folder.exists()] == ["b", "d"]


def test_a_set_that_is_larger_than_the_limit_still_trains(tmp_path, monkeypatch):
    monkeypatch.setenv("BIRT_TUI_CACHE_GB", "0")
    photo_settings(tmp_path)
    for side in (16, 8):
        photo_run(tmp_path, {"data.path": zipped(tmp_path / "photos"), "data.image_size": side})
    assert sorted(cache.kind for cache in list_caches()) == ["archives", "decoded", "encoded"]


@pytest.mark.parametrize("change", [zeroed, flipped, cut])
def test_a_damaged_download_is_fetched_and_unpacked_again(tmp_path, home, monkeypatch, change):
    (tmp_path / (name := "cifar-100-python")).mkdir()
    (tmp_path / name / "train").write_bytes(batch := bytes(range(256)))
    packed = Path(shutil.make_archive(tmp_path / "set", "gztar", tmp_path, name)).read_bytes()
    official = SimpleNamespace(base_folder=name, filename="set.tar.gz", url="http://127.0.0.1:1/")
    official.tgz_md5, digest = md5(packed).hexdigest(), md5(batch).hexdigest()
    official.train_list, official.test_list = [("train", digest)], []
    official.meta = {"filename": "train", "md5": digest}
    monkeypatch.setattr(
        "pooch.HTTPDownloader.__call__", lambda _, url, to, *more: Path(to).write_bytes(packed)
    )
    cifar._cached_folder(official, None, no_progress)
    for file in (f"{name}/train", f"downloads/{name}/set.tar.gz"):
        damage(home / "cache" / file, change)
    folder, _in_use = cifar._cached_folder(official, None, no_progress)
    assert [cache.path.parent.name for cache in clear_caches()] == ["downloads"]
    assert (folder / "train").read_bytes() == batch


@pytest.mark.parametrize("limit", ["lots", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(tmp_path, monkeypatch, limit):
    draw(tmp_path / "set", "{}")
    monkeypatch.setenv("BIRT_TUI_CACHE_GB", limit)
    with pytest.raises(InputError, match=r"BIRT_TUI_CACHE_GB.*gigabytes"):
        decode_all(tmp_path / "set")


def test_clearing_deletes_what_any_version_made_and_nothing_else(home):
    ours = [f"images/{'a' * 32}", f"encoded/{'b' * 20}", f"archives/{'c' * 20}"]
    ours += ["cifar-100-python", "downloads/cifar-10-batches-py", f"encoded/{'d' * 20}-17x24"]
    others = ["pip", "images/holiday", "downloads/films", "encoded/cafe", "archives/2024"]
    for name in ours + others:
        (home / "cache" / name).mkdir(parents=True)
        (home / "cache" / name / "file").write_text("1234")
    assert sum(cache.bytes for cache in clear_caches()) == 4 * len(ours)
    assert [n for n in ours + others if (home / "cache" / n / "file").exists()] == others


def test_clearing_at_every_event_never_breaks_a_run(tmp_path):
    photo_settings(tmp_path)
    preset = photo_preset(tmp_path, {"data.path": zipped(tmp_path / "photos")})
    with mock.patch("gc.collect"):  # it would only be slow
        disturbed = birt_engine.train(preset, on_event=lambda _: clear_caches())
    assert disturbed.weights_sha256 == birt_engine.train(preset).weights_sha256
    assert {cache.kind for cache in clear_caches()} == {"archives", "decoded", "encoded"}


def test_the_command_says_what_it_left_and_the_limit(tmp_path):
    draw(tmp_path / "set", "{}")
    held = decode_all(tmp_path / "set")
    assert "The limit is 20.0 GB" in call("cache", "list").stdout
    assert re.fullmatch(
        r"Freed 0 B. Left [\d.]+ kB that is in use.\n", call("cache", "clear").stdout
    )
    del held
    assert re.fullmatch(r"Freed [\d.]+ kB.\n", call("cache", "clear").stdout)


def test_a_forgotten_image_leaves_no_trace_and_the_others_stay(tmp_path, home):
    photo_settings(tmp_path)
    photo = (tmp_path / "photos/ant/0.png").rename(tmp_path / "photos/ant/secret.png")
    network = birt_engine.load_model(photo_run(tmp_path)).network
    photo_run(tmp_path, {"data.path": zipped(tmp_path / "photos"), "data.image_size": 8})
    (old := home / "cache/encoded" / ("a" * 20)).mkdir()
    found, first = encode_files(network, [str(photo)], 3, no_progress), torch.arange(1)
    row = found.inputs.pixels[first]
    traces = [row.numpy().tobytes(), found.pictures.pixels[first].numpy().tobytes()]
    traces += [*found.contents, *found.inputs.digests(), photo.read_bytes(), b"secret"]
    traces.append(content_digest(photo).hex().encode())
    assert all(trace in cached_bytes(home) for trace in traces)
    forget_images([content_digest(photo)], [])
    assert torch.equal(found.inputs.pixels[first], row)  # a live reader makes it again for itself
    assert not any(trace in cached_bytes(home) for trace in traces)
    assert not old.exists()
    for cache in (c for c in list_caches() if c.kind == "encoded"):
        assert len(entries_in(cache.path)) == 39


def test_a_list_of_files_shares_the_rows_of_runs_and_names_the_unreadable(tmp_path):
    network = birt_engine.load_model(photo_run(tmp_path)).network
    (tmp_path / "empty.png").touch()
    good = [str(tmp_path / f"photos/{name}/1.png") for name in ("bee", "ant", "bee")]
    bad = [str(tmp_path / "empty.png"), str(tmp_path / "missing.png")]
    with mock.patch.object(encoded_cache, "storing_encoder", side_effect=AssertionError):
        found = encode_files(network, [bad[0], *good, bad[1]], 3, no_progress)
        rows = found.inputs.pixels[torch.arange(3)]
        assert not len(encode_files(network, bad, 3, no_progress).inputs)
        with mock.patch.object(decoded, "decode", side_effect=AssertionError):
            assert encode_files(network, good, 3, no_progress).contents == found.contents
    assert (found.inputs.files, list(found.unreadable)) == (good, bad)
    assert found.contents == list(map(content_digest, good))
    alone = encoded_cache.storing_encoder(network)(found.pictures.pixels[torch.arange(3)])
    assert torch.equal(rows, alone)


def test_a_model_of_an_archive_resumes_after_the_cache_is_cleared(tmp_path):
    settings, control = model_settings(tmp_path), birt_engine.Control()
    stopped = birt_engine.learn(
        zipped(tmp_path / "photos"),
        settings,
        name="shop",
        control=control,
        on_event=lambda _: control.stop(),
    )
    assert (stopped.status, clear_caches()[0].kind) == ("stopped", "archives")
    assert birt_engine.resume(stopped.id).status == "finished"


def test_tf32_gets_its_own_encoded_cache(monkeypatch):
    on_cuda = SimpleNamespace(device=torch.device("cuda"), preset=tiny_preset())
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a card")
    identities = set()
    for precision in ("tf32", "ieee"):
        monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
        identities.add(encoded_cache.encoder_identity(on_cuda))
    assert len(identities) == 2


def test_erasing_also_wipes_a_row_that_a_killed_run_left_out_of_the_index(tmp_path, home):
    draw(tmp_path / "set", "{}")
    held = decode_all(tmp_path / "set").pixels
    with (held.folder / "rows").open("ab") as rows:
        rows.write(b"half of a secret")
    forget_images([b"\1" * 16], [])
    assert b"secret" not in cached_bytes(home)
    assert len(entries_in(held.folder)) == 15
