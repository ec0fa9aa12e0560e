file(GLOB scripts CONFIGURE_DEPENDS test_*.sh)
foreach(script ${scripts})
    string(REGEX REPLACE ".*/test_([^/]+)\\.sh$" "examples/\\1" name ${script})
    foreach(driver io_uring epoll)
        belay_add_test(${name}:${driver} ${script} ${PROJECT_BINARY_DIR})
        set_tests_properties(${name}:${driver} PROPERTIES ENVIRONMENT BELAY_DRIVER=${driver})
    endforeach()
endforeach()

belay_add_test_program(examples/crowds test_crowds.c)
target_compile_definitions(test_examples_crowds PRIVATE EXAMPLES="${PROJECT_BINARY_DIR}/examples")
add_dependencies(test_examples_crowds echo_server http_server kv_server)

# Each of these includes an example's main file, and scene.c takes the place of common/server.c.
# A simulation has only one driver.
add_library(test_scene OBJECT scene.c)
target_link_libraries(test_scene PRIVATE test_support)
foreach(example echo http kv proxy)
    set(program test_examples_cancel_${example})
    add_executable(${program} test_cancel_${example}.c)
    target_link_libraries(${program} PRIVATE test_scene test_support examples_kv examples_proxy)
    belay_add_test(examples/cancel_${example} ${program})
endforeach()
