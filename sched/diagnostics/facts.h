/*
 * Describing a task as a series of *facts*. They point only to constant data, so they stay true
 * to tell after the task has gone.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_FACTS_H
#define BELAY_SCHED_DIAGNOSTICS_FACTS_H

#include "sched/state/task.h"

/* The first few are the kinds of scope. */
enum belay__fact_kind {
    BELAY__FACT_TASK = BELAY__HANDLE + 1,
    BELAY__FACT_FRAME,
    BELAY__FACT_DEFER,
    BELAY__FACT_WAIT,
    BELAY__FACT_HOLD,
};

struct belay__fact {
    uint8_t kind;
    uint8_t state;   /* a task's, with all the lists of a queue as BELAY__WOKEN */
    bool dropped;    /* a scope's, like `reason` */
    uint16_t worker; /* a running task's */
    belay_reason reason;
    const char *name;       /* for a scope, of the task that cancelled it; may be NULL */
    const belay_site *site; /* likewise */

    /* Tasks that differ only in the rest count as identical. */
    int64_t due_ns;       /* of a scope or a sleep; 0 if there is none */
    int64_t requested_ns; /* of a scope's cancel */
    const void *object;   /* what is waited for or held; a frame's type; a group; or NULL */
};

static inline bool belay__fact_is_scope(const struct belay__fact *fact)
{
    return fact->kind < BELAY__FACT_TASK;
}

/* The name of a wait for a group's children. */
extern const char belay__join_name[];

/* Receives the facts of a task. `note` gives false when it has had enough. */
struct belay__listener {
    bool (*note)(struct belay__listener *listener, const struct belay__fact *fact);
};

/*
 * Tells a task from the inside out: its holds and its wait; each frame after its scopes and defers;
 * and last the task itself. The caller is the task, or holds the lock of `home`.
 */
void belay__describe(struct belay__worker *home, struct belay__tcb *task,
                     struct belay__listener *listener);

/* The scope must not close meanwhile. */
struct belay__fact belay__fact_of_scope(struct belay__scope *scope);

/* Orders facts by all that tells tasks apart. */
int belay__facts_compare(const struct belay__fact *a, const struct belay__fact *b);

/* For comparison functions: -1, 0 or 1. */
#define BELAY__ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
