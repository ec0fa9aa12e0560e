#include "sched/tick.h"

#include "sched/clock.h"
#include "sched/driver.h"
#include "sched/explain/timeline.h"
#include "sched/idle.h"
#include "sched/steal.h"
#include "sched/test/simulation.h"
#include "sched/tidy.h"

enum {
    TICK_NS = 10000,
    MAX_STRIDE = 128,
    BRISK_NS = 1000,  /* the most that a brisk worker takes for a unit of fuel */
    HEAVY_NS = 5000,  /* a stretch this long is timed each time, whatever the stride */
    SLICE_NS = 50000, /* a turn this long gives way to other tasks */
    CALM_TICKS = 8,   /* with no visitor, before the lock is biased */
};

/* Fuel at most doubles, so that a burst of short turns does not leave long ones untimed. */
static void refill(struct belay__worker *worker, struct belay__task *task, int64_t elapsed_ns)
{
    int64_t burnt = worker->tick.stride - worker->await.belay__fuel;
    int64_t stride = 2 * (int64_t)worker->tick.stride;

    if (!burnt)
        return;
    if (stride > MAX_STRIDE)
        stride = MAX_STRIDE;
    if (elapsed_ns * stride > burnt * TICK_NS)
        stride = elapsed_ns < burnt * TICK_NS ? burnt * TICK_NS / elapsed_ns : 1;
    worker->tick.stride = (int)stride;
    worker->await.belay__fuel = (int)stride;
    /* Only slow tasks rouse others. If rousing made them look slow, they would never stop. */
    belay__hint_set(worker->brisk, elapsed_ns - worker->tick.rousing_ns <= burnt * BRISK_NS);
    if (task)
        task->heavy = elapsed_ns > HEAVY_NS && !belay__hint(worker->brisk);
}

/* A bias pays where turns are short and visitors rare. Elsewhere it would only delay a canceller.
 */
static void review_bias(struct belay__worker *worker)
{
    struct belay__lock *lock = &worker->lock;

    if (belay__hint(lock->visited) || !belay__hint(worker->brisk)) {
        belay__hint_set(lock->visited, false);
        worker->tick.calm_ticks = 0;
        belay__lock_unbias(lock);
    } else if (!belay__lock_is_biased(lock) && ++worker->tick.calm_ticks >= CALM_TICKS) {
        belay__lock_bias(lock);
    }
}

BELAY__APART int64_t belay__tick(struct belay__worker *worker, struct belay__task *task,
                                 bool wants_more)
{
    int64_t now_ns = belay_now();
    int64_t elapsed_ns = now_ns - belay__hint(worker->tended_ns);

    belay__hint_set(worker->tended_ns, now_ns);
    refill(worker, task, elapsed_ns);
    worker->tick.rousing_ns = 0;
    if (BELAY__UNLIKELY(worker->tally.timeline) && task)
        belay__timeline_slice(worker, task, now_ns);
    belay__tick_tally(worker, now_ns);
    review_bias(worker);
    belay__tick_timers(worker, now_ns);
    worker->driver->type->poll(worker->driver, BELAY__POLL_BUSY, now_ns);

    belay__lock_enter(&worker->lock);
    belay__queue_tick(&worker->queue, elapsed_ns);
    belay__count_tick(&worker->counts, belay__queue_length(&worker->queue), elapsed_ns);
    belay__lock_leave(&worker->lock);

    if (now_ns >= worker->tick.patrol_ns) {
        worker->tick.patrol_ns = now_ns + BELAY__STUCK_NS;
        belay__patrol_next(worker, now_ns);
        belay__tidy_memory_busily(worker, now_ns);
    }
    /* One task waiting behind a brisk one is a hand-off, which another worker would only slow. */
    if (belay__queue_movable(&worker->queue) + (wants_more && !belay__hint(worker->brisk)) > 1)
        belay__offer_work(worker);
    return now_ns;
}

static bool lane_waits(struct belay__worker *worker)
{
    belay__lock_enter(&worker->lock);
    bool waits = belay__queue_lane_is_next(&worker->queue);
    belay__lock_leave(&worker->lock);
    return waits || belay__hint(worker->summons);
}

/* One long turn may be the machine's doing. Only a second in a row costs a task its place. */
static enum belay__task_state place_after_forced_yield(struct belay__worker *worker, bool overran,
                                                       bool urgent)
{
    if (overran && worker->tick.forced_turn == belay__hint(worker->turns))
        return BELAY__YIELDED;
    return urgent ? BELAY__URGENT : BELAY__WOKEN;
}

int belay__refuel(belay_await *await, int status)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__task *task = worker->task;

    if (worker->tick.long_turn != belay__hint(worker->turns)) {
        worker->tick.long_turn = belay__hint(worker->turns);
        worker->tick.long_turn_ns = belay__hint(worker->tended_ns);
    }
    bool overran = belay__tick(worker, task, true) - worker->tick.long_turn_ns > SLICE_NS;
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

void belay__tick_deadlines(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;
    int64_t due_ns = belay__hint(worker->timers_due_ns);

    if (runtime->plan.workers == 1 && due_ns == BELAY_FOREVER)
        return;
    int64_t now_ns = worker->simulation ? belay_now() : belay__now_roughly();
    if (now_ns + BELAY__ROUGHNESS_NS >= due_ns)
        belay__tick_timers(worker, belay_now());
    if (now_ns < worker->tick.deadlines_ns)
        return;

    /* The deadline may be in the wheel of a stuck worker, with nobody else free to rescue that. */
    worker->tick.deadlines_ns = now_ns + BELAY__STUCK_NS;
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        if (belay__worker_is_stuck(runtime->workers[i], now_ns))
            belay__tick_timers(runtime->workers[i], now_ns);
}
