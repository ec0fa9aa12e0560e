/*
 * An open group. The belay_group in the owner's frame is only its handle, which stays small because
 * every frame that has one pays to zero it.
 *
 *   group.c   opening, cancelling and closing
 *   shard.c   the members, and counting them down to the join
 *   spawn.c   adding a child
 *   limit.c   the line for a place in a group with a limit
 *   policy.c  what the end of a child means, and what the join gives
 *   join.c    the waits for the end
 */
#ifndef BELAY_SCHED_STATE_GROUP_H
#define BELAY_SCHED_STATE_GROUP_H

#include "sched/ready/shard.h"

/* What only some groups need. */
struct belay__group_extension {
    belay_group_options options;  /* constant, like `serial` */
    struct belay__serial *serial; /* the owner's */
    atomic_int spawns;
    atomic_int winner; /* the first to set it from -1 then writes `winning_status` for the joiner */
    int winning_status;
    belay__spinlock lock; /* for the next two */
    unsigned places_taken;
    belay_list line;
    struct belay__scope_timers limits;
};

struct belay__group {
    struct belay__scope scope;
    belay_group *handle; /* constant */
    struct belay__shard first;
    _Atomic(_Atomic(struct belay__shard *) *) shards;   /* the others, by worker; set once */
    _Atomic(struct belay__group_extension *) extension; /* set once */
    bool has_options;                                   /* constant, like `policy` */
    uint8_t policy;
    bool in_snapshot; /* see explain/snapshot.h; atomic once open, but cheaper to set up as it is */

    /* Children write these, and the holds carry them to the joiner. */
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

/* Whether the running task's newest frame contains the group. */
static inline bool belay__owns(const struct belay__tcb *task, const belay_group *handle)
{
    return (uintptr_t)handle - (uintptr_t)(task->frame + 1) < task->frame->type->size;
}

/* Opens a worker's supervising group, which has no owner. */
void belay__group_init_root(struct belay__group *group, belay_group *handle,
                            struct belay__worker *worker);

/* Opens a group of the running frame that has no options or error from before; or gives NULL. */
struct belay__group *belay__group_open_default(struct belay__worker *worker, belay_group *handle);

/*
 * Finds the group for a caller who wants to add to it, opening it if that is the owner. Gives 0 or
 * an error. If it sets `*held`, the caller must call belay__group_release().
 */
int belay__group_reach(belay_group *handle, struct belay__group **group, bool *held);

void belay__group_extension_init(struct belay__group_extension *extension,
                                 struct belay__group *group);

/* The group's extension, made if need be, or NULL. */
struct belay__group_extension *belay__group_extension(struct belay__group *group);

/* Cancels with a grace period. Gives 0, or -ENOMEM if that could not be set. */
int belay__group_cancel(struct belay__group *group, belay_cause cause,
                        const belay_cancel_options *options);

int64_t belay__group_deadline(struct belay__group *group);

/* Cuts every tie by which a canceller could reach a group that has finished, but for its parent. */
void belay__group_detach(struct belay__group *group);

/* Frees what a finished, detached group refers to, once no canceller is at work on it. */
void belay__group_clear(struct belay__group *group);

/* For whoever let go of the last hold. The caller holds `worker`'s lock, which this may let go of.
 */
void belay__group_finish(struct belay__worker *worker, struct belay__group *group);

/* The same with no lock held. For a thread outside the runtime, that may be gone on return. */
void belay__group_finish_unlocked(struct belay__group *group);

/*
 * Starts a new task in a group that the caller keeps open, on `worker` if that is one of the
 * group's runtime. It has its place under any limit. `observer` may be NULL. Gives 0; or an error,
 * having freed the task.
 */
int belay__group_start(struct belay__group *group, struct belay__tcb *task,
                       struct belay__worker *worker, struct belay__observer *observer);

/* Takes a free place under the limit, if nobody is in line for it. */
bool belay__limit_try_take(struct belay__group *group);
void belay__limit_give_back(struct belay__group *group);

/* Applies the policy to the end of the running task. `excused`: its own handle cancelled it. */
void belay__group_child_ended(struct belay__group *group, struct belay__tcb *task, int status,
                              bool excused);

/* What the join of a finished group gives, leaving the joiner's own scope aside. */
int belay__group_result(struct belay__group *group, bool joined_explicitly);

/* Queues the owner, who is joining and is in no list. Under the lock of its home. */
void belay__join_queue_owner(struct belay__worker *home, struct belay__group *group);

/* Each continues the wait of its name, and gives its status or BELAY__PENDING. */
int belay__join_resume(struct belay__worker *worker);
int belay__join_all_resume(struct belay__worker *worker);

/* Joins the running frame's groups as a section ends with `status`. Gives 0 or BELAY__PENDING. */
int belay__join_all(struct belay__worker *worker, int status);

#endif
