"""Runs the model's script inside the sandbox, on whatever Python 3 is there.

Its input has the script and the tools, then each call's result, as lines of JSON. Calls go out on its standard error.
"""

import json
import linecache
import os
import sys
import threading
import traceback
from typing import Any, Dict, List, Tuple  # noqa: UP035

STARTING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty", "ctypes.dlopen"}
CHANGING = {"os.remove", "os.rename", "os.rmdir", "os.mkdir", "os.chmod", "os.link", "os.symlink", "os.truncate"}


class ToolError(Exception):
    pass


def keep_to_tools(event: str, arguments: Tuple[Any, ...]) -> None:  # noqa: UP006
    """Refuse writes and commands that bypass the tools, and so the rules. The sandbox holds what gets past this."""
    writes = event == "open" and not isinstance(arguments[0], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in STARTING or event in CHANGING:
        raise PermissionError("A script changes files and runs commands only through write, edit and bash.")


def main() -> int:
    results = os.fdopen(os.dup(0))
    calls = os.fdopen(os.dup(2), "w")
    one_at_a_time = threading.Lock()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(1, 2)
    given = json.loads(results.readline())

    def function(name: str, parameters: List[str]) -> Any:  # noqa: UP006
        def call(*values: Any, **named: Any) -> Any:
            if len(values) > len(parameters):
                raise TypeError(f"{name} takes only {parameters}")
            line = json.dumps({"name": name, "arguments": {**dict(zip(parameters, values)), **named}}, default=str)  # noqa: B905
            with one_at_a_time:
                print(line, file=calls, flush=True)
                output, failed = json.loads(results.readline())
            if failed:
                raise ToolError(output)
            return output

        return call

    names: Dict[str, Any] = {"__name__": "__main__", "ToolError": ToolError}  # noqa: UP006
    names.update({name.replace("-", "_"): function(name, parameters) for name, parameters in given["tools"].items()})
    linecache.cache["script"] = (0, None, given["code"].splitlines(True), "script")
    sys.addaudithook(keep_to_tools)
    try:
        exec(compile(given["code"], "script", "exec"), names)
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "script"]
        print("".join(traceback.format_list(own[-3:]) + traceback.format_exception_only(type(error), error)))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
