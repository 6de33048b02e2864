"""A memory in bytes, through whole runs."""

import pytest
import torch

import birt_engine
from birt_engine.common.errors import InputError
from birt_engine.config.schema.memory import Memory
from birt_engine.memory.budget import class_share
from birt_engine.memory.episodic import EpisodicMemory
from birt_engine.training.plan import plan_run
from tests.memory.test_codecs import random_tokens
from tests.stepping import FAST_RECIPE, FILTERS
from tests.support import call, tiny_arguments, tiny_preset

PRODUCT = {"memory.codec": "product", "memory.codes": 4}
CASES = {
    "birt": {"memory.bytes": 30_000},
    "birt, half": {"memory.bytes": 30_000, "memory.codec": "half"},
    "birt, int8": {"memory.bytes": 20_000, "memory.codec": "int8"},
    "birt, product": FAST_RECIPE | PRODUCT | {"memory.bytes": 7_000},
    "birt on filters": FILTERS | {"memory.bytes": 7_000},
    "er": PRODUCT | {"method": "er", "memory.bytes": 3_000},
    "derpp": {"method": "derpp", "memory.bytes": 3_000},
    "derpp on filters": FILTERS | PRODUCT | {"method": "derpp", "memory.bytes": 7_000},
    "icarl on filters": FILTERS | PRODUCT | {"method": "icarl", "memory.bytes": 6_000},
}


@pytest.mark.parametrize("case", CASES)
def test_the_budget_is_filled_as_planned_and_never_passed(case):
    preset, updates = (
        tiny_preset(CASES[case] | {"training.epochs": 1, "memory.selection": "herding"}),
        [],
    )
    summary = birt_engine.train(
        preset, on_event=lambda e: updates.append(e) if hasattr(e, "stored_bytes") else None
    )
    plan = plan_run(preset)
    assert set(summary.buffer.values()) == {plan.memory_rows // 10}
    assert 1 < plan.memory_rows // 10 < 10  # so it is the budget that decides
    assert max(update.stored_bytes for update in updates) <= plan.memory_bytes
    assert summary.state_bytes == summary.buffer_bytes <= plan.memory_bytes <= preset.memory.bytes


def filled(budget):
    memory = EpisodicMemory(Memory(bytes=budget, codec="product", codes=2))
    memory.put(
        {
            label: {"tokens": random_tokens(300, 5, 6, seed=label), "logits": torch.ones(300, 7)}
            for label in range(3)
        }
    )
    return memory


def test_the_bytes_counted_are_all_that_is_saved():
    memory = filled(10_000)
    assert memory.stored_bytes == sum(
        part.nbytes for part in memory.state_dict().values()
    ) - 16 * len(memory)  # less digests
    assert 10_000 - 3 * (5 * 2 + 7 * 4) < memory.stored_bytes <= 10_000


def test_nothing_of_a_later_task_reaches_the_books_or_the_old_rows():
    memory, restored = filled(10_000), filled(20_000)
    books, front = memory.codec.books["entries"].clone(), memory.get("tokens")[:20]
    restored.load_state_dict(memory.state_dict(), torch.device("cpu"))
    restored.put({3: {"tokens": 50 + random_tokens(300, 5, 6), "logits": torch.ones(300, 7)}})
    assert torch.equal(restored.codec.books["entries"], books)
    assert torch.equal(restored.get("tokens")[:20], front)


def test_a_budget_without_a_row_for_each_class_is_refused_with_the_least_that_would_do():
    outcome = call("run", *tiny_arguments({"method": "er", "memory.bytes": 799}), "--headless")
    assert outcome.status == 2
    assert "memory.bytes must be at least 800" in " ".join(outcome.stderr.split())
    assert birt_engine.list_runs() == []
    with pytest.raises(InputError, match="code books"):
        filled(3_000)


@pytest.mark.parametrize(
    ("available", "share"),
    [([50, 50, 50], 6), ([6, 6, 50], 6), ([2, 50, 50], 9), ([6, 6, 8], 8)],
)
def test_classes_share_equally_but_for_the_room_that_small_ones_leave(available, share):
    assert class_share(20, available) == share
