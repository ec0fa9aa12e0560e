#include "sched/ready/unpark.h"

static uint64_t unit_of(enum belay__mode mode)
{
    return mode == BELAY__BUSY ? 0 : UINT64_C(1) << (mode - 1) * BELAY__IDLE_COUNT_BITS;
}

/* Relaxed: the counts order nothing else, and each decision rests on one update of them. */
uint64_t belay__set_mode(struct belay__worker *worker, enum belay__mode mode)
{
    uint64_t change = unit_of(mode) - unit_of(belay__relaxed(worker->mode));

    belay__assert_locked(worker);
    if (mode == BELAY__BUSY)
        change += UINT64_C(1) << BELAY__AWAKENINGS_SHIFT;
    belay__relaxed_set(worker->mode, mode);
    return atomic_fetch_add_explicit(&worker->runtime->idle_counts, change, memory_order_relaxed) +
           change;
}

/* It counts as searching from now on, so that the next offer of work does not unpark another. */
BELAY__NOINLINE void belay__unpark_sleeper(struct belay__worker *worker)
{
    struct belay__worker *caller = belay__this_worker;

    belay__set_mode(worker, BELAY__SEARCHING);
    if (worker == caller)
        return;

    int64_t began_ns = caller ? belay_now() : 0;
    worker->driver->type->wake(worker->driver);
    if (caller) {
        caller->thief.expects_work = true;
        caller->maintenance.unparking_ns += belay_now() - began_ns;
    }
}

bool belay__lock_and_unpark(struct belay__worker *worker)
{
    belay__worker_lock(worker);
    bool slept = belay__worker_sleeps(worker);
    belay__unpark(worker);
    belay__worker_unlock(worker);
    return slept;
}

BELAY__NOINLINE bool belay__unpark_thief(struct belay__worker *worker)
{
    for (unsigned i = 0; i < worker->place->victim_count; i++) {
        struct belay__worker *thief = belay__victim_of(worker, i);

        if (belay__worker_sleeps(thief) && belay__lock_and_unpark(thief))
            return true;
    }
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
