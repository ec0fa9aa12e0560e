/*
 * A worker's run queue, and every decision about which task runs next.
 *
 * Cancelled work comes first: that is the *urgent queue*. In it, small cancels pass the *bulk* of
 * large ones. Then come tasks whose cancel is over; spawns, newest first, which keeps a fork-join
 * computation depth-first and small; then wakes; then yields. Strict precedence would starve, so
 * belay__queue_age() *boosts* a list whose oldest task has waited too long, and pauses an urgent
 * queue that has kept all else waiting.
 *
 * It is a plain structure under the worker's lock, not a lock-free deque: a cancel has to pull
 * tasks out of the middle. Only the hints may be read without that lock.
 */
#ifndef BELAY_SCHED_STATE_RUN_QUEUE_H
#define BELAY_SCHED_STATE_RUN_QUEUE_H

#include "sched/state/group.h"

/* What walks have left unfinished, which is urgent work too. See scope/walk.h. */
enum belay__sweeps {
    BELAY__SMALL_SWEEPS, /* of shards */
    BELAY__BULK_SWEEPS,  /* likewise */
    BELAY__LINKED_SWEEPS,
    BELAY__SWEEP_LISTS,
};

/* What the worker picked last, and so what the turn in progress counts as. */
enum belay__pick {
    BELAY__PICKED_URGENT,
    BELAY__PICKED_CLEANUP, /* urgent because of a cancel, and so only until that is absorbed */
    BELAY__PICKED_BULK,
    BELAY__PICKED_ORDINARY,
};

struct belay__queue {
    belay_list lists[BELAY__LISTS];
    belay_list sweeps[BELAY__SWEEP_LISTS];
    size_t urgent; /* tasks and sweeps */

    _Atomic size_t length; /* hint: tasks and sweeps */
    _Atomic size_t pinned; /* hint: how many of the tasks cannot move */
    atomic_uint drains;    /* hint: counts the times that nothing movable was left */
    atomic_bool unserved;  /* hint: urgent work has come since its worker last took any */

    /* Fairness. */
    bool ordinary_ran;   /* since it was last aged */
    uint8_t pick;        /* only its own worker touches this, and so needs no lock */
    bool pick_inherited; /* likewise: its cancel came from a scope that others may share */
    bool urgent_paused;
    uint8_t boosted;     /* a list, or 0 for none */
    belay_link *newest;  /* of the spawns, when they were boosted */
    unsigned small_lead; /* how far small cancels have drawn ahead of other urgent work */
    int64_t boost_left_ns;
    int64_t urgent_credit_ns; /* what urgent work is owed for the length of its last pause */
    int64_t urgent_ns; /* how long urgent work has had the worker to itself, or its pause lasted */
    struct {
        const struct belay__tcb *task; /* only compared */
        int64_t waited_ns;
    } oldest[BELAY__LISTS];
};

/* Why a task has become ready. */
enum belay__push {
    BELAY__FOR_SPAWN,
    BELAY__FOR_REMOTE_SPAWN, /* from another thread; it waits its turn, like a wake */
    BELAY__FOR_WAKE,
    BELAY__FOR_YIELD,
    BELAY__FOR_JOIN, /* its group has finished; it goes first, like a caller that is returned to */
    BELAY__FOR_CANCEL, /* its scope is known to be cancelled */
    BELAY__FOR_BULK_CANCEL,
    BELAY__FOR_RESUMING, /* it has given way during a turn that began with a cancel */
    BELAY__FOR_THEFT,    /* it has come out of another worker's queue */
};

BELAY__INLINE size_t belay__queue_length(struct belay__queue *queue)
{
    return belay__relaxed(queue->length);
}

/* How much a thief could take. */
BELAY__INLINE size_t belay__queue_movable(struct belay__queue *queue)
{
    size_t pinned = belay__relaxed(queue->pinned);
    size_t length = belay__queue_length(queue);

    return length > pinned ? length - pinned : 0;
}

BELAY__INLINE bool belay__queue_has_urgent(const struct belay__queue *queue)
{
    return queue->urgent > 0;
}

