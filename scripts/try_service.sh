#!/bin/sh
# Tries both units under a real systemd, booted in namespaces of its own over a read-only view of this machine.
# As root: scripts/try_service.sh MODEL. The inhouse on the PATH, its engine and MODEL must be open to the user nobody.
set -eu
case ${1:?Name a model.} in
boot)
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir -p /run/units
    printf '[Unit]\nDefaultDependencies=no\n' | tee /run/units/sysinit.target /run/units/basic.target >/dev/null
    printf '[Service]\nPassEnvironment=PATH MODEL\nStandardOutput=file:/run/out/log\nExecStart=/bin/sh /run/script try\n' >/run/units/try.service
    printf '[Unit]\nSuccessAction=exit-force\nFailureAction=exit-force\n' >>/run/units/try.service
    SYSTEMD_UNIT_PATH=/run/units:/etc/systemd/system:/run/systemd/transient container=other exec /lib/systemd/systemd --unit=try.service
    ;;
try) ;;
*)
    out=$(mktemp -d) group=$(mktemp -d "$(findmnt -nft cgroup2 -o TARGET)/inhouse-trial.XXXXXX")
    chmod 755 "$group"
    trap 'cat "$out/log"; rm -r "$out"; find "$group" -depth -type d -delete' EXIT
    MODEL=$1 sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" bwrap --ro-bind / / --proc /proc --dev /dev \
        --unshare-pid --as-pid-1 --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup --die-with-parent \
        --cap-add ALL --cap-drop CAP_SYS_MODULE --cap-drop CAP_SYS_TIME --cap-drop CAP_SYS_BOOT \
        --perms 1777 --tmpfs /tmp --tmpfs /var --perms 1777 --dir /var/tmp --tmpfs /run --tmpfs /srv --tmpfs /sys/fs/cgroup \
        --tmpfs /etc/systemd --bind "$out" /run/out --ro-bind "$0" /run/script sh /run/script boot
    grep -q '^All is well' "$out/log"
    exit
    ;;
esac

for cover in sys sysrq-trigger irq bus; do umount /proc/$cover 2>/dev/null || :; done # They kept the boot off the host.
install -d -o nobody /srv/project /srv/home /run/user/nobody
as_nobody() { setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env HOME=/srv/home XDG_RUNTIME_DIR=/run/user/nobody "$@"; }
say() { printf '\n== %s\n' "$*"; }

# With a unit's folder, inhouse's settings folder, and the systemctl to use.
try_unit() {
    units=$1 settings=$2 && shift 2
    mkdir -p "$units/inhouse.service.d"
    change() { printf '[Service]\nStandardOutput=append:/srv/home/log\n%b\n' "$1" >"$units/inhouse.service.d/trial.conf"; }
    install -o nobody /dev/null /srv/home/log
    change ''
    "$@" daemon-reload && "$@" start inhouse
    until grep -q '^Serving' /srv/home/log; do
        "$@" -q is-active inhouse || { cat /srv/home/log && exit 1; }
        sleep 1
    done
    name=$(sed -n 's/^Serving \(.*\) at .*/\1/p' /srv/home/log)
    curl -sSf --noproxy '*' 127.0.0.1:8765/v1/chat/completions -H 'Content-Type: application/json' \
        -d '{"model": "'"$name"'", "max_tokens": 8, "messages": [{"role": "user", "content": "Say hello."}]}'
    "$@" stop inhouse
    echo && [ "$("$@" show -P Result inhouse)" = success ]
    command="Type=oneshot\nRestart=no\nExecStart=\nExecStart=$(command -v inhouse) sandbox --"
    for tier in bubblewrap landlock; do
        printf '[sandbox]\ntier = "%s"\n' $tier >"$settings/permissions.toml"
        change "$command sh -c 'echo The $tier tier started. >made'"
        "$@" daemon-reload && "$@" start inhouse && cat /srv/project/made || { cat /srv/home/log && exit 1; }
    done
}

say "The system's unit"
inhouse service install --account nobody --folder /srv/project --model "$MODEL"
try_unit /etc/systemd/system /var/lib/inhouse systemctl
printf '[sandbox]\ntier = "bubblewrap"\n' >/var/lib/inhouse/permissions.toml
for option in RestrictNamespaces=yes SystemCallFilter=~@mount ProcSubset=pid; do
    change "$option\n$command true" && systemctl daemon-reload && systemctl reset-failed
    systemctl start inhouse 2>/dev/null && echo "It starts even with $option, so this trial shows nothing." && exit 1
    echo "With $option it does not start."
done
# The kernel allows a new /proc only where a whole one is mounted, and this systemd may leave a second one out of sight.
change "$command true\nExecStart=sh -c '! grep \" /proc/\" /proc/self/mountinfo'" && systemctl daemon-reload && systemctl reset-failed
systemctl start inhouse
echo "Nothing covers a part of the unit's /proc."

say "A user's unit"
mkdir -p /run/units/user && cp /run/units/basic.target /run/units/user
echo '[Unit]' >/run/units/user/default.target
printf '[Service]\nType=notify\nUser=nobody\nDelegate=yes\nExecStart=/lib/systemd/systemd --user\nEnvironment=%s\n' \
    'HOME=/srv/home XDG_RUNTIME_DIR=/run/user/nobody SYSTEMD_UNIT_PATH=/run/units/user:/srv/home/.config/systemd/user' >/run/units/own.service
systemctl daemon-reload && systemctl start own
as_nobody inhouse service install --folder /srv/project --model "$MODEL"
try_unit /srv/home/.config/systemd/user /srv/home/.config/inhouse as_nobody systemctl --user
echo 'All is well.'
