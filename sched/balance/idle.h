/*
 * A worker with nothing to run: it searches for a while, and then sleeps in its driver.
 *
 * No wake-up is lost, because a worker declares itself asleep under the same lock under which tasks
 * are added to its queue, and whoever adds one unparks it.
 *
 * Work in another's queue is different. It is offered to sleepers by hints, and a missed offer is
 * caught by the *watch*: while any worker is busy and any is idle, at least one idle worker wakes
 * every two milliseconds to look for a stuck one. When all are idle, all sleep for good.
 */
#ifndef BELAY_SCHED_BALANCE_IDLE_H
#define BELAY_SCHED_BALANCE_IDLE_H

#include "sched/state/worker.h"

/* The runtime's idle_counts has a field for each idle mode, and above them a count of awakenings.
 */
enum { BELAY__IDLE_COUNT_BITS = 13, BELAY__AWAKENINGS_SHIFT = 3 * BELAY__IDLE_COUNT_BITS };

static inline unsigned belay__idle_count(uint64_t idle_counts, enum belay__mode mode)
{
    return (idle_counts >> (mode - 1) * BELAY__IDLE_COUNT_BITS) &
           ((1U << BELAY__IDLE_COUNT_BITS) - 1);
}

static inline unsigned belay__idle_sleepers(uint64_t idle_counts)
{
    return belay__idle_count(idle_counts, BELAY__MONITORING) +
           belay__idle_count(idle_counts, BELAY__ASLEEP);
}

static inline uint64_t belay__idle_awakenings(uint64_t idle_counts)
{
    return idle_counts >> BELAY__AWAKENINGS_SHIFT;
}

static inline bool belay__worker_sleeps(struct belay__worker *worker)
{
    enum belay__mode mode = belay__relaxed(worker->mode);

    return mode == BELAY__MONITORING || mode == BELAY__ASLEEP;
}

/* Returns true when the worker's queue has work, or false when the runtime has finished. */
bool belay__idle(struct belay__worker *worker);

void belay__unpark_sleeper(struct belay__worker *worker);

/* Makes sure that a worker, whose lock the caller holds, is awake. */
BELAY__INLINE void belay__unpark(struct belay__worker *worker)
{
    if (BELAY__UNLIKELY(belay__worker_sleeps(worker)))
        belay__unpark_sleeper(worker);
}

/* The same for a caller that holds no lock. Gives whether the worker was asleep. */
bool belay__lock_and_unpark(struct belay__worker *worker);

/* Unparks the nearest sleeper that may steal from `worker`. Gives whether there was one. */
bool belay__unpark_thief(struct belay__worker *worker);

/* Whether some worker sleeps, and none is searching. */
static inline bool belay__needs_searcher(belay_runtime *runtime)
{
    uint64_t idle_counts = belay__relaxed(runtime->idle_counts);

    return belay__idle_sleepers(idle_counts) && !belay__idle_count(idle_counts, BELAY__SEARCHING);
}

/* Says that `worker` has more than it can run now. No lock may be held. */
static inline void belay__offer_work(struct belay__worker *worker)
{
    if (BELAY__UNLIKELY(belay__needs_searcher(worker->runtime)))
        belay__unpark_thief(worker);
}

#endif
