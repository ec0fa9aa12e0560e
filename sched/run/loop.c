#include "sched/state/worker.h"

#include <string.h>

#include "sched/balance/idle.h"
#include "sched/balance/maintenance.h"
#include "sched/balance/steal.h"
#include "sched/base/heap.h"
#include "sched/diagnostics/timeline.h"
#include "sched/ready/serial.h"
#include "sched/ready/wake.h"
#include "sched/run/turn.h"
#include "sched/simulation/simulation.h"
#include "sched/state/driver.h"
#include "sched/state/group.h"

/* Deeper calls start afresh from the top of the stack. */
enum { NESTED_CALL_BYTES = 32 * 1024 };

_Thread_local struct belay__worker *belay__this_worker;

struct belay__worker *belay__worker_new(belay_runtime *runtime, unsigned index)
{
    struct belay__worker *worker = aligned_alloc(_Alignof(struct belay__worker), sizeof *worker);
    if (!worker)
        return NULL;

    int64_t now_ns = runtime->simulation ? belay__simulation_now(runtime->simulation) : belay_now();
    memset(worker, 0, sizeof *worker);
    worker->simulation = runtime->simulation;
    worker->runtime = runtime;
    worker->index = (uint16_t)index;
    worker->place = &runtime->plan.places[index];
    worker->tick.stride = 1;
    belay__restart_maintenance(worker, now_ns);
    worker->tick.patrolled = index;
    atomic_init(&worker->timers_due_ns, BELAY_FOREVER);
    belay__wheel_init(&worker->wheel, now_ns,
                      (unsigned)__builtin_ctzll((uint64_t)runtime->settings.tick_ns));
    belay__pool_init(&worker->pool);
    return worker;
}

/* The functions below are called, and return, with the worker's lock held. */

static inline struct belay__tcb *take_urgent(struct belay__worker *worker)
{
    struct belay__queue *queue = &worker->queue;

    belay__relaxed_set(queue->unserved, false);
    if (queue->sweeps.first && !queue->lists[BELAY__URGENT].first)
        belay__shard_sweep(worker);
    return belay__queue_take_urgent(queue);
}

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
    if (belay__queue_lane_is_next(&worker->queue))
        return take_urgent(worker);
    return belay__queue_take_ordinary(&worker->queue);
}

static inline void put_to_sleep(struct belay__worker *worker, struct belay__tcb *task)
{
    task->state = BELAY__SLEEPING;
    belay__timer_arm(worker, &task->timer, task->wake_ns, BELAY__TIMER_SLEEP);
}

/* Puts away a task that has suspended. A cancel that came during its turn has set `woken`. */
static inline void suspend(struct belay__worker *worker, struct belay__tcb *task)
{
    if (BELAY__UNLIKELY(task->woken) && belay__scope_cancelled(task->scope))
        belay__queue_append(&worker->queue, task, BELAY__URGENT);
    else if (task->awaiting == BELAY__AWAIT_YIELD)
        belay__queue_append(&worker->queue, task, BELAY__YIELDED);
    else if (task->awaiting == BELAY__AWAIT_TIME)
        put_to_sleep(worker, task);
    else if (task->awaiting == BELAY__AWAIT_TURN)
        belay__queue_append(&worker->queue, task, worker->tick.forced_list);
    else if (BELAY__LIKELY(!task->woken))
        task->state = BELAY__PARKED;
    else if (task->awaiting == BELAY__AWAIT_WAIT)
        belay__make_ready(worker, task);
    else
        belay__join_queue_owner(worker, task->joined);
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
    task->state = BELAY__RUNNING;
    task->woken = false;
    belay__lock_leave(&worker->lock);

    belay__relaxed_add(worker->turns, 1);
    if (BELAY__UNLIKELY(task->heavy))
        belay__maintain_soon(worker);
    bool ended = belay__run_turn(worker, task);
    if (BELAY__UNLIKELY(--worker->await.belay__budget <= 0))
        belay__maintain(worker, task, !ended && task->awaiting == BELAY__AWAIT_YIELD);

    belay__lock_enter(&worker->lock);
    if (ended)
        retire(worker, task);
    else
        suspend(worker, task);
}

static inline bool has_other_duties(struct belay__worker *worker)
{
    return belay__queue_has_urgent(&worker->queue) || worker->queue.boosted ||
           belay__relaxed(worker->help_request);
}

void belay__run_children_inline(struct belay__worker *worker, struct belay__shard *shard)
{
    struct belay__tcb *host = worker->task;
    belay_link *link;

    if ((char *)__builtin_frame_address(0) < worker->stack_floor || worker->simulation)
        return;
    if (BELAY__UNLIKELY(worker->stats.timeline))
        belay__timeline_slice(worker, host, belay__stamp());
    while ((link = worker->queue.lists[BELAY__SPAWNED].first) &&
           belay__task_of_link(link)->shard == shard && !has_other_duties(worker)) {
        worker->queue.ordinary_ran = true;
        give_turn(worker, belay__queue_take(&worker->queue, BELAY__SPAWNED));
    }
    worker->task = host;
    /* A guest's cancel counted on the worker's loop coming next, so the host must give way. */
    if (BELAY__UNLIKELY(has_other_duties(worker)))
        belay__maintain_soon(worker);
}

BELAY__HOT void belay__worker_run(struct belay__worker *worker)
{
    worker->stack_base = __builtin_frame_address(0);
    worker->stack_floor = worker->stack_base - NESTED_CALL_BYTES;
    /* The heap is shared, so sweeping it would bring chance into a simulation. */
    belay__heap_enter(worker->index, !worker->simulation);
    do {
        belay__lock_enter(&worker->lock);
        for (;;) {
            struct belay__tcb *task = take_next(worker);

            if (BELAY__LIKELY(task))
                give_turn(worker, task);
            else if (!belay__queue_length(&worker->queue))
                break;
        }
        belay__lock_leave(&worker->lock);
    } while (belay__idle(worker));
    belay__heap_leave();
}

void *belay__alloc(size_t size)
{
    return belay__pool_alloc(&belay__this_worker->pool, size);
}

void belay__free(void *block, size_t size)
{
    belay__pool_free(&belay__this_worker->pool, block, size);
}

struct belay__driver *belay__driver_here(void)
{
    return belay__this_worker ? belay__this_worker->driver : NULL;
}

struct belay__driver *belay__driver_of(unsigned worker)
{
    return belay__this_worker->runtime->workers[worker]->driver;
}

belay_runtime *belay_runtime_current(void)
{
    return belay__this_worker ? belay__this_worker->runtime : NULL;
}

int belay_worker_index(void)
{
    return belay__this_worker ? belay__this_worker->index : -1;
}

unsigned belay_worker_count(void)
{
    return belay__this_worker ? belay__this_worker->runtime->plan.workers : 0;
}
