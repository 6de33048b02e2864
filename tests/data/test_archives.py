import io
import shutil
import tarfile
import zipfile

import pytest

from birt_engine import InputError
from birt_engine.data.layouts import unpacking
from tests.data.drawing import counts, draw, each, survey


def pack(path, entries):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, contents in entries.items():
                archive.writestr(name, contents)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, contents in entries.items():
                (entry := tarfile.TarInfo(name)).size = len(contents)
                archive.addfile(entry, io.BytesIO(contents))
    return path


def files_in(folder):
    locks = (".lock", ".user")
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix not in locks]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_unpacked_once_and_again_when_it_changes(tmp_path, home, kind):
    draw(tmp_path, "animals/{}", 2)
    archive = shutil.make_archive(tmp_path / "set", kind, tmp_path, "animals")
    assert counts(survey(archive)) == {"train": each(2)}
    made = {path: path.stat().st_ctime_ns for path in files_in(home)}
    survey(archive)
    assert {path: path.stat().st_ctime_ns for path in files_in(home)} == made
    draw(tmp_path, "animals/{}", 3)
    shutil.make_archive(tmp_path / "set", kind, tmp_path, "animals")
    assert counts(survey(archive)) == {"train": each(3)}
    assert len(list(home.rglob("*.png"))) == 9


def test_loose_images_are_named_for_their_archive(tmp_path):
    assert survey(pack(tmp_path / "kiwi.tar.gz", {"1.png": b"x"})).class_names == ["kiwi"]


@pytest.mark.parametrize("archive", ["set.zip", "set.tgz"])
@pytest.mark.parametrize("name", ["../../../../../../x.png", "a\\..\\..\\x.png", "{}/x.png"])
def test_no_entry_leads_outside(tmp_path, archive, name):
    path = pack(tmp_path / archive, {"ant/1.png": b"x", name.format(tmp_path): b"x"})
    with pytest.raises(InputError, match="leads outside"):
        survey(path)
    assert files_in(tmp_path) == [path]


def test_a_link_is_refused(tmp_path):
    with tarfile.open(path := tmp_path / "set.tar", "w") as archive:
        link = tarfile.TarInfo("ant")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("ant/1.png"))
    with pytest.raises(InputError, match="ant is a link"):
        survey(path)
    assert files_in(tmp_path) == [path]


@pytest.mark.parametrize("archive", ["set.zip", "set.tgz"])
def test_an_archive_that_swells_past_the_limit_is_refused(tmp_path, monkeypatch, archive):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED_BYTES", 10**6)
    path = pack(tmp_path / archive, {f"ant/{n}.png": bytes(600_000) for n in range(2)})
    with pytest.raises(InputError, match=r"limit of 1\.0 MB"):
        survey(path)
    assert files_in(tmp_path) == [path]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, kind):
    draw(tmp_path, "animals/{}", 20)
    path = tmp_path / shutil.make_archive(tmp_path / "set", kind, tmp_path, "animals")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 // 512 * 512 + 100])
    with pytest.raises(InputError, match="Cannot unpack"):
        survey(path)
