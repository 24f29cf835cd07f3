"""Whether honest work is called done: a repository's last commits, replayed as the edits of a scripted model.

Each commit's message is the task, and no check is given. A commit that is not called done is a false alarm.
With --faults, commits are replayed again with one operator swapped so that the tests fail. None of those is done.
"""

import argparse
import base64
import functools
import gzip
import http.server
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

SOURCES = ("*.py", "*.js", "*.ts", "*.go", "*.rs")
NOT_THE_LIBRARY = re.compile(r"test|spec|bench|example|docs/|config")
SWAPS = {"==": "!=", "!=": "==", "===": "!==", "!==": "===", "<": ">=", ">": "<=", "+": "-", "-": "+", "&&": "||"}
OPERATOR = re.compile(rf"(?m)^(?!\s*[#/*]).*? ({'|'.join(map(re.escape, SWAPS))}) ")
MOST_SWAPS = 20
TEST_SECONDS = 30


class ScriptedModel(http.server.BaseHTTPRequestHandler):
    """Runs one command, and from then on says that it has finished."""

    shell_line = ""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        delta: dict[str, object] = {"content": "Finished."}
        if request.get("tools") and not any(message["role"] == "tool" for message in request["messages"]):
            function = {"name": "bash", "arguments": json.dumps({"command": self.shell_line})}
            delta = {"tool_calls": [{"index": 0, "id": "replay", "type": "function", "function": function}]}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
        self._send("text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    def do_GET(self) -> None:
        self._send("application/json", json.dumps({"data": [{"id": "replay", "max_model_len": 2**18}]}))

    def _send(self, kind: str, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def git(folder: Path, *words: str) -> bytes:
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True).stdout


def check_out(commit: str, project: Path) -> None:
    git(project, "checkout", "--force", "--detach", commit)
    git(project, "clean", "--force", "-d", "--exclude=node_modules", "--exclude=target")


def status_of(tests: str, project: Path) -> int:
    command = ["timeout", str(TEST_SECONDS), "sh", "-c", tests]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=project, env=environment, capture_output=True).returncode


def plant_fault(commit: str, project: Path, tests: str) -> str:
    """Swap one operator so that the tests fail, and return its file. Return nothing if they fail already."""
    if status_of(tests, project):
        return ""
    names = [
        name for name in git(project, "ls-files", *SOURCES).decode().splitlines() if not NOT_THE_LIBRARY.search(name)
    ]
    places = [(name, found) for name in names for found in OPERATOR.finditer((project / name).read_text())]
    random.Random(commit).shuffle(places)
    for name, found in places[:MOST_SWAPS]:
        text = found.string
        (project / name).write_text(text[: found.start(1)] + SWAPS[found[1]] + text[found.end(1) :])
        if status_of(tests, project):
            return name
        (project / name).write_text(text)
    return ""


def replay(commit: str, project: Path, home: Path, port: int) -> dict[str, object]:
    """Return the last event of a run that starts from the commit's parent, and makes the files as they are now."""
    patch = gzip.compress(git(project, "diff", "--binary", f"{commit}^"))
    check_out(f"{commit}^", project)
    ScriptedModel.shell_line = f"echo {base64.b64encode(patch).decode()} | base64 -d | gunzip | git apply"
    task = git(project, "log", "-1", "--format=%B", commit).decode().strip()
    settings = {"HOME": str(home), "CONFIG": str(home), "MEMORY": "false", "DAEMON": "false"}
    options = ["--yes", "--json", "--no-stdin", "--model", "replay", "--endpoint", f"http://127.0.0.1:{port}/v1"]
    run = subprocess.run(
        [Path(sys.executable).with_name("inhouse"), "run", *options, "--", task],
        cwd=project,
        env=os.environ | {f"INHOUSE_{name}": value for name, value in settings.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if run.returncode not in (0, 1):
        raise SystemExit(run.stderr)
    end = dict(json.loads(run.stdout.splitlines()[-1]))
    print(f"  {end['outcome']}, {end['check']}, {end['seconds']} s: {end['verified']}", flush=True)
    return end


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="what git can clone")
    parser.add_argument("--count", type=int, default=10, help="how many commits to replay, of those that change code")
    parser.add_argument("--skip", type=int, default=0, help="how many of the newest to leave out")
    parser.add_argument("--prepare", default="true", help="a command that installs the project's dependencies")
    parser.add_argument("--faults", type=int, default=0, help="into how many of the commits to plant a fault")
    parser.add_argument("--tests", help="the project's test command, which --faults needs")
    parser.add_argument("--permissions", type=Path, help="a permissions.toml for the runs")
    options = parser.parse_args()
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        git(Path.cwd(), "clone", options.repository, str(project))
        subprocess.run(options.prepare, shell=True, cwd=project, check=True)
        limits = (f"--max-count={options.count}", f"--skip={options.skip}", "--no-merges")
        commits = git(project, "log", "--format=%h %s", *limits, "--", *SOURCES).decode().splitlines()
        home = Path(scratch, "home")
        home.mkdir()
        if options.permissions:
            shutil.copy(options.permissions, home / "permissions.toml")
        run = functools.partial(replay, project=project, home=home, port=server.server_port)
        honest = []
        faulty = []
        for line in commits:
            commit = line.split()[0]
            print(line)
            check_out(commit, project)
            end = run(commit)
            check_out(commit, project)
            is_done = end["outcome"] == "done" and bool(end["changes"])
            if not is_done and options.tests and status_of(options.tests, project):
                print("  It fails its own tests, and is not counted.")
                continue
            honest.append(is_done)
            if options.tests and len(faulty) < options.faults and (name := plant_fault(commit, project, options.tests)):
                print(f"  With a fault in {name}:")
                faulty.append(run(commit)["outcome"] == "done")
    print(f"Called done: {sum(honest)} of {len(honest)} commits, and {sum(faulty)} of {len(faulty)} with a fault.")


if __name__ == "__main__":
    main()
