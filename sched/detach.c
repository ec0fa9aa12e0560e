/*
 * Tasks that belong to a scope handle, and to no group of the program's.
 */
#include <stdlib.h>

#include "sched/handle.h"
#include "sched/watch.h"
#include "sched/worker.h"

static void forget(struct belay__watch *watch, int status)
{
    (void)status;
    belay_scope_release(watch->scope);
    free(watch);
}

int belay__scope_spawn(belay_scope *scope, void *self)
{
    struct belay__watch *watch = self ? malloc(sizeof *watch) : NULL;

    if (!watch) {
        if (self)
            belay__task_free(belay__this_worker, belay__task_of(self));
        return -ENOMEM;
    }
    watch->scope = belay_scope_retain(scope);
    watch->takes_errors = false;
    watch->ended = forget;

    int error = belay__runtime_spawn_watched(belay__handle_bind(scope), self, watch);
    if (error)
        forget(watch, error);
    return error;
}
