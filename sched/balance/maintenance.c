#include "sched/balance/maintenance.h"

#include <sys/param.h>

#include "sched/balance/steal.h"
#include "sched/balance/tidy.h"
#include "sched/base/clock.h"

enum {
    PERIOD_NS = 10000,
    MOST_BUDGET = 128,
    SHORT_TURN_NS = 1000, /* for one unit of budget */
    SLOW_NS = 5000,       /* a task that runs this long is timed each time, whatever the budget */
    TIME_SLICE_NS = 50000,
    CALM_ROUNDS = 8, /* with no visitor, before the lock is biased */
    READINGS = 4,    /* of the clock, for stamping cancels */
    READINGS_EVERY_NS = 40000,
    UNWATCHED_ROUNDS = 32, /* in the time below, cost about as much as waking the standby */
    UNWATCHED_NS = 1000000,
};

/* Returns whether the standby would end an overdue budget. Wakes it if that has become worthwhile.
 */
static bool is_watched(struct belay__worker *worker, int64_t now_ns)
{
    struct belay__standby *standby = &worker->runtime->standby;

    if (BELAY__LIKELY(!belay__relaxed(standby->asleep)))
        return true;
    if (now_ns - worker->unwatched.since_ns > UNWATCHED_NS) {
        worker->unwatched.since_ns = now_ns;
        worker->unwatched.rounds = 0;
    }
    if (++worker->unwatched.rounds < UNWATCHED_ROUNDS || !BELAY__RULE(wake_standby))
        return false;
    /* Acquire pairs with belay__sleep_if_idle(), which follows the making of the semaphore. */
    if (atomic_exchange_explicit(&standby->asleep, false, memory_order_acquire))
        sem_post(&standby->wakeup);
    return true;
}

/* The budget at most doubles, so that a burst of short turns does not leave long ones untimed. */
static void grant_budget(struct belay__worker *worker, struct belay__tcb *task, int64_t elapsed_ns)
{
    int64_t spent = worker->maintenance.budget - worker->await.belay__budget;
    int64_t budget = MIN(2 * worker->maintenance.budget, MOST_BUDGET);

    if (!spent)
        return;
    if (elapsed_ns * budget > spent * PERIOD_NS)
        budget = elapsed_ns < spent * PERIOD_NS ? spent * PERIOD_NS / elapsed_ns : 1;
    /* After an overdue round, the mean hides how long the latest turns were. */
    if (worker->maintenance.overdue || !is_watched(worker, belay__relaxed(worker->maintained_ns)))
        budget = 1;
    worker->maintenance.overdue = false;
    worker->await.belay__budget = worker->maintenance.budget = (int)budget;
    /* Only slow tasks unpark others. If unparking made them look slow, they would never stop. */
    belay__relaxed_set(worker->short_turns,
                       elapsed_ns - worker->maintenance.unparking_ns <= spent * SHORT_TURN_NS);
    if (task)
        task->slow = elapsed_ns > SLOW_NS && !belay__relaxed(worker->short_turns);
}

/* For a timeline, each turn must end in a round of maintenance. */
static void renew_stats(struct belay__worker *worker, int64_t now_ns)
{
    struct belay__stats *stats = &worker->stats;

    if (now_ns - stats->renewed_ns >= READINGS_EVERY_NS) {
        stats->renewed_ns = now_ns;
        stats->readings_left = READINGS;
    }
    stats->slice_ns = now_ns;
    stats->timeline = belay__relaxed(worker->runtime->tracing) & BELAY_TRACE_TIMELINE;
    if (BELAY__UNLIKELY(stats->timeline))
        belay__maintain_soon(worker);
}

void belay__restart_maintenance(struct belay__worker *worker, int64_t now_ns)
{
    worker->await.belay__budget = worker->maintenance.budget;
    worker->maintenance.unparking_ns = 0;
    belay__relaxed_set(worker->maintained_ns, now_ns);
    renew_stats(worker, now_ns);
}

/* A bias pays where turns are short and visitors rare. Elsewhere it only delays a canceller. */
static void review_bias(struct belay__worker *worker)
{
    struct belay__lock *lock = &worker->lock;

    if (belay__relaxed(lock->visited) || !belay__relaxed(worker->short_turns)) {
        belay__relaxed_set(lock->visited, false);
        worker->maintenance.calm_rounds = 0;
        belay__lock_unbias(lock);
    } else if (!belay__lock_is_biased(lock) && ++worker->maintenance.calm_rounds >= CALM_ROUNDS) {
        belay__lock_bias(lock);
    }
}

