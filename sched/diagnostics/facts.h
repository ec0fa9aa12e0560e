/*
 * A task described as a series of *facts*. They point only to constant data, so they outlive it.
 *
 * The rest of this folder, from collecting to writing:
 *
 *   sample    reads a task that is running on another thread, and reports long turns
 *   snapshot  the facts of every task, with identical tasks *folded* into one
 *   stats     counts steals and cancels, and times the cancels
 *   trace     a *hit* for each task that a cancel reaches, kept in each worker's ring
 *   print, json                       the two formats
 *   dump, cancels, metrics, timeline  one belay_dump_*() each
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_FACTS_H
#define BELAY_SCHED_DIAGNOSTICS_FACTS_H

#include "sched/state/task.h"

/* The first few are the kinds of scope. */
enum belay__fact_kind {
    BELAY__FACT_WHILE_CONNECTED = BELAY__HANDLE + 1,
    BELAY__FACT_TASK,
    BELAY__FACT_FRAME,
    BELAY__FACT_DEFER,
    BELAY__FACT_WAIT,
    BELAY__FACT_HOLD,
};

struct belay__fact {
    uint8_t kind;
    uint8_t state;   /* a task's; every queued state is recorded as BELAY__WOKEN */
    bool dropped;    /* a scope's, like `reason` */
    uint16_t worker; /* a running task's */
    belay_reason reason;
    const char *name;       /* for a scope, of the task that cancelled it; may be NULL */
    const belay_site *site; /* likewise */

    /* Tasks that differ only in the rest count as identical. */
    int64_t due_ns;       /* of a scope or a sleep; 0 if there is none */
    int64_t requested_ns; /* of a scope's cancel, like the next */
    int64_t noticed_ns;
    const void *object; /* what is waited for or held; a frame's type; a group; or NULL */
};

static inline bool belay__fact_is_scope(const struct belay__fact *fact)
{
    return fact->kind < BELAY__FACT_TASK;
}

static inline bool belay__fact_shows_object(const struct belay__fact *fact)
{
    return fact->object && (fact->kind == BELAY__FACT_WAIT || fact->kind == BELAY__FACT_HOLD);
}

/* Names in dumps: of each kind, and of a wait for a group's children. */
extern const char *const belay__fact_kinds[];
extern const char belay__join_name[];

/* Returns the name of a task's state, or NULL for any other kind of fact. */
const char *belay__fact_state(const struct belay__fact *fact);

/*
 * Passes a task's facts to `visit` until that returns false. They run from the inside out: its
 * holds and its wait; each frame after its scopes and defers; and last the task itself. The caller
 * is the task, or holds the lock of `home`.
 */
void belay__describe(struct belay__worker *home, struct belay__tcb *task,
                     bool (*visit)(void *context, const struct belay__fact *fact), void *context);

/* The scope must not close meanwhile. */
struct belay__fact belay__fact_of_scope(struct belay__scope *scope);

/* For comparison functions: -1, 0 or 1. Chain them with `?:`. */
#define BELAY__ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define BELAY__ORDER_POINTERS(a, b) BELAY__ORDER((uintptr_t)(a), (uintptr_t)(b))

#endif
