"""Before a run calls itself finished, what it saved must answer as the model that it scored."""

import torch

from birt_engine.backbones.classifier import CHUNK_ROWS, Classifier
from birt_engine.common.errors import InputError
from birt_engine.data.images.image_set import Images
from birt_engine.runs.events import WeightsSaved
from birt_engine.runs.folder import Run
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.saved_model import load_saved_model
from birt_engine.training.loop.trainer import Trainer

_TOLERANCE = 0.01  # of a probability


class SavedModelError(Exception):
    """The saved model would not give the run's figures."""


@torch.no_grad()
def check_saved_model(
    run: Run, saved: WeightsSaved, trainer: Trainer, scored: Classifier, images: Images
) -> None:
    prepared = run.history().prepared
    assert prepared
    try:
        loaded = load_saved_model(run, prepared, saved).network.to(trainer.hardware.device)
    except InputError as error:
        raise SavedModelError(
            f"The saved model does not load. The method {run.preset.method} must make all of its "
            f"modules in `build_modules`. {error}"
        ) from error
    rows = torch.linspace(0, len(images) - 1, min(len(images), CHUNK_ROWS)).long()
    with trainer.hardware.autocast():
        before, after = (
            torch.cat([f(t) for t in encoded(g, images, rows, trainer.host.poll)]).softmax(dim=1)
            for g, f in ((trainer.backbone, scored), (loaded, loaded.classifier))
        )
    if differing := int(((before - after).abs().amax(dim=1) > _TOLERANCE).sum()):
        raise SavedModelError(
            f"The saved model answers {differing} of {len(rows)} images otherwise than the model "
            f"that was scored. The method {run.preset.method} may compute with something that is "
            "not in its weights, such as a `forward` that `models()` replaced."
        )
