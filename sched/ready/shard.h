/*
 * The members of a group on each worker. state/group.h has the struct.
 *
 * A cancel can leave a shard to be *swept*: its worker interrupts the members a few at a time. The
 * canceller then does no work for each task, and all workers unwind a big group at once.
 */
#ifndef BELAY_SCHED_READY_SHARD_H
#define BELAY_SCHED_READY_SHARD_H

#include "sched/base/list.h"
#include "sched/state/worker.h"

/* The group's shard on the first worker after `shard`'s that has one, or NULL. Needs no lock. */
struct belay__shard *belay__shard_after(struct belay__shard *shard);

/* Frees the shards of a group that has finished. */
void belay__shards_free(struct belay__group *group);

/* The caller of the rest holds the lock of the shard's worker. */

/* The group's shard on a worker, made if need be, or NULL. */
struct belay__shard *belay__shard_on(struct belay__group *group, struct belay__worker *worker);

/* Adds a member to a shard that has others, or is `owned`. `worker` is the shard's. */
BELAY__INLINE void belay__shard_enlist(struct belay__shard *shard, struct belay__tcb *task,
                                       const struct belay__worker *worker)
{
    belay__assert_locked(worker);
    belay__list_push(&shard->members, &task->member);
    task->shard = shard;
    belay__relaxed_set(task->home, worker->index);
}

/* Adds a member to any shard. The caller has a reference, or is a member or the group's owner. */
void belay__shard_join(struct belay__shard *shard, struct belay__tcb *task);

/* Removes a member. If it returns true, the caller must call belay__group_finish(). */
bool belay__shard_leave(struct belay__tcb *task);

/* The same for the owner, who has come to join. */
bool belay__shard_disown(struct belay__shard *shard);

/* Changes the home of a task that is not running, under both locks. False if it has to stay. */
bool belay__shard_move(struct belay__tcb *task, struct belay__worker *to);

/* Points the cursor at a member, or with NULL says that the cancel has passed them all. */
void belay__shard_set_cursor(struct belay__shard *shard, struct belay__tcb *member);

/* For a walker: calls off any sweep, and starts the cursor at the first member. */
void belay__shard_rewind(struct belay__shard *shard);

/* Leaves the members from the cursor on, of which there are some, to be swept. */
void belay__shard_leave_to_sweep(struct belay__shard *shard, uint8_t small_slices);

/* Around each slice of that sweep. The next slice comes after those of other sweeps. */
void belay__shard_begin_slice(struct belay__shard *shard);
void belay__shard_end_slice(struct belay__shard *shard);

#endif
