"""Worked examples, shown as earlier turns of the conversation. A small model copies the last one."""

from inhouse.agent.aids.brief import fenced
from inhouse.agent.aids.intent import Intent, Kind
from inhouse.serving.chat import Call, Message


def _example(task: str, tool: str, result: str, answer: str = "Done.", **arguments: str) -> tuple[Message, ...]:
    call = Call(tool, arguments, f"{tool:_<9}")  # Some templates insist on an id of nine characters.
    return (
        Message("user", task),
        Message("assistant", calls=(call,)),
        Message("tool", result, call_id=call.id),
        Message("assistant", answer),
    )


EDIT = _example(
    fenced("box.py", "def area(w, h):\n    return w + h") + "\n\nTask: area(2, 3) should be 6.",
    "edit",
    "Edited box.py.",
    path="box.py",
    old="return w + h",
    new="return w * h",
)
COPY = _example("Task: Copy a.csv to data/b.csv.", "bash", "The command succeeded.", command="cp a.csv data/b.csv")
COPY_SPACED = _example(
    "Task: Copy 'my a.csv' to my b.csv.", "bash", "The command succeeded.", command="cp 'my a.csv' 'my b.csv'"
)
COUNT = _example(
    "Task: Count the TODO lines in src.",
    "search",
    "src/ui.c:8:// TODO\n1 line matches.",
    "1 line matches.",
    pattern="TODO",
    path="src",
)
FIND = _example(
    "Task: Which port does the proxy use?",
    "search",
    "net/proxy.c:8:int port = 81;\n1 line matches.",
    "Port 81, in net/proxy.c.",
    pattern="port",
)
MOVE = _example(
    "Task: Move a.csv into a new folder called old.",
    "bash",
    "The command succeeded.",
    command="mkdir -p old && mv a.csv old/",
)
CREATE = _example(
    "Task: Create a hosts file that lists db_main and .local.",
    "write",
    "Created hosts.",
    path="hosts",
    content="db_main\n.local\n",
)
RENAME = _example(
    "Task: Rename the function get_row to fetch_row.",
    "bash",
    "The command succeeded.",
    command=r"rg -lw0 get_row | xargs -0 sed -i 's/\bget_row\b/fetch_row/g'",
)
RENAME_IN = _example(
    "Task: Rename the function get_row to fetch_row in db.py.",
    "bash",
    "The command succeeded.",
    command=r"sed -i 's/\bget_row\b/fetch_row/g' db.py",
)
EXAMPLES: dict[Kind, tuple[Message, ...]] = {
    "lookup": FIND,
    "question": COUNT,
    "creation": CREATE,
    "filing": MOVE + COPY,
    "renaming": RENAME,
    "change": COPY + EDIT,
    "other": EDIT + COPY,
}


def examples_for(intent: Intent) -> tuple[Message, ...]:
    if intent.kind == "renaming" and intent.path:
        return RENAME_IN
    return COPY_SPACED if " " in intent.path else EXAMPLES[intent.kind]
