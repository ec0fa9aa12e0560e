/* Prints the dump of a scene, and dies in a task, for test_core.sh. */
#include <stdlib.h>
#include <string.h>

#include "tests/sched/diagnostics/scene.h"

struct crash {
    char unused;
};

/* Whether all the scene's tasks have started, and have stopped moving. */
static bool is_still(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (belay_dump_tasks(belay_runtime_current(), out, BELAY_TEXT) != 0)
        exit(EXIT_FAILURE);
    fclose(out);
    bool still = strstr(text, "tasks: 105\n") && strstr(text, "100 x task sleeper, waiting") &&
                 strstr(text, "task scene, waiting") && strstr(text, "task contender, waiting") &&
                 strstr(text, "task quitter, waiting") && strstr(text, "task stubborn, waiting");
    if (still)
        fputs(text, stdout);
    free(text);
    return still;
}

BELAY_STATIC_TASK(crash)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_runtime_spawn(belay_runtime_current(), scene));
    do
        BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    while (!is_still());
    fflush(stdout);
    abort();
    BELAY_END;
}

int main(void)
{
    belay_config config = {.workers = 3, .stall_ns = BELAY_OFF};

    return belay_run(&config, crash);
}
