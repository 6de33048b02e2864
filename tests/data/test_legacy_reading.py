"""Runs and sweeps of format 1 keep their classes, order, pixels and held-out images."""

import json

import numpy as np
import pytest
from PIL import Image

import birt_engine
from birt_engine.runs.folder import Run
from birt_engine.studies.sweeps.definition import Definition
from birt_engine.studies.sweeps.expansion import expand
from birt_engine.studies.sweeps.members import create_members
from tests.support import TINY, tiny_preset

# As format 1 read the set below: names as text, eval/ left out, and 12 bits taken for 16.
TASKS = [["1", "10"], ["2"]]
FINGERPRINT = "2695723b0a31e117e4c16582952d7d09ef591681c8a414fabde711103f179445"
KEYS = """dataset path image_size tasks class_order class_order_seed train_per_class
    test_per_class validation_share test_share split_seed"""


@pytest.fixture
def settings(tmp_path):
    for split in ("train", "eval"):
        for name in (1, 2, 10):
            (folder := tmp_path / "set" / split / str(name)).mkdir(parents=True)
            for n in range(5):
                ramp = np.arange(64, dtype=np.uint16).reshape(8, 8) * (name + n + len(split))
                Image.fromarray(ramp).save(folder / f"{n}.png")
    own = {"data.dataset": "folder", "data.path": str(tmp_path / "set"), "data.tasks": 2}
    return own | {"model.blocks": 2, "training.epochs": 1}


def stored_by_the_release(run):
    record = json.loads((run.path / "run.json").read_text())
    record["preset"]["data"] = {key: record["preset"]["data"][key] for key in KEYS.split()}
    (run.path / "run.json").write_text(json.dumps(record))
    return run.path


def test_a_stored_run_keeps_its_reading_and_a_new_one_is_mended(settings):
    stored = birt_engine.resume(stored_by_the_release(Run.create(tiny_preset(settings))))
    assert (stored.tasks, stored.data_fingerprint) == (TASKS, FINGERPRINT)
    assert birt_engine.train(tiny_preset(settings)).tasks == [["1", "2"], ["10"]]


def test_a_stored_sweep_is_found_again_and_its_new_seeds_read_as_it_did(settings):
    run = Run.create(tiny_preset(settings), sweep="old")
    stored_by_the_release(run)
    members = create_members(
        expand("digits", Definition(shared=TINY | settings, seeds=[0, 1]), "old")
    )
    assert members[0].run.id == run.id
    summary = birt_engine.resume(members[1].run)
    assert (summary.tasks, summary.data_fingerprint) == (TASKS, FINGERPRINT)
