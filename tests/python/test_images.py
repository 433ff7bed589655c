"""What reaches a model from an image file, with Pillow as the judge where it can be."""

import io

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image, ImageOps

from toys import command, declare, model_of

HEIGHT, WIDTH = 12, 20
NCHW = ("n", 3, HEIGHT, WIDTH)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scene(height=45, width=63):
    """Smooth, and unlike any of its own turns and mirror images."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return Image.fromarray((np.dstack([x, y**2, (1 + np.sin(7 * x + 4 * y)) / 2]) * 255).astype(np.uint8))


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def run(content, *options, shape=NCHW, element=TensorProto.FLOAT, status=0):
    node = helper.make_node("Identity", ["x"], ["y"])
    with open("same.onnx", "wb") as model, open("image.JPG", "wb") as image:  # content decides, not the ending
        model.write(model_of([node], [declare("x", shape, element)], [declare("y", shape, element)]))
        image.write(content)
    result = command("run", "same.onnx", "image.JPG", "-o", "seen.npz", *options, status=status)
    return result.stderr if status else np.load("seen.npz")["y"][0]


def seen(content):
    return run(content, "--normalize", "raw").transpose(1, 2, 0)


def as_pillow_sees(content, mode="RGB"):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    return np.asarray(upright.convert(mode).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR), float)


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [(mode, "JPEG", {}) for mode in ("RGB", "L", "CMYK")]
    + [(mode, kind, {}) for mode in ("RGB", "L", "P", "1") for kind in ("PNG", "BMP")]
    + [("RGB", "JPEG", {"progressive": True}), ("RGB", "WEBP", {}), ("RGB", "WEBP", {"lossless": True})],
)
def test_formats(mode, kind, options):
    content = encoded(scene().convert(mode), kind, **options)
    np.testing.assert_allclose(seen(content), as_pillow_sees(content), atol=1.01)


@pytest.mark.parametrize(("kind", "orientation"), [("JPEG", n) for n in range(1, 9)] + [("PNG", 6), ("WEBP", 8)])
def test_images_are_turned_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(scene(), kind, exif=exif)
    np.testing.assert_allclose(seen(content), as_pillow_sees(content), atol=2.01)


def test_a_large_jpeg_is_not_shifted_by_decoding_it_small():
    content = encoded(scene(1025, 1097), "JPEG", quality=95, subsampling=0)
    np.testing.assert_allclose(seen(content), as_pillow_sees(content), atol=2.01)


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("RGBA", "WEBP")])
def test_a_black_mark_on_a_transparent_ground_stays_visible(mode, kind):
    pixels = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    pixels[3:6, :, 3], pixels[8, :, 3] = 255, 51
    expected = 255 - pixels[..., [3, 3, 3]]
    np.testing.assert_array_equal(seen(encoded(Image.fromarray(pixels).convert(mode), kind, lossless=True)), expected)


def test_sixteen_bits_are_scaled_down():
    levels = np.resize(np.uint16([0, 32768, 65535, 257 * 40]), (HEIGHT, WIDTH))
    assert seen(encoded(Image.fromarray(levels), "PNG"))[0, :4, 0].tolist() == [0, 128, 255, 40]


@pytest.mark.parametrize(
    ("options", "mean", "std"),
    [
        ("--normalize unit", 0, 1),
        ("--normalize signed", 0.5, 0.5),
        ("--normalize imagenet", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ("--mean 0.1,0.2,0.3 --std 0.25", [0.1, 0.2, 0.3], 0.25),
    ],
)
def test_scalings_go_by_color_in_either_order(options, mean, std):
    image = scene(HEIGHT, WIDTH)
    expected = ((np.asarray(image) / 255 - mean) / std).transpose(2, 0, 1)
    np.testing.assert_allclose(run(encoded(image, "PNG"), *options.split()), expected, atol=1e-6)
    np.testing.assert_allclose(run(encoded(image, "PNG"), *options.split(), "--bgr"), expected[::-1], atol=1e-6)


def test_layouts_and_types():
    content = encoded(scene(HEIGHT, WIDTH), "PNG")
    color, gray = as_pillow_sees(content), as_pillow_sees(content, "L")
    raw = ("--normalize", "raw")
    np.testing.assert_array_equal(run(content, shape=(1, HEIGHT, WIDTH, 3), element=TensorProto.UINT8), color)
    np.testing.assert_array_equal(run(content, *raw, shape=(1, 1, HEIGHT, WIDTH), element=TensorProto.FLOAT16)[0], gray)
    np.testing.assert_array_equal(run(content, *raw, shape=("n", HEIGHT, WIDTH)), gray)
    open_size = run(content, *raw, "--size", f"{HEIGHT}x{WIDTH}", shape=("n", "c", "h", "w"))
    np.testing.assert_array_equal(open_size.transpose(1, 2, 0), color)


@pytest.mark.parametrize(
    ("options", "shape", "cause"),
    [
        ("", NCHW, "--normalize"),
        ("--normalize unit", ("n", 3, "h", "w"), "--size"),
        ("--normalize unit --size 5x5", NCHW, "fixes the height"),
        ("--mean 123,117,104", NCHW, "from 0 to 1"),
        ("--normalize unit", ("n", 7), "no batch of gray or color images"),
    ],
)
def test_nothing_is_guessed(options, shape, cause):
    assert cause in run(encoded(scene(), "PNG"), *options.split(), shape=shape, status=1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP"])
def test_half_a_file_is_refused(kind):
    content = encoded(scene(200, 200), kind)
    assert "cut off" in run(content[: len(content) // 2], "--normalize", "raw", status=1)


def test_other_formats_are_named():
    assert "GIF images are not supported" in run(encoded(scene(), "GIF"), "--normalize", "raw", status=1)
