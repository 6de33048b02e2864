import io
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageCms

from birt_engine.config.schema.data import Data
from birt_engine.data.images import pictures, tones
from birt_engine.data.images.pictures import UnreadablePictureError, decode, read_picture
from tests.data.drawing import noise


@pytest.mark.parametrize(
    ("image", "ending", "seen"),
    [
        (Image.new("I;16", (5, 9), 128 * 257), "png", [128] * 3),
        (Image.new("F", (5, 9), 0.2), "tif", [51] * 3),
        (Image.new("RGB", (5, 9), "red").quantize(), "gif", [255, 0, 0]),
        (Image.new("RGBA", (5, 9), (0, 0, 0, 0)), "webp", [255] * 3),
        (Image.new("CMYK", (5, 9), (255, 0, 0, 0)), "JPG", [0, 255, 255]),
    ],
)
def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path, image, ending, seen):
    image.save(tmp_path / f"x.{ending}")
    assert read_picture(tmp_path / f"x.{ending}", 4)[:, 0, 0].tolist() == pytest.approx(seen, abs=3)


def test_a_phones_rotation_is_applied(tmp_path):
    pixels, exif = np.arange(16, dtype=np.uint8).reshape(4, 4), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "x.png", exif=exif)
    assert (read_picture(tmp_path / "x.png", 4) == np.rot90(pixels, -1)).all()


@pytest.mark.parametrize(
    ("kind", "ending", "black", "white", "keys"),
    [
        (np.uint16, "png", 0, 4095, {}),
        (np.uint16, "tif", 0, 65535, {}),
        (np.int32, "tif", 0, 255, {}),
        (np.int32, "tif", 0, 3_000_000, {}),
        (np.int32, "tif", -1024, 3071, {}),
        (np.uint16, "png", 0, 1023, {"white_level": 1023}),
    ],
)
def test_deep_grey_keeps_its_contrast(tmp_path, kind, ending, black, white, keys):
    ramp = np.linspace(black, white, 16).round().astype(kind).reshape(4, 4)
    Image.fromarray(ramp).save(path := tmp_path / f"x.{ending}")
    assert read_picture(path, 4, 1, Data(**keys)).ravel().tolist() == list(range(0, 256, 17))


def test_a_white_shape_is_laid_on_black(tmp_path):
    icon = Image.new("RGBA", (4, 4))
    icon.paste("white", (0, 0, 2, 4))
    icon.save(tmp_path / "x.png")
    assert read_picture(tmp_path / "x.png", 4)[0, 0].tolist() == [255, 255, 0, 0]


def test_a_jpeg_may_lack_its_end_but_not_its_half(tmp_path):
    noise(0, (320, 240)).save(path := tmp_path / "x.jpg")
    contents, whole = path.read_bytes(), read_picture(path, 16)
    for cut in (2, 40):
        path.write_bytes(contents[:-cut])
        picture = decode(path, 16, 3, Data())
        assert picture.was_cut_short
        assert (picture.pixels[:, :14] == whole[:, :14]).all()
    path.write_bytes(contents[: len(contents) // 2])
    with pytest.raises(UnreadablePictureError, match="truncated"):
        read_picture(path, 16)


def test_a_photo_past_pillows_limit_is_read_without_a_warning(tmp_path, monkeypatch):
    Image.new("L", (400, 300), 90).save(tmp_path / "x.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    with warnings.catch_warnings(action="error"):
        assert (read_picture(tmp_path / "x.jpg", 8) == 90).all()


def test_heic_is_read_with_the_extra(tmp_path):
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.new("RGB", (64, 64), "red")).save(contents := io.BytesIO())
    (tmp_path / "x.HEIC").write_bytes(contents.getvalue())
    assert read_picture(tmp_path / "x.HEIC", 4)[:, 0, 0].tolist() == pytest.approx(
        [255, 0, 0], abs=4
    )


def test_cropping_keeps_proportions_and_the_centre(tmp_path):
    image = Image.new("L", (96, 32), 0)
    image.paste(200, (24, 0, 72, 32))
    image.save(tmp_path / "x.png")
    assert (read_picture(tmp_path / "x.png", 8, data=Data(resize="crop")) == 200).all()
    assert read_picture(tmp_path / "x.png", 8)[0, 0, 0] == 0


def test_the_filter_for_squeezing_can_be_chosen(tmp_path):
    noise(0).save(path := tmp_path / "x.png")
    for name in ("bilinear", "bicubic"):
        expected = noise(0).resize((20, 20), Image.Resampling[name.upper()])
        pixels = read_picture(path, 20, data=Data(interpolation=name))
        assert (pixels.transpose(1, 2, 0) == np.asarray(expected)).all()


def with_red_and_green_swapped():
    """sRGB's profile, under another name, with the tags of two primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for old, new in (("rXYZ", "temp"), ("gXYZ", "rXYZ"), ("temp", "gXYZ")):
        profile = profile.replace(old.encode(), new.encode())
    return profile.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))


@pytest.mark.parametrize(("mode", "ending"), [("RGB", "jpg"), ("RGBA", "png"), ("P", "png")])
def test_a_colour_profile_is_applied_unless_it_is_faulty_or_switched_off(tmp_path, mode, ending):
    def colour(profile, **keys):
        Image.new("RGB", (8, 8), "red").convert(mode).save(path, icc_profile=profile)
        return read_picture(path, 4, data=Data(**keys))[:, 0, 0].tolist()

    path, profile = tmp_path / f"x.{ending}", with_red_and_green_swapped()
    assert colour(profile) == pytest.approx([0, 255, 0], abs=3)
    assert colour(profile, colour_profiles=False) == pytest.approx([255, 0, 0], abs=3)
    assert colour(profile[:100]) == pytest.approx([255, 0, 0], abs=3)


def test_white_may_be_zero_in_16_bits_too(tmp_path):
    ramp = np.linspace(65535, 0, 16).astype(np.uint16).reshape(4, 4)
    Image.fromarray(ramp).save(path := tmp_path / "x.tif", tiffinfo={262: 0})
    assert read_picture(path, 4, 1).ravel().tolist() == list(range(0, 256, 17))
    assert read_picture(path, 4, 1, Data(colour_profiles=False))[0, 0, 0] == 255


@pytest.mark.parametrize("mode", ["RGBA", "I;16", "P"])
def test_a_picture_is_the_same_when_it_is_converted_in_strips(monkeypatch, mode):
    image = noise(0, (30, 20)).convert("L" if mode == "I;16" else "RGB").convert(mode)
    if mode == "RGBA":
        image.putalpha(noise(1, (30, 20)).convert("L"))
    whole = read_picture(image, 16)
    monkeypatch.setattr(tones, "_STRIP_PIXELS", 100)
    assert (read_picture(image, 16) == whole).all()


def test_large_pictures_take_turns_and_small_ones_do_not_wait(monkeypatch):
    monkeypatch.setattr(pictures, "_LARGE_PIXELS", 100)
    monkeypatch.setattr(pictures, "_MOST_PIXELS_AT_ONCE", 500)
    large, waiting, wait = noise(0, (20, 20)), threading.Event(), pictures._budget._changed.wait
    monkeypatch.setattr(pictures._budget._changed, "wait", lambda _: (waiting.set(), wait()))
    with ThreadPoolExecutor(1) as pool:
        with pictures._budget.taking(large):
            second = pool.submit(read_picture, large, 4)
            assert waiting.wait(60)
            assert read_picture(noise(0), 4).any()
            assert not second.done()
        assert second.result().any()
