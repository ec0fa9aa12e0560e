foreach(compiler gcc clang)
    belay_add_test(traps/${compiler} ${CMAKE_CURRENT_SOURCE_DIR}/traps.sh ${compiler})
endforeach()
