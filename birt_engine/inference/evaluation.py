"""Evaluating a finished run: on its own held-out images, or on any labelled folder."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.randomness import generator_for
from birt_engine.config.presets.other_images import for_other_images
from birt_engine.data.cache.decoded import decode_files
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.table import Row, some
from birt_engine.data.tasks.other_paths import LabelledFiles, load_labelled, load_lesson
from birt_engine.data.tasks.splitting import select
from birt_engine.data.tasks.stream import images_of, load_stream
from birt_engine.inference.corruptions import CORRUPTIONS, Corruption
from birt_engine.inference.predictor import Predictor
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.training.learner.encoding import with_channels
from birt_engine.training.learner.known_images import identified, trained_identities, untrained_rows
from birt_engine.training.learner.scoring import verdicts_on

PRETRAINED_SAMPLE = 500  # each corruption takes every image through g again


def assess(
    predictor: Predictor,
    path: str | Path | None,
    overrides: Mapping[str, Any],
    corruptions: bool,
    progress: Progress,
) -> Assessment:
    run, model = predictor.run, predictor.model
    labelled = _own_images(run, progress) if path is None else _at(path, run, overrides, progress)
    aliases, record = run.aliases, run.image_record()
    names = [aliases.get(name, name) for name in labelled.class_names]
    (images,) = identified(record, with_channels(labelled.images, model.channels))
    untrained = untrained_rows(images, trained_identities(record))
    if path is None:
        images = images.taking(untrained)
    if not len(images):
        raise InputError(f"Run {run.id} has no images of its own to evaluate on", "Give a path.")
    data = run.preset.data
    source = f"{labelled.split or 'all images'} of {path or data.path or data.dataset}"
    if (others := [name for name in names if name not in model.class_names]) == names:
        raise InputError(
            f"Run {run.id} knows none of the classes in {path}",
            f"It holds {some(names)}, and the run knows {some(model.class_names)}. Check the "
            "folder with `birt-tui data`. For images without labels, use `birt-tui predict`.",
        )
    assessment = None if path else run.evaluation()
    if assessment is None:
        warnings = [*labelled.warnings]
        if others:
            warnings.append(
                f"No figure covers the classes that the run never learnt: {some(others)}."
            )
        if trained_on := len(images) - len(untrained):
            warnings.append(
                f"{trained_on:,} of these {len(images):,} images were trained on, which flatters "
                "the figures. Leave out the path to use only images that were not."
            )
        answers = predictor.answer_images(images, progress)
        assessment = Assessment(
            class_names=model.class_names,
            verdicts=verdicts_on(images, names, answers, model.class_names, model.unknown_below),
            source=source,
            promise=model.promise,
            warnings=[*warnings, *record.gaps] if path else warnings,
            trained_on=None if record.unrecorded_run else trained_on,
        )
    if corruptions:
        assessment.corruptions = dict(_under_corruptions(predictor, images, names, progress))
    return assessment


def _at(
    path: str | Path, run: Run, overrides: Mapping[str, Any], progress: Progress
) -> LabelledFiles:
    data = for_other_images(run.preset, path, overrides).data
    labelled = load_labelled(data, progress)
    trained_there = data.path == run.preset.data.path and labelled.split is None
    trained_there &= not run.record.records_images  # a later run counts them
    leak = [
        "These include the images that the run was trained on. "
        "Leave out the path to use only the held-out ones."
    ]
    return replace(labelled, warnings=labelled.warnings + leak) if trained_there else labelled


def _own_images(run: Run, progress: Progress) -> LabelledFiles:
    preset, inherited = run.preset, run.record.inherited
    if run.record.model:
        return _test_photos(run, progress)
    if inherited:
        stream = load_lesson(preset.data, progress, mapped=True)
        names = [inherited.aliases.get(name, name) for name in stream.class_names]
    else:
        stream = load_stream(preset, progress, mapped=True)
        names = stream.class_names
    if (
        inherited.joined_with(stream.fingerprint) if inherited else stream.fingerprint
    ) != run.finished().prepared.data_fingerprint:
        raise InputError(
            f"The data of run {run.id} has changed",
            f"The images in {preset.data.path} are not those that it had. "
            "Give the path to evaluate on.",
        )
    return LabelledFiles(
        names, stream.evaluation, f"the {preset.evaluated_on} images", stream.warnings
    )


def _test_photos(run: Run, progress: Progress) -> LabelledFiles:
    """A model keeps rows and no pictures, so these are read from where they first lay."""
    tests = [image for image in run.image_record().with_role("test") if image.path]
    decoded = decode_files([str(image.path) for image in tests], None, run.preset.data, progress)
    if not tests or decoded.unreadable:
        raise InputError(
            f"The model {run.record.model} has no test photos to read",
            "It never had any, or they have moved. Give the path to evaluate on.",
        )
    rows = [Row(str(image.path), image.class_name, "test") for image in tests]
    names = list(dict.fromkeys(row.class_name for row in rows))
    labels = np.array([names.index(row.class_name) for row in rows], np.int64)
    return LabelledFiles(
        names, images_of(select(rows, decoded), labels, True), "the test photos", []
    )


def _under_corruptions(
    predictor: Predictor, images: Images, names: list[str], progress: Progress
) -> Iterator[tuple[str, float]]:
    model = predictor.model
    numbers = [model.class_names.index(n) if n in model.class_names else -1 for n in names]
    labels = torch.tensor(numbers)[images.labels]
    rows = torch.arange(len(images))[labels >= 0]
    if predictor.run.preset.model.pretrained:
        rows = rows[generator_for(0, "corruptions").permutation(len(rows))[:PRETRAINED_SAMPLE]]
    kinds: dict[str, Corruption] = {"none": lambda image, _: image} | CORRUPTIONS
    for number, (kind, corrupt) in enumerate(kinds.items()):
        rng, right, done = generator_for(0, kind), 0, number * len(rows)
        for chunk in rows.split(predictor.batch_size):
            progress("Evaluating under corruptions", done, len(kinds) * len(rows))
            pixels = torch.stack([_corrupted(each, corrupt, rng) for each in images.pixels[chunk]])
            right += int((predictor.answer([pixels]).logits.argmax(dim=1) == labels[chunk]).sum())
            done += len(chunk)
        yield kind, 100 * right / len(rows)


def _corrupted(pixels: Tensor, corrupt: Corruption, rng: np.random.Generator) -> Tensor:
    image = corrupt(Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy()), rng)
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
