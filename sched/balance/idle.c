#include "sched/balance/idle.h"

#include <sys/param.h>

#include "sched/balance/maintenance.h"
#include "sched/balance/steal.h"
#include "sched/balance/tidy.h"
#include "sched/ready/timers.h"

enum {
    MONITOR_NS = 2000000,
    RETRY_NS = 50000,    /* before a helper tries again for a lock that was held */
    HAND_OVER_NS = 3000, /* nobody is busy while a searcher picks up what it was given */
};

static unsigned busy_workers(const belay_runtime *runtime, uint64_t counts)
{
    return runtime->plan.workers - belay__idle_sleepers(counts) -
           belay__idle_count(counts, BELAY__SEARCHING);
}

static uint64_t lock_and_set_mode(struct belay__worker *worker, enum belay__mode mode)
{
    belay__lock_enter(&worker->lock);
    uint64_t counts = belay__set_mode(worker, mode);
    belay__lock_leave(&worker->lock);
    return counts;
}

static void become_busy(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;

    belay__restart_maintenance(worker, belay_now());
    worker->thief.expects_work = false;
    lock_and_set_mode(worker, BELAY__BUSY);

    /* The lock pairs with belay__sleep_if_idle(). */
    belay__maintain_soon_if_unwatched(worker);
    if (BELAY__UNLIKELY(belay__relaxed(runtime->watchdog.asleep)))
        belay__watchdog_wake(&runtime->watchdog);
    if (belay__queue_movable(&worker->queue) > 1)
        belay__offer_work(worker);
    /* There must be monitors before the first task runs, since that task may never return. */
    belay__ensure_monitors(worker);
}

/* Says that an idle worker has its CPU. */
static void show_presence(struct belay__worker *worker, int64_t now_ns)
{
    belay__relaxed_set(worker->expected_ns, now_ns);
    if (BELAY__UNLIKELY(belay__relaxed(worker->mode) == BELAY__ABSENT))
        lock_and_set_mode(worker, BELAY__SEARCHING);
}

static bool has_work(struct belay__worker *worker)
{
    return belay__queue_length(&worker->queue) > 0;
}

static bool poll_own_work(struct belay__worker *worker, int64_t now_ns)
{
    belay__fire_due_timers(worker, now_ns);
    worker->driver->type->poll(worker->driver, BELAY__POLL_IDLE, now_ns);
    return has_work(worker);
}

/*
 * Spinning pays only while another worker is there to make work, and few enough are waiting for it.
 * Otherwise it just keeps the program's other threads off this CPU.
 */
static bool worth_spinning(struct belay__worker *worker, int64_t *saw_busy_ns, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;
    uint64_t counts = belay__relaxed(runtime->idle_counts);
    unsigned busy = busy_workers(runtime, counts);
    unsigned searching = belay__idle_count(counts, BELAY__SEARCHING);

    if (busy)
        *saw_busy_ns = now_ns;
    if (runtime->plan.oversubscribed || searching > busy + 2 || busy + searching == 1)
        return false;
    return worker->thief.expects_work || now_ns - *saw_busy_ns < HAND_OVER_NS;
}

static bool search(struct belay__worker *worker)
{
    int64_t now_ns = belay_now();
    int64_t saw_busy_ns = now_ns;
    int64_t until_ns = now_ns + worker->runtime->settings.spin_ns;
    struct belay__steal_probe probe = {0};

    for (bool may_choose = true;; now_ns = belay_now()) {
        show_presence(worker, now_ns);
        if (has_work(worker) || poll_own_work(worker, now_ns) ||
            belay__steal(worker, &probe, may_choose, now_ns))
            return true;
        may_choose = now_ns < until_ns && worth_spinning(worker, &saw_busy_ns, now_ns);
        if (!may_choose && !probe.victim)
            return false;
        belay__spin_pause();
    }
}

/*
 * Under the worker's lock. `quiet_since` is the idle counts as of its last sleep, if it has had no
 * work since, or else NULL. A worker that had work lately is always a monitor, so that workers who
 * nap between requests do not keep unparking each other for that duty.
 */
static uint64_t fall_asleep(struct belay__worker *worker, const uint64_t *quiet_since)
{
    if (!belay__needs_monitors(worker->runtime))
        return belay__set_mode(worker, BELAY__ASLEEP);
    if (!quiet_since)
        return belay__set_mode(worker, BELAY__MONITORING);

    /* Stop monitoring before looking: whoever becomes busy later sees that, and unparks us. */
    uint64_t counts = belay__set_mode(worker, BELAY__ASLEEP);
    bool all_quiet = belay__idle_sleepers(counts) == worker->runtime->plan.workers &&
                     belay__idle_awakenings(counts) == belay__idle_awakenings(*quiet_since);
    return belay__has_monitors(counts) || all_quiet ? counts
                                                    : belay__set_mode(worker, BELAY__MONITORING);
}

