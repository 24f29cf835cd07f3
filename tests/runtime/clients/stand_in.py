"""A program that stands in for a client. It prints how it was started, as one line of JSON.

The variable STAND_IN has Python to run after that, in which `ask()` gives the reply of Claude Code's server.
"""

import json
import os
import re
import sys
import urllib.request
from pathlib import Path


def ask():
    body = {"model": os.environ["ANTHROPIC_MODEL"], "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['ANTHROPIC_AUTH_TOKEN']}"}
    url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["content"][0]["text"]


named = re.findall(r"/tmp/inhouse-launch-\S+", " ".join([*sys.argv, *os.environ.values()]))
files = {name: Path(name).read_text() for name in named}
print(json.dumps({"arguments": sys.argv[1:], "variables": dict(os.environ), "files": files}), flush=True)
exec(os.environ.get("STAND_IN", ""))
