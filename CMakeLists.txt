cmake_minimum_required(VERSION 3.25)

file(STRINGS include/belay/base.h belay_version REGEX "^#define BELAY_VERSION_")
list(TRANSFORM belay_version REPLACE "^#define [A-Z_]+ ([0-9]+).*" "\\1")
list(JOIN belay_version . belay_version)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/belay/base.h)

project(belay VERSION ${belay_version} LANGUAGES C
    DESCRIPTION "Tasks for Linux servers that cancel in microseconds and lose nothing")

include(CMakeDependentOption)

option(BELAY_BUILD_PROGRAMS "Build belay-bench, belay-check and the examples" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(BELAY_BUILD_TESTS "Build the tests" ON BELAY_BUILD_PROGRAMS OFF)
option(BELAY_INSTALL "Generate install rules" ${PROJECT_IS_TOP_LEVEL})
option(BELAY_LTO "Inline across the library's files in optimised builds" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
endif()

# These hold for this directory and those below it, so a project that embeds belay keeps its own.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wundef -Wvla -Wformat-security
    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(cmake/library.cmake)

if(BELAY_INSTALL)
    include(cmake/install.cmake)
endif()

if(BELAY_BUILD_PROGRAMS)
    include(cmake/llhttp.cmake)
    add_subdirectory(bench)
    add_subdirectory(examples)
    add_subdirectory(tools/check)
endif()

if(BELAY_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL)
    include(cmake/deb.cmake)
    include(cmake/reference.cmake)
endif()
