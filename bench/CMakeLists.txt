pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

# A folder for each command (measure/ is `run`), above workloads/, which is above common/.
file(GLOB sources CONFIGURE_DEPENDS
    common/*.c workloads/*.c workloads/matrix/*.c
    compare/*.c measure/*.c serve/*.c soak/*.c)
file(GLOB internal_sources CONFIGURE_DEPENDS common/plan.c topology/*.c tune/*.c)
list(REMOVE_ITEM sources ${internal_sources})

# What calls only the public API, and so links with either library.
add_library(bench_objects OBJECT ${sources} ${PROJECT_SOURCE_DIR}/examples/common/options.c)
target_include_directories(bench_objects PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(bench_objects PUBLIC BENCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(bench_objects PUBLIC
    PkgConfig::jansson PkgConfig::belay_deps Threads::Threads m)

add_executable(belay-bench main.c ${internal_sources})
target_link_libraries(belay-bench PRIVATE bench_objects belay::belay)

add_executable(belay-bench-shared main.c)
target_compile_definitions(belay-bench-shared PRIVATE BENCH_SHARED)
target_link_libraries(belay-bench-shared PRIVATE bench_objects belay::shared)

install(TARGETS belay-bench)
install(FILES belay-bench.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
