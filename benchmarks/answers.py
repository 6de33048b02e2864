"""Whether a model's answers can be acted on: its promise, its maps, and the drift message.

python -m benchmarks.answers promise|maps|drift FOLDER [--home FOLDER]

FOLDER holds the sets `trash`, `signs` and `steel`. With --home, the models and the encoded photos
are kept there, so the three measurements encode each set only once.
"""

import argparse
import os
import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from xml.etree import ElementTree

import numpy as np
import torch
from PIL import ImageFilter

import birt_engine
from benchmarks.learn_sets import linked
from birt_engine.common import no_progress
from birt_engine.data.images.image_set import Images
from birt_engine.data.images.pictures import read_whole
from birt_engine.inference.prediction import Prediction
from birt_engine.inference.predictor import Predictor
from birt_engine.inference.serving.metrics import DriftWatch
from birt_engine.models.cross_validation import FoldFitter, best_temperature
from birt_engine.models.folds import familiarity_across_folds, folds_of_groups, group_numbers
from birt_engine.runs.promise import doubtful_below
from birt_engine.training.learner.scoring import Answers, promise_for, threshold_for
from birt_tui.console.output import show
from birt_tui.console.tables import table

PATTERNS = {
    "trash": "trash/dataset-resized/*/*.jpg",
    "signs": "signs/Dataset/*/*.JPG",
    "steel": "steel/IMAGES/*.jpg",
}
LEARNT = 400  # photos, and all others of the set are tested on
MAX_ERRORS = (0.02, 0.05)
MAPPED = 300  # images
BLURS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.06, 0.09, 0.13)  # as shares of the longer side
BLURRED, ORDINARY, ORDERS = 100, 2000, 20
Row = list[str]


def class_of(photo: Path) -> str:
    return photo.stem.rpartition("_")[0] if photo.parent.name == "IMAGES" else photo.parent.name


def model_and_photos(root: Path, name: str) -> tuple[Predictor, list[Path]]:
    """A model of the set's first photos, and all of its photos in a fixed random order."""
    photos = sorted(root.glob(PATTERNS[name]))
    random.Random(name).shuffle(photos)
    if name not in [model.name for model in birt_engine.list_models()]:
        by_class = defaultdict(list)
        for photo in photos[:LEARNT]:
            by_class[class_of(photo)].append(photo)
        with tempfile.TemporaryDirectory() as folder:
            birt_engine.learn(linked(by_class, Path(folder)), name=name)
    return birt_engine.load_predictor(name), photos


@torch.no_grad()
def _rows(predictor: Predictor, photos: Sequence[Path]) -> tuple[Images, torch.Tensor]:
    """As the model would store them, with their features under the untrained f."""
    inputs = predictor.read_files(list(map(str, photos)), no_progress).inputs
    batches = torch.arange(len(inputs)).split(128)
    rows = torch.cat([predictor.model.rounded(inputs.pixels[some].float()) for some in batches])
    labels = torch.tensor([predictor.class_names.index(class_of(photo)) for photo in photos])
    return Images(rows, labels), predictor.answer_images(inputs, no_progress, True).features


def promise(root: Path, name: str, splits: int) -> Iterator[Row]:
    """Each split is cross-validated and fitted as a version is, and tested on all other photos."""
    predictor, photos = model_and_photos(root, name)
    (images, features), preset = _rows(predictor, photos), predictor.run.preset
    assert predictor.model.nearest_row
    names, untrained = predictor.class_names, predictor.model.nearest_row.untrained
    fitter = FoldFitter(preset, untrained, predictor.hardware, no_progress)
    results = defaultdict(list)
    for seed in range(splits):
        order = torch.randperm(len(images), generator=torch.Generator().manual_seed(seed))
        learnt, tested = order[:LEARNT], order[LEARNT:]
        train, own = images.taking(learnt.tolist()), features[learnt]
        groups = group_numbers(own, train.labels)
        folds = folds_of_groups(groups, train.labels)
        rows, logits, second_share = fitter.out_of_fold(train, folds)
        temperature = best_temperature(logits, train.labels[rows])
        familiarity = familiarity_across_folds(own, folds)
        threshold = threshold_for(familiarity, preset.keep.unknown_share)
        unseen = Answers(logits / temperature, familiarity[rows])
        final = fitter.fitted(train, torch.arange(LEARNT), len(names)).classifier
        if second_share is not None:
            final.head.get_buffer("blend").fill_(second_share)
        with torch.no_grad():
            logits = final.in_chunks(images.pixels[tested]) / temperature
        test = Answers(logits, (features[tested] @ own.T).amax(dim=1))
        is_wrong = (logits.argmax(dim=1) != images.labels[tested]).double()
        for max_error in MAX_ERRORS:
            made = promise_for(
                unseen, train.labels[rows], groups[rows].tolist(), names, threshold, max_error
            )
            assert made
            is_answered = ~test.doubtful(threshold, doubtful_below(made))
            if is_answered.any():
                share, error = 100 * is_answered.double().mean(), is_wrong[is_answered].mean()
                results[max_error].append((float(error), float(share), made.answered))
        print(f"{name}: split {seed + 1} of {splits}", flush=True)
    for max_error in MAX_ERRORS:
        made_in = results[max_error]
        broken = sum(error > max_error for error, _, _ in made_in)
        error, answered, said = np.mean(made_in or [(np.nan,) * 3], axis=0)
        counts = f"{len(made_in)} of {splits}", str(broken)
        yield [
            name,
            f"{max_error:.0%}",
            *counts,
            f"{error:.2%}",
            f"{answered:.0f}%",
            f"{said:.0f}%",
        ]


