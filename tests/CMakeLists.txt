# Tests are found by name:
#
#   DIR/test_NAME.c     the Check program test_DIR_NAME, run as DIR/NAME:io_uring and DIR/NAME:epoll
#                       (the few that start no runtime, once as DIR/NAME)
#   DIR/test_NAME.sh    run as DIR/NAME, with the build directory as its argument
#   DIR/CMakeLists.txt  takes charge of DIR instead
#
# A test that exits with 77 is shown as skipped.

pkg_check_modules(check IMPORTED_TARGET check)
if(NOT check_FOUND)
    message(STATUS "The tests are left out: they need Check, which tests/run installs")
    return()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC belay::belay PkgConfig::belay_deps PkgConfig::check)

# belay_add_test(NAME COMMAND...)
function(belay_add_test name)
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

function(belay_add_test_program name source)
    string(MAKE_C_IDENTIFIER test_${name} program)
    add_executable(${program} ${source})
    target_link_libraries(${program} PRIVATE test_support)
    if(name MATCHES "^timer/|/(ck|plan|quota|settings|address|run_queue)$")
        belay_add_test(${name} ${program})
        return()
    endif()
    foreach(driver io_uring epoll)
        belay_add_test(${name}:${driver} ${program})
        set_tests_properties(${name}:${driver} PROPERTIES ENVIRONMENT BELAY_DRIVER=${driver})
    endforeach()
endfunction()

function(belay_find_tests directory)
    file(GLOB entries CONFIGURE_DEPENDS ${directory}/*)
    foreach(entry ${entries})
        file(RELATIVE_PATH path ${CMAKE_CURRENT_SOURCE_DIR} ${entry})
        if(path STREQUAL package)
            continue() # package/run builds these against an installed belay
        elseif(EXISTS ${entry}/CMakeLists.txt)
            add_subdirectory(${path})
        elseif(IS_DIRECTORY ${entry})
            belay_find_tests(${entry})
        elseif(path MATCHES "^(.*/)?test_([^/]+)\\.c$")
            belay_add_test_program(${CMAKE_MATCH_1}${CMAKE_MATCH_2} ${entry})
        elseif(path MATCHES "^(.*/)?test_([^/]+)\\.sh$")
            belay_add_test(${CMAKE_MATCH_1}${CMAKE_MATCH_2} ${entry} ${PROJECT_BINARY_DIR})
        endif()
    endforeach()
endfunction()

belay_find_tests(${CMAKE_CURRENT_SOURCE_DIR})
