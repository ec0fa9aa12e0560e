# The target `reference`: the API reference, from the public headers, in BUILD/reference/.

add_custom_target(reference
    COMMAND ${CMAKE_COMMAND} -E env BELAY_VERSION=${PROJECT_VERSION} BELAY_BUILD=${PROJECT_BINARY_DIR}
        doxygen cmake/Doxyfile
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    VERBATIM)
