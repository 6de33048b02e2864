"""Evaluating a finished run: on its own held-out images, or on any labelled folder."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from birt_engine.backbones.sizes import settled
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.randomness import generator_for
from birt_engine.common.text import some
from birt_engine.config.presets.other_images import for_other_images
from birt_engine.config.presets.preset import Preset
from birt_engine.data.cache.decoded import decode_files
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.table import Row
from birt_engine.data.tasks.other_paths import LabelledFiles, load_labelled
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
    preset = settled(run.preset, run.finished().prepared.pretrained)
    if path is None:
        labelled = _own_images(run, preset, progress)
    else:
        data = for_other_images(preset, path, overrides).data
        labelled = load_labelled(data, progress, model.class_names)
    aliases, record = run.aliases, run.image_record()
    names = [aliases.get(name, name) for name in labelled.class_names]
    (images,) = identified(record, with_channels(labelled.images, model.channels))
    untrained = untrained_rows(images, trained_identities(record), record.trained_groups)
    if path is None:
        images = images.taking(untrained)
    if not len(images):
        raise InputError(f"Run {run.id} has no images of its own to evaluate on", "Give a path.")
    place = path or preset.data.path or preset.data.dataset
    source = f"{labelled.split or 'all images'} of {place}"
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
                f"{trained_on:,} of these {len(images):,} images were trained on, or are related "
                "to one that was, which flatters the figures. Leave out the path to use only "
                "images that were not."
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


def _own_images(run: Run, preset: Preset, progress: Progress) -> LabelledFiles:
    """A run keeps no pictures, so they are read from where they first lay."""
    record = run.image_record()
    is_first = not (run.record.model or run.record.inherited)
    if is_first and (record.unrecorded_run or preset.data.dataset != "folder"):
        stream = load_stream(preset, progress, mapped=True)
        if stream.fingerprint == run.finished().prepared.data_fingerprint:
            split = f"the {preset.evaluated_on} images"
            return LabelledFiles(stream.class_names, stream.evaluation, split, stream.warnings)
    else:
        tests = [image for image in record.with_role("test") if image.path]
        if not run.record.model:  # a lesson must not need its ancestors' files
            tests = [image for image in tests if image.run == run.id] or tests
        if not tests:
            raise InputError(f"{run.record.name} has no test photos to read", "Give a path.")
        rows = [Row(str(image.path), image.class_name, "test") for image in tests]
        decoded = decode_files([row.file for row in rows], None, preset.data, progress)
        if not decoded.unreadable:
            names = list(dict.fromkeys(row.class_name for row in rows))
            labels = np.array([names.index(row.class_name) for row in rows], np.int64)
            images = images_of(select(rows, decoded), labels, True)
            pairs = zip(images.identities(), images.digests(), strict=True)
            if all(record.find(content.hex(), pixels.hex()) for content, pixels in pairs):
                return LabelledFiles(names, images, "the test photos", [])
    raise InputError(
        f"The data of run {run.id} has changed",
        "Its test images have moved, or are not those that it had. Give the path to evaluate on.",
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
