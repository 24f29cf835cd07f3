"""What a tool can do, as far as permissions and undo need to know it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effects:
    """The defaults are the cautious ones for a tool of our own: it may change files, so its calls are checkpointed."""

    is_read_only: bool = False
    """Whether a call changes nothing by itself, and so needs no checkpoint."""
    opens_path: bool = False
    """Whether it reads or writes the one file or folder that its argument `path` names, and touches no other."""
    runs_code: bool = False
    """Whether it runs code of the model's in the sandbox."""
    is_shell: bool = False
    """Whether that code is the shell line in its argument `command`."""
    calls_tools: bool = False
    """Whether it makes calls of its own, each of which is judged in turn."""
    is_external: bool = False
    """Whether another program carries it out, untraced: an MCP server, or the one that uses the SDK."""
    reaches_out: bool = False
    """Whether it changes things beyond the sandbox and undo. The user is then asked, unless a rule decides."""

    @property
    def writes_path(self) -> bool:
        return self.opens_path and not self.is_read_only


READS = Effects(is_read_only=True)
READS_PATH = Effects(is_read_only=True, opens_path=True)
WRITES_PATH = Effects(opens_path=True)
RUNS_SHELL = Effects(runs_code=True, is_shell=True)
