"""No agent: one direct prompt for the Python file that $TASK names first, then three more samples, judged by $CHECK."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

task = os.environ["TASK"]
check = os.environ["CHECK"]
file = Path(re.search(r"[\w/]+\.py", task)[0])
original = file.read_text()
question = f"Complete this code. Reply with just the finished function.\n\n```python\n{original}```"

for temperature in (0, 0.8, 0.8, 0.8):
    body = {"messages": [{"role": "user", "content": question}], "temperature": temperature, "max_tokens": 512}
    body["stop"] = ["\n```\n", "\n# Test", "\n# Example"]  # What follows would only cost time.
    url = f"{os.environ['OPENAI_API_BASE']}/chat/completions"
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        reply = json.load(response)["choices"][0]["message"]["content"]
    code = re.split(r"```\w*\n?", reply)[min(1, reply.count("```"))]
    file.write_text(f"{original}\n\n{code}\n")  # The later definition counts, and the imports stay.
    if subprocess.run(["timeout", "10", "bash", "-c", check]).returncode == 0:
        sys.exit(0)
sys.exit(1)
