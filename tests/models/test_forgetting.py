"""What a lesson costs, on pictures that differ only in their pattern."""

import birt_engine
from tests.photos import PATTERNS, draw_patterns, photo_run

OLD, NEW = list(PATTERNS)[:4], list(PATTERNS)[4:]


def test_a_naive_lesson_forgets_what_a_birt_lesson_keeps(tmp_path):
    old, new = draw_patterns(tmp_path / "old", OLD), draw_patterns(tmp_path / "new", NEW)
    unseen = draw_patterns(tmp_path / "unseen", OLD, seed=1)
    settings = {"data.path": str(old), "data.tasks": 1, "training.min_steps": 60}
    settings |= {"training.learning_rate": 1e-2}

    def teach(method):
        parent = photo_run(tmp_path, settings | {"method": method})
        taught = birt_engine.teach(parent, new)
        return taught.lesson, birt_engine.evaluate(taught.id, unseen).accuracy

    (birt, birt_unseen), (naive, naive_unseen) = teach("birt"), teach("naive")
    assert min(birt.old_before, naive.old_before, birt.new_after, naive.new_after) >= 85
    assert max(naive.old_after, naive_unseen) <= 50
    assert min(birt.old_after, birt_unseen) >= 80
    assert len(naive.suffered) > len(birt.suffered)
