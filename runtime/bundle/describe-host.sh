#!/bin/sh
# Describes this machine for: inhouse bundle create FILE --for host.json
# Run it as: sh describe-host.sh > host.json
# It changes nothing, and prints no name, address or serial number.
export LC_ALL=C
plain() { tr -cd ' -~' | tr -d '"\\'; }
program() { command -v "$1" 2>/dev/null || { [ -x "$2/$1" ] && echo "$2/$1"; }; }
gpus=
gpu() { gpus="$gpus${gpus:+, }{\"kind\": \"$1\", \"name\": \"$2\", \"memory\": $3, \"memory_free\": $3$4}"; }

if [ "$(uname -s)" = Darwin ]; then
    cpu=$(sysctl -n machdep.cpu.brand_string | plain) flags= ram=$(sysctl -n hw.memsize)
    gpu metal "$cpu" $((ram * 2 / 3)) ', "shares_ram": true, "integrated": true'
else
    cpu=$(sed -n 's/^model name[^:]*: //p' /proc/cpuinfo | head -n 1 | plain)
    flags=$(sed -nE 's/^(flags|Features)[^:]*: //p' /proc/cpuinfo | head -n 1 | tr ' ' '\n' | sort |
        sed -nE 's/^(sse4_2|avx.*|fma|f16c|bmi2|amx.*|asimd(dp|hp)?|i8mm|bf16|sve2?|sme2?)$/"\1"/p' | paste -sd, -)
    ram=$(($(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo) * 1024))
fi

cards=$(nvidia-smi --query-gpu=memory.total,compute_cap,driver_version,name --format=csv,noheader,nounits 2>/dev/null) ||
    cards=
while IFS=', ' read -r mib capability driver name; do
    case $capability in [0-9]*.[0-9]*) ;; *) continue ;; esac
    more=", \"compute_capability\": [${capability%.*}, ${capability#*.}], \"driver\": \"$driver\""
    case $mib in
    *[!0-9]*) gpu cuda "$(echo "$name" | plain)" "$ram" "$more, \"shares_ram\": true, \"integrated\": true" ;;
    *) gpu cuda "$(echo "$name" | plain)" $((mib * 1048576)) "$more" ;;
    esac
done <<CARDS
$cards
CARDS

for node in /sys/class/kfd/kfd/topology/nodes/*/properties; do
    version=$(sed -n 's/^gfx_target_version //p' "$node" 2>/dev/null)
    [ "${version:-0}" -gt 0 ] || continue
    device=/sys/class/drm/renderD$(sed -n 's/^drm_render_minor //p' "$node")/device
    name=$(printf 'AMD gfx%d%x%x' $((version / 10000)) $((version / 100 % 100)) $((version % 100)))
    vram=$(cat "$device/mem_info_vram_total") && gtt=$(cat "$device/mem_info_gtt_total") || continue
    if [ ! -e "$device/mem_info_vram_vendor" ] && [ "$gtt" -gt $((4 * vram)) ]; then
        gpu rocm "$name" "$gtt" ', "shares_ram": true, "integrated": true'
    else
        gpu rocm "$name" "$vram" ''
    fi
done

nvcc=$(program nvcc /usr/local/cuda/bin)
case $(uname -r) in *[Mm]icrosoft*) wsl=true ;; *) wsl=false ;; esac
cat <<JSON
{"format": 1, "host": {
  "system": "$(uname -s)", "machine": "$(uname -m)", "wsl": $wsl,
  "glibc": [$(getconf GNU_LIBC_VERSION 2>/dev/null | sed -n 's/^glibc \([0-9]*\)\.\([0-9]*\).*/\1, \2/p')],
  "cpu": {"name": "${cpu:-$(uname -m)}", "instruction_sets": [$flags]}, "cores": $(getconf _NPROCESSORS_ONLN),
  "ram": $ram, "ram_free": $ram, "limits": {},
  "gpus": [$gpus],
  "nvcc": "$(echo "$nvcc" | plain)", "hipconfig": "$(program hipconfig /opt/rocm/bin | plain)",
  "nvcc_release": [$([ -z "$gpus" ] || "${nvcc:-:}" --version | sed -n 's/.*release \([0-9]*\)\.\([0-9]*\).*/\1, \2/p')]
}}
JSON
