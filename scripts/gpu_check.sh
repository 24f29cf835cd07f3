#!/bin/sh
# Tests a checkout on an NVIDIA machine that has Python, nvcc and CMake, but no network. See docs/contributing.md.
set -eu
cd "$(dirname "$0")/.."
packed=$PWD/.gpu-check
work=${TMPDIR:-/tmp}/inhouse-gpu-check

case ${1:-} in
pack)
    sh scripts/setup.sh
    exec .venv/bin/python -m scripts.gpu_check.pack "$packed" "${2:-3.12}"
    ;;
build | test) ;;
*)
    cat >&2 <<USAGE
Usage: $0 STEP. The steps, which docs/contributing.md explains, are:
  pack [PYTHON_VERSION]  With a network: gather what the machine will need.
  build                  On the machine: compile the engine. Repeat it until it succeeds.
  test [FOLDER]          On the machine: run the checks, and write their reports.
USAGE
    exit 2
    ;;
esac

if [ ! -e "$packed/llama.tar.xz" ]; then
    echo "$packed is missing. Where there is a network, run $0 pack, and bring that folder along." >&2
    exit 3
fi

if [ ! -e "$work/ready" ]; then
    # pip runs from its own wheel, since a bare Python may have none.
    python3 -m venv --clear --without-pip "$work/venv"
    pip=$(ls "$packed"/wheels/pip-*.whl)
    install() { PYTHONWARNINGS=ignore "$work/venv/bin/python" "$pip/pip" install -q --no-index --no-deps --no-compile "$@"; }
    install "$packed"/wheels/*.whl || {
        echo "The wheels do not suit $(python3 --version). Pack them again, and name that version." >&2
        exit 3
    }
    install --no-build-isolation -e .
    mkdir -p "$work/home/cache"
    "$work/venv/bin/python" -W ignore -m tarfile --extract "$packed/llama.tar.xz" "$work/home/cache"
    touch "$work/ready"
fi

export INHOUSE_HOME="$work/home" CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-0}"
status=0
timeout --signal INT --kill-after 50 540 "$work/venv/bin/python" -m scripts.gpu_check.steps "$1" "${2:-$work}" || status=$?
if [ $status = 124 ] && [ "$1" = build ]; then
    echo "Nine minutes are up. To go on from here, run this again: $0 build" >&2
fi
exit $status
