"""Worked examples, shown as earlier turns of the conversation."""

from inhouse.agent.aids.brief import fenced
from inhouse.serving.chat import Call, Message


def _example(files: dict[str, str], task: str, call: Call | None, result: str, answer: str) -> list[Message]:
    asked = Message("user", "\n\n".join([*(fenced(name, text) for name, text in files.items()), f"Task: {task}"]))
    work = [Message("assistant", calls=(call,)), Message("tool", result, call_id=call.id)] if call else []
    return [asked, *work, Message("assistant", answer)]


EXAMPLES = (
    *_example(
        {"box.py": "def area(w, h):\n    return w + h"},
        "area(2, 3) should be 6.",
        Call("edit", {"path": "box.py", "old": "return w + h", "new": "return w * h"}, "example01"),
        "Edited box.py.",
        "Done.",
    ),
    *_example(
        {"hosts.txt": "alpha\nbeta"},
        "Add gamma to the hosts.",
        Call("edit", {"path": "hosts.txt", "old": "", "new": "gamma"}, "example02"),
        "Edited hosts.txt.",
        "Done.",
    ),
    *_example(
        {},
        "Copy a.csv to data/b.csv.",
        Call("bash", {"command": "cp a.csv data/b.csv"}, "example03"),
        "The command succeeded.",
        "Done.",
    ),
    *_example(
        {},
        "How often is TODO in src?",
        Call("search", {"pattern": "TODO", "path": "src"}, "example04"),
        "src/ui.c:8:// TODO\n1 line matches.",
        "Once, in src/ui.c.",
    ),
)
