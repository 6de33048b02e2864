import numpy as np
from PIL import Image

import birt_engine
from birt_engine.data.builtin.digits import load_digits
from tests.support import call

NAMES = {"zero": 0, "three": 3, "four": 4, "six": 6, "seven": 7}


def test_one_label_is_wrong_and_no_image_comes_twice(tmp_path):
    assert call("sample", tmp_path).status == 0
    labels, files = load_digits().train.labels, sorted(tmp_path.rglob("*.png"))
    digit_of = {file: labels[int(file.stem)] for file in files}
    wrong = [f for f in files if NAMES.get(f.parent.name, digit_of[f]) != digit_of[f]]
    assert [(file.relative_to(tmp_path).as_posix(), digit_of[file]) for file in wrong] == [
        ("numbers/three/0256.png", 0)
    ]
    assert len({np.asarray(Image.open(file)).tobytes() for file in files}) == len(files) == 137
    eights = [file for file in files if digit_of[file] == 8]
    assert eights == sorted((tmp_path / "unsorted").glob("00*"))
    assert [digit_of[tmp_path / "unsorted" / f"{row:04}.png"] for row in (219, 234, 8)] == [3, 6, 8]
    assert len(birt_engine.survey_data(tmp_path / "numbers").classes) == 4


def test_nothing_is_overwritten(tmp_path):
    (mine := tmp_path / "mine.png").write_text("mine")
    for taken in (tmp_path, mine):
        outcome = call("sample", taken)
        assert (outcome.status, "not an empty folder" in outcome.stderr) == (2, True)
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")
