#include "sched/scope/tree.h"

#include "sched/base/list.h"

BELAY__NOINLINE static void inherit(struct belay__scope *scope, const struct belay__scope *parent,
                                    uint64_t state)
{
    if (state & BELAY__DROPPED)
        belay__relaxed_set(scope->origin.dropped, belay__relaxed(parent->origin.dropped));
    else if (scope->kind == BELAY__SHIELD && state & BELAY__CANCELLED)
        state = (state & BELAY__PROBED) | BELAY__CLEANING;
    if (state & BELAY__CANCELLED) {
        state |= BELAY__INHERITED;
        belay__origin_copy(&scope->origin, &parent->origin);
    }
    atomic_init(&scope->state, state & ~(uint64_t)(BELAY__WALKING | BELAY__ASKED));
}

/*
 * A canceller sets the parent's flag and then takes this worker's lock. So either the flag is seen
 * here, or the canceller finds the new scope.
 */
void belay__scope_link(struct belay__tcb *task, struct belay__scope *scope,
                       struct belay__scope *parent)
{
    uint64_t state = belay__scope_state(parent);

    belay__assert_locked(task->shard->worker);
    scope->parent = parent;
    scope->owner = task;
    scope->frame = task->frame;
    if (BELAY__UNLIKELY(state & (BELAY__CANCELLED | BELAY__CLEANING | BELAY__PROBED)))
        inherit(scope, parent, state);
    belay__list_push(belay__scopes_inside(task, parent), &scope->sibling);
    task->shard->nested = true;
}

BELAY__COLD void belay__scope_await_walker(struct belay__scope *scope)
{
    belay__assert_no_worker_locked();
    for (unsigned rounds = 0; belay__scope_state(scope) & BELAY__WALKING;)
        belay__spin_relax(&rounds);
}

void belay__scope_unlink(struct belay__worker *worker, struct belay__scope *scope)
{
    belay__assert_locked(worker);
    /* Nothing is left below a closing scope, so its walker is about to finish. */
    while (BELAY__UNLIKELY(belay__scope_state(scope) & BELAY__WALKING)) {
        belay__lock_leave(&worker->lock);
        belay__scope_await_walker(scope);
        belay__lock_enter(&worker->lock);
    }
    belay__list_unlink(belay__scopes_inside(scope->owner, scope->parent), &scope->sibling);
}

const char *belay_cause_name(belay_cause cause)
{
    static const char *const names[] = {
        [BELAY_NOT_CANCELLED] = "not cancelled",
        [BELAY_BY_CALLER] = "caller",
        [BELAY_BY_DEADLINE] = "deadline",
        [BELAY_BY_FAILURE] = "failure",
        [BELAY_BY_WINNER] = "winner",
        [BELAY_BY_PARENT_EXIT] = "parent exit",
        [BELAY_BY_SHUTDOWN] = "shutdown",
        [BELAY_BY_HANGUP] = "hang-up",
    };

    return (size_t)cause < sizeof names / sizeof *names ? names[cause] : "unknown";
}
