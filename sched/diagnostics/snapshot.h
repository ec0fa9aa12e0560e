/*
 * A snapshot: the facts of every task in a running runtime, with identical tasks folded.
 *
 * The walker walks the tree depth first, and holds a worker's lock only to copy the facts of a
 * few tasks. Three things keep its place meanwhile, and none costs the scheduler anything:
 *
 * - a reference to each group on its path, which keeps open all that is above;
 * - a *bookmark* in the shard that it is reading: a member that is no task;
 * - the group's `in_snapshot` flag, which keeps the members from moving between shards.
 *
 * A runtime has one walker at a time, so it alone may wait for a second worker's lock.
 *
 * Rejected: taking all the locks, which stops a million tasks for a tenth of a second; claiming
 * scopes as a canceller does, which would make cancels wait; and a list of each worker's tasks.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_SNAPSHOT_H
#define BELAY_SCHED_DIAGNOSTICS_SNAPSHOT_H

#include "sched/diagnostics/facts.h"

/* One fact of a fold. Times are the earliest of its tasks', and objects only those they share. */
struct belay__entry {
    struct belay__fact fact;
    belay_list members;               /* for a group: folds */
    const struct belay__fact *cancel; /* the outermost cancelled scope so far, or NULL */
};

/* Identical tasks in the same group of the same fold. A fold with no parent is of root groups. */
struct belay__fold {
    belay_link link;          /* in the members of its group, or in the snapshot's roots */
    struct belay__fold *next; /* in the snapshot */
    struct belay__fold *parent;
    size_t place; /* of its group, in the parent's entries */
    size_t id;
    size_t depth;
    size_t count;   /* of tasks */
    size_t size;    /* of `entries` */
    bool by_cancel; /* the snapshot's, for tsearch()'s comparison, which takes no context */
    const struct belay__fact *holds_up; /* the cancel that waits for these very tasks, or NULL */
    struct belay__entry entries[];      /* from the outside in */
};

struct belay__snapshot {
    bool by_cancel; /* set by the caller: tasks that different cancels hit are not identical */
    size_t tasks;
    belay_list roots;
    struct belay__fold *folds; /* all of them, each after its parent */
    void *index;               /* the same, for tsearch() */
};

/* Fills in a zeroed snapshot. No lock may be held. Returns 0 or -ENOMEM; free it either way. */
int belay__snapshot_take(struct belay__snapshot *snapshot, belay_runtime *runtime);

void belay__snapshot_free(struct belay__snapshot *snapshot);

/* The innermost of its facts of a kind, or NULL. */
const struct belay__fact *belay__fold_fact(const struct belay__fold *fold, unsigned kind);

#endif
