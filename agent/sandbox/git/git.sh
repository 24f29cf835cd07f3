#!/bin/bash
# Stands in for git where nothing can be mounted over .git. It points git at the sandbox's copy of a repository, and
# leaves every other repository alone. Beside it, git-program leads to the real git, and the file git-copies lists
# each real git folder, its checkout and its copy, with a null byte after each.
here=${0%/*}
git=$(readlink "$here/git-program")
options=()
while [[ $1 == -* ]]; do
  case $1 in
    -C | -c | --git-dir | --work-tree | --namespace | --config-env) options+=("$1"); shift ;;
  esac
  options+=("${@:1:1}")
  shift
done
if [[ $1 != init && $1 != clone ]]; then
  found=$("$git" "${options[@]}" rev-parse --absolute-git-dir 2>/dev/null)
  while IFS= read -r -d '' real && IFS= read -r -d '' top && IFS= read -r -d '' copy; do
    [[ $found == "$real" ]] && options+=("--git-dir=$copy" "--work-tree=$top")
  done <"$here/git-copies"
fi
exec "$git" "${options[@]}" "$@"
