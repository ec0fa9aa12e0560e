/*
 * A runtime: its settings, its workers, and the little that they share.
 *
 * Each worker has a *root* group for the tasks that were started outside any other. Stopping
 * cancels the roots, and the runtime has finished when they all have. Its threads, drivers and
 * pools then go, but this struct and the workers' stay while a handle or a stream refers to them.
 */
#ifndef BELAY_SCHED_STATE_RUNTIME_H
#define BELAY_SCHED_STATE_RUNTIME_H

#include <pthread.h>
#include <semaphore.h>

#include "sched/state/hooks.h"
#include "sched/state/stats.h"

/* The pool's lookups of host names, which io/net/resolve.c keeps. */
struct belay__lookups {
    void *by_host;     /* a tsearch() tree of those that are queued or running */
    size_t unanswered; /* the size of that */
    belay_list queued; /* oldest first */
    unsigned jobs;     /* in the pool on their behalf */
};

enum { BELAY__COMPUTERS = 16 };

/* See runtime/crowding.h. Under the blocking pool's lock. */
struct belay__crowding {
    unsigned cpus;
    unsigned metered; /* running jobs, like `spared` */
    unsigned spared;
    unsigned learned; /* counts new entries, each of which replaces the oldest */
    struct belay__computer {
        int (*function)(void *context);
        unsigned trust; /* 0 for no entry */
    } computers[BELAY__COMPUTERS];
};

/* See runtime/blocking.h. The lock guards it and its jobs, and is taken before a worker's. */
struct belay__blocking {
    pthread_mutex_t lock;
    belay_list queued;  /* jobs, oldest first */
    belay_list running; /* jobs, until their helper has finished with them */
    belay_list idle;    /* helpers, latest first, so that the surplus ones time out */
    unsigned helpers;   /* with those that are still starting */
    unsigned busy;      /* the length of `running` */
    unsigned waking;    /* helpers that were woken or started, and have yet to look at the queue */
    size_t waiting;     /* jobs in `queued` */
    int64_t linger_ns;  /* how long an idle helper stays */
    struct belay__lookups lookups;
    struct belay__crowding crowding;
    bool supervised; /* the supervisor's thread runs, or is starting */

    /* Each helper that ends joins the one before, and the stop joins the last. */
    pthread_t last_ended;
    bool has_last_ended;
    bool stopping;          /* idle helpers end at once */
    bool stopped;           /* nobody will join those that end from now on */
    pthread_cond_t changed; /* for the stop: `helpers` fell or `busy` rose */
};

/* See runtime/watchdog.h. */
struct belay__watchdog {
    unsigned window_shift; /* constant; 0 if overdue cancels are not reported */
    atomic_bool asleep;    /* set by the watchdog; whoever clears it posts `wakeup` */
    atomic_bool dismissed;
    bool has_thread; /* whoever starts or stops the runtime, like `thread` */
    pthread_t thread;
    sem_t wakeup;
    _Alignas(64) atomic_uint unanswered[BELAY__WINDOWS]; /* requested off the workers */
};

/* See runtime/standby.h. */
struct belay__standby {
    atomic_bool asleep; /* set by the standby; whoever clears it posts `wakeup` */
    atomic_bool dismissed;
    bool has_thread; /* whoever starts or stops the runtime, like `thread` */
    pthread_t thread;
    _Alignas(64) sem_t wakeup; /* apart, since every round of maintenance reads `asleep` */
};

struct belay_runtime {
    /* Constant once it has started. */
    belay_config settings;
    struct belay__plan plan;
    struct belay__worker **workers;
    struct belay__threads *threads;
    struct belay__simulation *simulation; /* or NULL */
    struct belay__closer *closer;

    atomic_bool stopping;
    atomic_uint tracing; /* hint: see belay_trace() */
    atomic_size_t open_roots;

    _Alignas(64) _Atomic uint64_t idle_counts; /* of idle workers: see ready/unpark.h */

    _Alignas(64) atomic_size_t references;
    atomic_uint next_root; /* for spawns from other threads */

    _Alignas(64) struct belay__blocking blocking;
    pthread_mutex_t snapshot_lock;
    _Alignas(64) struct belay__watchdog watchdog;
    struct belay__standby standby;
};

static inline belay_runtime *belay__runtime_retain(belay_runtime *runtime)
{
    belay__retain(&runtime->references);
    return runtime;
}

static inline void belay__runtime_release(belay_runtime *runtime)
{
    if (belay__release(&runtime->references))
        belay__runtime_free(runtime);
}

/*
 * Acquire pairs with belay__runtime_root_finished(): all that the tasks did precedes the teardown.
 * No worker sleeps through it, since whoever makes it true then unparks each under its lock.
 */
static inline bool belay__runtime_finished(belay_runtime *runtime)
{
    return atomic_load_explicit(&runtime->open_roots, memory_order_acquire) == 0;
}

/* Has the watchdog check again. Any thread, with any lock held. */
static inline void belay__watchdog_wake(struct belay__watchdog *watchdog)
{
    belay__relaxed_set(watchdog->asleep, false);
    sem_post(&watchdog->wakeup);
}

#endif
