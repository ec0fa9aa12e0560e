# The library: belay::belay (static) and belay::shared, both from one compilation.

# Stops, and says what pkg-config has of each requirement.
function(belay_refuse_dependencies)
    foreach(requirement ${belay_requires})
        string(REGEX MATCH "^[^ ]+" name "${requirement}")
        execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --modversion ${name}
            OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
        if(NOT version)
            set(version none)
        endif()
        string(APPEND report "\n  ${requirement}: found ${version}")
    endforeach()
    message(FATAL_ERROR "A library that belay needs is missing or too old:${report}\n"
        "Install its development package, or build a newer one and add it to PKG_CONFIG_PATH.")
endfunction()

set(belay_requires "ck >= 0.7" "hwloc >= 2.5" "liburing >= 2.3")
string(REPLACE " " "" belay_modules "${belay_requires}")
pkg_check_modules(belay_deps IMPORTED_TARGET GLOBAL ${belay_modules})
if(NOT belay_deps_FOUND)
    belay_refuse_dependencies()
endif()

file(GLOB_RECURSE belay_sources CONFIGURE_DEPENDS timer/*.c sched/*.c io/*.c)

add_library(belay_objects OBJECT ${belay_sources})
target_include_directories(belay_objects PRIVATE ${PROJECT_SOURCE_DIR} include)
target_link_libraries(belay_objects PRIVATE PkgConfig::belay_deps Threads::Threads)
set_target_properties(belay_objects PROPERTIES
    C_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON)
# With these two, position-independent code is as fast as any other once it is linked statically.
target_compile_options(belay_objects PRIVATE -ftls-model=initial-exec -fno-semantic-interposition)

# Optimises the objects together into one object of ordinary machine code. The hot paths get
# inlined across files, and a program that links the result needs neither LTO nor our compiler.
function(belay_merge_objects merged)
    target_compile_options(belay_objects PRIVATE -flto)
    string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
    separate_arguments(flags UNIX_COMMAND "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${type}}")
    if(CMAKE_C_COMPILER_ID STREQUAL GNU)
        list(APPEND flags -flinker-output=nolto-rel -flto-partition=one)
    else()
        list(APPEND flags -Qunused-arguments -fno-sanitize=all)
    endif()
    add_custom_command(OUTPUT ${merged}
        COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -fPIC
            "$<TARGET_PROPERTY:belay_objects,COMPILE_OPTIONS>" ${flags}
            "$<TARGET_OBJECTS:belay_objects>" -o ${merged}
        DEPENDS belay_objects "$<TARGET_OBJECTS:belay_objects>"
        COMMENT "Optimising belay across its files"
        COMMAND_EXPAND_LISTS VERBATIM)
    # One owner for the command, or a parallel make would run it once for each library.
    add_custom_target(belay_merged DEPENDS ${merged})
endfunction()

set(belay_can_merge OFF)
if(BELAY_LTO AND CMAKE_BUILD_TYPE MATCHES "Rel" AND NOT CMAKE_CROSSCOMPILING)
    include(CheckLinkerFlag)
    check_linker_flag(C -flto BELAY_LINKER_HAS_LTO)
    set(belay_can_merge ${BELAY_LINKER_HAS_LTO})
endif()

if(belay_can_merge)
    set(belay_code ${PROJECT_BINARY_DIR}/belay.o)
    belay_merge_objects(${belay_code})
else()
    set(belay_code $<TARGET_OBJECTS:belay_objects>)
endif()

add_library(belay STATIC ${belay_code})
add_library(belay_shared SHARED ${belay_code})
add_library(belay::belay ALIAS belay)
add_library(belay::shared ALIAS belay_shared)

foreach(library belay belay_shared)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE PkgConfig::belay_deps Threads::Threads)
    # Keeps the checks of the task macros on, though a debug build may be optimised.
    target_compile_definitions(${library} INTERFACE $<$<CONFIG:Debug>:BELAY_DEBUG>)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME belay LINKER_LANGUAGE C)
    if(belay_can_merge)
        add_dependencies(${library} belay_merged)
    endif()
endforeach()

set(belay_abi 1) # the soname; docs/embedding.md says when it changes
set(belay_version_script ${PROJECT_SOURCE_DIR}/cmake/belay.map)
target_link_options(belay_shared PRIVATE LINKER:--version-script=${belay_version_script})
set_target_properties(belay_shared PROPERTIES
    EXPORT_NAME shared
    VERSION ${belay_abi}.${PROJECT_VERSION}
    SOVERSION ${belay_abi}
    LINK_DEPENDS ${belay_version_script}
    EXCLUDE_FROM_ALL $<NOT:$<BOOL:${BELAY_INSTALL}>>)
