"""What a finished run keeps: its headline model, and the learner that a lesson carries on."""

from birt_engine.runs.events import WeightsSaved
from birt_engine.runs.folder import Run
from birt_engine.tensor_files import write_tensors
from birt_engine.training.trainer import Trainer


def keep(run: Run, trainer: Trainer) -> WeightsSaved:
    parts = {
        "encoder": trainer.backbone.encoder,
        "classifier": trainer.models()[run.preset.headline_model],
    }
    weights = {f"{n}.{key}": w for n, part in parts.items() for key, w in part.state_dict().items()}
    return WeightsSaved(
        sha256=write_tensors(run.weights_path, weights),
        learner_sha256=write_tensors(run.learner_path, trainer.learner.state_dict()),
    )
