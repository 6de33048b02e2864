"""Reading a change's photos: each is decoded, recognised if it is known, and encoded once."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.sizes import is_frozen_from_start
from birt_engine.common.progress import Progress
from birt_engine.common.text import counted
from birt_engine.config.schema.data import Data
from birt_engine.data.images.image_set import Images
from birt_engine.data.tasks.other_paths import load_lesson
from birt_engine.data.tasks.splitting import select
from birt_engine.data.tasks.stream import images_of
from birt_engine.memory.codecs import Codec
from birt_engine.models.change import Change
from birt_engine.models.opening import open_photos
from birt_engine.models.parent import Parent
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import encoded, with_channels
from birt_engine.training.learner.known_images import as_known, identified, trained_identities


@dataclass(frozen=True)
class NewPhotos:
    class_names: list[str]
    train: Images
    test: Images
    warnings: list[str]
    notes: list[str]
    data: Data  # how they were read
    named: set[bytes] = field(default_factory=set)  # those that the user labelled one by one

    @property
    def taught(self) -> list[str]:
        """The classes that were given photos to learn."""
        labels = self.train.labels.unique().tolist()
        return list(dict.fromkeys(self.class_names[label] for label in labels))

    def recorded_in(self, record: ImageRecord, run: Run) -> ImageRecord:
        names, bringer = self.class_names, (run.id, run.record.version)
        train = list(as_known(self.train, names, "train", *bringer))
        extended = record.extended([*train, *as_known(self.test, names, "test", *bringer)])
        named = [image for image in train if bytes.fromhex(image.digest) in self.named]
        extended.unmark_erased(digest for image in named for digest in (image.digest, image.pixels))
        corrected = (
            image.digest
            for image in named
            if (known := record.find(image.digest)) and known.class_name != image.class_name
        )
        extended.corrected = sorted({*extended.corrected, *corrected})
        return extended

    def read_again(self, record: ImageRecord) -> ImageRecord:
        """For the record's own photos: each keeps its history, with its pixels and path of now."""
        read = {
            image.digest: image
            for images in (self.train, self.test)
            for image in as_known(images, self.class_names, "train", "")
        }
        return record.holding(
            image._replace(pixels=now.pixels, path=now.path)
            for image in record.images
            if (now := read.get(image.digest))
        )


def read_photos(
    run: Run, change: Change, record: ImageRecord, parent: Parent, progress: Progress
) -> NewPhotos:
    """`record` is the parent's, after the change's edits."""
    data = parent.backbone.preset.data
    if change.holds_out:
        new = _split_path(change, record, data, progress)
    else:
        new = _listed_photos(run, change, record, data, progress)
    splits = (with_channels(s, parent.channels) if len(s) else s for s in (new.train, new.test))
    train, test = identified(record, *splits)
    files = {photo.file for photo in change.photos if photo.is_named}
    pairs = zip(train.identities(), train.files or [], strict=True)
    new = replace(new, train=train, test=test, named={d for d, file in pairs if file in files})
    new = replace(new, warnings=[*new.warnings, *_role_warnings(record, new, change.holds_out)])
    return _with_corrections(_learning_again(new, record) if change.holds_out else new, record)


def _listed_photos(
    run: Run, change: Change, record: ImageRecord, data: Data, progress: Progress
) -> NewPhotos:
    opened = open_photos(change.photos, run.record.model, record, data, progress)
    names = list(dict.fromkeys(row.class_name for row in (*opened.train, *opened.test)))
    decoded, splits = opened.decoded, []
    for rows in (opened.train, opened.test):
        labels = np.array([names.index(row.class_name) for row in rows], np.int64)
        splits.append(images_of(select(rows, decoded), labels, True) if decoded else Images.empty())
    return NewPhotos(
        names,
        splits[0],
        splits[1],
        opened.warnings,
        opened.notes,
        decoded.data if decoded else data,
    )


def _split_path(change: Change, record: ImageRecord, data: Data, progress: Progress) -> NewPhotos:
    stream = load_lesson(data, progress, mapped=True, known_classes=record.class_counts)
    aliases = record.aliases | change.aliases
    names = [change.class_name or aliases.get(name, name) for name in stream.class_names]
    return NewPhotos(
        names, stream.train, stream.evaluation, stream.warnings, stream.notes, stream.data or data
    )


def _learning_again(new: NewPhotos, record: ImageRecord) -> NewPhotos:
    """A held-out image that an earlier run trained on cannot be scored, so it is learnt too."""
    trained = trained_identities(record)
    again = [row for row, digest in enumerate(new.test.identities()) if digest in trained]
    return replace(new, train=new.train.joined(new.test.taking(again))) if again else new


def _with_corrections(new: NewPhotos, record: ImageRecord) -> NewPhotos:
    """A folder does not undo a correction that the user made to one photo."""
    corrections = {
        digest: record.by_digest[digest.hex()].class_name
        for digest in set(map(bytes.fromhex, record.corrected)) - new.named
    }
    names, kept = list(new.class_names), set()

    def corrected(images: Images) -> Images:
        labels = images.labels.clone()
        for row, digest in enumerate(images.identities()):
            if (name := corrections.get(digest)) and name != names[int(labels[row])]:
                names.extend([] if name in names else [name])
                labels[row] = names.index(name)
                kept.add(digest)
        return replace(images, labels=labels)

    new = replace(new, class_names=names, train=corrected(new.train), test=corrected(new.test))
    if kept:
        new.warnings.append(
            f"Kept the label that was corrected earlier, and not the folder's, for "
            f"{counted(len(kept), 'photo')}. To change one, name its file, with --class."
        )
    return new


def _role_warnings(record: ImageRecord, new: NewPhotos, is_held_out: bool) -> list[str]:
    def known_as(role: str, identities: Collection[bytes]) -> int:
        found = (record.find(identity.hex()) for identity in set(identities))
        return sum(image is not None and image.role == role for image in found)

    warnings = []
    if count := known_as("test", new.train.identities()):
        warnings.append(f"The test set lost {counted(count, 'photo')} that this lesson taught.")
    if count := known_as("train", new.test.identities()):
        photos = counted(count, "held-out photo" if is_held_out else "test photo")
        warnings.append(f"No figure counts {photos} that the model has learnt.")
    return warnings


@torch.no_grad()
def rows_of_photos(
    backbone: Backbone, images: Images, wanted: set[bytes], codec: Codec, progress: Progress
) -> dict[bytes, Tensor]:
    """g's outputs for the wanted images among these, as the codec stores them."""
    places = {d: row for row, d in enumerate(images.identities()) if d in wanted}
    if not places:
        return {}
    images = images.taking(list(places.values()))
    if is_frozen_from_start(backbone.preset):
        (images,) = encode_once(backbone, [images], progress)
    chunks = encoded(
        backbone, images, torch.arange(len(images)), lambda: progress("Storing rows", 0, 0)
    )
    return dict(zip(places, (row for c in chunks for row in codec.encode(c).cpu()), strict=True))
