# It checks the platform, then checks and unpacks a Python, which does the rest. A tar archive follows at byte 8192.
set -eu
AGAIN='Copy the bundle again.'
refuse() { printf '%s\n%s\n' "$1" "$2" >&2; exit "${3:-3}"; }
has() { command -v "$1" >/dev/null 2>&1; }
sum() { if has sha256sum; then sha256sum; else shasum -a 256; fi | cut -c1-64; }
for program in head tail cut cat wc uname df mktemp mkdir chmod rm rmdir tar; do
    has $program || refuse "The installer needs $program, not found on PATH." 'Install tar and coreutils.'
done
has sha256sum || has shasum || refuse 'The installer needs sha256sum, not found on PATH.' 'Install coreutils.'
[ -f "$0" ] || refuse 'The installer cannot read itself from a pipe.' 'Run: sh FILE' 2
[ $(($(wc -c <"$0"))) -ge 8192 ] || refuse "$0 is truncated." "$AGAIN"
[ "$(head -c 8192 <"$0" | tail -n +4 | sum)" = "$SELF" ] || refuse "$0 is damaged: install.sh has changed." "$AGAIN"
#FIGURES

USAGE='Run: sh FILE [--prefix FOLDER] [--signers FILE]
  --prefix FOLDER  Install FOLDER/bin/inhouse and FOLDER/lib/inhouse, for all users. By default, ~/.local.
  --signers FILE   Refuse the bundle unless one of these SSH public keys signed it.'
prefix=${HOME:+$HOME/.local} signers=
while [ $# -gt 0 ]; do
    case $1 in
    -h | --help) printf '%s\n' "$USAGE"; exit 0 ;;
    --prefix=* | --signers=*) option=${1%%=*} value=${1#*=} ;;
    --prefix | --signers) option=$1 value=${2:-}; [ $# -lt 2 ] || shift ;;
    *) refuse "There is no option $1." "$USAGE" 2 ;;
    esac
    shift
    [ -n "$value" ] || refuse "$option needs a value." "$USAGE" 2
    case $value in '~/'*) value=${HOME:-}/${value#??} ;; /*) ;; *) value=$PWD/$value ;; esac
    if [ "$option" = --prefix ]; then prefix=$value; else signers=$value; fi
done
[ -n "$prefix" ] || refuse 'HOME is not set.' "$USAGE" 2
case $prefix in *:*) refuse "Python cannot run from $prefix, which has a colon." "$USAGE" 2 ;; esac
[ -z "$signers" ] || [ -f "$signers" ] || refuse "There is no file at $signers." "$USAGE" 2

OTHER='Make a bundle for this machine, with: inhouse bundle create FILE --for host.json'
here="$(uname -s) on $(uname -m)"
[ "$here" = "$SYSTEM on $MACHINE" ] || refuse "This bundle is for $SYSTEM on $MACHINE, and this is $here." "$OTHER"
if [ -n "$GLIBC" ]; then
    libc=$(getconf GNU_LIBC_VERSION 2>/dev/null) || libc='no glibc that getconf knows'
    minor=$(echo "$libc" | cut -s -d. -f2)
    [ "${minor:-0}" -ge "${GLIBC#*.}" ] || refuse "This bundle needs glibc $GLIBC, and this machine has $libc." "$OTHER"
fi

first=$0 count=1
case $0 in *.001) [ $(($(wc -c <"$0"))) -eq "$SIZE" ] || count=$(((SIZE + PART - 1) / PART)) ;; esac
[ $count -gt 1 ] || PART=$SIZE
set --
while [ $# -lt $count ]; do
    file=$first due=$((SIZE - $# * PART))
    [ $# -eq 0 ] || file=${first%.001}.$(printf %03d $(($# + 1)))
    [ $due -le "$PART" ] || due=$PART
    [ -f "$file" ] || refuse "$file: missing, of $count parts." 'Put them all in one folder.'
    found=$(($(wc -c <"$file")))
    [ $found -ge "$due" ] || refuse "$file is truncated: it has $found bytes, and should have $due." "$AGAIN"
    set -- "$@" "$file"
done

releases=$prefix/lib/inhouse/releases
ELSEWHERE='Name another folder with --prefix.'
old=$releases
until [ -d "$old" ]; do old=${old%/*}; old=${old:-/}; done
[ -w "$old" ] || refuse "You cannot write in $old." "Run it as the folder's owner, or name another with --prefix."
free=$(df -Pk "$old" | tail -n 1 | { read -r _ _ _ kib _; echo "$kib"; })
case $free in *[!0-9]* | '') free=$NEEDS ;; esac
[ "$free" -ge $((NEEDS / 1024)) ] ||
    refuse "Installing needs $((NEEDS / 1048576 + 1)) MiB, but $old has $((free / 1024)) MiB free." \
        "Free some space. Or: $ELSEWHERE"

release=
clean_up() {
    [ -z "$release" ] || [ -e "$release/bundle.json" ] || rm -rf "$release"
    while [ "$releases" != "$old" ] && [ -n "$releases" ]; do
        rmdir "$releases" 2>/dev/null || :
        releases=${releases%/*}
    done
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP
umask 022
{ mkdir -p "$releases" && release=$(mktemp -d "$releases/XXXXXXXX"); } || refuse "$releases cannot be made." "$ELSEWHERE"
printf '#!/bin/sh\n' >"$release/trial" && chmod 755 "$release/trial"
"$release/trial" 2>/dev/null || refuse "No program can run in $old, as on a disk mounted noexec." "$ELSEWHERE"

while read -r name start size digest; do
    cat -- "$@" 2>/dev/null | tail -c +$((start + 1)) 2>/dev/null | head -c "$size" >"$release/$name" ||
        refuse "$name cannot be written in $old." "Free some space. Or: $ELSEWHERE"
    [ "$(sum <"$release/$name")" = "$digest" ] || refuse "$first is damaged: $name has changed." "$AGAIN"
done <<PIECES
$BOOT
PIECES
(cd "$release" && tar -xof python.tar) || refuse "python.tar cannot be unpacked in $old." "$ELSEWHERE"
rm "$release/python.tar" "$release/trial"
"$release/python/bin/python3" -ISc '' ||
    refuse "The bundle's Python does not run in $old." 'If SELinux or fapolicyd forbids it, have that folder trusted.'
"$release/python/bin/python3" -IS "$release/installer.zip" "$first" "$prefix" "$release" "$signers"
exit
