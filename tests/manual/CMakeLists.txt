# Builds the programs in the manual: each block of C whose first line is a comment that names it.

function(belay_manual_program page name)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
    add_custom_command(OUTPUT ${source}
        COMMAND sed -n -e "\\|^/\\* ${name}.c \\*/$|,/^```/{/^```/d;w ${source}" -e "}"
            ${PROJECT_SOURCE_DIR}/${page}
        DEPENDS ${PROJECT_SOURCE_DIR}/${page}
        VERBATIM)
    add_executable(manual_${name} ${source})
    target_link_libraries(manual_${name} PRIVATE belay::belay)
endfunction()

belay_manual_program(README.md echo)
belay_manual_program(docs/tutorial.md hello)
belay_manual_program(docs/tutorial.md deadline)
belay_manual_program(docs/tutorial.md server)

belay_add_test(manual/programs ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh ${CMAKE_CURRENT_BINARY_DIR})
