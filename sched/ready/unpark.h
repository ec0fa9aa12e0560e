/*
 * Getting a worker to look at its queue, or at another's.
 *
 * No wake-up is lost, because a worker declares itself asleep under the same lock under which tasks
 * are added to its queue, and whoever adds one *unparks* it. The system call waits for the unlock,
 * or the worker would wake to a lock whose holder it may just have preempted. Work in another's
 * queue is only offered, by hints. balance/idle.h says what catches an offer that is missed.
 */
#ifndef BELAY_SCHED_READY_UNPARK_H
#define BELAY_SCHED_READY_UNPARK_H

#include "sched/state/worker.h"

/* A runtime's `idle_counts` has a field for each idle mode, and above them counts awakenings. */
enum { BELAY__IDLE_COUNT_BITS = 13, BELAY__AWAKENINGS_SHIFT = 3 * BELAY__IDLE_COUNT_BITS };

static inline unsigned belay__idle_count(uint64_t counts, enum belay__mode mode)
{
    return (counts >> (mode - 1) * BELAY__IDLE_COUNT_BITS) & ((1U << BELAY__IDLE_COUNT_BITS) - 1);
}

static inline unsigned belay__idle_sleepers(uint64_t counts)
{
    return belay__idle_count(counts, BELAY__MONITORING) + belay__idle_count(counts, BELAY__ASLEEP);
}

/* Two, so that one is left if the other does not get its CPU. */
#define BELAY__MONITORS (BELAY__RULE(second_monitor) ? 2U : 1U)

/* A searcher counts, since it scans too, and finds a successor before it becomes busy. */
static inline bool belay__has_monitors(uint64_t counts)
{
    return belay__idle_count(counts, BELAY__SEARCHING) +
               belay__idle_count(counts, BELAY__MONITORING) >=
           BELAY__MONITORS;
}

static inline bool belay__needs_monitors(const belay_runtime *runtime)
{
    return runtime->plan.workers > 1 && runtime->settings.steal != BELAY_STEAL_NONE &&
           BELAY__RULE(monitor);
}

static inline uint64_t belay__idle_awakenings(uint64_t counts)
{
    return counts >> BELAY__AWAKENINGS_SHIFT;
}

/* Under the worker's lock. Returns the new idle counts. */
uint64_t belay__set_mode(struct belay__worker *worker, enum belay__mode mode);

static inline bool belay__worker_sleeps(struct belay__worker *worker)
{
    enum belay__mode mode = belay__relaxed(worker->mode);

    return mode == BELAY__MONITORING || mode == BELAY__ASLEEP;
}

/* The workers that `worker` may steal from, and that may steal from it, nearest first. */
static inline struct belay__worker *belay__victim_of(const struct belay__worker *worker, unsigned i)
{
    return worker->runtime->workers[worker->place->victims[i].worker];
}

void belay__unpark_sleeper(struct belay__worker *worker);

/* Makes sure that a worker, whose lock the caller holds, is awake after belay__worker_unlock(). */
BELAY__INLINE void belay__unpark(struct belay__worker *worker)
{
    belay__assert_locked(worker);
    if (BELAY__UNLIKELY(belay__worker_sleeps(worker)))
        belay__unpark_sleeper(worker);
}

/*
 * For a visitor that holds something else that the worker will need, beyond the unlock. Returns
 * true if the visit has unparked it, and then the wake is left to the caller's belay__give_wake().
 */
bool belay__take_over_wake(struct belay__worker *worker);

/* No lock may be held for the rest. */

void belay__give_wake(struct belay__worker *worker);

/* Returns whether the worker was asleep. */
bool belay__lock_and_unpark(struct belay__worker *worker);

/* The same, but returns false too if another thread holds on to the lock. */
bool belay__try_unpark(struct belay__worker *worker);

/* Unparks sleepers until there are enough monitors, for a `worker` that has, or may have, work. */
void belay__ensure_monitors(struct belay__worker *worker);

/* Waits until nobody is in the middle of waking the worker. One that is gone stays so. */
void belay__await_wakers(struct belay__worker *worker);

/* Unparks the nearest sleeper that may steal from `worker`. Returns whether there was one. */
bool belay__unpark_thief(struct belay__worker *worker);

/* Whether some worker sleeps, and none is searching. */
static inline bool belay__needs_searcher(belay_runtime *runtime)
{
    uint64_t counts = belay__relaxed(runtime->idle_counts);

    return belay__idle_sleepers(counts) && !belay__idle_count(counts, BELAY__SEARCHING) &&
           BELAY__RULE(offer_work);
}

/* Says that `worker` has more than it can run now. */
static inline void belay__offer_work(struct belay__worker *worker)
{
    belay__assert_no_worker_locked();
    if (BELAY__UNLIKELY(belay__needs_searcher(worker->runtime)))
        belay__unpark_thief(worker);
}

/* Asks others to take the urgent work that `worker` has just been given, in case it is stuck. */
void belay__request_help(struct belay__worker *worker);

/* Leaves such a request with one helper. Several become one that names the helper itself. */
void belay__leave_help_request(struct belay__worker *helper, struct belay__worker *worker);

#endif