static int64_t others_timers_due_ns(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;
    int64_t due_ns = BELAY_FOREVER;

    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        int64_t theirs_ns = belay__relaxed(runtime->workers[i]->timers_due_ns);

        if (i != worker->index)
            due_ns = MIN(due_ns, theirs_ns);
    }
    return due_ns;
}

/* When a worker that has just fallen asleep, leaving these idle counts, must look at the others. */
static int64_t next_look_ns(struct belay__worker *worker, uint64_t counts, int64_t now_ns)
{
    if (belay__relaxed(worker->help_request))
        return now_ns + RETRY_NS;
    if (belay__relaxed(worker->mode) == BELAY__MONITORING)
        return now_ns + MONITOR_NS;
    if (belay__has_monitors(counts) || !belay__needs_monitors(worker->runtime) ||
        !BELAY__RULE(back_up_timers))
        return BELAY_FOREVER;

    int64_t due_ns = others_timers_due_ns(worker);
    return belay_time_add(MAX(due_ns, now_ns), MONITOR_NS);
}

/* The load is sequentially consistent, to pair with may_sleep() in runtime/watchdog.c. */
static void tell_watchdog(struct belay__worker *worker)
{
    if (worker->owes_watchdog && atomic_load(&worker->runtime->watchdog.asleep))
        belay__watchdog_wake(&worker->runtime->watchdog);
    worker->owes_watchdog = false;
}

/* Returns true if the worker is wanted, and false if it has only woken by itself. */
static bool sleep_once(struct belay__worker *worker, uint64_t *counts, bool quiet)
{
    int64_t now_ns = belay_now();
    int64_t tidy_ns = belay__tidy_memory(worker, now_ns);

    worker->thief.expects_work = false;
    tell_watchdog(worker);
    belay__lock_enter(&worker->lock);
    if (has_work(worker) || belay__runtime_finished(worker->runtime)) {
        belay__lock_leave(&worker->lock);
        return true;
    }
    int64_t timers_ns = belay__timers_review(worker);
    belay__relaxed_set(worker->maintained_ns, now_ns);
    *counts = fall_asleep(worker, quiet ? counts : NULL);
    int64_t look_ns = next_look_ns(worker, *counts, now_ns);
    int64_t until_ns = MIN(look_ns, MIN(timers_ns, tidy_ns));
    belay__relaxed_set(worker->expected_ns, MAX(until_ns, now_ns));
    belay__lock_leave(&worker->lock);

    if (worker->simulation)
        belay__simulation_wait(worker, until_ns);
    else if (until_ns > now_ns)
        worker->driver->type->wait(worker->driver,
                                   until_ns == BELAY_FOREVER ? BELAY_FOREVER : until_ns - now_ns);
    /* Having preempted its waker, it would wait inside a turn for that one's locks, and look slow.
     */
    if (worker->runtime->plan.oversubscribed)
        belay__await_wakers(worker);
    return !belay__lock_and_unpark(worker);
}

/* What a worker does when it wakes by itself. */
static bool look_around(struct belay__worker *worker)
{
    int64_t now_ns = belay_now();

    if (!poll_own_work(worker, now_ns))
        belay__answer_help_request(worker);
    return has_work(worker);
}

static void scan_for_stalls(struct belay__worker *worker)
{
    int64_t now_ns = belay_now();

    show_presence(worker, now_ns);
    if (belay__needs_monitors(worker->runtime) && now_ns >= worker->maintenance.scan_ns) {
        worker->maintenance.scan_ns = now_ns + BELAY__STUCK_NS;
        belay__scan_all_for_stalls(worker, now_ns);
    }
}

BELAY__NOINLINE bool belay__idle(struct belay__worker *worker)
{
    int64_t now_ns = belay__maintain(worker, NULL, false);

    worker->pool.stirred = true;
    if (has_work(worker) || poll_own_work(worker, now_ns))
        return true;
    belay__lock_unbias(&worker->lock);
    belay__review_theft(worker, now_ns);

    show_presence(worker, now_ns);
    uint64_t counts = lock_and_set_mode(worker, BELAY__SEARCHING);
    for (bool wanted = true, quiet = false; !belay__runtime_finished(worker->runtime);
         quiet = true) {
        scan_for_stalls(worker);
        if (wanted ? search(worker) : look_around(worker)) {
            become_busy(worker);
            return true;
        }
        wanted = sleep_once(worker, &counts, quiet);
    }
    lock_and_set_mode(worker, BELAY__GONE);
    return false;
}
