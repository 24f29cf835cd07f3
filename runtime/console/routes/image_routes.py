"""Attaching an image to a message, and showing the images of a conversation."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from inhouse.agent.tools.image_store import ImageStore, data_url
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.console.site import Here, as_json
from inhouse.runtime.session import attached_images
from inhouse.serving.images import BadImage

router = APIRouter()


class ImageBody(BaseModel):
    name: str = Field(max_length=255)
    base64: str


@router.post("/images")
def attach(body: ImageBody) -> Response:
    try:
        return as_json(mark=attached_images.hold_base64(body.base64, body.name))
    except BadImage as bad:
        raise UsageProblem(bad.cause, bad.remedy) from bad


@router.get("/images/{digest}")
def show(digest: str, site: Here) -> Response:
    """Give an image as a data URL, since an <img> cannot send the key."""
    found = attached_images.find(f"image:{digest[:12]}", ImageStore(site.paths.sessions))
    if not found:
        raise Refusal("That image is no longer kept.", 404)
    return as_json(url=data_url(*found))
