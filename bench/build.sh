# shellcheck shell=bash
# Sourced by the scripts beside it, once they have set $root.

# shellcheck source=../cmake/packages.sh
source "${root:?}/cmake/packages.sh"
build=$root/build-bench

# build_for_bench TARGET...
# The build's messages go to stderr, so that the results stay clean.
build_for_bench() {
    need_packages library programs
    [[ -f $build/build.ninja ]] ||
        cmake -S "$root" -B "$build" --preset release --log-level=WARNING -DBELAY_BUILD_TESTS=OFF \
            -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF >&2
    cmake --build "$build" --target "$@" >&2
}
