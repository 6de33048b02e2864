"""The guard's mistakes: bad lessons that go into use, and good lessons that are held back.

python -m benchmarks.guard SETS WORK [--seeds 0 1] [--modes tested ...] [--sets trash ...]

SETS holds the photo sets: trash/dataset-resized, signs/Dataset and steel/IMAGES. WORK gets the
models and caches. Each set gives 100 photos of each of six classes. A seed divides them anew, and
leaves one class out of the first version. Every lesson is taught to that first version.
"""

import argparse
import os
import random
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import birt_engine
from benchmarks.learn_sets import Photos, linked

PATTERNS = {
    "trash": "trash/dataset-resized/*/*.jpg",
    "signs": "signs/Dataset/[0-5]/*.JPG",
    "steel": "steel/IMAGES/*.jpg",
}
MODES = ["tested", "cross-validated", "past the budget"]  # the last two have no test photos
USED, TESTED, LEARNT, ROWS_PAST_THE_BUDGET = 100, 30, 30, 12  # photos of each class


class Lesson(NamedTuple):
    kind: str
    is_good: bool
    photos: Photos


def photos_of(root: Path, name: str, seed: int) -> Photos:
    by_class = defaultdict(list)
    for photo in sorted(root.glob(PATTERNS[name])):
        by_class[photo.stem.rpartition("_")[0] if name == "steel" else photo.parent.name].append(
            photo
        )
    used = {n: random.Random(n).sample(own, USED) for n, own in by_class.items()}
    return {n: random.Random(f"{n} {seed}").sample(own, USED) for n, own in used.items()}


def lessons(model: str, spare: Photos, new: str, rng: random.Random) -> Iterator[Lesson]:
    known = [name for name in spare if name != new]

    def some(name: str, count: int) -> list[Path]:
        return rng.sample(spare[name], count)

    def unsorted(count: int) -> list[Path]:
        return rng.sample([photo for name in known for photo in spare[name]], count)

    for count in (5, 15, 30):
        yield Lesson(f"a new class of {count}", True, {new: some(new, count)})
    yield Lesson("5 more of each class", True, {name: some(name, 5) for name in known})
    for count in (1, 10, 30):
        yield Lesson(f"{count} more of one class", True, {(a := rng.choice(known)): some(a, count)})
    truth = {str(photo): name for name in known for photo in spare[name]}
    answers = sorted(
        birt_engine.predict(model, [*truth]), key=lambda a: a.probabilities[truth[a.path]]
    )
    hardest = defaultdict(list)
    for answer in answers[:20]:
        hardest[truth[answer.path]].append(Path(answer.path))
    yield Lesson("the 20 photos that it finds hardest", True, hardest)

    for count in (12, 40):
        yield Lesson(f"{count} unsorted as a new class", False, {"misc": unsorted(count)})
    yield Lesson("20 unsorted as a known class", False, {rng.choice(known): unsorted(20)})
    for count in (10, 30):
        a, b = rng.sample(known, 2)
        yield Lesson(
            f"two classes of {count} swapped", False, {a: some(b, count), b: some(a, count)}
        )
        a, b = rng.sample(known, 2)
        yield Lesson(f"{count} of a class as another", False, {a: some(b, count)})
    yield Lesson("20 of a class as a new one", False, {"other": some(rng.choice(known), 20)})


def trial(photos: Photos, mode: str, seed: int) -> Iterator[tuple[Lesson, bool]]:
    """Each lesson, and whether it went into use."""
    rng = random.Random(f"{mode} {seed}")
    new = rng.choice(sorted(photos))
    learnt = {n: own[TESTED : TESTED + LEARNT] for n, own in photos.items() if n != new}
    spare = {n: own[TESTED + LEARNT :] for n, own in photos.items()}
    settings: dict[str, Any] = {"seed": seed}
    if mode == "past the budget":
        settings["memory.size"] = ROWS_PAST_THE_BUDGET * len(photos)
    with tempfile.TemporaryDirectory() as scratch:
        tests = {name: own[:TESTED] for name, own in photos.items()}
        test = linked(tests, Path(scratch, "test")) if mode == "tested" else None
        first = birt_engine.learn(linked(learnt, Path(scratch, "first")), settings, test=test)
        model = str(first.model)
        for number, lesson in enumerate(lessons(model, spare, new, rng)):
            folder = linked(lesson.photos, Path(scratch, f"lesson-{number}"))
            yield lesson, birt_engine.teach(model, folder, {"data.classes": "top"}).in_use
            birt_engine.use_version(model, 1)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("root", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--sets", nargs="+", choices=PATTERNS, default=list(PATTERNS))
    options = parser.parse_args()
    os.environ["BIRT_TUI_HOME"] = str(home := options.work / "guard-benchmark")
    for mode in options.modes:
        for name in options.sets:
            counts = Counter[tuple[bool, bool]]()
            for seed in options.seeds:
                for part in ("models", "runs"):
                    shutil.rmtree(home / part, ignore_errors=True)
                for lesson, in_use in trial(photos_of(options.root, name, seed), mode, seed):
                    counts[lesson.is_good, in_use] += 1
                    if in_use != lesson.is_good:
                        print(
                            f"  seed {seed}, {'in use' if in_use else 'held back'}: {lesson.kind}"
                        )
            bad, good = (counts[kind, True] + counts[kind, False] for kind in (False, True))
            print(
                f"{name}, {mode}: {counts[False, True]} of {bad} bad lessons went into use, and "
                f"{counts[True, False]} of {good} good ones were held back",
                flush=True,
            )


if __name__ == "__main__":
    main()
