#!/bin/sh
# Makes $1/llama-server: Debian's build of llama.cpp for Vulkan, on Mesa's lavapipe, which is a card made of the CPU.
# Only Debian's unstable suite has a recent one. Its packages are unpacked into $1, and nothing is installed on the host.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial" "$1/apt/sources.list.d"
folder=$(cd "$1" && pwd)
apt=$folder/apt

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | head -n 1)
if [ -z "$mirror" ]; then
    echo "The tests of Vulkan need a Debian host, on which apt-get update has been run." >&2
    exit 3
fi
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >"$apt/sources.list"
: >"$apt/status"

own_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts="$apt/sources.list.d" \
        -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt" \
        -o Dir::Cache::Archives="$apt/archives" -o Debug::NoLocking=true "$@"
}
own_apt update
own_apt install --download-only --no-install-recommends llama.cpp-tools libggml0-backend-vulkan mesa-vulkan-drivers
for package in "$apt"/archives/*.deb; do
    dpkg-deb --extract "$package" "$folder"
done
rm -r "$apt"

# The packages need their own glibc, so its loader starts the server. ggml looks for back ends beside that loader.
libraries=$folder/usr/lib/$(uname -m)-linux-gnu
back_ends=$(dirname "$(find "$libraries" -name libggml-vulkan.so)")
cp "$libraries"/ld-linux-*.so.* "$back_ends/llama-server"
cat >"$folder/llama-server" <<SCRIPT
#!/bin/sh
export VK_DRIVER_FILES="$folder/usr/share/vulkan/icd.d/lvp_icd.json"
export GGML_VK_VISIBLE_DEVICES=0 # Unless it is named, llama.cpp passes over a device that is a CPU.
exec "$back_ends/llama-server" --library-path "$libraries:$libraries/llama" "$folder/usr/bin/llama-server" "\$@"
SCRIPT
chmod +x "$folder/llama-server"
