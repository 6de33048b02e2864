"""A linear head on all classes at once: `python -m benchmarks.linear_head PRESET [FOLDER]`.

Papers publish this figure for a pretrained network, so it checks the features that birt-tui makes
of a preset's images. FOLDER is the preset's `data.path`.
"""

import argparse

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

import birt_engine
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.progress import no_progress
from birt_engine.data.images.image_set import Images
from birt_engine.data.tasks.stream import load_stream
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import encoded

INVERSE_PENALTIES = (0.003, 0.01, 0.03, 0.1)


@torch.no_grad()
def _features(backbone: Backbone, images: Images) -> Tensor:
    chunks = encoded(backbone, images, torch.arange(len(images)), lambda: None)
    return torch.cat([backbone.classifier.features(tokens) for tokens in chunks])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset")
    parser.add_argument("folder", nargs="?")
    arguments = parser.parse_args()
    changes = {"data.path": arguments.folder} if arguments.folder else {}
    preset = birt_engine.load_preset(arguments.preset, changes)
    if not preset.model.pretrained:
        parser.error(f"{arguments.preset} has no pretrained network.")
    stream = load_stream(preset, no_progress, mapped=True)
    folder = fetch_model(preset.model.pretrained, no_progress)
    backbone, _ = load_pretrained(preset, folder, len(stream.class_names), torch.device("cpu"))
    train, test = encode_once(backbone.eval(), [stream.train, stream.evaluation], no_progress)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        {"logisticregression__C": INVERSE_PENALTIES},
        cv=StratifiedShuffleSplit(1, test_size=0.2, random_state=0),
    )
    search.fit(_features(backbone, train).numpy(), train.labels.numpy())
    accuracy = search.score(_features(backbone, test).numpy(), test.labels.numpy())
    chosen = INVERSE_PENALTIES[search.best_index_]
    print(f"{accuracy:.2%} of {len(test):,} test images, with C = {chosen}")


if __name__ == "__main__":
    main()