def _boxes(photo: Path) -> np.ndarray:
    """Whether each pixel lies in an annotated box of the photo's class."""
    annotation = ElementTree.parse(photo.parents[1] / "ANNOTATIONS" / f"{photo.stem}.xml")
    mask = np.zeros((200, 200), bool)
    for found in annotation.iterfind("object"):
        if found.findtext("name") == class_of(photo):
            corners = ("xmin", "ymin", "xmax", "ymax")
            left, top, right, bottom = (int(found.findtext(f"bndbox/{c}", "")) for c in corners)
            mask[top : bottom + 1, left : right + 1] = True
    return mask


def maps(root: Path) -> Iterator[Row]:
    predictor, photos = model_and_photos(root, "steel")
    model, photos, hits = predictor.model, photos[LEARNT : LEARNT + MAPPED], defaultdict(list)
    for photo, explanation in zip(photos, birt_engine.explain("steel", photos), strict=True):
        mask, heat = _boxes(photo), np.array(explanation.map)
        with torch.no_grad():
            attention = model.network.patch_attention(model.preprocess([photo]))[0].mean(dim=0)
        for way, grid in {"explain": heat, "attention": attention.numpy()}.items():
            cell = np.unravel_index(grid.argmax(), heat.shape)
            y, x = ((np.array(cell) + 0.5) * 200 / heat.shape).astype(int)
            hits[way].append(mask[y, x])
        hits["the picture's centre"].append(mask[100, 100])
        hits["chance"].append(mask.mean())
    yield from ([way, f"{fmean(each):.1%}"] for way, each in hits.items())


def _first_alarm(predictions: Sequence[Prediction], expected: float) -> int | None:
    watch = DriftWatch(expected)
    for count, prediction in enumerate(predictions, 1):
        watch.add(prediction)
        if watch.is_drifting:
            return count
    return None


def drift(root: Path, name: str) -> Iterator[Row]:
    """The blurred photos follow 100 ordinary ones. Each is tried in several random orders."""
    predictor, photos = model_and_photos(root, name)
    photos, expected = photos[LEARNT:], predictor.run.preset.keep.unknown_share
    ordinary = birt_engine.predict(name, photos)

    def accuracy(predictions: Sequence[Prediction]) -> float:
        return fmean(a.class_name == class_of(p) for a, p in zip(predictions, photos, strict=False))

    pictures = [read_whole(photo, predictor.model.image_size) for photo in photos[:BLURRED]]
    for blur in BLURS:
        blurred = predictor.predict(
            picture.filter(ImageFilter.GaussianBlur(blur * max(picture.size)))
            for picture in pictures
        )
        if accuracy(blurred) <= accuracy(ordinary) / 2:
            break
    false_alarms, delays = 0, []
    for rng in map(random.Random, range(ORDERS)):
        stream = [p for _ in range(2) for p in rng.sample(ordinary, len(ordinary))][:ORDINARY]
        false_alarms += _first_alarm(stream, expected) is not None
        alarm = _first_alarm([*stream[:100], *rng.sample(blurred, BLURRED)], expected)
        delays.append(alarm - 100 if alarm else float("inf"))
    unknown = (f"{fmean(bool(p.unknown) for p in each):.1%}" for each in (ordinary, blurred))
    accuracies = f"{accuracy(ordinary):.0%} to {accuracy(blurred):.0%}"
    delay = f"{median(delays):g}, at most {max(delays):g}"
    yield [name, accuracies, " to ".join(unknown), delay, f"{false_alarms} of {ORDERS}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["promise", "maps", "drift"])
    parser.add_argument("root", type=Path)
    parser.add_argument("--sets", nargs="*", default=list(PATTERNS))
    parser.add_argument("--splits", type=int, default=30)
    parser.add_argument("--home", help="a BIRT_TUI_HOME to keep using")
    options = parser.parse_args()
    root, sets = options.root.resolve(), options.sets
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["BIRT_TUI_HOME"] = options.home or temporary
        if options.part == "promise":
            headings = ["Set", "At most", "Promised in", "Broken", "Error", "Answered", "It said"]
            rows = [row for name in sets for row in promise(root, name, options.splits)]
        elif options.part == "maps":
            headings, rows = ["Peak of", "In a box of the class"], list(maps(root))
        else:
            headings = ["Set", "Accuracy", "Unknown", "Requests to the message", "False alarms"]
            rows = [row for name in sets for row in drift(root, name)]
    show(table(headings, rows))


if __name__ == "__main__":
    main()
