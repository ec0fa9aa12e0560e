# shellcheck shell=bash
# Debian packages that are unpacked and never installed. Source this file, then:
#
#   unpack_packages [--suite SUITE] ARCHITECTURE DIRECTORY COMMAND...
#
# COMMAND prints their names, and may ask apt-cache. They come from the host's sources, or from
# SUITE on the host's Debian mirror. apt gets lists of its own, so the host's apt and dpkg never
# hear of the architecture or the suite. Does nothing if DIRECTORY, an absolute path, exists.
unpack_packages() (
    local suite=
    if [[ $1 == --suite ]]; then
        suite=$2
        shift 2
    fi
    local architecture=$1 directory=$2 download=$2.download names packages package
    shift 2
    [[ ! -d $directory ]] || return 0

    rm -rf "$download"
    mkdir -p "$download"/{lists/partial,unpacked}
    cd "$download" || return
    cat >apt.conf <<TEXT
APT::Architecture "$architecture";
APT::Architectures "$architecture";
APT::Sandbox::User "$(id -un)";
Dir::Cache "$download";
Dir::State "$download";
Dir::State::status "/dev/null";
TEXT
    if [[ $suite ]]; then
        source_line_for "$suite" >sources.list
        cat >>apt.conf <<TEXT
Dir::Etc::SourceList "$download/sources.list";
Dir::Etc::SourceParts "/dev/null";
TEXT
    fi
    export APT_CONFIG=$download/apt.conf
    apt-get update -qq || true # one unreachable source need not stop the rest
    names=$("$@")
    read -ra packages <<<"$names"
    apt-get download -qq "${packages[@]}"
    for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
    mv unpacked "$directory"
    rm -r "$download"
)

# Prints the line of sources.list for a suite on the Debian mirror that the host uses.
source_line_for() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    if [[ -z $mirror ]]; then
        echo "apt knows no Debian mirror to take $1 from. On Debian, run apt-get update." >&2
        return 1
    fi
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main"
}
