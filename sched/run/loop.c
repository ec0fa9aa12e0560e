/*
 * The worker's loop. All but the last function are called, and return, with the worker's lock held.
 */
#include "sched/balance/idle.h"
#include "sched/balance/maintenance.h"
#include "sched/balance/steal.h"
#include "sched/base/heap.h"
#include "sched/ready/finish.h"
#include "sched/ready/serial.h"
#include "sched/ready/shard.h"
#include "sched/ready/timers.h"
#include "sched/run/turn.h"
#include "sched/scope/walk.h"

/* Deeper calls start afresh from the top of the stack. */
enum { NESTED_CALL_BYTES = 32 * 1024 };

enum { SLICE_COST = 32 };

static inline struct belay__tcb *take_next(struct belay__worker *worker)
{
    if (BELAY__UNLIKELY(worker->simulation))
        return belay__simulation_take(worker);
    if (BELAY__UNLIKELY(belay__relaxed(worker->help_request)) &&
        !belay__queue_has_urgent(&worker->queue)) {
        belay__lock_leave(&worker->lock);
        belay__answer_help_request(worker);
        belay__lock_enter(&worker->lock);
    }
    return belay__queue_pop(&worker->queue);
}

static inline enum belay__push reason_for_giving_way(const struct belay__worker *worker)
{
    if (worker->slice.demotes)
        return BELAY__FOR_YIELD;
    if (worker->queue.pick != BELAY__PICKED_CLEANUP)
        return BELAY__FOR_WAKE;
    /* The first tasks of a large cancel join the rest, and leave RESUMED short for others. */
    bool is_bulk =
        worker->queue.pick_inherited && belay__walks_are_pending() && BELAY__RULE(head_joins_bulk);
    return is_bulk ? BELAY__FOR_BULK_CANCEL : BELAY__FOR_RESUMING;
}

/* Puts away a task that has suspended. A wake or cancel that came during its turn set `woken`. */
static inline void suspend(struct belay__worker *worker, struct belay__tcb *task)
{
    struct belay__queue *queue = &worker->queue;

    if (BELAY__UNLIKELY(task->woken) && belay__scope_cancelled(task->scope)) {
        belay__queue_push(queue, task, BELAY__FOR_CANCEL);
    } else if (task->awaiting == BELAY__AWAIT_YIELD) {
        belay__queue_push(queue, task, BELAY__FOR_YIELD);
    } else if (task->awaiting == BELAY__AWAIT_TIME) {
        belay__task_set_state(task, BELAY__SLEEPING);
        belay__timer_arm(worker, &task->timer, task->wake_ns, BELAY__TIMER_SLEEP);
    } else if (task->awaiting == BELAY__AWAIT_TURN) {
        belay__queue_push(queue, task, reason_for_giving_way(worker));
    } else if (BELAY__LIKELY(!task->woken)) {
        belay__task_set_state(task, BELAY__PARKED);
    } else {
        belay__queue_push(queue, task,
                          task->awaiting == BELAY__AWAIT_WAIT ? BELAY__FOR_WAKE : BELAY__FOR_JOIN);
    }
}

static inline void retire(struct belay__worker *worker, struct belay__tcb *task)
{
    struct belay__group *group = task->shard->group;
    bool last = belay__shard_leave(task);

    worker->counts.exits++;
    belay__task_free(worker, task);
    if (last)
        belay__group_finish(worker, group);
}

static inline void give_turn(struct belay__worker *worker, struct belay__tcb *task)
{
    if (BELAY__UNLIKELY(task->serial) && !belay__serial_enter(task))
        return;
    belay__task_set_state(task, BELAY__RUNNING);
    task->woken = false;
    belay__lock_leave(&worker->lock);

    belay__relaxed_add(worker->turns, 1);
    if (BELAY__UNLIKELY(task->slow))
        belay__maintain_soon(worker);
    bool ended = belay__run_turn(worker, task);
    if (BELAY__UNLIKELY(belay__spend(&worker->await)) && belay__maintenance_is_due(worker))
        belay__maintain(worker, task, !ended && task->awaiting == BELAY__AWAIT_YIELD);

    belay__lock_enter(&worker->lock);
    if (ended)
        retire(worker, task);
    else
        suspend(worker, task);
}

/* A slice may queue no task, so it spends budget itself. */
static void sweep(struct belay__worker *worker)
{
    bool bulk = worker->queue.pick == BELAY__PICKED_BULK;

    belay__sweep(worker, bulk);
    if (bulk && (worker->await.belay__budget -= SLICE_COST) <= 0) {
        belay__lock_leave(&worker->lock);
        belay__maintain(worker, NULL, false);
        belay__lock_enter(&worker->lock);
    }
}

static inline bool has_other_duties(struct belay__worker *worker)
{
    return (belay__queue_overrides_spawns(&worker->queue) ||
            belay__relaxed(worker->help_request)) &&
           BELAY__RULE(inline_join_gives_way);
}

void belay__run_children_inline(struct belay__worker *worker, struct belay__shard *shard)
{
    struct belay__tcb *joiner = worker->task;

    if ((char *)__builtin_frame_address(0) < worker->stack_floor || worker->simulation ||
        !BELAY__RULE(inline_join))
        return;
    if (BELAY__UNLIKELY(worker->stats.timeline))
        belay__timeline_slice(worker, joiner, belay__stamp());
    while (BELAY__LIKELY(!has_other_duties(worker))) {
        struct belay__tcb *child = belay__queue_pop_member(&worker->queue, shard);

        worker->task = joiner;
        if (!child)
            return;
        give_turn(worker, child);
    }
    /* Those duties wait for the worker's loop, so the joiner must soon yield to it. */
    worker->task = joiner;
    belay__maintain_soon(worker);
}

BELAY__HOT void belay__worker_run(struct belay__worker *worker)
{
    worker->stack_base = __builtin_frame_address(0);
    worker->stack_floor = worker->stack_base - NESTED_CALL_BYTES;
    /* The heap is shared, so tidying it would bring chance into a simulation. */
    belay__heap_enter(worker->index, !worker->simulation);
    do {
        belay__lock_enter(&worker->lock);
        for (;;) {
            struct belay__tcb *task = take_next(worker);

            if (BELAY__LIKELY(task))
                give_turn(worker, task);
            else if (belay__queue_length(&worker->queue))
                sweep(worker);
            else
                break;
        }
        belay__lock_leave(&worker->lock);
    } while (belay__idle(worker));
    belay__heap_leave();
}
