/*
 * An open group. The belay_group in the owner's frame is only its handle, which stays small because
 * every frame that has one pays to zero it.
 *
 * A *shard* is the members of one group that are at home on one worker. Spawning and ending touch
 * only the local shard, and a cancel can leave each shard to its own worker.
 */
#ifndef BELAY_SCHED_STATE_GROUP_H
#define BELAY_SCHED_STATE_GROUP_H

#include <belay/group.h>
#include <belay/sync.h>

#include "sched/base/spin.h"
#include "sched/state/task.h"

/* Under its worker's lock. */
struct belay__shard {
    struct belay__worker *worker; /* constant, like `group` */
    struct belay__group *group;
    belay_link *members;       /* newest first, so a newcomer is behind the cursor */
    struct belay__tcb *cursor; /* the next member that a cancel has to visit */
    belay_link sweep;          /* in its worker's run queue, if `sweeping` */
    bool sweeping;
    bool in_slice;        /* a worker is sweeping it, and may have let go of the lock */
    bool pending;         /* it counts among the pending walks */
    uint8_t small_slices; /* how many more slices are swept as those of a small cancel */
    bool nested;          /* some member has opened a scope */
    bool owned;           /* it is the group's first, and the owner has not come to join */
    bool drained;         /* its last member left while its scope was timed, at `drained_ns` */
    int64_t drained_ns;
};

/* What only some groups need. */
struct belay__group_extension {
    belay_group_options options;  /* constant, like `serial` */
    struct belay__serial *serial; /* the owner's */
    atomic_int spawns;
    atomic_int winner; /* the first to set it from -1 then writes `winning_status` for the joiner */
    int winning_status;
    belay__sync places; /* under the limit */
    struct belay__scope_timers timers;
};

struct belay__group {
    struct belay__scope scope;
    belay_group *handle; /* constant */
    struct belay__shard first;
    _Atomic(_Atomic(struct belay__shard *) *) shards;   /* the others, by worker; set once */
    _Atomic(struct belay__group_extension *) extension; /* set once */
    bool has_options;                                   /* constant, like `policy` */
    uint8_t policy;
    bool in_snapshot; /* its members must not move; atomic once open, but cheaper to set up plain */

    /* Children write these, and the group's references carry them to the joiner. */
    atomic_int error; /* the first; spawners read it too */
    atomic_bool stopped_a_child;

    atomic_bool finished; /* set under the lock of the owner's home */
};

static inline struct belay__group *belay__group_of(struct belay__scope *scope)
{
    return (struct belay__group *)scope;
}

/* Acquire pairs with belay__group_extension(). */
static inline struct belay__group_extension *
belay__group_extension_if_any(struct belay__group *group)
{
    return atomic_load_explicit(&group->extension, memory_order_acquire);
}

static inline int64_t belay__group_deadline(struct belay__group *group)
{
    struct belay__group_extension *extension = belay__group_extension_if_any(group);

    return extension ? belay__relaxed(extension->timers.deadline.due_ns) : BELAY_FOREVER;
}

#endif
