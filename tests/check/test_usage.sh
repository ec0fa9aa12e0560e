#!/usr/bin/env bash
# belay-check's command line, and its use from an installed tree that has been moved.
set -euo pipefail
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
mkdir -p "$scratch/my project/headers"
cd "$scratch/my project"

echo '#define FOUND 1' >headers/found.h
cat >task.c <<'C'
#include <belay.h>
#include <stdatomic.h>
#include <stdio.h>
#ifdef HEADER
#include "found.h"
#endif
struct task { int n; };
BELAY_TASK(task)
{
    BELAY_BEGIN;
    char line[8] = "kept";
#ifdef LOSE
    BELAY_AWAIT(belay_yield());
#endif
    puts(line);
    BELAY_END;
}
C
lost="task.c:15:10: error: C local 'line' is used after an await"

expect 0 '^usage: belay-check' "$checker" --help
expect 0 '^belay-check [0-9]+\.[0-9]+\.[0-9]+$' "$checker" --version
expect 2 'no file to check' "$checker"
expect 2 'flags go after --' "$checker" -DLOSE task.c
expect 2 'is a directory' "$checker" headers
expect 2 'cannot read headers/compile_commands.json' "$checker" -p headers
expect 2 "'found.h' file not found.*was not checked" "$checker" task.c -- -DHEADER
expect 2 "absent.c: No such file.*$lost" "$checker" absent.c task.c -- -DLOSE
expect 0 '' "$checker" task.c -- -DHEADER -I headers -Werror -Wlogical-op -fipa-pta
expect 1 "^$lost.*task.c:13:5: note: its value is lost here" "$checker" task.c -- -DLOSE

mkdir database
cat >database/compile_commands.json <<JSON
[{"directory": "$PWD", "file": "task.c",
  "command": "gcc -DHEADER -DLOSE -Iheaders -MD -MF task.d -o task.o -c task.c"},
 {"directory": "$PWD", "file": "other.cpp", "command": "g++ -c other.cpp"}]
JSON
expect 1 "$lost" "$checker" -p database
expect 1 "$lost" "$checker" task.c -p database
expect 0 '' "$checker" -p database -- -ULOSE
(cd database && expect 0 '' "$checker" -p . ../task.c ../task.c -- -ULOSE)
cp task.c unlisted.c
expect 1 "${lost/task/unlisted}" "$checker" -p database unlisted.c
[[ ! -e task.d && ! -e task.o ]] || fail "belay-check wrote the compiler's output" "$(ls)"

cmake --install "$build" --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$scratch/moved"
expect 1 "$lost" "$scratch/moved/bin/belay-check" task.c -- -DLOSE
[[ -f $scratch/moved/share/man/man1/belay-check.1 ]] || fail "the man page is not installed"

cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(user C)
find_package(belay REQUIRED)
foreach(target right wrong)
    add_library(${target} ${target}.c headers/found.h)
    target_link_libraries(${target} PRIVATE belay::belay)
    belay_check(${target})
endforeach()
target_compile_definitions(wrong PRIVATE LOSE)
CMAKE
cp task.c right.c
cp task.c wrong.c
expect 0 . cmake -G Ninja -B build -DCMAKE_PREFIX_PATH="$scratch/moved"
expect 0 'belay-check -p' cmake --build build --target right --verbose
expect 1 "${lost/task/wrong}" cmake --build build --target wrong
finish
