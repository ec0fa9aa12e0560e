# The target `llhttp`. Debian 12 has no library package for it, only the C sources in node-llhttp.

pkg_check_modules(libllhttp QUIET IMPORTED_TARGET libllhttp)
if(libllhttp_FOUND)
    add_library(llhttp ALIAS PkgConfig::libllhttp)
    return()
endif()

find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp)
find_path(LLHTTP_INCLUDE_DIR llhttp.h PATHS /usr/share/include/llhttp)
if(NOT LLHTTP_SOURCE_DIR OR NOT LLHTTP_INCLUDE_DIR)
    message(FATAL_ERROR "The examples need llhttp: libllhttp-dev, or node-llhttp on Debian 12. "
        "To build only the library, configure with -DBELAY_BUILD_PROGRAMS=OFF.")
endif()

add_library(llhttp STATIC EXCLUDE_FROM_ALL
    ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c ${LLHTTP_SOURCE_DIR}/llhttp.c)
target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR})
target_compile_options(llhttp PRIVATE -w)