BELAY__INLINE bool belay__queue_has_small(const struct belay__queue *queue)
{
    return queue->lists[BELAY__URGENT].first || queue->sweeps[BELAY__SMALL_SWEEPS].first;
}

BELAY__INLINE bool belay__queue_has_bulk(const struct belay__queue *queue)
{
    return queue->lists[BELAY__BULK].first || queue->sweeps[BELAY__BULK_SWEEPS].first ||
           queue->sweeps[BELAY__LINKED_SWEEPS].first;
}

BELAY__INLINE bool belay__queue_has_sweeps(const struct belay__queue *queue)
{
    return queue->sweeps[BELAY__SMALL_SWEEPS].first || queue->sweeps[BELAY__BULK_SWEEPS].first ||
           queue->sweeps[BELAY__LINKED_SWEEPS].first;
}

BELAY__INLINE bool belay__queue_has_ordinary(const struct belay__queue *queue)
{
    return queue->lists[BELAY__RESUMED].first || queue->lists[BELAY__SPAWNED].first ||
           queue->lists[BELAY__WOKEN].first || queue->lists[BELAY__YIELDED].first;
}

BELAY__INLINE bool belay__queue_urgent_is_next(const struct belay__queue *queue)
{
    if (!belay__queue_has_urgent(queue))
        return false;
    return (!queue->urgent_paused && BELAY__RULE(urgent_first)) ||
           !belay__queue_has_ordinary(queue);
}

BELAY__INLINE bool belay__push_is_urgent(const struct belay__tcb *task, enum belay__push reason)
{
    switch (reason) {
    case BELAY__FOR_SPAWN:
    case BELAY__FOR_REMOTE_SPAWN:
        return belay__scope_cancelled(task->scope) && BELAY__RULE(urgent_spawn);
    case BELAY__FOR_WAKE:
    case BELAY__FOR_RESUMING:
        return belay__scope_urgent(task->scope) && BELAY__RULE(urgent_wake);
    case BELAY__FOR_JOIN:
        return (belay__scope_urgent(&task->joined->scope) || belay__scope_urgent(task->scope)) &&
               BELAY__RULE(urgent_joiner);
    case BELAY__FOR_THEFT: /* it may have slipped past the cancel's walk */
        return task->state != BELAY__BULK && belay__scope_cancelled(task->scope);
    default:
        return reason == BELAY__FOR_CANCEL;
    }
}

BELAY__INLINE void belay__queue_insert(struct belay__queue *queue, struct belay__tcb *task,
                                       enum belay__task_state list, bool first)
{
    belay__task_set_state(task, list);
    if (first)
        belay_list_prepend(&queue->lists[list], &task->link);
    else
        belay_list_append(&queue->lists[list], &task->link);
    belay__relaxed_add(queue->length, 1);
    queue->urgent += list <= BELAY__BULK;
    if (BELAY__UNLIKELY(task->pinned))
        belay__relaxed_add(queue->pinned, 1);
}

/* The one way in, for a task that is in no list and no wheel. `queue` is that of its home. */
BELAY__INLINE void belay__queue_push(struct belay__queue *queue, struct belay__tcb *task,
                                     enum belay__push reason)
{
    bool is_joiner = reason == BELAY__FOR_JOIN && BELAY__RULE(joiner_first);

    if (BELAY__UNLIKELY(belay__push_is_urgent(task, reason)))
        belay__queue_insert(queue, task, BELAY__URGENT, is_joiner);
    else if (reason == BELAY__FOR_BULK_CANCEL)
        belay__queue_insert(queue, task, BELAY__BULK, false);
    else if (reason == BELAY__FOR_RESUMING)
        belay__queue_insert(queue, task, BELAY__RESUMED, false);
    else if (reason == BELAY__FOR_THEFT)
        belay__queue_insert(queue, task, task->state, task->state == BELAY__SPAWNED);
    else if (reason == BELAY__FOR_SPAWN || is_joiner)
        belay__queue_insert(queue, task, BELAY__SPAWNED, BELAY__RULE(newest_spawn_first));
    else if (reason == BELAY__FOR_YIELD && BELAY__RULE(yields_last))
        belay__queue_insert(queue, task, BELAY__YIELDED, false);
    else
        belay__queue_insert(queue, task, BELAY__WOKEN, false);
}

