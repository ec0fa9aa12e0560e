/*
 * Counting a group down to its end, and waking its joiner.
 *
 * A group has a reference for each shard that has members or is `owned`, and for each outsider who
 * is using it. Whoever gives up the last *finishes* the group. The count is in the public
 * belay_group, which outlives the group's own memory, beside the index of the first shard's worker.
 * Only under that worker's lock can somebody who has no reference raise a count of one, so a group
 * that stays on one worker needs no atomic update.
 */
#ifndef BELAY_SCHED_READY_FINISH_H
#define BELAY_SCHED_READY_FINISH_H

#include "sched/state/worker.h"

enum { BELAY__REFERENCES_WORKER_SHIFT = 48 };

/* Takes an outsider's reference to an open group, or returns NULL. No lock may be held. */
struct belay__group *belay__group_retain(belay_group *handle);

/* The same under the lock of the first shard's worker, for a group that cannot close meanwhile. */
bool belay__group_retain_locked(struct belay__group *group);

/* No lock may be held. On a thread outside the runtime, the runtime may be gone on return. */
void belay__group_release(struct belay__group *group);

/* Gives up a shard's reference, under its worker's lock. Returns true if that was the last. */
bool belay__group_release_shard(struct belay__shard *shard);

/* Wakes the joiner. The caller holds `worker`'s lock, which this may let go of meanwhile. */
void belay__group_finish(struct belay__worker *worker, struct belay__group *group);

#endif
