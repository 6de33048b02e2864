import pytest

import birt_engine
from tests.studies.recorded import recorded_run
from tests.support import call, tiny_arguments, tiny_preset

TUNING = {"data.validation_share": 0.2}


def trial(size, seed, accuracy, **options):
    return recorded_run(accuracy, TUNING | {"memory.size": size, "seed": seed}, **options)


def test_the_winner_is_the_best_over_the_shared_seeds_that_never_diverged():
    for size, accuracies in {21: [50, 60, 99], 22: [55, 58], 23: [90]}.items():
        for seed, accuracy in enumerate(accuracies):
            trial(size, seed, accuracy)
    trial(23, 1, 90, status="diverged")
    outcome = call("report", "study", "--save-best=tuned")
    assert "memory.size=22 was the best of 3" in outcome.stderr
    assert birt_engine.load_preset("tuned") == tiny_preset({"memory.size": 22, "name": "tuned"})
    assert call("report", "study", "--save-best=tuned").status == 2  # nothing is overwritten


def test_the_least_forgetting_wins_and_a_name_stays_a_comment(tmp_path):
    trial(21, 0, 40)
    trial(22, 0, 70, variant="x\nseed = 5")
    call("report", "study", "--metrics=forgetting", "--save-best", tmp_path / "best.toml")
    preset = birt_engine.load_preset(tmp_path / "best.toml")
    assert (preset.memory.size, preset.seed) == (22, 0)


@pytest.mark.parametrize(
    ("settings", "status", "expected"),
    [({}, "finished", "test images"), (TUNING, "stopped", "Finish the runs")],
)
def test_no_winner_is_chosen_on_test_images_or_early(home, settings, status, expected):
    trial(21, 0, 40)
    recorded_run(50, settings, status=status)
    outcome = call("report", "study", "--save-best=tuned")
    assert (outcome.status, expected in outcome.stderr) == (2, True)
    assert not (home / "presets").exists()


def test_a_sweep_on_test_images_is_refused_before_it_trains(home):
    outcome = call("sweep", "digits", "--grid=memory.size=20,30", "--save-best=tuned")
    assert (outcome.status, "data.validation_share" in outcome.stderr) == (2, True)
    assert not home.exists()


def test_a_sweep_chooses_among_its_own_trials():
    for size, accuracy in {21: 40, 22: 50, 23: 60}.items():
        trial(size, 0, accuracy)
    options = ("--name=study", "--grid=memory.size=21,22", "--save-best=tuned")
    assert call("sweep", *tiny_arguments(TUNING), *options).status == 0
    assert birt_engine.load_preset("tuned").memory.size == 22
