"""Pictures decode as a viewer shows them."""

import io

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

import caffe
from c2dan.data_prep.images import decode

RAMP = np.tile(np.linspace(0, 255, 18).round(), (4, 1))
COLOURS = np.dstack([RAMP, RAMP[:, ::-1], RAMP])
BLOCKS = np.random.default_rng(0).integers(0, 256, (2, 3, 4), np.uint8).repeat(32, 0).repeat(32, 1)


def tiff(samples, **fields):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **fields)
    return file.getvalue()


def saved(picture, form, **fields):
    file = io.BytesIO()
    picture.save(file, form, **fields)
    return file.getvalue()


@pytest.mark.parametrize("picture", [RAMP, COLOURS], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("kind", "scale", "offset"),
    [
        ("u1", 1, 0),
        ("u2", 257, 0),
        ("u2", 16.05, 0),
        ("u2", 1, 0),
        ("u2", 2, 29_000),
        ("i2", 16, -1000),
        ("i4", 1e6, 0),
        ("f4", 1 / 255, 0),
        ("f4", 1, 0),
        ("f8", 1e-9, 0),
    ],
)
def test_any_depth_keeps_its_contrast(picture, kind, scale, offset):
    samples = (picture * scale + offset).astype(kind)
    files = [tiff(samples, photometric="rgb" if samples.ndim == 3 else None, compression="lzw")]
    if samples.ndim == 3:
        files.append(tiff(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"))
    if kind[0] == "u":
        files.append(imagecodecs.png_encode(samples))
    for content in files:
        assert np.abs(decode(content).squeeze() - picture).max() <= 1


def test_a_dark_picture_stays_dark():
    assert decode(imagecodecs.png_encode((RAMP * 100).astype("u2"))).max() == 99


def test_a_fourth_band_is_alpha_only_if_the_file_says_so():
    bands = np.dstack([COLOURS, 0 * RAMP]).astype("u1")
    for content in (
        saved(Image.fromarray(bands), "BMP"),
        tiff(bands, photometric="rgb", extrasamples=["unspecified"]),
        tiff(bands.astype("u2"), photometric="minisblack", planarconfig="contig"),
    ):
        assert (decode(content) == COLOURS).all()
    bands[0, 0, 3] = 255
    for meaning in ("unassalpha", "assocalpha"):
        assert (decode(tiff(bands, photometric="rgb", extrasamples=[meaning]))[1:] == 255).all()
    assert (decode(tiff(bands, photometric="rgb", extrasamples=["unspecified"])) == COLOURS).all()


def test_grey_files_show_white_where_they_are_transparent():
    grey = Image.fromarray(np.uint8([[0, 9]]))
    faded = np.dstack([0 * RAMP, RAMP])
    assert decode(saved(grey, "PNG", transparency=0)).ravel().tolist() == [255, 9]
    for content in (
        imagecodecs.png_encode(faded.astype("u1")),
        imagecodecs.png_encode(faded.astype("u2") * 257),
        tiff(faded.astype("u1"), photometric="minisblack", extrasamples=["unassalpha"]),
    ):
        assert (decode(content)[..., 0] == 255 - RAMP).all()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied(form, orientation):
    pillow_heif.register_heif_opener()
    picture = Image.fromarray(BLOCKS[..., :3])
    picture.getexif()[0x112] = orientation
    picture.info["exif"] = exif = picture.getexif().tobytes()
    expected = np.array(ImageOps.exif_transpose(picture), int)
    assert np.abs(decode(saved(picture, form, exif=exif)) - expected).mean() < 5


@pytest.mark.parametrize(
    ("mode", "form"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("P", "GIF"), ("1", "TIFF")],
)
def test_pycaffe_sees_what_pillow_shows(tmp_path, mode, form):
    Image.fromarray(BLOCKS[..., : 4 if "A" in mode else 3]).convert(mode).save(tmp_path / "x", form)
    shown = Image.open(tmp_path / "x").convert("RGBA")
    expected = np.array(Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown))
    assert np.abs(255 * caffe.io.load_image(tmp_path / "x") - expected[..., :3]).max() <= 1.01


def test_a_jpeg_has_the_pixels_of_upstreams_decoder():
    content = cv2.imencode(".jpg", cv2.GaussianBlur(BLOCKS[..., :3], (9, 9), 3))[1]
    assert (decode(content.tobytes())[..., ::-1] == cv2.imdecode(content, cv2.IMREAD_COLOR)).all()
