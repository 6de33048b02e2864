"""Where a finished run's models look: the class token's attention in the last block."""

import math
from pathlib import Path

import torch

from birt_engine.common.errors import InputError
from birt_engine.common.tensor_files import by_first_name, read_tensors, under
from birt_engine.runs.folder import Run
from birt_engine.training.learner.saved_model import load_trained_model


@torch.no_grad()
def attention_of(run: Run, image: str | Path) -> dict[str, list[list[float]]]:
    model, (_, saved) = load_trained_model(run), run.finished()
    classifier, images = model.network.classifier, model.preprocess([image])
    models = {run.preset.headline_model: classifier.state_dict()}  # all that some runs keep
    if saved.learner_sha256 and not run.record.model:
        models = by_first_name(
            under("models", read_tensors(run.learner_path, saved.learner_sha256))
        )
    if not classifier.blocks:
        raise InputError(f"Run {run.id} has no attention", "Its f is a linear head alone.")
    maps = {}
    for name in (name for name in run.preset.traits.models if name in models):
        classifier.load_state_dict(models[name])
        patches = model.network.patch_attention(images)[0].mean(dim=0)
        maps[name] = (patches / patches.sum()).view(math.isqrt(len(patches)), -1).tolist()
    return maps
