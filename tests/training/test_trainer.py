"""Whole runs, watched from inside: what learns when, and on what."""

import copy

import pytest
import torch

import birt_engine
from birt_engine.backbones.factory import build_backbone
from birt_engine.common.tensor_files import under
from birt_engine.data.tasks.stream import load_stream
from birt_engine.runs import events as ev
from birt_engine.runs.history import RunHistory, Variant
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop import objectives
from birt_engine.training.loop.passes import count_outcomes
from birt_engine.training.loop.trainer import Trainer
from birt_engine.training.plan import plan_run
from tests.stepping import FAST_RECIPE, task_of
from tests.support import tiny_preset


class Watched:
    """A run, with a copy of its state as each phase began."""

    def __init__(self, overrides=None):
        self.preset, self.history, self.at = tiny_preset(overrides), RunHistory(), {}
        self.stream = load_stream(self.preset, lambda *_: None)
        self.learner = Learner(self.preset, build_backbone(self.preset, 1, 10))
        self.trainer = Trainer(
            self.preset, self.learner, self.stream, Hardware.choose(self.preset.runtime), self
        )
        self.trainer.run()
        self.end = self.state()

    def emit(self, event):
        self.history.apply(event)
        if isinstance(event, ev.PhaseBegan):
            self.at[event.task, event.phase] = copy.deepcopy(self.state())

    def state(self):
        state = self.learner.state_dict()
        return {
            "network": under("backbone", state),
            "semantic": under("classifiers.semantic", state),
        }

    def ignore(self, *_):
        pass

    image_bytes = 64
    poll = task_ended = memory_changed = ignore


@pytest.fixture(scope="module")
def usual():
    """The tiny preset's run, which tests only read."""
    return Watched()


def part(state, name):
    weights = state["network"].items()
    return {key.removeprefix(f"{name}."): w for key, w in weights if key.startswith(name)}


def unchanged(first, second):
    return [name for name in first if torch.equal(first[name], second[name])]


def same(first, second):
    return unchanged(first, second) == list(second)


@pytest.mark.parametrize("source", ["memory", "dataset"])
def test_g_learns_in_task_1_and_never_again(source):
    run = Watched({"finetune.source": source, "finetune.carry_forward": True})
    learned = part(run.at[0, "herding"], "encoder")
    assert unchanged(part(run.at[0, "training"], "encoder"), learned) == []
    assert same(learned, part(run.end, "encoder"))


def test_stored_representations_stay_gs_outputs_on_their_classes_images(usual):
    run = usual
    memory, images = run.learner.memory, run.stream.train
    for stored, label in zip(memory.get("representations"), memory.labels.tolist(), strict=True):
        encoded = run.trainer.backbone.encoder(images.pixels[images.rows_of(label)] / 127.5 - 1)
        assert (encoded - stored).flatten(1).abs().amax(dim=1).min() < 1e-5


def test_task_1_is_plain_cross_entropy(usual):
    run, naive = usual, Watched({"method": "naive"})
    assert list(run.history.curves[0, "training"].losses) == ["total", "current"]
    assert same(run.at[0, "herding"]["network"], naive.at[0, "evaluating"]["network"])
    assert all(0 not in by_task for by_task in run.history.firings.values())


@pytest.mark.parametrize("carry_forward", [False, True])
def test_f_s_starts_as_f_w_and_moves_only_by_consolidation(carry_forward):
    run = Watched({"consolidation.probability": 0.0, "finetune.carry_forward": carry_forward})
    assert same(part(run.at[1, "training"], "classifier"), run.end["semantic"])


def test_consolidation_follows_the_update():
    run = Watched({"consolidation.probability": 1.0, "consolidation.decay": 0.0})
    assert same(part(run.end, "classifier"), run.end["semantic"])


def test_fine_tuning_a_copy_leaves_training_as_it_would_be_without(usual):
    tuned, plain = usual, Watched({"finetune.epochs": 0})
    assert same(tuned.end["network"], plain.end["network"])
    before = Variant("working", finetuned=False)
    assert tuned.history.metrics(before) == plain.history.metrics(before)
    assert not same(part(tuned.end, "classifier"), tuned.trainer.models()["working"].state_dict())
    assert not same(tuned.end["network"], Watched({"finetune.carry_forward": True}).end["network"])


def test_fine_tuning_draws_equally_from_the_classes_seen(monkeypatch):
    draw, counts = objectives.TuneOnImages.draw, {}

    def spy(self, rows, generators):
        assert len(self.rows.unique()) == len(self.rows)
        counts[self.method.task.seen] = self.images.labels[self.rows].bincount().tolist()
        return draw(self, rows, generators)

    monkeypatch.setattr(objectives.TuneOnImages, "draw", spy)
    Watched({"finetune.source": "dataset", "finetune.images": 30})
    assert counts == {4: [7] * 4, 7: [4] * 7, 10: [3] * 10}


