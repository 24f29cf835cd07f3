"""How each real client is given a turn, and how a model calls its tools."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.scripted import call

INSTALLED = Path(sys.prefix, "clients")
PROGRAMS = f"{INSTALLED}/node_modules/.bin:{INSTALLED}/aider/bin"
IDLE_SECONDS = 15
"""The clients' idle time-out in these tests. It must exceed the longest gap between the server's keep-alives."""


@dataclass(frozen=True)
class RealClient:
    name: str
    first: tuple[str, ...]
    """The arguments that come before the first message."""
    later: tuple[str, ...] | None
    """The arguments that come before each later one. With None, one process reads all messages as JSON lines."""
    files: dict[str, str]
    """The user's own settings, by their paths in the home folder."""
    variables: dict[str, str]
    shell: tuple[str, str]
    """The name of the tool that runs a command, and of its argument."""
    reader: tuple[str, str]
    editor: tuple[str, str, str, str] | None

    def run(self, command):
        return call(self.shell[0], **{self.shell[1]: command})

    def read(self, file):
        return call(self.reader[0], **{self.reader[1]: str(file)})

    def edit(self, file, old, new):
        """Return the replies that change one line of a file."""
        if self.editor is None:
            patch = f"*** Begin Patch\n*** Update File: {file.name}\n@@\n-{old}\n+{new}\n*** End Patch\n"
            return [call("apply_patch", input=patch)]
        name, *arguments = self.editor
        return [self.read(file), call(name, **dict(zip(arguments, (str(file), old, new), strict=True)))]


IDLE_MS = IDLE_SECONDS * 1000
CLAUDE = ("--allowedTools=Bash,Edit,Read", "--print")
CODEX = ("exec", "--sandbox", "workspace-write")
AGENTS = [
    RealClient(
        "claude-code",
        first=CLAUDE,
        later=("--continue", *CLAUDE),
        files={},
        variables={"CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(IDLE_MS), "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS": str(IDLE_MS)},
        shell=("Bash", "command"),
        reader=("Read", "file_path"),
        editor=("Edit", "file_path", "old_string", "new_string"),
    ),
    RealClient(
        "codex",
        first=CODEX,
        later=(*CODEX, "resume", "--last"),
        files={".codex/config.toml": f'[model_providers.inhouse]\nname = "own"\nstream_idle_timeout_ms = {IDLE_MS}\n'},
        variables={},
        shell=("exec_command", "cmd"),
        reader=("view_image", "path"),
        editor=None,
    ),
    RealClient(
        "opencode",
        first=("run", "--title", "Test"),
        later=("run", "--continue"),
        files={
            ".config/opencode/opencode.json": json.dumps(
                {"provider": {"inhouse": {"options": {"chunkTimeout": IDLE_MS, "headerTimeout": IDLE_MS}}}}
            )
        },
        variables={},
        shell=("bash", "command"),
        reader=("read", "filePath"),
        editor=("edit", "filePath", "oldString", "newString"),
    ),
    RealClient(
        "qwen-code",
        first=("--yolo", "--input-format", "stream-json", "--output-format", "stream-json"),
        later=None,  # With --continue, it writes the state of the repository anew near the start of its prompt.
        # Its memory would take a reply from the script after each turn.
        files={".qwen/settings.json": json.dumps({"memory": {"enableManagedAutoMemory": False}})},
        variables={"QWEN_STREAM_IDLE_TIMEOUT_MS": str(IDLE_MS)},
        shell=("run_shell_command", "command"),
        reader=("read_file", "file_path"),
        editor=("edit", "file_path", "old_string", "new_string"),
    ),
]


def set_up(inhouse, files, variables):
    """Give `inhouse` the real clients, a repository, and a user who has these files and variables."""
    assert (INSTALLED / "installed").exists(), "The clients are not installed. Run: make test-clients"
    temporary = inhouse.user.with_name("temporary")  # Codex sets up no helpers in a home that is within TMPDIR.
    temporary.mkdir()
    inhouse.environment |= variables | {"PATH": f"{PROGRAMS}:{inhouse.environment['PATH']}", "TMPDIR": str(temporary)}
    for name, text in files.items():
        (inhouse.user / name).parent.mkdir(parents=True, exist_ok=True)
        (inhouse.user / name).write_text(text)
    (inhouse.project / "motor.py").write_text("speed = 1\n")
    shutil.copy(Path(__file__).parents[3] / "docs/pictures/terminal.png", inhouse.project / "picture.png")
    commands = "git init -q && git add . && git -c user.name=Test -c user.email=test@example.org commit -qm Begin"
    subprocess.run(commands, shell=True, cwd=inhouse.project, env=inhouse.environment, check=True)
