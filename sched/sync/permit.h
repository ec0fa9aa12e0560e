/*
 * A permit is a share of a gate's balance that a task holds, and that the runtime takes back if
 * the task ends with it. Mutexes, read-write locks and semaphores differ only in their demands.
 */
#ifndef BELAY_SCHED_SYNC_PERMIT_H
#define BELAY_SCHED_SYNC_PERMIT_H

#include "sched/sync/gate.h"

/* More than any number of readers. Only a permit that takes this much can poison its gate. */
#define BELAY__EXCLUSIVE (INT64_C(1) << 61)

#define BELAY__DEMAND_EXCLUSIVE ((struct belay__demand){.needs = 0, .takes = BELAY__EXCLUSIVE})

struct belay__permit_kind {
    belay_hold_type hold;
    belay_wait_type wait;
    bool is_lock; /* A task that waits for it while holding it would wait for itself. */
};

#define BELAY__PERMIT_KIND(name, lock)                                               \
    {                                                                                \
        .hold = {name, belay__permit_abandon}, .wait = {name, belay__permit_resume}, \
        .is_lock = (lock)                                                            \
    }

/* Only its task touches it. The hold's object is the gate. */
struct belay__permit {
    belay_hold hold;
    const struct belay__permit_kind *kind;
    int64_t share;
};

void belay__permit_abandon(belay_hold *hold);
int belay__permit_resume(belay_wait *wait, bool cancelled);

belay_op belay__permit_acquire(belay_await *await, belay__gate *gate,
                               const struct belay__permit_kind *kind, struct belay__demand demand);
int belay__permit_try_acquire(belay__gate *gate, const struct belay__permit_kind *kind,
                              struct belay__demand demand);

/* The hold of the running task's newest permit of `gate`, of any kind; or NULL. */
static inline belay_hold *belay__gate_hold(const belay__gate *gate)
{
    static const belay_hold_type any = {.abandon = belay__permit_abandon};

    return belay_hold_find(&any, gate);
}

/* The running task's newest permit of `gate`; or NULL, which is reported as a misuse of `call`. */
struct belay__permit *belay__permit_find(belay__gate *gate, const char *call);

/* Ends the running task's newest permit of `gate` and gives its share back. Gives 0 or -EPERM. */
int belay__permit_release(belay__gate *gate, const char *call);

/* Frees a permit whose hold is not in force. */
void belay__permit_free(struct belay__permit *permit);

/* Returns a share to the line, first poisoning the gate if asked. Takes the gate's lock. */
void belay__gate_give(belay__gate *gate, int64_t share, bool poison);

/* What a new owner is told. An exclusive one answers for the repair. Under the gate's lock. */
static inline int belay__gate_greet(belay__gate *gate, int64_t share)
{
    if (BELAY__LIKELY(!gate->poisoned))
        return 0;
    gate->poisoned = share != BELAY__EXCLUSIVE;
    return BELAY_POISONED;
}

/* Puts a permit in force. That cannot fail in a task that has begun a wait. */
static inline int belay__permit_hold(struct belay__permit *permit, belay__gate *gate)
{
    return belay_hold_begin(&permit->hold, &permit->kind->hold, gate);
}

#endif
