"""Listing, pulling, loading and unloading models, and the readings that the plots are drawn from."""

import asyncio
import time
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from inhouse.runtime.api.address import served_name
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.console.download import Download
from inhouse.runtime.console.site import Here, as_json
from inhouse.runtime.daemon.link import ask_all
from inhouse.runtime.provisioning import model_rows

router = APIRouter()


class PullBody(BaseModel):
    model: Annotated[str, Field(max_length=200, pattern=r"^\w[\w.:/@+-]*$")]


class ModelBody(BaseModel):
    model: str


@router.get("/models")
def models(site: Here) -> Response:
    provisioner = site.provisioner()
    usable = site.models()
    rows = model_rows.listed(provisioner)
    if all(row["name"] != site.first.name for row in rows):
        rows.insert(0, model_rows.row_of(provisioner, site.first))
    return as_json(models=[row | {"verdict": model_rows.verdict(row), "usable": row["name"] in usable} for row in rows])


@router.get("/models/activity")
async def activity(site: Here) -> Response:
    engines = [engine for pool in await site.pools() for engine in pool["engines"]]
    return as_json(engines=engines, download=site.download.status if site.download else None)


@router.post("/models/pull")
async def pull(named: PullBody, site: Here) -> Response:
    library = (await asyncio.to_thread(site.provisioner)).library
    if (await asyncio.to_thread(library.find, named.model)).path and named.model.lower() not in library.catalog:
        raise Refusal("The console pulls from the catalog and the hub, and takes no path. Use inhouse pull for that.")
    if site.download and site.download.is_running:
        raise Refusal(f"{site.download.status['model']} is still being pulled. Wait for that, or stop it.", 409)
    site.download = Download(named.model, site.paths, site.settings)
    return as_json()


@router.post("/models/pull/stop")
async def stop_pull(site: Here) -> Response:
    if site.download:
        await site.download.stop()
    return as_json()


@router.post("/models/load")
async def load(stored: ModelBody, site: Here) -> Response:
    """Load a model as a request for it would, so that tasks and the API's clients share it."""
    await asyncio.to_thread(site.require, stored.model)
    await (await site.served_models.service(served_name(stored.model))).engine.tokenize([""])
    return as_json()


@router.post("/models/unload")
async def unload(stored: ModelBody, site: Here) -> Response:
    if site.shared_pool:
        await site.shared_pool.pool.stop(stored.model)
    else:
        await asyncio.to_thread(ask_all, site.paths, "stop", stored.model)
    return as_json()


@router.get("/readings")
async def readings(site: Here) -> Response:
    replies = [{"at": at, **asdict(usage)} for at, usage in site.served_models.first.metrics.recent]
    return as_json(now=time.time(), memory=list(site.readings), replies=replies)