/* Takes a task out of the middle of its list, which is its state. */
BELAY__INLINE void belay__queue_remove(struct belay__queue *queue, struct belay__tcb *task,
                                       enum belay__task_state list)
{
    size_t length = belay__queue_length(queue) - 1;
    size_t pinned = belay__relaxed(queue->pinned);

    assert(list == task->state);
    belay__relaxed_set(queue->length, length);
    queue->urgent -= list <= BELAY__BULK;
    if (BELAY__UNLIKELY(task->pinned))
        belay__relaxed_set(queue->pinned, --pinned);
    if (length == pinned)
        belay__relaxed_add(queue->drains, 1);
    belay_list_remove(&queue->lists[list], &task->link);
}

BELAY__INLINE struct belay__tcb *belay__queue_take_first(struct belay__queue *queue,
                                                         enum belay__task_state list)
{
    belay_link *link = queue->lists[list].first;

    if (!link)
        return NULL;
    belay__queue_remove(queue, belay__task_of_link(link), list);
    return belay__task_of_link(link);
}

struct belay__tcb *belay__queue_take_boosted(struct belay__queue *queue);
struct belay__tcb *belay__queue_take_urgent(struct belay__queue *queue);

/* The one way to pick the next task. Returns NULL if there is none, or if a sweep is next. */
BELAY__INLINE struct belay__tcb *belay__queue_pop(struct belay__queue *queue)
{
    if (belay__queue_urgent_is_next(queue))
        return belay__queue_take_urgent(queue);
    queue->pick = BELAY__PICKED_ORDINARY;
    queue->ordinary_ran = true;

    struct belay__tcb *task =
        BELAY__UNLIKELY(queue->boosted) ? belay__queue_take_boosted(queue) : NULL;
    task = task ?: belay__queue_take_first(queue, BELAY__RESUMED);
    task = task ?: belay__queue_take_first(queue, BELAY__SPAWNED);
    task = task ?: belay__queue_take_first(queue, BELAY__WOKEN);
    return task ?: belay__queue_take_first(queue, BELAY__YIELDED);
}

/* Whether anything is to run ahead of the newest spawn. */
BELAY__INLINE bool belay__queue_overrides_spawns(const struct belay__queue *queue)
{
    return belay__queue_has_urgent(queue) || queue->lists[BELAY__RESUMED].first || queue->boosted;
}

/* Whether a task whose cancel is over is to give way, rather than go on in its urgent turn. */
BELAY__INLINE bool belay__queue_overrides_resuming(const struct belay__queue *queue)
{
    return belay__queue_has_small(queue) || (queue->boosted && !belay__queue_has_bulk(queue));
}

/* The newest spawn if it is a member of `shard`, or else NULL. */
BELAY__INLINE struct belay__tcb *belay__queue_pop_member(struct belay__queue *queue,
                                                         const struct belay__shard *shard)
{
    belay_link *link = queue->lists[BELAY__SPAWNED].first;

    if (!link || belay__task_of_link(link)->shard != shard)
        return NULL;
    queue->ordinary_ran = true;
    return belay__queue_take_first(queue, BELAY__SPAWNED);
}

/* These two go through a list from the task that has waited longest. NULL at the end. */
struct belay__tcb *belay__queue_oldest(const struct belay__queue *queue,
                                       enum belay__task_state list);
struct belay__tcb *belay__queue_newer(const struct belay__tcb *task);

/* Moves the newest urgent tasks, up to `most`, to the bulk. They keep their order. */
void belay__queue_demote(struct belay__queue *queue, unsigned most);

/* Puts a sweep last in one of the lists, or takes it out. */
void belay__queue_add_sweep(struct belay__queue *queue, enum belay__sweeps list, belay_link *sweep);
void belay__queue_remove_sweep(struct belay__queue *queue, enum belay__sweeps list,
                               belay_link *sweep);

/* Reviews who is owed a turn, after the worker has been running tasks for `elapsed_ns`. */
void belay__queue_age(struct belay__queue *queue, int64_t elapsed_ns);

#endif
