#include "sched/ready/unpark.h"

/* An `expected_ns` from the unpark until the waker has unlocked, and may read the clock. */
#define EXPECTED_SOON (BELAY_FOREVER - 1)

static uint64_t unit_of(enum belay__mode mode)
{
    if (mode == BELAY__BUSY || mode >= BELAY__ABSENT)
        return 0;
    return UINT64_C(1) << (mode - 1) * BELAY__IDLE_COUNT_BITS;
}

/*
 * Each decision rests on one update of the counts. Its acquire pairs with the release of the
 * earlier ones, so that the last workers to fall asleep see when the others' timers are due.
 */
uint64_t belay__set_mode(struct belay__worker *worker, enum belay__mode mode)
{
    uint64_t change = unit_of(mode) - unit_of(belay__relaxed(worker->mode));

    belay__assert_locked(worker);
    if (mode == BELAY__BUSY)
        change += UINT64_C(1) << BELAY__AWAKENINGS_SHIFT;
    belay__relaxed_set(worker->mode, mode);
    return atomic_fetch_add_explicit(&worker->runtime->idle_counts, change, memory_order_acq_rel) +
           change;
}

/* It counts as searching from now on, so that the next offer of work does not unpark another. */
BELAY__NOINLINE void belay__unpark_sleeper(struct belay__worker *worker)
{
    belay__set_mode(worker, BELAY__SEARCHING);
    if (worker == belay__this_worker)
        return;
    belay__relaxed_set(worker->expected_ns, EXPECTED_SOON);
    worker->lock.wake_owed = true;
}

static void wake_driver(struct belay__worker *worker)
{
    struct belay__worker *caller = belay__this_worker;
    int64_t began_ns = belay_now();

    belay__assert_no_worker_locked();
    /* Relaxed: a hint. It fails if the worker has already woken by itself. */
    atomic_compare_exchange_strong_explicit(&worker->expected_ns, &(int64_t){EXPECTED_SOON},
                                            began_ns, memory_order_relaxed, memory_order_relaxed);
    worker->driver->type->wake(worker->driver);
    if (caller) {
        caller->thief.expects_work = true;
        caller->maintenance.unparking_ns += belay_now() - began_ns;
    }
}

bool belay__take_over_wake(struct belay__worker *worker)
{
    belay__assert_locked(worker);
    if (worker == belay__this_worker || !worker->lock.wake_owed)
        return false;
    worker->lock.wake_owed = false;
    /* The worker may wake by itself and end. Relaxed: it takes the lock before it does. */
    atomic_fetch_add_explicit(&worker->wakers, 1, memory_order_relaxed);
    return true;
}

BELAY__NOINLINE void belay__give_wake(struct belay__worker *worker)
{
    wake_driver(worker);
    if (BELAY__RULE(monitor_unparked))
        belay__ensure_monitors(worker);
    /* Release pairs with belay__await_wakers(). The driver and runtime may be freed at once. */
    atomic_fetch_sub_explicit(&worker->wakers, 1, memory_order_release);
}

BELAY__NOINLINE void belay__worker_end_visit(struct belay__worker *worker)
{
    bool wakes = belay__take_over_wake(worker);

    belay__lock_end_visit(&worker->lock);
    if (BELAY__UNLIKELY(wakes))
        belay__give_wake(worker);
}

void belay__await_wakers(struct belay__worker *worker)
{
    for (unsigned rounds = 0; atomic_load_explicit(&worker->wakers, memory_order_acquire);)
        belay__spin_relax(&rounds);
}

static bool unpark_and_unlock(struct belay__worker *worker)
{
    bool slept = belay__worker_sleeps(worker);

    belay__unpark(worker);
    belay__worker_unlock(worker);
    return slept;
}

bool belay__lock_and_unpark(struct belay__worker *worker)
{
    belay__worker_lock(worker);
    return unpark_and_unlock(worker);
}

bool belay__try_unpark(struct belay__worker *worker)
{
    return belay__worker_sleeps(worker) && belay__worker_try_lock(worker) &&
           unpark_and_unlock(worker);
}

static bool lacks_monitors(belay_runtime *runtime)
{
    uint64_t counts = belay__relaxed(runtime->idle_counts);

    return belay__idle_count(counts, BELAY__ASLEEP) && !belay__has_monitors(counts) &&
           belay__needs_monitors(runtime) && BELAY__RULE(unpark_monitor);
}

void belay__ensure_monitors(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;

    for (unsigned i = worker->index, rounds = 0; lacks_monitors(runtime);) {
        i = (i + 1) % runtime->plan.workers;
        if (belay__relaxed(runtime->workers[i]->mode) == BELAY__ASLEEP)
            belay__try_unpark(runtime->workers[i]);
        if (i == worker->index)
            belay__spin_relax(&rounds);
    }
}

BELAY__NOINLINE bool belay__unpark_thief(struct belay__worker *worker)
{
    for (unsigned i = 0; i < worker->place->victim_count; i++)
        if (belay__try_unpark(belay__victim_of(worker, i)))
            return true;
    return false;
}

void belay__leave_help_request(struct belay__worker *helper, struct belay__worker *worker)
{
    struct belay__worker *earlier = NULL;

    /* Relaxed: a hint. */
    if (!atomic_compare_exchange_strong_explicit(&helper->help_request, &earlier, worker,
                                                 memory_order_relaxed, memory_order_relaxed) &&
        earlier != worker)
        belay__relaxed_set(helper->help_request, helper);
}

void belay__request_help(struct belay__worker *worker)
{
    struct belay__worker *caller = belay__worker_in(worker->runtime);

    belay__assert_no_worker_locked();
    if (!worker->place->victim_count || !BELAY__RULE(request_help))
        return;
    if (caller && caller != worker)
        belay__leave_help_request(caller, worker);
    if (caller && !caller->task)
        return;

    /* The canceller is a task or a plain thread, so it may never come to help. */
    uint64_t counts = belay__relaxed(worker->runtime->idle_counts);
    if (belay__idle_count(counts, BELAY__SEARCHING) ||
        (belay__idle_sleepers(counts) && belay__unpark_thief(worker)))
        return;
    for (unsigned i = 0; i < worker->place->victim_count; i++) {
        if (belay__victim_of(worker, i) != caller) {
            belay__leave_help_request(belay__victim_of(worker, i), worker);
            return;
        }
    }
}
