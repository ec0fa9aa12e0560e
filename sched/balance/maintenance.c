#include "sched/balance/maintenance.h"

#include "sched/balance/idle.h"
#include "sched/balance/steal.h"
#include "sched/balance/tidy.h"
#include "sched/base/clock.h"
#include "sched/diagnostics/timeline.h"
#include "sched/simulation/simulation.h"
#include "sched/state/driver.h"

enum {
    TICK_NS = 10000,
    MAX_STRIDE = 128,
    BRISK_NS = 1000,  /* the most that a brisk worker takes for a unit of budget */
    HEAVY_NS = 5000,  /* a stretch this long is timed each time, whatever the stride */
    SLICE_NS = 50000, /* a turn this long gives way to other tasks */
    CALM_TICKS = 8,   /* with no visitor, before the lock is biased */
};

/* Budget at most doubles, so that a burst of short turns does not leave long ones untimed. */
static void refill(struct belay__worker *worker, struct belay__tcb *task, int64_t elapsed_ns)
{
    int64_t burnt = worker->tick.stride - worker->await.belay__budget;
    int64_t stride = 2 * (int64_t)worker->tick.stride;

    if (!burnt)
        return;
    if (stride > MAX_STRIDE)
        stride = MAX_STRIDE;
    if (elapsed_ns * stride > burnt * TICK_NS)
        stride = elapsed_ns < burnt * TICK_NS ? burnt * TICK_NS / elapsed_ns : 1;
    worker->tick.stride = (int)stride;
    worker->await.belay__budget = (int)stride;
    /* Only slow tasks unpark others. If unparking made them look slow, they would never stop. */
    belay__relaxed_set(worker->brisk, elapsed_ns - worker->tick.unparking_ns <= burnt * BRISK_NS);
    if (task)
        task->heavy = elapsed_ns > HEAVY_NS && !belay__relaxed(worker->brisk);
}

/* A bias pays where turns are short and visitors rare. Elsewhere it would only delay a canceller.
 */
static void review_bias(struct belay__worker *worker)
{
    struct belay__lock *lock = &worker->lock;

    if (belay__relaxed(lock->visited) || !belay__relaxed(worker->brisk)) {
        belay__relaxed_set(lock->visited, false);
        worker->tick.calm_ticks = 0;
        belay__lock_unbias(lock);
    } else if (!belay__lock_is_biased(lock) && ++worker->tick.calm_ticks >= CALM_TICKS) {
        belay__lock_bias(lock);
    }
}

BELAY__NOINLINE int64_t belay__maintain(struct belay__worker *worker, struct belay__tcb *task,
                                        bool wants_more)
{
    int64_t now_ns = belay_now();
    int64_t elapsed_ns = now_ns - belay__relaxed(worker->maintained_ns);

    belay__relaxed_set(worker->maintained_ns, now_ns);
    refill(worker, task, elapsed_ns);
    worker->tick.unparking_ns = 0;
    if (BELAY__UNLIKELY(worker->stats.timeline) && task)
        belay__timeline_slice(worker, task, now_ns);
    belay__maintain_stats(worker, now_ns);
    review_bias(worker);
    belay__fire_due_timers(worker, now_ns);
    worker->driver->type->poll(worker->driver, BELAY__POLL_BUSY, now_ns);

    belay__lock_enter(&worker->lock);
    belay__queue_age(&worker->queue, elapsed_ns);
    belay__count_busy_time(&worker->counts, belay__queue_length(&worker->queue), elapsed_ns);
    belay__lock_leave(&worker->lock);

    if (now_ns >= worker->tick.patrol_ns) {
        worker->tick.patrol_ns = now_ns + BELAY__STUCK_NS;
        belay__scan_next_for_stall(worker, now_ns);
        belay__tidy_memory_busily(worker, now_ns);
    }
    /* One task waiting behind a brisk one is a hand-off, which another worker would only slow. */
    if (belay__queue_movable(&worker->queue) + (wants_more && !belay__relaxed(worker->brisk)) > 1)
        belay__offer_work(worker);
    return now_ns;
}

static bool lane_waits(struct belay__worker *worker)
{
    belay__lock_enter(&worker->lock);
    bool waits = belay__queue_lane_is_next(&worker->queue);
    belay__lock_leave(&worker->lock);
    return waits || belay__relaxed(worker->help_request);
}

/* One long turn may be the machine's doing. Only a second in a row costs a task its place. */
static enum belay__task_state place_after_forced_yield(struct belay__worker *worker, bool overran,
                                                       bool urgent)
{
    if (overran && worker->tick.forced_turn == belay__relaxed(worker->turns))
        return BELAY__YIELDED;
    return urgent ? BELAY__URGENT : BELAY__WOKEN;
}

int belay__renew_budget(belay_await *await, int status)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__tcb *task = worker->task;

    if (worker->tick.long_turn != belay__relaxed(worker->turns)) {
        worker->tick.long_turn = belay__relaxed(worker->turns);
        worker->tick.long_turn_ns = belay__relaxed(worker->maintained_ns);
    }
    bool overran = belay__maintain(worker, task, true) - worker->tick.long_turn_ns > SLICE_NS;
    bool urgent = belay__scope_urgent(task->scope);

    if (worker->simulation)
        overran = belay__simulation_preempts(worker);
    if (overran && belay__queue_movable(&worker->queue))
        belay__offer_work(worker);
    if (!(overran && (belay__queue_length(&worker->queue) || task->serial)) &&
        (urgent || !lane_waits(worker)))
        return status;
    worker->tick.forced_list = (uint8_t)place_after_forced_yield(worker, overran, urgent);
    task->awaiting = BELAY__AWAIT_TURN;
    task->status = status;
    return BELAY__PENDING;
}

void belay__poll_deadlines(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;
    int64_t due_ns = belay__relaxed(worker->timers_due_ns);

    if (runtime->plan.workers == 1 && due_ns == BELAY_FOREVER)
        return;
    int64_t now_ns = worker->simulation ? belay_now() : belay__now_roughly();
    if (now_ns + BELAY__ROUGHNESS_NS >= due_ns)
        belay__fire_due_timers(worker, belay_now());
    if (now_ns < worker->tick.deadlines_ns)
        return;

    /* The deadline may be in the wheel of a stuck worker, with nobody else free to rescue that. */
    worker->tick.deadlines_ns = now_ns + BELAY__STUCK_NS;
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        if (belay__worker_is_stuck(runtime->workers[i], now_ns))
            belay__fire_due_timers(runtime->workers[i], now_ns);
}
