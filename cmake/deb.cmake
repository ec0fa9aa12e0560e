# `cpack` in the build directory makes one Debian package of all that is installed.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The belay authors")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Stackless C tasks on one worker per core, with io_uring and structured cancellation.")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# What building against belay needs; dpkg-shlibdeps adds what running it needs.
list(TRANSFORM belay_requires REPLACE "^(lib)?([a-z]+) (.*)" "lib\\2-dev (\\3)" OUTPUT_VARIABLE depends)
list(JOIN depends ", " depends)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${depends}, pkg-config")

include(CPack)
