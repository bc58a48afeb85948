"""JPEG and PNG inputs, against Pillow."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image, ImageOps

from tests.client import models

WIDTH, HEIGHT = 37, 23
ANY_SIZE = ("float32", ["batch", 3, "height", "width"])
BYTES = ("uint8", [1, "height", "width", 3])


def picture(mode="RGB"):
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
    rgba = Image.fromarray(noise)
    return (rgba if "A" in mode else rgba.convert("RGB")).convert(mode)


@pytest.fixture
def feed(cli):
    """What an input of this type and shape receives; or with a status, the error."""

    def call(path, port, flags="", status=0):
        nodes = [helper.make_node("Identity", ["x"], ["y"])]
        model = models.save(models.model(nodes, {"x": port}, {"y": port}))
        result = cli("run", model, "-i", path, "-o", "y.npy", *flags.split(), status=status)
        return result.stderr if status else np.load("y.npy")

    return call


def assert_pixels(got, image):
    np.testing.assert_array_equal(got, np.asarray(image)[None], strict=True)


def resized(image, size):
    """In floats, as Pillow rounds 8-bit pixels after each direction."""
    planes = [band.convert("F").resize(size, Image.BILINEAR) for band in image.split()]
    return np.stack(planes)[None] / 255


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *[("a.png", mode, {}) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]],
        ("a.png", "P", {"transparency": 3}),
        *[("a.jpg", mode, {}) for mode in ["RGB", "L", "CMYK"]],
        ("a.jpg", "RGB", {"progressive": True, "subsampling": 0}),
    ],
)
def test_every_kind_of_picture_gives_the_pixels_that_pillow_does(feed, name, mode, options):
    picture(mode).save(name, **options)
    with Image.open(name) as stored:
        assert_pixels(feed(name, BYTES), stored.convert("RGBA").convert("RGB"))


def png(width, height, depth, colour, rows, interlaced=False):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def test_an_interlaced_png_keeps_all_of_its_sixteen_bits(feed):
    rgb = np.random.default_rng(0).integers(0, 65536, (HEIGHT, WIDTH, 3)).astype(">u2")
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*adam7, (1, 0, 2, 1)] for row in rgb[y::dy, x::dx]]
    Path("a.png").write_bytes(png(WIDTH, HEIGHT, 16, 2, rows, interlaced=True))
    np.testing.assert_allclose(feed("a.png", ANY_SIZE)[0], rgb.transpose(2, 0, 1) / 65535, 1e-6)
    np.testing.assert_array_equal(feed("a.png", BYTES)[0], np.round(rgb / 257))


@pytest.mark.parametrize(
    ("name", "orientation"), [*[("a.jpg", each) for each in range(10)], ("a.png", 6)]
)
def test_a_picture_is_turned_upright(feed, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture().save(name, exif=exif)
    with Image.open(name) as stored:
        assert_pixels(feed(name, BYTES), ImageOps.exif_transpose(stored))


@pytest.mark.parametrize("size", [(11, 7), (80, 51), (13, 40), (1, 1)])
def test_resizing_is_pillows(feed, size):
    picture().save("a.png")
    got = feed("a.png", ANY_SIZE, "--resize {}x{}".format(*size))
    np.testing.assert_allclose(got, resized(picture(), size), atol=1e-6)


def test_imagenets_recipe_resizes_crops_and_normalises(feed, place):
    picture().save("a.png")
    flags = "--resize 16 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"
    middle = resized(picture(), (25, 16))[0, :, 1:15, 6:20].transpose(1, 2, 0)
    want = (middle - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    got = feed("a.png", ("float32", [1, 3, 14, 14]), flags)
    np.testing.assert_allclose(got[0].transpose(1, 2, 0), want, atol=1e-5)
    got = feed("x=a.png", ("float16", ["n", "h", "w", 3]), flags + " --dim h=14 --dim w=14")
    np.testing.assert_allclose(got[0], want, atol=1e-3)


def test_caffes_recipe_takes_blue_first_from_0_to_255(feed):
    picture().save("a.png")
    got = feed("a.png", ("float32", [HEIGHT, WIDTH, 3]), "--bgr --white 255 --mean 104,117,123")
    np.testing.assert_allclose(got, np.asarray(picture())[..., ::-1] - [104, 117, 123], atol=1e-5)


@pytest.mark.parametrize("shape", [[1, 1, "h", "w"], ["n", "h", "w", 1], ["n", 23, 37], [23, 37]])
def test_an_input_of_one_channel_takes_grey(feed, shape):
    picture().save("a.png")
    got = feed("a.png", ("float32", shape), "--white 255")
    assert got.ndim == len(shape)
    np.testing.assert_allclose(got.squeeze(), np.asarray(picture().convert("F")), atol=1e-4)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "RGB"])
def test_an_input_of_four_channels_takes_alpha(feed, mode):
    picture(mode).save("a.png")
    assert_pixels(feed("a.png", ("uint8", [1, "h", "w", 4])), picture(mode).convert("RGBA"))


def test_an_input_with_no_fixed_size_takes_rgb_first(feed):
    picture("L").save("a.png")
    assert feed("a.png", ("float32", ["n", "c", "h", "w"])).shape == (1, 3, HEIGHT, WIDTH)


def test_bench_takes_a_picture(cli):
    picture().save("a.jpg")
    model = models.save(models.copies({"x": models.random(1, 3, 5, 7)}))
    result = cli("bench", model, "-i", "a.jpg", "--resize", "7x5", "--runs", "1", "--json")
    (report,) = json.loads(result.stdout)["results"]
    assert (report["shapes"], report["warnings"]) == ({"x": [1, 3, 5, 7]}, [])


@pytest.mark.parametrize(
    ("port", "flags", "message"),
    [
        (("float32", [1, 3, 8, 9]), "", "a.png: the image is 37x23, but"),
        (("float32", [1, 3, 8, 9]), "", "add --resize 9x8"),
        (("float32", [1, 3, 8, 9]), "--resize 7", "11x7, which does not cover the 9x8"),
        (("float32", [2, 3, 23, 37]), "", "must be float32[2,3,23,37]"),
        (("float32", [1, 5, 23, 37]), "", "does not take an image"),
        (("float32", [1, 3, 0, 37]), "--resize 37x5", "cannot be made 37x0"),
        (("int8", [1, 3, 23, 37]), "", "cannot hold pixels"),
        (BYTES, "--mean 0.5", "leave out --mean"),
        (ANY_SIZE, "--resize 16384", "choose another --resize"),
        (ANY_SIZE, "--resize 0", "WIDTHxHEIGHT"),
        (ANY_SIZE, "--resize 2x3x4", "WIDTHxHEIGHT"),
        (ANY_SIZE, "--mean 0.1,0.2", "--mean has 2 values"),
        (ANY_SIZE, "--mean 0.1;0.2", "between commas"),
        (ANY_SIZE, "--mean 123.7,116.3,103.5", "add --white 255"),
        (ANY_SIZE, "--std 0", "above 0"),
        (ANY_SIZE, "--white nan", "above 0"),
    ],
)
def test_what_does_not_suit_the_input_is_refused(feed, port, flags, message):
    picture().save("a.png")
    assert message in feed("a.png", port, flags, status=2)


def test_image_flags_are_refused_for_an_array(feed):
    np.save("x.npy", models.random(1, 3, 2, 2))
    assert "no --input is a JPEG or a PNG" in feed("x.npy", ANY_SIZE, "--mean 0.5", status=2)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_picture_that_is_cut_short_is_refused(feed, name):
    picture().save(name)
    whole = Path(name).read_bytes()
    for length in [4, 30, len(whole) // 2, len(whole) - 40]:
        Path(name).write_bytes(whole[:length])
        assert f"{name}: the image cannot be decoded" in feed(name, BYTES, status=2)


def test_a_size_is_not_taken_on_trust(feed):
    Path("a.png").write_bytes(png(60000, 50000, 8, 2, []))
    picture().save("a.jpg")
    size = struct.pack(">HH", HEIGHT, WIDTH)
    huge = Path("a.jpg").read_bytes().replace(size, struct.pack(">HH", 50000, 60000), 1)
    Path("a.jpg").write_bytes(huge)
    for name in ["a.png", "a.jpg"]:
        assert "60000x50000, which is more than 268 megapixels" in feed(name, BYTES, status=2)


@pytest.mark.parametrize("kind", ["GIF", "BMP", "TIFF", "WebP"])
def test_another_format_is_called_by_its_name(feed, kind):
    picture().save("a.jpg", kind)
    assert f"in the {kind} format; convert it" in feed("a.jpg", BYTES, status=2)
