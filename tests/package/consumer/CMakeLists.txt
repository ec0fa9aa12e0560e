# A project that uses belay, in the way that -DHOW= chooses.
cmake_minimum_required(VERSION 3.25)
project(consumer C)

if(HOW STREQUAL find_package)
    find_package(belay 0.1 REQUIRED)
    add_executable(server_shared server.c)
    target_link_libraries(server_shared PRIVATE belay::shared)
elseif(HOW STREQUAL add_subdirectory)
    add_subdirectory(${BELAY_FROM} belay)
else()
    include(FetchContent)
    FetchContent_Declare(belay GIT_REPOSITORY ${BELAY_FROM} GIT_TAG origin/HEAD)
    FetchContent_MakeAvailable(belay)
endif()

add_executable(server server.c)
target_link_libraries(server PRIVATE belay::belay)
