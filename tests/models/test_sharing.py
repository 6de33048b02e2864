"""Models that come from elsewhere: a packed file, a copied folder, or a plain run."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

import birt_engine
from birt_engine import InputError
from tests.photos import draw_photos, photo_run
from tests.support import call

FORMAT_2 = Path(__file__).parents[1] / "fixtures" / "format-2-teachable"


def test_a_colleague_adds_a_packed_model_and_teaches_it(shop, shop_root, tmp_path, home):
    birt_engine.edit(shop, rename={"ant": "red"})
    expected = birt_engine.predict(shop, shop_root / "test")
    assert call("models", "pack", shop, "--out", tmp_path / "shop.birt").status == 0
    shutil.rmtree(home)
    added = json.loads(call("models", "add", tmp_path / "shop.birt", "--json").stdout)
    assert (added["model"], added["version"], added["in_use"]) == ("shop", 2, True)
    assert birt_engine.predict("shop", shop_root / "test") == expected
    taught = birt_engine.teach("shop", draw_photos(tmp_path / "new", ["eel"]))
    assert (taught.version, taught.last_accuracy, taught.scored_images) == (3, 100, 25)
    assert birt_engine.add_model(tmp_path / "shop.birt").model == "shop-2"


def _with_id_outside(name, contents):
    return (
        json.dumps(json.loads(contents) | {"model": "../../x"}) if name == "run.json" else contents
    )


@pytest.mark.parametrize(
    ("change", "extra", "compression"),
    [
        (None, "../../outside.txt", zipfile.ZIP_STORED),
        (None, "checkpoints/00000001.pt", zipfile.ZIP_STORED),
        (None, None, zipfile.ZIP_DEFLATED),
        (_with_id_outside, None, zipfile.ZIP_STORED),
        (lambda name, c: c[:-1] if name.startswith("rows") else c, None, zipfile.ZIP_STORED),
    ],
)
def test_a_file_that_pack_did_not_write_is_refused_and_leaves_nothing(
    shop, tmp_path, change, extra, compression
):
    packed, altered = birt_engine.pack_model(shop, tmp_path / "shop.birt"), tmp_path / "other.birt"
    with zipfile.ZipFile(packed) as source, zipfile.ZipFile(altered, "w", compression) as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)) if change else source.read(name))
        if extra:
            target.writestr(extra, "anything")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError):
        birt_engine.add_model(altered)
    assert set(tmp_path.rglob("*")) == before


def test_a_versions_folder_works_when_copied_alone(shop, shop_root, tmp_path, home):
    version = birt_engine.open_run(birt_engine.teach(shop, draw_photos(tmp_path / "a", ["eel"])).id)
    copied = shutil.copytree(version.path, tmp_path / "copied")
    shutil.rmtree(home)
    assert birt_engine.evaluate(copied, shop_root / "test").accuracy == 100
    assert len(birt_engine.teach(copied, draw_photos(tmp_path / "b", ["fox"])).buffer) == 6


@pytest.mark.parametrize("source", ["pretrained", "product", "ridge"])
def test_a_finished_run_starts_a_model(tmp_path, source):
    if (FORMAT_2 / source).exists():
        run = birt_engine.open_run(shutil.copytree(FORMAT_2 / source, tmp_path / "old"))
    else:
        run = photo_run(tmp_path, {"method": source}, pretrained=source == "ridge")
    photo = FORMAT_2 / "eels" / "eel" / "0.png"
    first = birt_engine.add_model(run, "kept")
    assert (first.status, first.version, first.last_accuracy) == (
        "finished",
        1,
        run.summary().last_accuracy,
    )
    assert birt_engine.predict("kept", photo) == birt_engine.predict(run, photo)
    shutil.rmtree(run.path)
    assert birt_engine.teach("kept", photo, class_name="eel", force=True).status == "finished"
    assert birt_engine.edit("kept", rename={"ant": "red"}).in_use
    if source == "ridge":
        with pytest.raises(InputError, match="cannot merge or remove"):
            birt_engine.edit("kept", remove=["bee"])
    else:
        birt_engine.edit("kept", remove=["bee"], force=True)
        assert birt_engine.load_model("kept").class_names == ["red", "cow", "dog", "eel"]
