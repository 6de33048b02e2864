"""Whole runs on a frozen, pretrained g, and its cache."""

import json
import shutil

import pytest
import torch

import birt_engine
from birt_engine import InputError
from birt_engine.data.cache.row_cache import RowCache
from birt_engine.methods.registry import built_in_methods
from birt_engine.runs.folder import Run
from birt_engine.training.learner import encoding
from birt_engine.training.plan import plan_run
from birt_engine.training.resources import encoding_cost
from tests.photos import photo_preset, photo_run, tiny_model
from tests.runs.helpers import carry_on, outcome
from tests.stepping import NOISES, with_noises
from tests.support import call


@pytest.fixture
def batches(monkeypatch):
    """The sizes of the batches that reach the cache."""
    append, sizes = RowCache.append, []

    def counted(cache, records, rows):
        append(cache, records, rows)
        if cache.folder.parent.name == "encoded":
            sizes.append(len(rows))

    monkeypatch.setattr(encoding, "_CPU_BATCH_PIXELS", 8 * 16**2)
    monkeypatch.setattr(RowCache, "append", counted)
    return sizes


@pytest.mark.parametrize("method", built_in_methods())
def test_every_method_learns_on_it_as_planned(tmp_path, method):
    longer = {"training.min_steps": 40} if method == "l2p" else {}  # its prompts learn slowly
    run = photo_run(tmp_path, {"method": method} | longer)
    summary, plan = run.summary(), plan_run(run.preset)
    assert summary.task_incremental_accuracy == 100
    assert (summary.progress, summary.buffer_bytes) == (1, plan.memory_bytes)
    assert run.evaluation().accuracy == summary.last_accuracy
    assert summary.pretrained.name == str(tmp_path / "model")


@pytest.mark.parametrize("split", [-1, 0])
def test_all_of_birt_works_and_resumes_exactly(tmp_path, split):
    settings = with_noises(*NOISES) | {"model.encoder_blocks": split, "finetune.epochs": 1}
    unbroken, run = photo_run(tmp_path, settings), Run.create(photo_preset(tmp_path, settings))
    while carry_on(run, 9).status == "stopped":
        pass
    assert outcome(run) == outcome(unbroken)
    assert [count.fired for count in run.summary().noise.values()] == [12] * 5
    assert run.summary().last_accuracy == 100


def test_an_image_is_encoded_once_even_across_a_stop_and_a_torn_write(tmp_path, home, batches):
    class StopSoon(birt_engine.Control):
        stop_cause = property(lambda _: "Stopped." if len(batches) >= 2 else None)

    control = StopSoon()
    stopped = birt_engine.train(photo_preset(tmp_path), control=control)
    assert (stopped.status, sum(batches)) == ("stopped", 16)
    with next(home.glob("cache/encoded/*/rows")).open("ab") as rows:
        rows.write(b"half a row")
    resumed = birt_engine.resume(stopped.id)
    photo_run(tmp_path, {"seed": 1, "method": "er", "data.split_seed": 1})
    assert sum(batches) == 40
    (listed,) = (
        c for c in json.loads(call("cache", "list", "--json").stdout) if c["kind"] == "encoded"
    )
    stored = next(home.glob("cache/encoded/*/rows")).stat().st_size
    assert listed["bytes"] > stored == 40 * 2 * 17 * 24
    assert "Freed" in call("cache", "clear", "encoded").stdout
    assert [cache.kind for cache in birt_engine.list_caches()] == ["decoded"]
    assert photo_run(tmp_path).summary().weights_sha256 == resumed.weights_sha256
    assert sum(batches) == 80


def test_other_weights_get_another_cache_and_cannot_resume_a_run(tmp_path, batches):
    run = Run.create(photo_preset(tmp_path))
    carry_on(run, 5)
    tiny_model(tmp_path / "model", seed=1)
    with pytest.raises(InputError, match=r"pretrained model .* has changed"):
        birt_engine.resume(run)
    photo_run(tmp_path)
    assert sum(batches) == 80


def test_a_finished_run_predicts_without_its_model_or_any_cache(tmp_path, home):
    run = photo_run(tmp_path)
    image = tmp_path / "photos" / "cow" / "0.png"
    before, moved = birt_engine.predict(run, image), shutil.move(run.path, tmp_path / "moved")
    shutil.rmtree(home)
    shutil.rmtree(tmp_path / "model")
    assert birt_engine.predict(moved, image) == before
    assert next(iter(before[0].probabilities)) == "cow"


def test_the_plan_gives_the_encodings_disk(tmp_path, home):
    run = photo_run(tmp_path)
    written = sum(f.stat().st_size for f in (home / "cache").rglob("rows"))
    assert encoding_cost(plan_run(run.preset)).disk_bytes == written


def test_a_new_class_starts_at_the_mean_of_its_features(tmp_path):
    still = {"training.learning_rate": 1e-12, "data.tasks": 1, "model.encoder_precision": "fp32"}
    run = photo_run(tmp_path, still)
    model, held_out = birt_engine.load_model(run), {v.file for v in run.evaluation().verdicts}
    files = [file for file in (tmp_path / "photos" / "bee").iterdir() if str(file) not in held_out]
    f = model.network.classifier
    mean = torch.nn.functional.normalize(
        f.features(model.network.encode(model.preprocess(files)))
    ).mean(0)
    torch.testing.assert_close(f.head.weight[1], mean / mean.norm(), rtol=0, atol=1e-3)


def test_the_plan_warns_of_a_memory_that_is_small_for_the_classes(tmp_path):
    (doubt,) = plan_run(
        photo_preset(tmp_path, {"memory.size": 8, "loss.old_class_margin": 0})
    ).doubts
    assert "--set memory.size=20" in doubt
