# belay_check(TARGET)
#
# Runs belay-check on the C sources of an executable or a library, with the flags that they are
# compiled with, whenever it is about to be linked. An error fails the build. Call it in the
# directory that creates the target.
function(belay_check target)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS ON)
    add_custom_command(TARGET ${target} PRE_LINK
        COMMAND belay::check -p ${CMAKE_BINARY_DIR}
            "$<FILTER:$<TARGET_PROPERTY:${target},SOURCES>,INCLUDE,[.]c$>"
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
        COMMENT "Checking the tasks of ${target}"
        COMMAND_EXPAND_LISTS VERBATIM)
endfunction()
