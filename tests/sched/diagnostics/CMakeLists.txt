pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${sources})
    string(REGEX REPLACE ".*/test_([^/]+)\\.c$" "\\1" name ${source})
    belay_add_test_program(sched/diagnostics/${name} ${source})
    target_link_libraries(test_sched_diagnostics_${name} PRIVATE PkgConfig::jansson)
endforeach()

add_executable(diagnostics_crash crash.c)
target_link_libraries(diagnostics_crash PRIVATE belay::belay)
target_include_directories(diagnostics_crash PRIVATE ${PROJECT_SOURCE_DIR})
belay_add_test(sched/diagnostics/core ${CMAKE_CURRENT_SOURCE_DIR}/test_core.sh ${PROJECT_BINARY_DIR})
