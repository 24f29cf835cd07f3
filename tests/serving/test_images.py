import hashlib
import io

import pytest
from PIL import Image as Pillow

from inhouse.serving.chat import Message
from inhouse.serving.images import CANNOT_SEE, MAX_BYTES, BadImage, prepare_image, without_images
from tests.pictures import picture


def opened(data, name="The image"):
    return Pillow.open(io.BytesIO(prepare_image(data, name)[1]))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP"])
def test_each_format_becomes_one_that_every_engine_reads(kind):
    image, data = prepare_image(picture(kind=kind), f"é 1.{kind}")
    assert (image.digest, image.width, image.height) == (hashlib.sha256(data).hexdigest(), 64, 48)
    assert image.media_type == Pillow.open(io.BytesIO(data)).get_format_mimetype()
    assert image.media_type == ("image/jpeg" if kind == "JPEG" else "image/png")


def test_a_phone_photo_comes_upright_and_scaled_and_without_its_metadata():
    exif = Pillow.Exif()
    exif[0x0112] = 6
    exif[0x010F] = "Maker"
    photo = Pillow.new("RGB", (4000, 3000), "blue")
    photo.paste("red", (0, 0, 2000, 3000))
    photo.save(output := io.BytesIO(), "JPEG", exif=exif)
    shown = opened(output.getvalue())
    assert shown.size == (1247, 1663)
    assert shown.getpixel((1200, 10))[0] > 240
    assert not shown.getexif()


@pytest.mark.parametrize(("size", "scaled"), [((1920, 1080), (1920, 1080)), ((8192, 1), (2048, 1))])
def test_only_a_large_picture_is_scaled(size, scaled):
    assert opened(picture(size=size)).size == scaled


@pytest.mark.parametrize(
    ("mode", "colour", "shown"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 2**15, 128), ("1", 0, 0), ("L", 7, 7)]
)
def test_colours_are_kept_and_what_is_transparent_is_white(mode, colour, shown):
    assert opened(picture(colour, mode=mode)).getpixel((0, 0)) == (shown,) * 3


@pytest.mark.parametrize(
    ("make", "name", "words"),
    [
        (lambda: picture(size=(400, 400), word="A")[:-400], "a.png", "a.png is cut short or damaged"),
        (lambda: picture(size=(400, 400), kind="JPEG")[:-400], "a.jpg", "a.jpg is cut short or damaged"),
        (lambda: picture(kind="JPEG"), "a.png", "a.png is really a JPEG image"),
        (lambda: b"<html>", "a.png", "a.png is not a PNG"),
        (lambda: b"", "a.png", "a.png is not a PNG"),
        (lambda: picture(0, (9000, 9000), mode="1"), "a.png", "limit of 64,000,000 pixels"),
        (lambda: picture(0, (14000, 14000), mode="1"), "a.png", "limit of 64,000,000 pixels"),
        (lambda: bytes(MAX_BYTES + 1), "a.png", "limit of 32 MiB"),
    ],
)
def test_bad_input_is_refused(make, name, words):
    with pytest.raises(BadImage, match=words):
        prepare_image(make(), name)


def test_a_note_stands_for_each_image_that_is_left_out():
    image, _ = prepare_image(picture())
    messages = [Message("user", "\nLook.\n", images=(image, image)), Message("tool", images=(image,))]
    assert without_images(messages) == (
        Message("user", f"{CANNOT_SEE}\n{CANNOT_SEE}\n\nLook.\n"),
        Message("tool", f"{CANNOT_SEE}\n"),
    )
