#!/bin/sh
# Installs inhouse into .venv, with the extra named as $1 if any, and the system programs that it needs.
set -eu
cd "$(dirname "$0")/.."

FETCHED=3.12
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/inhouse

suits() {
    "$1" -c 'import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null
}

find_python() {
    for python in python3 python3.13 python3.12 python3.11 python3.14 "$CACHE/python/bin/python3"; do
        suits "$python" && return
    done
    return 1
}

fetch_with_uv() {
    uv=$(command -v uv) || {
        python3 -m pip install -qq --upgrade --only-binary :all: --target "$CACHE/uv" uv && uv=$CACHE/uv/bin/uv
    } || return
    "$uv" python install --no-bin $FETCHED && python=$("$uv" python find --no-project --managed-python $FETCHED)
}

fetch_with_conda() {
    conda=$(command -v micromamba || command -v conda) &&
        "$conda" create -q -y -p "$CACHE/python" --override-channels -c conda-forge python=$FETCHED >&2 && find_python
}

[ "$(id -u)" = 0 ] && SUDO= || SUDO=sudo
if [ "$(uname)" = Darwin ]; then
    PACKAGES="brew install python@$FETCHED"
    SUDO=
elif command -v apt-get >/dev/null; then
    PACKAGES="apt-get update && apt-get install -y python3-venv python3-pip"
else
    PACKAGES="dnf install -y python$FETCHED"
fi

fetch_with_system() {
    ${SUDO:+sudo -n} sh -c "$PACKAGES" >&2 && { find_python || fetch_with_uv; }
}

if ! suits .venv/bin/python || [ ! -x .venv/bin/pip ]; then
    find_python || {
        echo "No Python from 3.11 to 3.14 with its venv module was found. Fetching one." >&2
        fetch_with_uv || fetch_with_conda || fetch_with_system
    } || {
        echo "No suitable Python could be fetched. Check the connection, or run: ${SUDO:+sudo }sh -c '$PACKAGES'" >&2
        exit 3
    }
    "$python" -m venv --clear .venv
fi

stamp=.venv/installed${1:+-$1}
wanted="$PWD $(cat pyproject.toml constraints.txt | cksum)"
# The version is fixed at installation. Developers, who commit often, are spared a new one each time.
[ -n "${1:-}" ] || wanted="$wanted $(git rev-parse HEAD 2>/dev/null || :)"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing Python packages into .venv, which takes a minute or two." >&2
    .venv/bin/python -m pip install --disable-pip-version-check -c constraints.txt -e ".${1:+[$1]}" >.venv/pip.log 2>&1 || {
        tail -n 12 .venv/pip.log >&2
        echo "pip failed. Check the connection, pip's index settings and the free disk space, then try again." >&2
        exit 3
    }
    echo "$wanted" >"$stamp"
    echo "Installed .venv/bin/inhouse" >&2
fi
.venv/bin/python -m inhouse.hardware.programs
.venv/bin/python -m inhouse.hardware.bubblewrap
