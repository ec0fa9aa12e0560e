/*
 * A worker's run queue: four lists of tasks, and the shards that a cancel has left to be swept.
 *
 * Cancelled work comes first, in the *lane*. Then come spawns, newest first, which keeps a
 * fork-join computation depth-first and small; then wakes; then yields. Strict precedence would
 * starve, so each tick looks for a list whose oldest task has waited too long and *favours* it for
 * a slice of time, and it pauses a lane that has kept all else waiting.
 *
 * It is a plain structure under the worker's lock, not a lock-free deque: a cancel has to pull
 * tasks out of the middle.
 */
#ifndef BELAY_SCHED_STATE_RUN_QUEUE_H
#define BELAY_SCHED_STATE_RUN_QUEUE_H

#include "sched/base/atomics.h"
#include "sched/state/task.h"

struct belay__queue {
    belay_list lists[BELAY__LISTS];
    belay_list sweeps; /* of shards; part of the lane */

    _Atomic size_t length; /* hint: tasks and sweeps */
    _Atomic size_t pinned; /* hint: how many of the tasks cannot move */
    atomic_uint drains;    /* hint: counts the times that nothing movable was left */
    atomic_bool unserved;  /* hint: the lane has grown since its worker last took from it */

    /* Fairness. */
    bool ordinary_ran;       /* since the last tick */
    bool ordinary_is_latest; /* so a turn that goes on past a tick is ordinary too */
    bool lane_paused;
    uint8_t boosted;    /* a list, or 0 for none */
    belay_link *newest; /* of the spawns, when they became boosted */
    int64_t boost_left_ns;
    int64_t lane_ns; /* how long the lane has had the worker to itself, or its pause lasted */
    struct {
        belay_link *link;
        int64_t waited_ns;
    } oldest[BELAY__LISTS];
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
    return queue->lists[BELAY__URGENT].first || queue->sweeps.first;
}

BELAY__INLINE bool belay__queue_has_ordinary(const struct belay__queue *queue)
{
    return queue->lists[BELAY__SPAWNED].first || queue->lists[BELAY__WOKEN].first ||
           queue->lists[BELAY__YIELDED].first;
}

BELAY__INLINE void belay__queue_count_in(struct belay__queue *queue, struct belay__tcb *task,
                                         enum belay__task_state list)
{
    task->state = (uint8_t)list;
    belay__relaxed_add(queue->length, 1);
    if (BELAY__UNLIKELY(task->pinned))
        belay__relaxed_add(queue->pinned, 1);
}

/* Adds a task that will run after the others of its list. */
BELAY__INLINE void belay__queue_append(struct belay__queue *queue, struct belay__tcb *task,
                                       enum belay__task_state list)
{
    belay_list_append(&queue->lists[list], &task->link);
    belay__queue_count_in(queue, task, list);
}

/* Adds a task that will run before the others of its list. */
BELAY__INLINE void belay__queue_prepend(struct belay__queue *queue, struct belay__tcb *task,
                                        enum belay__task_state list)
{
    belay_list_prepend(&queue->lists[list], &task->link);
    belay__queue_count_in(queue, task, list);
}

BELAY__INLINE void belay__queue_remove_from(struct belay__queue *queue, struct belay__tcb *task,
                                            enum belay__task_state list)
{
    size_t length = belay__queue_length(queue) - 1;
    size_t pinned = belay__relaxed(queue->pinned);

    belay__relaxed_set(queue->length, length);
    if (BELAY__UNLIKELY(task->pinned))
        belay__relaxed_set(queue->pinned, --pinned);
    if (length == pinned)
        belay__relaxed_add(queue->drains, 1);
    belay_list_remove(&queue->lists[list], &task->link);
}

BELAY__INLINE void belay__queue_remove(struct belay__queue *queue, struct belay__tcb *task)
{
    belay__queue_remove_from(queue, task, task->state);
}

/* Whether the next task must come from the lane. */
BELAY__INLINE bool belay__queue_lane_is_next(const struct belay__queue *queue)
{
    if (!belay__queue_has_urgent(queue))
        return false;
    return !queue->lane_paused || !belay__queue_has_ordinary(queue);
}

/* Takes the first task of a list, or gives NULL. */
BELAY__INLINE struct belay__tcb *belay__queue_take(struct belay__queue *queue,
                                                   enum belay__task_state list)
{
    belay_link *link = queue->lists[list].first;

    if (!link)
        return NULL;
    belay__queue_remove_from(queue, belay__task_of_link(link), list);
    return belay__task_of_link(link);
}

BELAY__INLINE struct belay__tcb *belay__queue_take_urgent(struct belay__queue *queue)
{
    queue->ordinary_is_latest = false;
    return belay__queue_take(queue, BELAY__URGENT);
}

struct belay__tcb *belay__queue_take_boosted(struct belay__queue *queue);

/* Takes the next task that is not in the lane, or gives NULL. */
BELAY__INLINE struct belay__tcb *belay__queue_take_ordinary(struct belay__queue *queue)
{
    struct belay__tcb *task = NULL;

    queue->ordinary_ran = true;
    queue->ordinary_is_latest = true;
    if (BELAY__UNLIKELY(queue->boosted))
        task = belay__queue_take_boosted(queue);
    if (!task)
        task = belay__queue_take(queue, BELAY__SPAWNED);
    if (!task)
        task = belay__queue_take(queue, BELAY__WOKEN);
    if (!task)
        task = belay__queue_take(queue, BELAY__YIELDED);
    return task;
}

/* The task that has waited longest in a list. */
BELAY__INLINE belay_link *belay__queue_oldest(const struct belay__queue *queue,
                                              enum belay__task_state list)
{
    return list == BELAY__SPAWNED ? queue->lists[list].last : queue->lists[list].first;
}

/* Reviews who is owed a turn, after the worker has been running tasks for `elapsed_ns`. */
void belay__queue_age(struct belay__queue *queue, int64_t elapsed_ns);

#endif
