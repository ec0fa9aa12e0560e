pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${sources})
    string(REGEX REPLACE ".*/test_([^/]+)\\.c$" "\\1" name ${source})
    belay_add_test_program(explain/${name} ${source})
    target_link_libraries(test_explain_${name} PRIVATE PkgConfig::jansson)
endforeach()
