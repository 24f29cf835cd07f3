#!/bin/sh
# Installs other agents at pinned versions under .venv, and runs them against the server. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
clients=.venv/clients
from_npm="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 opencode-ai@1.19.5 @qwen-code/qwen-code@0.35.1"
from_pip="aider-chat==0.86.2"

if [ "$(cat $clients/installed 2>/dev/null)" != "$from_npm $from_pip" ]; then
    command -v npm >/dev/null || { echo "These tests need Node.js and npm. Install them, and try again." >&2; exit 3; }
    rm -rf $clients
    mkdir $clients
    npm install --prefix $clients --no-audit --no-fund --loglevel error $from_npm
    .venv/bin/uv venv -q --python .venv/bin/python $clients/aider
    .venv/bin/uv pip install -q --python $clients/aider $from_pip
    echo "$from_npm $from_pip" >$clients/installed
fi

exec .venv/bin/pytest -m clients -n 2 tests/runtime/clients "$@"
