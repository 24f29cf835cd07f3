"""The secrets that were typed in a conversation. Its logs have only their masks, so they are kept in a file beside."""

import json
import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from inhouse.agent.secrets import masked_log
from inhouse.agent.secrets.masks import Masks
from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import history
from inhouse.runtime.session.history import SessionRecord


class StoredSecrets(BaseModel):
    format: Literal[1] = 1
    secrets: dict[str, str]
    """Each secret stands under its mask."""


def load(paths: Paths, conversation: str, masks: Masks) -> None:
    """Have `masks` learn the secrets that were typed in a conversation."""
    file = _file(paths, conversation)
    try:
        masks.learn_typed(StoredSecrets.model_validate(json.loads(file.read_bytes())).secrets)
    except FileNotFoundError:
        return
    except ValueError as error:
        raise Problem(f"{file} is damaged.", "Delete it, and type the conversation's secrets again.") from error


def save(paths: Paths, conversation: str, masks: Masks) -> None:
    """Keep the typed secrets for a resumed run and for later turns, where only their owner can read them."""
    if masks.typed:
        stored = StoredSecrets(secrets=dict(masks.typed))
        replace_file(_file(paths, conversation), json.dumps(stored.model_dump()).encode(), 0o600)


def delete(paths: Paths, conversation: str) -> None:
    _file(paths, conversation).unlink(missing_ok=True)


def first_masks() -> Masks:
    """Return the masks with which a conversation begins."""
    masks = Masks()
    masks.learn_variables(os.environ)
    return masks


def masks_for(paths: Paths, record: SessionRecord) -> Masks:
    """Return masks that know the user's variables, and what was typed in the conversation of `record`."""
    masks = first_masks()
    load(paths, record.conversation, masks)
    for turn in history.leading_to(paths, record):
        masked_log.learn_typed([turn.start], masks)
    return masks


def _file(paths: Paths, conversation: str) -> Path:
    return paths.sessions / f"{conversation}.secrets.json"
