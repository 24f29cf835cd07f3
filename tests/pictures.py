"""Pictures for the tests."""

import base64
import io

from PIL import Image, ImageDraw


def picture(colour="red", size=(64, 48), kind="PNG", word="", mode="RGB", **options):
    """Return the bytes of a picture in one colour, with `word` across it in large black letters."""
    image = Image.new(mode, size, colour)
    if word:
        ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), word, "black", anchor="mm", font_size=min(size) * 2 // 3)
    output = io.BytesIO()
    image.save(output, kind, **options)
    return output.getvalue()


def data_url(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"