/* The area under the queue's length is the time that tasks have waited. */
static void age_queue(struct belay__worker *worker, int64_t elapsed_ns)
{
    struct belay__counts *counts = &worker->counts;

    belay__lock_enter(&worker->lock);
    size_t length = belay__queue_length(&worker->queue);
    belay__queue_age(&worker->queue, elapsed_ns);
    counts->busy_ns += (uint64_t)elapsed_ns;
    counts->queued_ns += (double)(int64_t)(counts->last_length + length) * (double)elapsed_ns / 2;
    counts->last_length = length - (length > 0);
    belay__lock_leave(&worker->lock);
}

BELAY__NOINLINE bool belay__maintenance_is_due(struct belay__worker *worker)
{
    enum belay__floor floor = belay__floor_of(worker);

    belay__floor_set(worker, BELAY__FLOOR_NONE);
    worker->maintenance.overdue = floor == BELAY__FLOOR_OVERDUE;
    return floor != BELAY__FLOOR_URGENT || worker->await.belay__budget <= 0;
}

BELAY__NOINLINE int64_t belay__maintain(struct belay__worker *worker, struct belay__tcb *task,
                                        bool wants_more)
{
    int64_t now_ns = belay_now();
    int64_t elapsed_ns = now_ns - belay__relaxed(worker->maintained_ns);

    belay__assert_no_worker_locked();
    belay__relaxed_set(worker->maintained_ns, now_ns);
    grant_budget(worker, task, elapsed_ns);
    worker->maintenance.unparking_ns = 0;
    if (BELAY__UNLIKELY(worker->stats.timeline) && task)
        belay__timeline_slice(worker, task, now_ns);
    renew_stats(worker, now_ns);
    review_bias(worker);
    if (BELAY__RULE(busy_timers))
        belay__fire_due_timers(worker, now_ns);
    if (BELAY__RULE(busy_poll))
        worker->driver->type->poll(worker->driver, BELAY__POLL_BUSY, now_ns);
    age_queue(worker, elapsed_ns);

    if (now_ns >= worker->maintenance.scan_ns) {
        worker->maintenance.scan_ns = now_ns + BELAY__STUCK_NS;
        belay__scan_next_for_stall(worker, now_ns);
        belay__tidy_memory_busily(worker, now_ns);
    }
    /* One task waiting behind a short turn is a hand-off, which another worker would only slow. */
    bool lasts = wants_more && !belay__relaxed(worker->short_turns);
    if (belay__queue_movable(&worker->queue) + lasts > 1 && BELAY__RULE(offer_backlog))
        belay__offer_work(worker);
    return now_ns;
}

static bool urgent_work_waits(struct belay__worker *worker)
{
    belay__lock_enter(&worker->lock);
    bool waits = belay__queue_urgent_is_next(&worker->queue);
    belay__lock_leave(&worker->lock);
    return waits || belay__relaxed(worker->help_request);
}

static bool must_yield(struct belay__worker *worker, struct belay__tcb *task, bool overran)
{
    if (overran && (belay__queue_length(&worker->queue) || task->serial) && BELAY__RULE(time_slice))
        return true;
    return !belay__scope_urgent(task->scope) && urgent_work_waits(worker) &&
           BELAY__RULE(yield_to_urgent);
}

/* A round in the middle of a turn. Returns whether the turn has overrun its time slice. */
static bool maintain_in_turn(struct belay__worker *worker, struct belay__tcb *task)
{
    uint64_t turn = belay__relaxed(worker->turns);

    if (worker->slice.turn != turn) {
        worker->slice.turn = turn;
        worker->slice.began_ns = belay__relaxed(worker->maintained_ns);
    }
    bool overran = belay__maintain(worker, task, true) - worker->slice.began_ns > TIME_SLICE_NS;

    if (worker->simulation)
        overran = belay__simulation_preempts(worker);
    if (overran && belay__queue_movable(&worker->queue))
        belay__offer_work(worker);
    return overran;
}

/* The budget has run out at an await that was ready. The task may be made to yield after all. */
int belay__renew_budget(belay_await *await, int status)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__tcb *task = worker->task;
    uint64_t turn = belay__relaxed(worker->turns);
    bool overran = belay__maintenance_is_due(worker) && maintain_in_turn(worker, task);

    if (!must_yield(worker, task, overran))
        return status;
    /* One long turn may be the machine's doing. Only a second in a row costs a task its place. */
    worker->slice.demotes = overran && worker->slice.resumed_turn == turn && BELAY__RULE(demotion);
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
    if (now_ns + BELAY__ROUGHNESS_NS >= due_ns && BELAY__RULE(poll_own_wheel))
        belay__fire_due_timers(worker, belay_now());
    if (now_ns < worker->maintenance.deadlines_ns)
        return;

    /* The deadline may be in the wheel of a stuck worker, with nobody else free to rescue that. */
    worker->maintenance.deadlines_ns = now_ns + BELAY__STUCK_NS;
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        if (belay__worker_is_stuck(runtime->workers[i], now_ns) && BELAY__RULE(poll_stuck_wheels))
            belay__fire_due_timers(runtime->workers[i], now_ns);
}
