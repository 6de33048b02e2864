"""Pictures from memory, faulty tags, and files that would exhaust the machine."""

import io
import os
import tarfile
import warnings

import numpy as np
import pytest
from PIL import Image

from birt_engine import InputError
from birt_engine.data.images import pictures
from birt_engine.data.images.pictures import UnreadablePictureError, read_picture
from birt_engine.data.layouts import unpacking
from tests.data.drawing import noise, survey
from tests.data.test_archives import pack


def turned_by_a_tag():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "maker"
    return exif.tobytes()


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_a_path_a_file_and_an_image_decode_alike(tmp_path, ending):
    noise(0, (200, 120)).save(path := tmp_path / f"x.{ending}", exif=turned_by_a_tag())
    expected = read_picture(path, 8)
    with path.open("rb") as file, Image.open(path) as image:
        for source in (file, file, io.BytesIO(path.read_bytes()), image, image):
            assert (read_picture(source, 8) == expected).all()
        image.load()
        assert np.abs(read_picture(image, 8).astype(int) - expected).max() <= 2
    with pytest.raises(UnreadablePictureError, match="Cannot read the image"):
        read_picture(io.BytesIO(b"text"), 8)


def test_an_image_that_was_drawn_on_is_read_as_it_is_now(tmp_path):
    noise(0, (64, 64)).save(tmp_path / "x.jpg")
    with Image.open(tmp_path / "x.jpg") as image:
        image.paste("white", (0, 0, 64, 64))
        assert (read_picture(image, 4) == 255).all()


def test_one_mistyped_tag_does_not_hide_the_rotation(tmp_path):
    mistyped = turned_by_a_tag().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")  # as XResolution
    assert mistyped != turned_by_a_tag()
    for name, exif in (("good.jpg", turned_by_a_tag()), ("bad.jpg", mistyped)):
        noise(0).save(tmp_path / name, exif=exif)
    assert (read_picture(tmp_path / "bad.jpg", 8) == read_picture(tmp_path / "good.jpg", 8)).all()


@pytest.mark.parametrize("ending", ["png", "webp"])
def test_tags_that_cannot_be_parsed_are_ignored(tmp_path, ending):
    noise(0).save(path := tmp_path / f"x.{ending}", exif=b"Exif\0\0nonsense", lossless=True)
    assert (read_picture(path, 8).transpose(1, 2, 0) == np.asarray(noise(0))).all()


def test_a_huge_picture_is_refused_with_the_limit_and_no_raw_warning(tmp_path, monkeypatch):
    Image.new("RGBA", (40, 40)).save(path := tmp_path / "x.png")
    monkeypatch.setattr(pictures, "MOST_PIXELS", 1200)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        pytest.raises(UnreadablePictureError, match="over the limit of"),
    ):
        read_picture(path, 4)
    assert not caught


@pytest.mark.posix
def test_a_named_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "p.png")
    with pytest.raises(UnreadablePictureError, match="not a regular file"):
        read_picture(tmp_path / "p.png", 4)


def test_a_zip_need_not_say_that_its_names_are_utf_8(tmp_path):
    path = pack(tmp_path / "set.zip", {"XXpfel/1.png": b"", "KYse/1.png": b"", "Öl/1.png": b""})
    contents = path.read_bytes().replace(b"XXpfel", "Äpfel".encode())
    path.write_bytes(contents.replace(b"KYse", "Käse".encode("cp437")))
    assert set(survey(path).class_names) == {"Äpfel", "Käse", "Öl"}


@pytest.mark.parametrize("archive", ["set.zip", "set.tgz"])
@pytest.mark.parametrize(("depth", "cause"), [(1500, "more than 50 deep"), (40, "the limit of")])
def test_countless_folders_are_refused_and_none_is_left(
    tmp_path, home, monkeypatch, archive, depth, cause
):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED_BYTES", 10**6)
    path = pack(tmp_path / archive, {f"{n}/{'a/' * depth}1.png": b"" for n in range(40)})
    with pytest.raises(InputError, match=cause):
        survey(path)
    assert not list(home.rglob("a"))


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_tar_header_is_refused_by_the_size_that_it_claims(tmp_path, kind):
    header = tarfile.TarInfo("long")
    header.type, header.size = kind, 1_500_000_000
    (tmp_path / "set.tar").write_bytes(header.tobuf(tarfile.GNU_FORMAT) + bytes(2048))
    with pytest.raises(InputError, match=r"a header of 1\.5 GB"):
        survey(tmp_path / "set.tar")
