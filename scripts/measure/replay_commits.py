"""Whether honest work is called done: a repository's last commits, replayed as the edits of a scripted model.

Each commit's message is the task, and no check is given. A commit that is not called done is a false alarm.
"""

import argparse
import base64
import gzip
import http.server
import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

SOURCES = ("*.py", "*.js", "*.ts", "*.go", "*.rs")


class ScriptedModel(http.server.BaseHTTPRequestHandler):
    """Runs one command, and from then on says that it has finished."""

    command = ""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        delta: dict[str, object] = {"content": "Finished."}
        if request.get("tools") and not any(message["role"] == "tool" for message in request["messages"]):
            function = {"name": "bash", "arguments": json.dumps({"command": self.command})}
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


def replay(commit: str, project: Path, home: Path, port: int) -> dict[str, object]:
    """Return the last event of a run that makes the commit's changes to its parent."""
    git(project, "checkout", "--force", "--detach", f"{commit}^")
    git(project, "clean", "--force", "-d", "--exclude=node_modules")
    patch = gzip.compress(git(project, "diff", "--binary", f"{commit}^", commit))
    ScriptedModel.command = f"echo {base64.b64encode(patch).decode()} | base64 -d | gunzip | git apply"
    task = git(project, "log", "-1", "--format=%B", commit).decode().strip()
    settings = {"HOME": str(home), "CONFIG": str(home / "config"), "MEMORY": "false", "DAEMON": "false"}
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
    return dict(json.loads(run.stdout.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", help="what git can clone")
    parser.add_argument("--count", type=int, default=10, help="how many commits to replay, of those that change code")
    parser.add_argument("--skip", type=int, default=0, help="how many of the newest to leave out")
    parser.add_argument("--prepare", default="true", help="a command that installs the project's dependencies")
    options = parser.parse_args()
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        git(Path.cwd(), "clone", options.repository, str(project))
        subprocess.run(options.prepare, shell=True, cwd=project, check=True)
        limits = (f"--max-count={options.count}", f"--skip={options.skip}", "--no-merges")
        commits = git(project, "log", "--format=%h %s", *limits, "--", *SOURCES).decode().splitlines()
        done = 0
        for line in commits:
            end = replay(line.split()[0], project, Path(scratch, "home"), server.server_port)
            done += end["outcome"] == "done" and bool(end["changes"])
            print(f"{line}\n  {end['outcome']}, {end['check']}, {end['seconds']} s: {end['verified']}", flush=True)
    print(f"{done} of {len(commits)} were called done.")


if __name__ == "__main__":
    main()
