#include "sched/idle.h"

#include "sched/driver.h"
#include "sched/steal.h"
#include "sched/test/simulation.h"
#include "sched/tick.h"
#include "sched/tidy.h"

enum {
    WATCH_NS = 2000000,
    HAND_OVER_NS = 3000, /* nobody is busy while a searcher picks up what it was given */
};

static uint64_t census_unit(enum belay__mode mode)
{
    return mode == BELAY__BUSY ? 0 : UINT64_C(1) << (mode - 1) * BELAY__CENSUS_BITS;
}

static unsigned busy_workers(const belay_runtime *runtime, uint64_t census)
{
    return runtime->plan.workers - belay__census_sleepers(census) -
           belay__census_of(census, BELAY__SEARCHING);
}

static unsigned watchers(uint64_t census)
{
    return belay__census_of(census, BELAY__SEARCHING) + belay__census_of(census, BELAY__WATCHING);
}

/*
 * Under the worker's lock. Gives the new census. Relaxed: the census orders nothing else, and each
 * decision about the watch rests on one read-modify-write of it.
 */
static uint64_t change_mode(struct belay__worker *worker, enum belay__mode mode)
{
    uint64_t change = census_unit(mode) - census_unit(belay__hint(worker->mode));

    if (mode == BELAY__BUSY)
        change += UINT64_C(1) << BELAY__AWAKENINGS_SHIFT;
    belay__hint_set(worker->mode, mode);
    return atomic_fetch_add_explicit(&worker->runtime->census, change, memory_order_relaxed) +
           change;
}

static uint64_t lock_and_change_mode(struct belay__worker *worker, enum belay__mode mode)
{
    belay__lock_enter(&worker->lock);
    uint64_t census = change_mode(worker, mode);
    belay__lock_leave(&worker->lock);
    return census;
}

/* It counts as searching from now on, so that the next offer of work does not rouse another. */
BELAY__APART void belay__rouse_sleeper(struct belay__worker *worker)
{
    change_mode(worker, BELAY__SEARCHING);
    if (worker == belay__this_worker)
        return;

    struct belay__worker *rouser = belay__this_worker;
    int64_t began_ns = rouser ? belay_now() : 0;
    worker->driver->type->wake(worker->driver);
    if (rouser) {
        rouser->thief.expects_work = true;
        rouser->tick.rousing_ns += belay_now() - began_ns;
    }
}

bool belay__lock_and_rouse(struct belay__worker *worker)
{
    belay__worker_lock(worker);
    bool slept = belay__worker_sleeps(worker);
    belay__rouse(worker);
    belay__worker_unlock(worker);
    return slept;
}

BELAY__APART bool belay__rouse_thief(struct belay__worker *worker)
{
    for (unsigned i = 0; i < worker->place->victim_count; i++) {
        struct belay__worker *thief = belay__victim_of(worker, i);

        if (belay__worker_sleeps(thief) && belay__lock_and_rouse(thief))
            return true;
    }
    return false;
}

static bool needs_watch(const belay_runtime *runtime)
{
    return runtime->plan.workers > 1 && runtime->settings.steal != BELAY_STEAL_NONE;
}

static void become_busy(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;

    belay__tick_restart(worker, belay_now());
    worker->thief.expects_work = false;
    uint64_t census = lock_and_change_mode(worker, BELAY__BUSY);

    belay__watchdog_rouse(&runtime->watchdog);
    if (belay__queue_movable(&worker->queue) > 1)
        belay__offer_work(worker);
    /* The watch must be set before the first task runs, since that task may never return. */
    for (unsigned i = worker->index;
         needs_watch(runtime) && !watchers(census) && belay__census_of(census, BELAY__ASLEEP);) {
        i = (i + 1) % runtime->plan.workers;
        if (runtime->workers[i] != worker)
            belay__lock_and_rouse(runtime->workers[i]);
        census = belay__hint(runtime->census);
    }
}

static bool has_work(struct belay__worker *worker)
{
    return belay__queue_length(&worker->queue) > 0;
}

