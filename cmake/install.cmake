# Headers, both libraries, the CMake package and belay.pc. The installed tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/belay)
list(JOIN belay_requires ", " requires)

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES tools/gdb/belay.py DESTINATION ${CMAKE_INSTALL_DATADIR}/belay)
install(TARGETS belay belay_shared EXPORT belay INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT belay NAMESPACE belay:: FILE belay-targets.cmake DESTINATION ${package_dir})

configure_file(cmake/belay-config.cmake.in belay-config.cmake @ONLY)
write_basic_package_version_file(belay-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/belay-config.cmake ${PROJECT_BINARY_DIR}/belay-config-version.cmake
    DESTINATION ${package_dir})

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/belay.pc.in belay.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/belay.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
