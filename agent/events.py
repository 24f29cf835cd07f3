"""What happens in a run. The prompt, the terminal, the log and memory are all views of these."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from inhouse.serving.chat import Call, Image, Message, Usage

FORMAT = 1
Outcome = Literal["done", "check_failed", "stuck", "declined", "limit", "interrupted", "error"]
Standing = Literal["passed", "failed", "not_run", "unchecked"]
"""How the check stands after the last change. "unchecked" means that there was none, or none that could tell."""
StepKind = Literal["call", "check", "restore", "undo"]


@dataclass(frozen=True)
class Change:
    path: str
    kind: Literal["added", "modified", "deleted"]
    diff: str = ""
    """The diff is empty for a file that is binary, large or denied, and for a folder."""


@dataclass(frozen=True)
class Version:
    """One state of a file, link or folder."""

    mode: int
    blob: str = ""
    """The id of its content in the store of checkpoints."""
    stamp: tuple[int, ...] = ()
    """Its size, inode and time of change, where the store has no copy."""

    @property
    def is_kept(self) -> bool:
        return not self.stamp


@dataclass(frozen=True)
class Edit:
    path: str
    before: Version | None
    after: Version | None


@dataclass(frozen=True)
class GitEdit:
    """A change to one value of a repository, such as a branch, a stash or a staged file. None means absent."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class GitChange:
    """What one step did to one repository."""

    top: str
    git_dir: str
    head: str
    """The value of HEAD afterwards."""
    edits: tuple[GitEdit, ...]


@dataclass(frozen=True)
class Checkout:
    """The user's repository, for --commit and --worktree. It is found before the model can make one of its own."""

    top: str
    git_dir: str
    commits: bool
    branch: str = ""
    """The branch of the run's own worktree, if it has one. That worktree is then `top`."""
    origin: str = ""
    """The top of the checkout that the worktree was made from."""
    lent: tuple[str, ...] = ()
    """The ignored folders of that checkout, such as its environment, that the worktree is given to use."""
    head: str = ""
    """The branch that was checked out when the run began, or the commit if HEAD was detached."""


@dataclass(frozen=True)
class Timed:
    at: float = field(default_factory=lambda: round(time.time(), 3), compare=False, kw_only=True, repr=False)
    """When it happened, in Unix time."""


@dataclass(frozen=True)
class RunStarted(Timed):
    session: str
    time: str
    workspace: str
    task: str
    check: str | None
    model: str
    constrained: bool
    format: int = FORMAT
    checkpoint: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    checkout: Checkout | None = None
    conversation: str = ""
    """The conversation that the run is a turn of: the session of its first turn, or an editor's name for it."""
    expanded: str = ""
    """If the task is a slash command, the text that it stood for. A resume goes on with that."""
    recap: str = ""
    """The earlier turns in brief, if that is all that the model gets of them."""
    parent: str | None = None
    """The session of the turn that this one follows. It is empty for a first turn, and None in a log of 0.1.0."""
    parent_events: int = 0
    """How many events the parent's log had when this turn began. What it gains later is no part of this turn's past."""
    undone: tuple[str, ...] = ()
    """The first few of the conversation's files whose changes the user has undone since the parent began."""
    newer: tuple[str, ...] = ()
    """The first few of the files that keep changes from the turns that a rewind has left behind."""
    left: tuple[str, ...] = ()
    """The sessions of the turns that a rewind has left behind since the parent."""
    forked_from: str = ""
    """If the conversation is a fork, the turn of another conversation that its first turn follows."""
    added_folders: tuple[str, ...] = ()
    """The folders that the user has added to the workspace, as absolute paths."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The model of each role that has one."""
    sandbox: str = ""
    """The sandbox's tier."""
    yes: bool = False
    """Whether the user has agreed beforehand to all that stays in the sandbox."""
    images: tuple[Image, ...] = ()
    """The images that come with the task. Their bytes are in the session's folder."""