static bool poll_own_work(struct belay__worker *worker, int64_t now_ns)
{
    belay__tick_timers(worker, now_ns);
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
    uint64_t census = belay__hint(runtime->census);
    unsigned busy = busy_workers(runtime, census);
    unsigned searching = belay__census_of(census, BELAY__SEARCHING);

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
    struct belay__stakeout stakeout = {0};

    for (bool may_choose = true;; now_ns = belay_now()) {
        if (has_work(worker) || poll_own_work(worker, now_ns) ||
            belay__steal(worker, &stakeout, may_choose, now_ns))
            return true;
        may_choose = now_ns < until_ns && worth_spinning(worker, &saw_busy_ns, now_ns);
        if (!may_choose && !stakeout.victim)
            return false;
        belay__spin_pause();
    }
}

/*
 * Under the worker's lock. `quiet_since` is the census as of its last watch with no work of its own
 * since, or NULL. A worker that had work lately keeps watch, so that workers who nap between
 * requests do not keep rousing each other for it.
 */
static uint64_t fall_asleep(struct belay__worker *worker, const uint64_t *quiet_since)
{
    if (!needs_watch(worker->runtime))
        return change_mode(worker, BELAY__ASLEEP);
    if (!quiet_since)
        return change_mode(worker, BELAY__WATCHING);

    /* Resign first and look afterwards: one who becomes busy later sees that, and rouses us. */
    uint64_t census = change_mode(worker, BELAY__ASLEEP);
    bool all_quiet = !busy_workers(worker->runtime, census) &&
                     belay__census_awakenings(census) == belay__census_awakenings(*quiet_since);
    return watchers(census) || all_quiet ? census : change_mode(worker, BELAY__WATCHING);
}

/* Gives whether somebody wants it to search, as opposed to a timeout of its own. */
static bool sleep_once(struct belay__worker *worker, uint64_t *census, bool quiet)
{
    int64_t now_ns = belay_now();
    int64_t until_ns = belay__tidy_memory(worker, now_ns);

    worker->thief.expects_work = false;
    belay__lock_enter(&worker->lock);
    if (has_work(worker) || belay__runtime_finished(worker->runtime)) {
        belay__lock_leave(&worker->lock);
        return true;
    }
    *census = fall_asleep(worker, quiet ? census : NULL);
    int64_t timers_ns = belay__wheel_next_ns(&worker->wheel);
    belay__hint_set(worker->timers_due_ns, timers_ns);
    belay__hint_set(worker->tended_ns, now_ns);
    if (belay__hint(worker->mode) == BELAY__WATCHING && until_ns > now_ns + WATCH_NS)
        until_ns = now_ns + WATCH_NS;
    belay__lock_leave(&worker->lock);

    if (timers_ns < until_ns)
        until_ns = timers_ns;
    if (worker->simulation)
        belay__simulation_wait(worker, until_ns);
    else if (until_ns > now_ns)
        worker->driver->type->wait(worker->driver,
                                   until_ns == BELAY_FOREVER ? BELAY_FOREVER : until_ns - now_ns);
    return !belay__lock_and_rouse(worker);
}

/* What a worker does when it wakes by itself. */
static bool look_around(struct belay__worker *worker)
{
    int64_t now_ns = belay_now();

    if (!poll_own_work(worker, now_ns))
        belay__answer_summons(worker);
    return has_work(worker);
}

static void keep_watch(struct belay__worker *worker)
{
    int64_t now_ns = belay_now();

    if (needs_watch(worker->runtime) && now_ns >= worker->tick.patrol_ns) {
        worker->tick.patrol_ns = now_ns + BELAY__STUCK_NS;
        belay__patrol_all(worker, now_ns);
    }
}

BELAY__APART bool belay__idle(struct belay__worker *worker)
{
    int64_t now_ns = belay__tick(worker, NULL, false);

    worker->pool.stirred = true;
    if (has_work(worker) || poll_own_work(worker, now_ns))
        return true;
    belay__lock_unbias(&worker->lock);
    belay__review_theft(worker, now_ns);

    uint64_t census = lock_and_change_mode(worker, BELAY__SEARCHING);
    for (bool wanted = true, quiet = false; !belay__runtime_finished(worker->runtime);
         quiet = true) {
        keep_watch(worker);
        if (wanted ? search(worker) : look_around(worker)) {
            become_busy(worker);
            return true;
        }
        wanted = sleep_once(worker, &census, quiet);
    }
    belay__lock_enter(&worker->lock);
    change_mode(worker, BELAY__BUSY);
    belay__hint_set(worker->mode, BELAY__GONE);
    belay__lock_leave(&worker->lock);
    return false;
}
