"""What a tool works with."""

import asyncio
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from inhouse.agent.events import StepFinished
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.elsewhere import files_around, has_open_name
from inhouse.agent.text.clipping import clip
from inhouse.agent.tools.editing.seen import Seen
from inhouse.agent.tools.image_store import ImageStore
from inhouse.agent.tools.outputs import Outputs
from inhouse.agent.user import Ask, nobody
from inhouse.agent.workspace.files import ScratchFiles, Workspace
from inhouse.serving.chat import Image, Message
from inhouse.serving.images import prepare_image

if TYPE_CHECKING:  # These are slow to load, and many runs need neither.
    from inhouse.agent.code.code_search import OpenCodeSearch
    from inhouse.agent.manuals.shelf import Shelf
    from inhouse.agent.memory.run_memory import RunMemory

MARGIN = 200
"""How many characters a result may run over, for the line that a tool adds when it shortens its own output."""


@dataclass(frozen=True)
class ToolContext:
    guard: Guard
    command_seconds: float
    result_characters: int
    memory: "RunMemory | None" = None
    code_search: "OpenCodeSearch | None" = None
    ask: Ask = nobody
    shelf: "Callable[[], Shelf] | None" = None
    outputs: Outputs | None = None
    images: ImageStore | None = None
    seen: dict[Path, Seen] = field(default_factory=dict)
    conversation: Callable[[], Sequence[Message]] = tuple
    """Gives what the model has in its context, where earlier turns, aids and commands may have shown it a file."""
    own_steps: Callable[[], Sequence[StepFinished]] = tuple
    """Gives the changes that the run itself has made, through its commands, checks, hooks and sub-agents too."""
    plain_results: bool = False
    """Whether results are bare text, without line numbers or suggestions, as scripts and small models need them."""
    read_only: bool = False
    """Whether commands may change nothing."""
    elsewhere: Workspace | None = None
    """The sandbox's own /tmp, a granted folder or libraries, in the workspace's place for a call on a file there."""

    def for_file(self, path: object, *, writing: bool) -> "ToolContext":
        """Return the context for a call on one file. What was seen of a file beyond the workspace is not kept."""
        files = files_around(self.sandbox, path, writing=writing) if isinstance(path, str) else None
        if not files or (self.plain_results and isinstance(files, ScratchFiles)):
            return self
        return replace(self, elsewhere=files, seen={})

    def may_read(self, path: str, tool: str) -> bool:
        """Return whether a file that `tool` has come across may be shown to the model."""
        if not self.workspace.may_read(path, tool):
            return False
        return not self.elsewhere or has_open_name(self.sandbox, self.elsewhere, path)

    def shown(self, output: str) -> str:
        """Return what the model and the log get of a result: no secrets, and no more than fits."""
        output = self.guard.masked(output).encode(errors="replace").decode()
        if len(output) <= self.result_characters + MARGIN:
            return output
        shown = clip(output, self.result_characters)
        if self.outputs:
            shown += f"\n[For the rest, read the path {self.outputs.keep(output)}]"
        return shown

    async def image(self, data: bytes, name: str = "The image") -> Image:
        """Check, scale and store a picture, for a ToolResult's `images`. Raise BadImage, which calls it `name`."""
        assert self.images
        image, prepared = await asyncio.to_thread(prepare_image, data, name)
        self.images.keep(image, prepared)
        return image

    @functools.cached_property
    def is_reference(self) -> bool:
        """Whether the call is on a library, a manual or a granted folder that no command can change."""
        if not self.elsewhere or isinstance(self.elsewhere, ScratchFiles):
            return False
        root = self.elsewhere.root
        writable = map(Path.resolve, self.sandbox.tier.view.writable)
        return self.is_manual or not any(root.is_relative_to(each) or each.is_relative_to(root) for each in writable)

    @property
    def is_manual(self) -> bool:
        """Whether the call is on a manual, which the sandbox does not show."""
        return self.elsewhere is not None and self.elsewhere.root in self.elsewhere.manuals

    @property
    def sandbox(self) -> Sandbox:
        return self.guard.sandbox

    @property
    def workspace(self) -> Workspace:
        return self.elsewhere or self.sandbox.workspace
