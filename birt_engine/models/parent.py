"""The parent of a change: all that a finished run or version holds, loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from birt_engine.backbones.architecture import Origin
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier
from birt_engine.common.tensor_files import read_tensors
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images, MappedRows
from birt_engine.memory.codecs import Codec, HalfPrecision, codec_for
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.runs.migrations import upgraded_rows
from birt_engine.runs.saved_files import FEATURES, MEMORY, TEST
from birt_engine.training.artifacts import restore_learner
from birt_engine.training.learner.learner import Learner
from birt_engine.training.learner.row_files import StoredRows
from birt_engine.training.learner.saved_model import load_saved_model


@dataclass
class Parent:
    """The parent of `learn` is the pretrained network, which has no run and nothing but weights."""

    backbone: Backbone
    origin: Origin | None
    untrained: Classifier | None  # only a model that `learn` made has it, and can be refitted
    channels: int = 3
    run: Run | None = None
    class_names: Sequence[str] = ()
    record: ImageRecord = field(default_factory=ImageRecord)
    temperature: float = 1.0
    rows: StoredRows = field(default_factory=StoredRows)
    test_rows: StoredRows = field(default_factory=StoredRows)
    features: StoredRows = field(default_factory=StoredRows)
    learner: Learner | None = None
    tuned: Classifier | None = None  # its fine-tuned f

    @classmethod
    def load(cls, run: Run, preset: Preset, device: torch.device) -> Self:
        """`preset` is the one to carry on with."""
        prepared, saved = run.finished()
        model = load_saved_model(run, prepared, saved, preset).to(device)
        untrained = model.nearest_row.untrained if model.nearest_row else None
        return cls(
            model.network,
            prepared.pretrained,
            untrained,
            prepared.channels,
            run,
            prepared.class_names,
            run.image_record(),
            saved.temperature,
            StoredRows(run.path, saved, MEMORY),
            StoredRows(run.path, saved, TEST),
            StoredRows(run.path, saved, FEATURES),
        )

    @property
    def row_codec(self) -> Codec:
        """Of its test rows, and in a model that can be refitted, of all rows."""
        memory = self.backbone.preset.memory
        codec = codec_for(memory)
        return codec if self.untrained and codec.is_lossy else HalfPrecision(memory)

    def restore_learner(self) -> None:
        """To carry on from. None is needed while every training photo has its row."""
        has_every_row = self.untrained and len(self.rows) == self.record.class_counts.total()
        if self.run and not has_every_row:
            sha256 = str(self.run.finished().saved.learner_sha256)
            state = read_tensors(self.run.learner_path, sha256)
            self.learner, self.tuned = restore_learner(self.backbone, state, self.rows)
            self.record, rows = upgraded_rows(
                state, self.record, self.learner.memory, self.class_names
            )
            self.test_rows.update(rows)
        self.backbone.freeze_encoder()  # or the stored rows would go stale


@dataclass(frozen=True)
class CodedRows:
    """Rows that stay as their codec stores them, and are decoded by the batch."""

    codes: Sequence[Tensor]
    codec: Codec

    def __getitem__(self, places: NDArray[np.int64]) -> NDArray[np.float32]:
        return self.codec.decode(torch.stack([self.codes[place] for place in places])).numpy()

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.codes), *self[np.arange(1)].shape[1:]


def coded_images(
    rows: Mapping[bytes, Tensor],
    labels: Mapping[bytes, int],
    codec: Codec,
    record: ImageRecord | None = None,
) -> Images:
    """Class by class and in the order of their digests, so that their history changes nothing."""
    digests = sorted(labels, key=lambda digest: (labels[digest], digest))
    pixels = MappedRows(CodedRows([rows[d] for d in digests], codec), np.arange(len(digests)))
    numbers = torch.tensor([labels[digest] for digest in digests], dtype=torch.int64)
    groups = [record.by_digest[digest.hex()].group for digest in digests] if record else None
    return Images(pixels, numbers, None, digests, digests, groups)