@dataclass(frozen=True)
class Resumed(Timed):
    time: str


@dataclass(frozen=True)
class StepStarted(Timed):
    """A step has begun. This is in the log before anything is done that may change a file."""

    kind: StepKind
    checkpoint: str


@dataclass(frozen=True)
class StepFinished(Timed):
    kind: StepKind
    checkpoint: str
    number: int | None
    """Only a step that changed something has a number."""
    edits: tuple[Edit, ...]
    unattributed: tuple[Edit, ...] = ()
    """What changed meanwhile but was not traced to the run, such as a file that the user saved."""
    git: tuple[GitChange, ...] = ()
    takes_back: tuple[int, ...] = ()
    """For an undo, the numbers of the steps that it has taken back in the files of its `edits`."""


@dataclass(frozen=True)
class Recalled(Timed):
    episodes: tuple[str, ...]


@dataclass(frozen=True)
class AttemptStarted(Timed):
    number: int
    of: int
    messages: tuple[Message, ...]
    """The attempt starts from these: the system text, any worked examples, and the task."""
    restored: tuple[str, ...] = ()
    """The files that were put back as they were before the run."""
    earlier: int = 0
    """How many of the messages after the first are copies from earlier turns. Only a log of 0.1.0 has any."""
    inherited: int = 0
    """How many messages of earlier turns the model gets after the system text. They are in those turns' logs."""
    kept_from: str = ""
    """If the attempt was made beside others and then kept, the `call` of the nested events that it now repeats."""
    beside: tuple[int, ...] = ()
    """The numbers of those other attempts."""


@dataclass(frozen=True)
class Replied(Timed):
    message: Message
    usage: Usage
    written: tuple[Call, ...] = ()
    """The calls as the model wrote them, if it used other names or forms than the message has."""


@dataclass(frozen=True)
class Discarded(Timed):
    """A reply that was neither acted on nor added to the conversation."""

    message: Message
    usage: Usage
    reason: str

    INTERRUPTED = "The reply was interrupted."
    """The reason if the user or a failure broke the reply off. The run's end reports that."""


@dataclass(frozen=True)
class ToolFinished(Timed):
    call: Call
    output: str
    error: bool = False
    changed: tuple[str, ...] = ()
    seconds: float = field(default=0, compare=False)
    """How long the tool itself took."""
    refused: bool = field(default=False, compare=False)
    """Whether the call was not run: the rules, a hook or the user refused it, or it was not valid."""
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Asked(Timed):
    """The run waits for the user."""

    kind: Literal["call", "outside", "irreversible", "plan", "question", "limit", "doubt"]
    """The first three ask permission: for a call, a command outside the sandbox, or a change beyond undo."""
    text: str
    """Why permission is needed, the plan, the question, which limit was reached, or why a pass may not count."""
    call: Call | None = None
    prefixes: tuple[str, ...] = ()
    """The patterns, such as `npm test *`, that the user can allow in the place of this very command."""


Choice = Literal["yes", "always", "prefix", "save", "no", "absent"]


@dataclass(frozen=True)
class Answered(Timed):
    choice: Choice
    """With "prefix" the question's prefixes are allowed for the conversation, and with "save" for good in the project.

    "absent" means that there was nobody to ask.
    """
    text: str = ""
    """The reason for a no, a remark on an allowed call, the plan as edited, or the answer to the question."""

    @property
    def agrees(self) -> bool:
        return self.choice in ("yes", "always", "prefix", "save")


@dataclass(frozen=True)
class Checked(Timed):
    command: str
    passed: bool
    status: int | None
    """The exit status, or None after a timeout."""
    output: str
    seconds: float = field(default=0, compare=False)


@dataclass(frozen=True)
class Noticed(Timed):
    """The runtime speaks to the model."""

    text: str


@dataclass(frozen=True)
class Steered(Timed):
    """The model has been given a message that the user sent during the run."""

    text: str
    background: tuple[str, ...] = ()
    """What comes with it: what hooks add, and the files that it names."""
    images: tuple[Image, ...] = ()


