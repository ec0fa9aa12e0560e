pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c http/*.c workloads/*.c)

function(belay_add_bench name library linkage)
    add_executable(${name} ${ARGN} ${sources})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_definitions(${name} PRIVATE
        BENCH_VERSION="${PROJECT_VERSION}" BENCH_LIBRARY="${linkage}")
    target_link_libraries(${name} PRIVATE
        ${library} PkgConfig::jansson PkgConfig::belay_deps Threads::Threads m)
endfunction()

belay_add_bench(belay-bench belay::belay static)
belay_add_bench(belay-bench-shared belay::shared shared EXCLUDE_FROM_ALL)

install(TARGETS belay-bench)
install(FILES belay-bench.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
