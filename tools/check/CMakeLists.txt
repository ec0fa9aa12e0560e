# belay-check, wherever libclang is present. Debian keeps each LLVM under a prefix of its own.

file(GLOB llvm_prefixes /usr/lib/llvm-*)
list(SORT llvm_prefixes COMPARE NATURAL ORDER DESCENDING)
find_path(LIBCLANG_INCLUDE_DIR clang-c/Index.h PATHS ${llvm_prefixes} PATH_SUFFIXES include)
find_library(LIBCLANG_LIBRARY clang HINTS ${LIBCLANG_INCLUDE_DIR}/../lib)
get_filename_component(libclang_dir "${LIBCLANG_LIBRARY}" DIRECTORY)
file(GLOB versions ${libclang_dir}/clang/* ${libclang_dir}/../lib/clang/*)
find_path(LIBCLANG_BUILTIN_DIR stddef.h PATHS ${versions} PATH_SUFFIXES include NO_DEFAULT_PATH)

if(NOT LIBCLANG_INCLUDE_DIR OR NOT LIBCLANG_LIBRARY OR NOT LIBCLANG_BUILTIN_DIR)
    message(STATUS "belay-check is left out: it needs libclang (on Debian, libclang-dev)")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(belay-check ${sources})
add_executable(belay::check ALIAS belay-check)
target_include_directories(belay-check SYSTEM PRIVATE ${LIBCLANG_INCLUDE_DIR})
target_link_libraries(belay-check PRIVATE ${LIBCLANG_LIBRARY})
set_target_properties(belay-check PROPERTIES EXPORT_NAME check INSTALL_RPATH_USE_LINK_PATH ON)

# The program finds belay's headers from its own path: by this link, or once installed by this route.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR}/include SYMBOLIC)
set_target_properties(belay-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${CMAKE_CURRENT_BINARY_DIR}>)
file(RELATIVE_PATH route ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
target_compile_definitions(belay-check PRIVATE
    BELAY_VERSION="${PROJECT_VERSION}"
    CLANG_INCLUDE_DIR="${LIBCLANG_BUILTIN_DIR}"
    INSTALLED_INCLUDE_DIR="${route}")

include(belay-check.cmake)

if(BELAY_INSTALL)
    install(TARGETS belay-check EXPORT belay)
    install(FILES belay-check.cmake DESTINATION ${package_dir})
    install(FILES belay-check.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    if(LIBCLANG_BUILTIN_DIR MATCHES "/llvm-([0-9]+)/")
        set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libclang-common-${CMAKE_MATCH_1}-dev PARENT_SCOPE)
    endif()
endif()