@dataclass(frozen=True)
class Noted(Timed):
    """What the model wrote down before a compaction or after a failed attempt, or answered to a question of ours."""

    about: Literal["progress", "failure", "aside"]
    text: str
    usage: Usage


@dataclass(frozen=True)
class Shortened(Timed):
    """The model now gets no images and only the ends of results, but for the task and the last `spared` messages."""

    reason: str
    spared: int
    characters: int
    """The most that is left of each result."""
    only_images: bool = False
    """Whether dropping the images made enough room, so that the results stay whole."""


@dataclass(frozen=True)
class Compacted(Timed):
    """The model now gets the attempt's opening, the summary, and the last `kept` other messages, of whichever turn."""

    reason: str
    summary: str
    kept: int
    characters: int
    """The most that is left of each result among those."""
    recap: str = ""
    """The part of the summary that tells of earlier turns. The next summary goes on from it."""


@dataclass(frozen=True)
class Finished(Timed):
    outcome: Outcome
    reason: str
    answer: str
    check: Standing
    changes: tuple[Change, ...]
    attempts: int
    usage: Usage
    seconds: float
    changed_tests: tuple[str, ...] = ()
    """The files that the check rests on and that the run changed, if the result may depend on that."""
    unattributed: tuple[str, ...] = ()
    """The files that changed during its steps but were not traced to it."""
    set_aside: tuple[str, ...] = ()
    """Where the protected files are now that commands made without permission."""
    git: tuple[str, ...] = ()
    """Sentences on what the run did to repositories, and on what it was kept from doing to them."""
    verified: str = ""
    """What was verified and what was not, where `check` does not say it all."""
    missing_from_commit: tuple[str, ...] = ()
    """With --commit, the files that the check needs as they are in the folder, and that the commit does not hold so."""


@dataclass(frozen=True)
class Committed(Timed):
    commit: str
    branch: str
    git: tuple[GitChange, ...] = ()
    """What the commit changed, for undo."""


@dataclass(frozen=True)
class Instructed(Timed):
    """The model has been given instruction files, or a skill that the task names."""

    files: tuple[str, ...]


@dataclass(frozen=True)
class Hooked(Timed):
    """One of the user's hooks has run."""

    point: str
    """When it runs, such as PreToolUse."""
    command: str
    result: Literal["passed", "blocked", "failed"]
    text: str = ""
    """Its reason, what it adds to the context, or what went wrong."""
    seconds: float = 0


@dataclass(frozen=True)
class Nested(Timed):
    """What happens inside a call to `task` or `script`. It counts against the budget, but the model never sees it.

    A sub-agent's events go from AttemptStarted to Finished, and a script has a ToolFinished for each of its calls.
    Their questions to the user, and the steps that change the workspace, are events of the run itself.
    Attempts that are made side by side are nested like sub-agents, under ids that belong to no call.
    """

    call: str
    """The id of that call. Its own ToolFinished comes after all of these."""
    name: str
    """The sub-agent's name, "script", or "attempt" and a number."""
    event: "Event"


Event = (
    RunStarted
    | Resumed
    | Recalled
    | AttemptStarted
    | Replied
    | Discarded
    | StepStarted
    | StepFinished
    | ToolFinished
    | Asked
    | Answered
    | Checked
    | Noticed
    | Steered
    | Noted
    | Shortened
    | Compacted
    | Finished
    | Committed
    | Instructed
    | Hooked
    | Nested
)


def flat(events: Iterable[Event]) -> Iterator[Event]:
    """Yield the events with the nested ones, at any depth, as if they were the run's own. None comes twice."""
    events = list(events)
    repeated = {event.kept_from for event in events if isinstance(event, AttemptStarted) and event.kept_from}
    for event in events:
        if isinstance(event, Nested) and event.call in repeated:
            continue
        while isinstance(event, Nested):
            event = event.event
        yield event
