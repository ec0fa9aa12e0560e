/*
 * A shard: the members of one group that are at home on one worker, under that worker's lock.
 *
 * Spawning and ending touch only the local shard. A cancel hands each shard to its own worker to be
 * *swept*, so the canceller does no work for each task and all workers unwind a big group at once.
 *
 * The group's *holds* count its shards that have members, plus any outsider who is using it. The
 * owner keeps the group's first shard held until it joins. Whoever lets go of the last hold
 * finishes the join. The count sits in the public belay_group, which outlives the group's own
 * memory, beside the index of the first shard's worker. Only under that worker's lock can a count
 * of one be raised by somebody who has no hold, so a group that stays on one worker needs no atomic
 * update.
 */
#ifndef BELAY_SCHED_READY_SHARD_H
#define BELAY_SCHED_READY_SHARD_H

#include <belay/group.h>

#include "sched/state/worker.h"

struct belay__shard {
    struct belay__worker *worker; /* constant, like `group` */
    struct belay__group *group;
    CK_LIST_HEAD(, belay__tcb) members; /* newest first, so a newcomer is behind the cursor */
    struct belay__tcb *cursor;          /* the next member that a cancel has to visit */
    belay_link sweep;                   /* in its worker's lane, if `sweeping` */
    bool sweeping;
    bool nested;  /* some member has opened a scope */
    bool held;    /* by the group's owner */
    bool drained; /* its last member left while its scope was timed, at `drained_ns` */
    int64_t drained_ns;
};

enum { BELAY__REFERENCES_WORKER_SHIFT = 48 };

/* The group's shard on a worker, made if need be, or NULL. Under that worker's lock. */
struct belay__shard *belay__shard_on(struct belay__group *group, struct belay__worker *worker);

/* The group's shard on the first worker after `shard`'s that has one, or NULL. Needs no lock. */
struct belay__shard *belay__shard_after(struct belay__shard *shard);

/* Frees the shards of a group that has finished. */
void belay__shards_free(struct belay__group *group);

/* The caller of the rest holds the lock of the shard's worker. */

/* Adds a member to a shard that has others, or is held. `worker` is the shard's. */
BELAY__INLINE void belay__shard_enlist(struct belay__shard *shard, struct belay__tcb *task,
                                       const struct belay__worker *worker)
{
    CK_LIST_INSERT_HEAD(&shard->members, task, member);
    task->shard = shard;
    belay__relaxed_set(task->home, worker->index);
}

/* Adds a member to any shard. The caller has a hold on the group, or is a member or its owner. */
void belay__shard_join(struct belay__shard *shard, struct belay__tcb *task);

/* Removes a member. Gives true if that was the group's last hold. */
bool belay__shard_leave(struct belay__tcb *task);

/* Ends the owner's hold on the first shard. Gives true if that was the group's last. */
bool belay__shard_let_go(struct belay__shard *shard);

/* Changes the home of a task that is not running, under both locks. False if it has to stay. */
bool belay__shard_move(struct belay__tcb *task, struct belay__worker *to);

/* Starts the cursor at the first member: for the worker to sweep, or for the caller to advance. */
void belay__shard_rewind(struct belay__shard *shard, bool sweep);

/* Moves some members of the next shard that waits for a sweep to the lane. */
void belay__shard_sweep(struct belay__worker *worker);

/* Takes an outsider's hold on an open group, or gives NULL. No lock may be held. */
struct belay__group *belay__group_retain(belay_group *handle);

/* The same under the lock of the first shard's worker, for a group that cannot close meanwhile. */
bool belay__group_retain_locked(struct belay__group *group);

/* Ends such a hold. No lock may be held. */
void belay__group_release(struct belay__group *group);

#endif
