# shellcheck shell=bash
# Debian packages that are unpacked and never installed. Source this file, then:
#
#   unpack_packages [--suite SUITE] ARCHITECTURE DIRECTORY COMMAND...
#   unpack_sources SUITE DIRECTORY PACKAGE...
#
# COMMAND prints the packages' names, and may ask apt-cache. They come from the host's sources, or
# from SUITE on the host's Debian mirror. Both do nothing if DIRECTORY, an absolute path, exists.

unpack_packages() (
    local source=
    if [[ $1 == --suite ]]; then
        source="deb $2"
        shift 2
    fi
    local architecture=$1 directory=$2 names packages package
    shift 2
    [[ ! -d $directory ]] || return 0

    begin_download "$directory" "$architecture" "$source"
    names=$("$@")
    read -ra packages <<<"$names"
    apt-get download -qq "${packages[@]}"
    for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
    finish_download "$directory"
)

# Puts each package's upstream source, without Debian's patches, in DIRECTORY/PACKAGE.
unpack_sources() (
    local suite=$1 directory=$2 package
    shift 2
    [[ ! -d $directory ]] || return 0

    begin_download "$directory" "$(dpkg --print-architecture)" "deb-src $suite"
    apt-get source -qq --download-only "$@" >/dev/null
    rm -f -- *.asc
    for package; do
        mkdir "unpacked/$package"
        tar --extract --file "$package"_*.orig.tar.* --strip-components=1 -C "unpacked/$package"
    done
    finish_download "$directory"
)

# begin_download DIRECTORY ARCHITECTURE ["TYPE SUITE"]
# Enters a scratch directory where apt has lists of its own, so that the host's apt and dpkg never
# hear of the architecture or the suite.
begin_download() {
    local download=$1.download architecture=$2 source=$3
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
    if [[ $source ]]; then
        source_line "${source% *}" "${source#* }" >sources.list
        cat >>apt.conf <<TEXT
Dir::Etc::SourceList "$download/sources.list";
Dir::Etc::SourceParts "/dev/null";
TEXT
    fi
    export APT_CONFIG=$download/apt.conf
    apt-get update -qq || true # one unreachable source need not stop the rest
}

finish_download() {
    mv unpacked "$1"
    rm -r "$1.download"
}

# source_line TYPE SUITE
# Prints the line of sources.list for a suite on the Debian mirror that the host uses.
source_line() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    if [[ -z $mirror ]]; then
        echo "apt knows no Debian mirror to take $2 from. On Debian, run apt-get update." >&2
        return 1
    fi
    echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main"
}