@pytest.mark.parametrize(
    ("method", "source"),
    [
        *(
            (method, "memory")
            for method in ["birt", "naive", "er", "derpp", "er_ace", "icarl", "lwf"]
        ),
        # What stores representations, what stores images, and what stores nothing.
        *((method, "dataset") for method in ["birt", "er", "naive"]),
    ],
)
def test_a_run_does_what_its_plan_says(method, source):
    run = Watched({"method": method, "finetune.source": source})
    plan, history = plan_run(run.preset), run.history
    steps = {"training": plan.training_steps, "fine-tuning": plan.finetune_steps}
    for phase, expected in steps.items():
        assert [len(history.curves.get((task, phase), ())) for task in range(3)] == expected
    assert history.images_done == plan.total_images
    assert run.trainer.method.memory.stored_bytes == plan.memory_bytes
    chances = {g: sum(f.chances for f in tasks.values()) for g, tasks in history.firings.items()}
    assert chances == {gate: expected.chances for gate, expected in plan.gates.items()}
    assert list(history.curves[1, "training"].losses) == ["total", *run.preset.traits.terms]


def test_the_logged_firings_are_the_gates_that_fired(monkeypatch):
    after_step, gates = objectives.LearnTask.after_step, []

    def spy(self, draw, epoch):
        if self.method.task.seen == 10:
            gates.append(draw.gates)
        after_step(self, draw, epoch)

    monkeypatch.setattr(objectives.LearnTask, "after_step", spy)
    for gate, by_task in Watched().history.firings.items():
        assert by_task[2].steps == [step for step, fired in enumerate(gates) if fired[gate]]


def test_outcomes_are_counted_by_task():
    logits = torch.tensor([[9.0, 0, 0], [0, 1, 9], [1, 0, 9], [9, 0, 0], [0, 0, 9]])
    counted = count_outcomes(
        logits,
        torch.tensor([0, 1, 1, 2, 2]),
        [task_of(range(2), 3), task_of(range(2, 3), 2)],
        "working",
        False,
    )
    assert counted.correct == [1, 1]
    assert counted.correct_within_task == [2, 2]
    assert counted.confusion == [[1, 2], [1, 1]]
    assert (counted.class_correct, counted.class_images) == ([1, 0, 1], [1, 2, 2])


def test_a_class_that_tasks_share_counts_for_the_images_own():
    logits, tasks = torch.tensor([[9.0, 0], [9, 0], [0, 9]]), [task_of(range(2), n) for n in (1, 2)]
    counted = count_outcomes(logits, torch.tensor([0, 1, 1]), tasks, "working", False)
    assert counted.correct == counted.correct_within_task == [1, 1]
    assert counted.confusion == [[1, 0], [0, 2]]


@pytest.mark.parametrize("model", ["working", "semantic"])
def test_the_saved_model_scores_the_headline_figure(model):
    preset = tiny_preset(
        {"evaluation.model": model, "training.epochs": 6, "data.test_per_class": None}
    )
    summary = birt_engine.train(preset)
    images = load_stream(preset, lambda *_: None).evaluation
    predicted = birt_engine.load_model(summary.id)(images.pixels / 127.5 - 1).argmax(dim=1)
    assert summary.last_accuracy == pytest.approx(
        100 * (predicted == images.labels).double().mean()
    )


def test_replay_remembers_what_naive_training_forgets():
    quick = {"training.epochs": 6, "data.tasks": 2, "finetune.epochs": 0, "runtime.device": "cpu"}
    birt, naive = (
        birt_engine.train(birt_engine.load_preset("digits", quick | {"method": method}))
        for method in ("birt", "naive")
    )
    assert birt.accuracy_matrix[1][0] > 70
    assert naive.accuracy_matrix[1][0] < 20


@pytest.mark.parametrize("recipe", [{}, FAST_RECIPE], ids=["study", "fast"])
def test_bf16_changes_the_rounding_only(recipe):
    exact, rounded = (
        Watched(recipe | {"runtime.precision": precision}).history for precision in ("fp32", "bf16")
    )
    for key, curve in exact.curves.items():
        losses = rounded.curves[key].losses["total"]
        assert losses != curve.losses["total"]
        assert losses == pytest.approx(curve.losses["total"], rel=0.1)


def test_fine_tuning_keeps_to_the_memory_unless_a_preset_asks_for_more():
    assert birt_engine.load_preset("cifar10-compact").finetune.source == "memory"
    assert birt_engine.load_preset("cifar10").finetune.source == "dataset"
