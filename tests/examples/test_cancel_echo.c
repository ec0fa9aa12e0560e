#include "scene.h"

#include "examples/echo_server.c" // NOLINT(bugprone-suspicious-include)

TEST(a_client_that_hangs_up)
{
    scene_play(&(struct scene){.steps = STEPS({.says = "one "}, {1, "two", scene_hang_up}),
                               .hears = "one two"},
               NULL);
}

TEST(an_idle_client_in_a_drain)
{
    scene_play(
        &(struct scene){.steps = STEPS({.says = "one"}, {1, .does = scene_drain}), .hears = "one"},
        NULL);
}

TEST(bytes_that_come_with_the_drain)
{
    scene_play(&(struct scene){.steps = STEPS({.says = "one "}, {1, "two", scene_drain}),
                               .hears = "one two"},
               NULL);
}
