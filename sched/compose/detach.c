/*
 * Tasks that belong to a scope handle, and to no group of the program's.
 */
#include "sched/base/heap.h"
#include "sched/run/group.h"
#include "sched/scope/handle.h"
#include "sched/state/observer.h"

static void forget(struct belay__observer *observer, int status)
{
    (void)status;
    belay_scope_release(observer->scope);
    belay__heap_free(observer);
}

int belay__scope_spawn(belay_scope *scope, void *self)
{
    struct belay__observer *observer = self ? belay__heap_alloc(sizeof *observer) : NULL;

    if (!observer) {
        if (self)
            belay__task_free(belay__this_worker, belay__task_of(self));
        return -ENOMEM;
    }
    observer->scope = belay_scope_retain(scope);
    observer->takes_errors = false;
    observer->ended = forget;

    int error = belay__runtime_spawn_observed(belay__handle_bind(scope), self, observer);
    if (error)
        forget(observer, error);
    return error;
}
