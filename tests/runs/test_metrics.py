import numpy as np
import pytest

import birt_engine
from birt_engine.runs.events import Evaluated
from birt_engine.runs.metrics import measure
from tests.support import tiny_preset


def measured(correct_rows, images):
    return measure(
        [
            Evaluated(
                task=task,
                model="working",
                finetuned=False,
                correct=correct,
                correct_within_task=[count + 1 for count in correct],
                confusion=np.diag(images[: task + 1]).tolist(),
            )
            for task, correct in enumerate(correct_rows)
        ]
    )


def test_equal_tasks():
    metrics = measured([[925], [877, 834], [800, 740, 820]], [1000] * 3)
    assert metrics.accuracy_matrix == [[92.5], [87.7, 83.4], [80, 74, 82]]
    assert metrics.forgetting == pytest.approx(10.95)
    assert metrics.backward_transfer == pytest.approx(-10.95)
    assert metrics.average_accuracy == pytest.approx(85.57, abs=0.005)
    assert metrics.last_accuracy == pytest.approx(236 / 3)


def test_unequal_tasks_weigh_accuracy_by_images_and_forgetting_by_tasks():
    metrics = measured([[200], [320, 90], [240, 10, 50]], [400, 100, 50])
    assert metrics.accuracy_matrix == [[50], [80, 90], [60, 10, 100]]
    assert metrics.accuracy_after_task == pytest.approx([50, 82, 100 * 300 / 550])
    assert metrics.average_accuracy == pytest.approx((50 + 82 + 100 * 300 / 550) / 3)
    assert metrics.forgetting == ((80 - 60) + (90 - 10)) / 2  # from the best, not the first
    assert metrics.backward_transfer == ((60 - 50) + (10 - 90)) / 2
    assert metrics.task_incremental_accuracy == pytest.approx(100 * 303 / 550)


def test_a_task_that_ends_at_its_best_has_negative_forgetting():
    assert measured([[50], [70, 10]], [100, 100]).forgetting == -20


def test_one_task_has_no_forgetting_and_no_transfer():
    summary = birt_engine.train(tiny_preset({"data.tasks": 1}))
    assert (summary.forgetting, summary.backward_transfer) == (None, None)
    assert summary.accuracy_matrix == [[summary.last_accuracy]] == [[summary.average_accuracy]]


def test_ten_classes_in_three_tasks_lose_no_class():
    summary = birt_engine.train(tiny_preset())
    assert summary.tasks == [list("0123"), list("456"), list("789")]
    assert summary.buffer == dict.fromkeys("0123456789", 2)
    weighted = np.average(summary.accuracy_matrix[-1], weights=[4, 3, 3])
    assert summary.last_accuracy == pytest.approx(weighted)
    assert summary.last_accuracy == summary.variants["working_finetuned"].last_accuracy
    assert summary.last_accuracy_before_finetune == summary.variants["working"].last_accuracy
