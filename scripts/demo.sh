#!/bin/sh
# Runs a whole task on a scratch copy of the example project, with the model that MODEL names.
set -eu
cd "$(dirname "$0")/.."
inhouse=$PWD/.venv/bin/inhouse
[ -f "$MODEL" ] && MODEL=$(realpath "$MODEL")
# So that nothing stays running afterwards, and a demo cut off from the network uses no engine outside.
export INHOUSE_DAEMON="${INHOUSE_DAEMON:-false}"

heading() { printf '\n== %s\n' "$1"; }

heading "This host"
"$inhouse" doctor

heading "Getting $MODEL and the engine (slow only the first time)"
"$inhouse" pull "$MODEL"

scratch=$(mktemp -d "${TMPDIR:-/tmp}/inhouse-demo.XXXXXX")
cp -R examples/weather/. "$scratch"
task="A test fails. Fix the bug."
check="python3 -m unittest"
heading "In $scratch: inhouse run \"$task\" --check \"$check\""
status=0
# .venv comes last on PATH, to give the check a Python on a host that has none of its own.
(PATH=$PATH:$PWD/.venv/bin && cd "$scratch" && "$inhouse" run "$task" --check "$check" --model "$MODEL") || status=$?
[ $status -le 1 ] || exit $status

heading "The best model for this host"
"$inhouse" doctor | sed -n 's/^Best model *//p'
exit $status
