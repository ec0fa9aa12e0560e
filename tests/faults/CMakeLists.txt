pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB scene_sources CONFIGURE_DEPENDS scene*.c)
add_library(test_scenes OBJECT ${scene_sources})
target_link_libraries(test_scenes PUBLIC test_support)
target_link_options(test_scenes INTERFACE LINKER:--wrap=getaddrinfo)

# A simulation has a driver of its own.
add_executable(test_faults_cancel_everywhere test_cancel_everywhere.c)
target_link_libraries(test_faults_cancel_everywhere PRIVATE test_scenes)
belay_add_test(faults/cancel_everywhere test_faults_cancel_everywhere)

foreach(name disturbances shortages)
    belay_add_test_program(faults/${name} test_${name}.c)
    target_link_libraries(test_faults_${name} PRIVATE test_scenes)
endforeach()

target_sources(test_faults_shortages PRIVATE shortage.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS shortage.c)
file(STRINGS shortage.c wrappers REGEX "^WRAP\\(")
list(TRANSFORM wrappers REPLACE "^[^,]*, ([a-z0-9_]+),.*" "LINKER:--wrap=\\1")
target_link_options(test_faults_shortages PRIVATE ${wrappers})

belay_add_test(faults/every_operation ${CMAKE_CURRENT_SOURCE_DIR}/test_every_operation.sh)

add_executable(test_faults_parsers test_parsers.c ${PROJECT_SOURCE_DIR}/bench/tune/figure.c)
target_link_libraries(test_faults_parsers PRIVATE test_support PkgConfig::jansson)
belay_add_test(faults/parsers test_faults_parsers)
