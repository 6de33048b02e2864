import json

import numpy as np
import pytest
from PIL import Image

import birt_engine
from birt_engine.inference.explanation import class_map
from tests.photos import COLOURS, draw_photos, photo_model
from tests.support import call


def test_each_class_is_seen_on_its_own_side_of_a_picture(shop):
    model, picture = birt_engine.load_model(shop), Image.new("RGB", (16, 16), COLOURS["ant"])
    picture.paste(COLOURS["dog"], (8, 0, 16, 16))
    ant, dog = (
        class_map(model, model.read([picture]), model.class_names.index(name)).argmax() % 4
        for name in ("ant", "dog")
    )
    assert ant < 2 <= dog


def test_explain_gives_similar_photos_and_draws_them(shop, shop_root, tmp_path):
    folder, out = draw_photos(tmp_path / "new", ["bee", "cow"], 1, seed=5), tmp_path / "out"
    (folder / "bad.png").write_text("no picture")
    status, stdout, stderr = call("explain", shop, folder, "--out", out, "--json")
    assert (status, "bad.png" in stderr) == (2, True)
    for each, name in zip(json.loads(stdout), ("bee", "cow"), strict=True):
        similar = each["similar"]
        assert [each["class"], *(photo["class"] for photo in similar)] == [name] * 5
        assert similar[0]["path"].startswith(str(shop_root / "photos" / name))
        assert similar[0]["similarity"] >= similar[-1]["similarity"] > 0.9
        assert (np.shape(each["map"]), np.max(each["map"])) == ((4, 4), 1)
    assert {file.name for file in out.iterdir()} == {"0-explained.png", "0-explained-2.png"}
    assert "from the left" in call("explain", shop, folder / "bee", "--out", out).stdout


@pytest.mark.parametrize("size", [(32, 16), (16, 32)])
def test_the_map_of_a_model_that_crops_covers_the_whole_image(tmp_path, size):
    photo_model(tmp_path, {"data.resize": "crop"}, tested=False)
    Image.new("RGB", size, COLOURS["ant"]).save(tmp_path / "long.png")
    heat = np.array(birt_engine.explain("shop", tmp_path / "long.png")[0].map)
    is_seen = heat.any(axis=0 if size[0] > size[1] else 1)
    assert is_seen.tolist() == [False] * 2 + [True] * 4 + [False] * 2
