"""Whatever the layout, the survey gives the true table, or doubts whose readings lead to it."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.drawing import faults, keys_of, survey, touch

CLASSES = ["bee", "7", "12", "sea lion", "猫", "train", "test_tube", "a.b", "Dev kit"]
SPLITS = [
    {"train": ""},
    {"train": "train"},
    {"train": "train", "test": "test"},
    {"train": "Training", "test": "valid"},
    {"train": "seg_train", "test": "seg_test"},
    {"train": "trainset", "test": "testset", "validation": "val"},
]
SHAPES = [
    "{split}/{name}",
    "{split}/{split}/{name}",
    "{split}/{name}/images",
    "{split}/images/{name}",
    "{split}/{group}/{name}",
    "{split}/{name}/{shoot}",
    "{name}/{split}",
    "{shoot}/{split}/{name}",
    "{split}",
    "{split}/images",
    "{split}/{shoot}",
    "images",
]


@st.composite
def layouts(draw):
    """The true (class, split) of each file, and the text of a label file if one is needed."""
    names = ["ant", *draw(st.lists(st.sampled_from(CLASSES), min_size=2, max_size=4, unique=True))]
    splits, shape = draw(st.sampled_from(SPLITS)), draw(st.sampled_from(SHAPES))
    wrapper = draw(st.sampled_from(["", "archive", "archive/archive", "data/v2"]))
    separator, headed = draw(st.sampled_from(",;\t")), draw(st.booleans())
    truth, lines = {}, [["file", "label", "split"]] * headed
    for split, folder in splits.items():
        for number, name in enumerate(names):
            for image in range(draw(st.integers(2, 3))):
                group, shoot = f"group{number % 2}", f"day{image % 2}"
                place = shape.format(split=folder, name=name, group=group, shoot=shoot)
                file = Path(*f"{wrapper}/{place}/i{len(truth)}.jpg".split("/"))
                truth[file] = name, split
                lines.append([file.name, name, folder or "train"])
    labels = "\n".join(separator.join(line[: 2 + ("{split}" not in shape)]) for line in lines)
    return truth, Path(wrapper, "labels.csv"), None if "{name}" in shape else labels


def leads_to_truth(root, truth, keys, steps=3):
    found = survey(root, **keys)
    table = {Path(r.file).relative_to(root): (r.class_name, r.split) for r in found.rows}
    if table == truth and not faults(found):
        return True
    readings = [keys_of(r) for doubt in found.ambiguities for r in doubt.options if not r.taken]
    return steps > 0 and any(leads_to_truth(root, truth, keys | r, steps - 1) for r in readings)


@settings(max_examples=200)
@given(layouts())
def test_the_table_is_true_or_doubted(tmp_path, layout):
    truth, label_file, labels = layout
    root = Path(tempfile.mkdtemp(dir=tmp_path))
    touch(root, *truth)
    if labels:
        (root / label_file).write_text(labels)
    assert leads_to_truth(root, truth, {})
