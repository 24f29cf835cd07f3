"""The cluster that this host heads, for as long as `inhouse cluster head` runs."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from inhouse.runtime.config.paths import Paths
from inhouse.serving.engines.vllm.ray import Node

FORMAT = 1


@dataclass(frozen=True)
class Cluster:
    model: str
    """This is the model as --model names it."""
    nodes: int
    node: Node
    name: str
    """This is the name of the model's entry, from which a folder's path cannot be recovered."""


@contextlib.contextmanager
def heading(paths: Paths, cluster: Cluster) -> Iterator[None]:
    owner = [os.getpid(), psutil.Process().create_time()]
    _record(paths).write_text(json.dumps({"format": FORMAT, "owner": owner, **asdict(cluster)}))
    try:
        yield
    finally:
        _record(paths).unlink(missing_ok=True)


def headed(paths: Paths) -> Cluster | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, psutil.Error):
        found = json.loads(_record(paths).read_bytes())
        pid, born = found["owner"]
        if found["format"] == FORMAT and abs(psutil.Process(pid).create_time() - born) < 2:
            return Cluster(found["model"], found["nodes"], Node(**found["node"]), found.get("name", found["model"]))
    return None


def _record(paths: Paths) -> Path:
    return paths.data / "cluster.json"
