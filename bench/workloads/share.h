/*
 * The shape of most small workloads: n operations, shared out among a number of tasks.
 *
 * The workload's `share` is a task whose struct begins with a struct share. It loops on
 * next_item(), and adds the number of each item that it has dealt with to `sum`, by way of whatever
 * is being measured. The round then checks the total.
 */
#ifndef BENCH_WORKLOADS_SHARE_H
#define BENCH_WORKLOADS_SHARE_H

#include "bench/workloads/trial.h"

struct share {
    struct trial *trial;
    void *common;   /* What the tasks have in common. */
    size_t index;   /* Of this task. */
    int64_t item;   /* The current one. */
    int64_t end;    /* Of this task's items. */
    int64_t sum;    /* Of its items so far. */
    int64_t *total; /* Receives `sum` at the end. */
};

static inline bool next_item(struct share *share)
{
    if (++share->item < share->end)
        return true;
    *share->total = share->sum;
    return false;
}

/* For the workloads that take --bytes: a zeroed message, which has room for an item's number. */
int64_t *new_message(const struct share *share);

static inline size_t message_size(const struct share *share)
{
    return (size_t)share->trial->parameters.bytes;
}

/* A round. Call it from a round of your own to give the tasks something in common. */
struct share_out {
    struct trial *trial;
    void *common;
    const belay_task_type *task; /* By default the workload's share, which alone is timed. */
    int64_t *totals;
    belay_group group;
};
BELAY_DECLARE(share_out);

/* The members of a struct workload whose round is `round_task`, and whose share is `share_task`. */
#define SHARED(round_task, share_task, default_n, default_tasks)   \
    .figure = TIME_PER_ITEM, .round = BELAY_TASK_TYPE(round_task), \
    .share = BELAY_TASK_TYPE(share_task), .n = (default_n), .tasks = (default_tasks)

/* Ends with its argument. */
struct give {
    int value;
};
BELAY_DECLARE(give);

/* A share that awaits `op` for each item. The op must give the item's number, ITEM. */
#define ITEM ((int)self->share.item)
#define SHARE_AWAITING(name, op)                         \
    struct name {                                        \
        struct share share;                              \
        belay_scope *scope;                              \
        int value;                                       \
    };                                                   \
    BELAY_STATIC_TASK(name)                              \
    {                                                    \
        BELAY_BEGIN;                                     \
        self->scope = allocated(belay_scope_detached()); \
        BELAY_DEFER(belay_scope_release(self->scope));   \
        while (next_item(&self->share)) {                \
            BELAY_AWAIT_INTO(self->value, op);           \
            self->share.sum += self->value;              \
        }                                                \
        BELAY_END;                                       \
    }

#endif
