#!/bin/sh
# Links the command into ~/.local/bin. The rest of .venv/bin stays off the PATH, where its python would hide the user's.
set -eu
cd "$(dirname "$0")/.."
own=$PWD/.venv/bin/inhouse
folder=$HOME/.local/bin

if [ -e "$folder/inhouse" ] && [ ! "$folder/inhouse" -ef "$own" ]; then
    echo "$folder/inhouse is another installation, and stays. Remove it and run make install again, or use $own" >&2
    exit
fi
mkdir -p "$folder"
ln -sfn "$own" "$folder/inhouse"
echo "Linked $folder/inhouse" >&2
case :$PATH: in
*:"$folder":*) ;;
*) echo 'To have it on your PATH, run: export PATH="$HOME/.local/bin:$PATH"' >&2 ;;
esac
