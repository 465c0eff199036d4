"""Folders and files as people have them."""

import os

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

from skda.image import load_image_folder
from skda.image._decode import open_picture, white_of


def test_a_real_folder(tmp_path):
    kept = ["cafe\u0301/b/deep.JPG", "猫/A.PnG", "猫/b c.jpeg"]
    stray = [".DS_Store", "猫/Thumbs.db", "猫/._A.PnG", "__MACOSX/猫/a.jpg", ".git/a.png", "a.txt"]
    for name in kept + stray:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "猫" / "loop").symlink_to(tmp_path)
    (tmp_path / "empty").mkdir()
    X, y = load_image_folder(tmp_path)
    assert [os.path.relpath(path, tmp_path) for path in X] == kept
    assert y.tolist() == ["caf\u00e9", "猫", "猫"]
    assert load_image_folder(str(tmp_path), labeled=False).tolist() == X.tolist()


def test_unusable_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_image_folder(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no pictures"):
        load_image_folder(tmp_path)
    (tmp_path / "loose.jpg").touch()
    with pytest.raises(ValueError, match="loose.jpg.*labeled=False"):
        load_image_folder(tmp_path)


GREY = np.repeat([[0, 255], [128, 64]], 8, axis=1).repeat(8, axis=0).astype(np.uint8)
PLAIN = Image.fromarray(GREY)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PLAIN.transpose(Image.ROTATE_90).save(path, exif=exif, quality=100)


def see_through(mode):
    def save(path):
        black_where_white = Image.fromarray(np.where(GREY == 255, 0, GREY)).convert(mode)
        black_where_white.putalpha(Image.fromarray(np.where(GREY == 255, 0, 255).astype(np.uint8)))
        black_where_white.save(path)

    return save


def wide_colours(path):
    write = tifffile.imwrite if path.suffix == ".tif" else imagecodecs.imwrite
    write(path, np.dstack([np.round(GREY * (4095 / 255)).astype(np.uint16)] * 3))


VARIANTS = {
    "grey.png": PLAIN.save,
    "palette.gif": PLAIN.convert("P").save,
    "cmyk.jpg": lambda path: PLAIN.convert("CMYK").save(path, quality=100),
    "16-bit.png": Image.fromarray(GREY.astype(np.uint16) * 257).save,
    "12 bits in 16.png": Image.fromarray(np.round(GREY * (4095 / 255)).astype(np.uint16)).save,
    "8 bits in 16.tif": Image.fromarray(GREY.astype(np.uint16)).save,
    "16-bit.tif": Image.fromarray(GREY.astype(">u2") * np.uint16(257)).save,
    "12 bits in colour.png": wide_colours,
    "12 bits in colour.tif": wide_colours,
    "float.tif": Image.fromarray(GREY / np.float32(255)).save,
    "alpha.png": see_through("RGB"),
    "grey alpha.png": see_through("L"),
    "turned.jpg": turned,
    "really a png.jpg": lambda path: PLAIN.save(path, "PNG"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_encoding_gives_the_same_picture(tmp_path, name):
    VARIANTS[name](tmp_path / name)
    picture = open_picture(tmp_path / name, white_of([tmp_path / name]))
    assert_allclose(np.asarray(picture, float), np.dstack([GREY] * 3), atol=2)


def test_pictures_of_16_bits_share_the_scale_of_the_fit(tmp_path):
    paths = [tmp_path / f"{most}.png" for most in (4000, 4200, 20_000)]
    for path in paths:
        Image.fromarray(np.array([[3000, int(path.stem)]], np.uint16)).save(path)
    whites = white_of(paths[:2])
    assert [open_picture(path, whites).getpixel((0, 0))[0] for path in paths[:2]] == [47, 47]
    for path, known in (paths[2], whites), (paths[0], ()):
        with pytest.raises(ValueError, match=f"{path.name}.*Pass white to ImageFeatures"):
            open_picture(path, known)


@pytest.mark.parametrize("keep", [0, 20, -200])
def test_a_corrupt_picture_is_named(tmp_path, keep):
    path = tmp_path / "broken.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="broken.jpg cannot be decoded"):
        open_picture(path)


@pytest.mark.parametrize("side", [9000, 14000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    (tmp_path / "huge.pbm").write_bytes(b"P4 %d %d " % (side, side))
    with pytest.raises(ValueError, match="huge.pbm has more than 80,000,000 pixels"):
        open_picture(tmp_path / "huge.pbm")


def test_a_thin_strip_is_shortened(tmp_path):
    Image.new("L", (50_000, 2)).save(tmp_path / "strip.png")
    assert open_picture(tmp_path / "strip.png").size == (40, 2)
