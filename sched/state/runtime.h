/*
 * A runtime: its settings, its workers, and the little that they share.
 *
 * Each worker has a *root* group for the tasks that were started outside any other. Stopping
 * cancels the roots, and the runtime has finished when they all have. Its threads, drivers and
 * pools then go, but this struct and the workers' stay while a scope handle refers to them.
 */
#ifndef BELAY_SCHED_STATE_RUNTIME_H
#define BELAY_SCHED_STATE_RUNTIME_H

#include <pthread.h>
#include <stdatomic.h>

#include <belay/group.h>
#include <belay/runtime.h>

#include "sched/runtime/blocking.h"
#include "sched/runtime/watchdog.h"
#include "sched/topology/topology.h"

/* The thread that finishes closes in the background. These are defined in io/stream/closer.c. */
struct belay__closer *belay__closer_new(belay_runtime *runtime);
void belay__closer_free(struct belay__closer *closer);
bool belay__closer_is_caller(const struct belay__closer *closer);

/* Waits for the connections whose peers are still reading, until the deadline at the latest. */
void belay__closer_stop(struct belay__closer *closer, int64_t deadline_ns);

struct belay_runtime {
    /* Constant once it has started. */
    belay_config settings;
    struct belay__plan plan;
    struct belay__worker **workers;
    struct belay__threads *threads;       /* the threads */
    struct belay__simulation *simulation; /* or NULL */
    struct belay__closer *closer;

    atomic_bool stopping;
    atomic_uint tracing; /* hint: see belay_trace() */
    atomic_size_t open_roots;

    _Alignas(64) _Atomic uint64_t idle_counts; /* of idle workers: see idle.h */

    _Alignas(64) atomic_size_t references;
    atomic_uint next_root; /* for spawns from other threads */

    _Alignas(64) struct belay__blocking blocking;
    pthread_mutex_t snapshot_lock;
    _Alignas(64) struct belay__watchdog watchdog;
};

/* belay_runtime_start() with no watchdog, and for a simulation too. */
int belay__runtime_start(const belay_config *config, struct belay__simulation *simulation,
                         belay_runtime **runtime);

/* Cancels every task and takes no more, so that the runtime will finish. Once, from any thread. */
void belay__runtime_wind_down(belay_runtime *runtime, int64_t grace_ns);

/* Waits for it to finish, however long that takes, and gives up the starter's reference. */
void belay__runtime_await_end(belay_runtime *runtime);

belay_runtime *belay__runtime_retain(belay_runtime *runtime);
void belay__runtime_release(belay_runtime *runtime);

/*
 * Acquire pairs with belay__runtime_root_finished(): all that the tasks did precedes the teardown.
 * No worker sleeps through it, since whoever makes it true then unparks each under its lock.
 */
static inline bool belay__runtime_finished(belay_runtime *runtime)
{
    return atomic_load_explicit(&runtime->open_roots, memory_order_acquire) == 0;
}

/* Gives a worker its root. Gives 0 or -ENOMEM. */
int belay__runtime_open_root(struct belay__worker *worker);

/* A root to spawn into, with an outsider's hold; or NULL if the runtime is stopping. */
struct belay__group *belay__runtime_retain_root(belay_runtime *runtime);

/* For whoever let go of a root's last hold. No lock may be held. */
void belay__runtime_root_finished(struct belay__group *root);

#endif
