# belay_add_example(NAME [LIBRARY...]) builds NAME.c.
function(belay_add_example name)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE belay::belay ${ARGN})
endfunction()

belay_add_example(callback_op Threads::Threads)
