"""Why a model gave its answer: where it sees the class, and which of its photos are most similar.

A token's heat is the product of two things: how strongly the class's logit reacts to the token,
and the probability of the class when f sees nothing but that token. The second makes the map
specific to the class. Merged tokens know their patches, so their heat is drawn back onto those.
"""

import copy
import math
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.backbones.pretrained import PretrainedEncoder
from birt_engine.backbones.second_encoder import PairedHead
from birt_engine.backbones.token_merging import TokenMerging
from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.tensor_files import by_first_name, read_tensors, under
from birt_engine.data.images.pictures import read_whole
from birt_engine.inference.prediction import Explanation, OnUnreadable, SimilarPhoto
from birt_engine.inference.predictor import Predictor, report_unreadable
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.learner.novelty import NearestRow, nearest_rows
from birt_engine.training.learner.saved_model import TrainedModel, load_saved_model

SIMILAR_PHOTOS = 4
_TOKENS_AT_ONCE = 32
_CELLS_PER_BLUR = 8  # a finer grid is blurred more often, so that the blur keeps its size


def explain_files(
    predictor: Predictor,
    files: Sequence[str],
    on_unreadable: OnUnreadable | None,
    progress: Progress,
) -> list[Explanation]:
    found, model = predictor.read_files(files, progress), predictor.model
    report_unreadable(found.unreadable, on_unreadable if found.contents else None)
    answers = predictor.answer_images(found.inputs, progress, with_features=True)
    predictions = predictor.predictions(found.inputs.files or [], answers)
    similar = similar_photos(predictor.run.image_record(), model.nearest_row, answers.features)
    explanations = []
    for row, each in enumerate(predictions):
        progress("Explaining", row, len(predictions))
        pixels = found.pictures.pixels[torch.tensor([row])]
        heat = class_map(model, pixels, model.class_names.index(each.class_name))
        if predictor.run.preset.data.resize == "crop":
            heat = _over_the_whole(heat, *read_whole(each.path, model.image_size).size)
        answer = each.path, each.class_name, each.probability, each.unknown, each.doubtful
        rows = heat.double().round(decimals=4).tolist()
        explanations.append(Explanation(*answer, similar[row], rows))
    return explanations


def similar_photos(
    record: ImageRecord, stored: NearestRow | None, features: Tensor, count: int = SIMILAR_PHOTOS
) -> list[list[SimilarPhoto]]:
    """For each row of `features`. A plain run stores none to compare them with."""
    if stored is None:
        return [[] for _ in features]
    known = [record.by_digest[digest.hex()] for digest in stored.digests]
    cosines, places = nearest_rows(features, stored.rows.cpu(), count)
    return [
        [
            SimilarPhoto(known[place].path, known[place].class_name, cosine, known[place].digest)
            for cosine, place in zip(*row, strict=True)
        ]
        for row in zip(cosines.clamp(max=1).tolist(), places.tolist(), strict=True)
    ]


def class_map(model: TrainedModel, pixels: Tensor, label: int) -> Tensor:
    """For a batch of one image, a square grid whose highest value is 1."""
    network, encoder, shares = model.network, model.network.encoder, None
    with torch.no_grad():
        images = network.normalise(pixels.to(network.device))
        if isinstance(encoder, PretrainedEncoder) and isinstance(encoder.merge, TokenMerging):
            patches = encoder.unmerged(images)
            tokens, shares = encoder.merge(patches), encoder.merge.shares(patches)[0]
        else:
            tokens = network.encode(images)
    count = tokens.shape[1]
    # Patches form a square, so one more token than that is a class token.
    first = 1 if shares is not None or math.isqrt(count) ** 2 < count else 0
    classifier = _without_second(network.classifier)
    heat = _token_heat(classifier, model.rounded(tokens.float()), first, label)
    heat = (heat if shares is None else heat @ shares).cpu()
    grid = heat.view(1, 1, math.isqrt(len(heat)), -1)
    weights = torch.tensor([1.0, 2.0, 1.0])
    for _ in range(grid.shape[2] // _CELLS_PER_BLUR):
        grid = F.conv2d(grid, weights.outer(weights)[None, None], padding=1)
    return grid[0, 0] / grid.max().clamp(min=torch.finfo().tiny)


def _without_second(classifier: Classifier) -> Classifier:
    """A second encoder's feature is of the whole image, so it has no place on a map."""
    if isinstance(classifier.head, PairedHead):
        classifier = copy.deepcopy(classifier)
        classifier.head.get_buffer("blend").zero_()
    return classifier


def _token_heat(classifier: Classifier, tokens: Tensor, first: int, label: int) -> Tensor:
    """Of one image's tokens from `first` on."""
    with torch.enable_grad():
        logits = classifier(watched := tokens.clone().requires_grad_())[0]
        (gradient,) = torch.autograd.grad(logits[label] - logits.mean(), watched)
    probabilities = []
    for some in tokens[0, first:].split(_TOKENS_AT_ONCE):
        alone = tokens.repeat(len(some), 1, 1)
        alone[:, first:] = some[:, None]
        with torch.no_grad():
            probabilities.append(classifier(alone).softmax(dim=1)[:, label])
    heat: Tensor = gradient[0, first:].norm(dim=1) * torch.cat(probabilities)
    return heat


def _over_the_whole(heat: Tensor, width: int, height: int) -> Tensor:
    """A model that crops sees the central square, and nothing in the margins."""
    margin = round(len(heat) * (max(width, height) / min(width, height) - 1) / 2)
    return F.pad(heat, (margin, margin) if width > height else (0, 0, margin, margin))


@torch.no_grad()
def attention_of(run: Run, image: str | Path) -> dict[str, list[list[float]]]:
    """For each of the run's models, the class token's attention in the last block."""
    model, saved = load_saved_model(run, *run.finished()), run.finished().saved
    classifier, images = model.network.classifier, model.preprocess([image])
    models = {run.preset.headline_model: classifier.state_dict()}  # all that some runs keep
    if saved.learner_sha256 and not run.record.model:
        learner = read_tensors(run.learner_path, saved.learner_sha256)
        models = by_first_name(under("models", learner))
    if not classifier.blocks:
        raise InputError(f"Run {run.id} has no attention", "Its f is a linear head alone.")
    maps = {}
    for name in (name for name in run.preset.traits.models if name in models):
        classifier.load_state_dict(models[name])
        patches = model.network.patch_attention(images)[0].mean(dim=0)
        maps[name] = (patches / patches.sum()).view(math.isqrt(len(patches)), -1).tolist()
    return maps
