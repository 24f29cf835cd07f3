"""Prints the place, the signature and the doc of a Python name as JSON.

The project's own Python runs this in the sandbox, so it imports nothing of inhouse's, and suits older versions.
"""

import sys

if __name__ == "__main__":
    sys.path = [folder for folder in sys.path if folder]  # The project's own files are not libraries.

    import contextlib
    import inspect
    import json
    import linecache
    import pydoc
    from typing import Any

    found: Any = pydoc.locate(sys.argv[1])
    if found is None:
        sys.exit(1)
    if isinstance(found, property):
        found = found.fget
    is_value = not (callable(found) or inspect.ismodule(found) or inspect.isdatadescriptor(found))
    answer: "dict[str, Any]" = {
        "file": "",
        "first": 0,
        "last": 0,
        "signature": "",
        "doc": "" if is_value else inspect.getdoc(found) or "",
    }
    with contextlib.suppress(TypeError, ValueError, OSError):
        source = inspect.unwrap(found)
        # A module that is frozen into the interpreter knows its file, while its functions do not.
        answer["file"] = getattr(inspect.getmodule(source), "__file__", None) or ""
        if inspect.isfunction(source):
            if not source.__code__.co_filename.startswith("<"):
                answer["file"] = source.__code__.co_filename
            first = source.__code__.co_firstlineno
            lines = inspect.getblock(linecache.getlines(answer["file"])[first - 1 :])
            answer.update(first=first, last=first + len(lines) - 1)
        elif inspect.isclass(source):
            lines, first = inspect.getsourcelines(source)
            answer.update(first=first, last=first + len(lines) - 1)
    with contextlib.suppress(TypeError, ValueError):
        answer["signature"] = f": {type(found).__name__}" if is_value else str(inspect.signature(found))
    if inspect.iscoroutinefunction(found):
        answer["signature"] += "  # async"
    if inspect.isclass(found) or inspect.ismodule(found):
        names = getattr(found, "__all__", None) if inspect.ismodule(found) else None
        answer["members"] = ", ".join(name for name in names or dir(found) if not name.startswith("_"))
    print("\n" + json.dumps(answer))
