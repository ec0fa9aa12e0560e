/*
 * The watchdog: a thread that reports turns that last too long, and cancels that go unanswered.
 *
 * It cannot be a worker, since all of those may be stuck. Under belay_run() it is the caller, which
 * would only wait otherwise. It *looks* at the workers' hints a few times in each `stall_ns`, and
 * *rests* once nothing has happened between two looks; whoever ends the quiet rings its bell.
 *
 * Cancels are not listed anywhere. Time is cut into *windows*, and each worker keeps, for each of
 * the last few, the cancels asked in it less those answered in time. When the time for a window has
 * run out and the sum over the workers has grown, some cancel is overdue, and a snapshot finds it.
 */
#ifndef BELAY_SCHED_RUNTIME_WATCHDOG_H
#define BELAY_SCHED_RUNTIME_WATCHDOG_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include <belay/runtime.h>

#include "sched/base/atomics.h"

struct belay__worker;

enum { BELAY__WINDOWS = 16 };

struct belay__watchdog {
    unsigned window_shift; /* constant; 0 if overdue cancels are not reported */
    atomic_bool resting;   /* set by the watchdog; whoever clears it rings the bell */
    atomic_bool dismissed;
    bool has_thread; /* whoever starts or stops the runtime, like `thread` */
    pthread_t thread;
    sem_t bell;
    _Alignas(64) atomic_uint unanswered[BELAY__WINDOWS]; /* asked by threads that are no workers */
};

/* What the watchdog has seen of one worker. It alone touches this. */
struct belay__sighting {
    uint64_t turns;
    int64_t maintained_ns;
    int64_t since_ns;
    unsigned looks; /* that have seen the same since */
};

/* Once the settings are known, and before any worker starts. */
void belay__watchdog_init(belay_runtime *runtime);

/* Has a thread of its own keep watch, if the settings ask for any. */
void belay__watchdog_start(belay_runtime *runtime);

/* Ends that thread, if there is one. */
void belay__watchdog_stop(belay_runtime *runtime);

/* Whether the caller is the watchdog. */
bool belay__watchdog_is_caller(const belay_runtime *runtime);

/*
 * Keeps watch until the runtime has finished. When it is first dismissed, it calls `dismissed` and
 * goes on, or returns if that is NULL.
 */
void belay__watchdog_watch(belay_runtime *runtime, void (*dismissed)(belay_runtime *runtime));

/* Any thread. What the caller has written is seen by the watchdog's. */
void belay__watchdog_dismiss(struct belay__watchdog *watchdog);

/* Has it look again. Any thread, with any lock held. */
void belay__watchdog_ring(struct belay__watchdog *watchdog);

/* For a worker that has just become busy under its lock, which may_rest() takes too. */
static inline void belay__watchdog_wake(struct belay__watchdog *watchdog)
{
    if (BELAY__UNLIKELY(belay__relaxed(watchdog->resting)))
        belay__watchdog_ring(watchdog);
}

/* A cancel has been asked, on any thread; and a scope that was asked closes, on `worker`. */
void belay__watchdog_expect(belay_runtime *runtime, int64_t requested_ns);
void belay__watchdog_relieve(struct belay__worker *worker, int64_t requested_ns, int64_t now_ns);

#endif
