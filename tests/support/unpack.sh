# shellcheck shell=bash
# Debian packages that are unpacked and never installed. Source this file, then:
#
#   unpack_packages ARCHITECTURE DIRECTORY COMMAND...
#
# COMMAND prints their names, and may ask apt-cache. apt gets lists of its own, so the host's apt
# and dpkg never hear of the architecture. Does nothing if DIRECTORY, an absolute path, exists.
unpack_packages() (
    local architecture=$1 directory=$2 download=$2.download names packages package
    shift 2
    [[ ! -d $directory ]] || return 0

    rm -rf "$download"
    mkdir -p "$download"/{lists/partial,unpacked}
    cd "$download" || return
    export APT_CONFIG=$download/apt.conf
    cat >"$APT_CONFIG" <<TEXT
APT::Architecture "$architecture";
APT::Architectures "$architecture";
APT::Sandbox::User "$(id -un)";
Dir::Cache "$download";
Dir::State "$download";
Dir::State::status "/dev/null";
TEXT
    apt-get update -qq || true # one unreachable source need not stop the rest
    names=$("$@")
    read -ra packages <<<"$names"
    apt-get download -qq "${packages[@]}"
    for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
    mv unpacked "$directory"
    rm -r "$download"
)
