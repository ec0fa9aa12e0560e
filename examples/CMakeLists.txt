# belay_add_example(NAME [LIBRARY...]) builds NAME.c.
function(belay_add_example name)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE belay::belay ${ARGN})
endfunction()

belay_add_example(callback_op Threads::Threads)

# Built from its sources, llhttp 8 checks the CRLFs of a chunked body only if it is told to.
get_target_property(llhttp_is_packaged llhttp IMPORTED)
if(NOT llhttp_is_packaged)
    target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
endif()

file(GLOB common_sources CONFIGURE_DEPENDS common/*.c)
add_library(examples_common STATIC ${common_sources})
target_link_libraries(examples_common PUBLIC belay::belay llhttp)

belay_add_example(echo_server examples_common)
belay_add_example(http_server examples_common)

add_library(examples_proxy STATIC proxy/backend.c proxy/forward.c proxy/round_trip.c)
target_link_libraries(examples_proxy PUBLIC examples_common)
belay_add_example(hedge_proxy examples_proxy)

pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
add_library(examples_kv STATIC kv/blob.c kv/commands.c kv/pubsub.c kv/resp.c kv/store.c)
target_link_libraries(examples_kv PUBLIC examples_common PkgConfig::hiredis Threads::Threads)
belay_add_example(kv_server examples_kv)
