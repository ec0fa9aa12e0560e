/*
 * How the scheduler reaches the kernel's I/O: the one interface that io/ implements.
 *
 * Each worker has one driver. A driver delivers completions by calling belay_wake(), so the
 * scheduler never calls it with a worker's lock held.
 */
#ifndef BELAY_SCHED_STATE_DRIVER_H
#define BELAY_SCHED_STATE_DRIVER_H

#include <stdatomic.h>

#include <belay/config.h>
#include <belay/wait.h>

struct belay__plan;

/* The first member of each driver's own state. */
struct belay__driver {
    const struct belay__driver_type *type;
    atomic_bool rescue_unfinished; /* hint: the latest rescue stopped at the end of its slice */
};

/* Why the scheduler is polling. */
enum belay__poll {
    /* Its own worker, between or inside turns, with more to run: as often as every microsecond. */
    BELAY__POLL_BUSY,
    /* Its own worker, with nothing to run. Submit everything. Called in a loop while it spins. */
    BELAY__POLL_IDLE,
    /* Another worker, because the owner is stuck, even in `wait`. It may come back meanwhile. */
    BELAY__POLL_RESCUE,
};

struct belay__driver_type {
    const char *name;

    /* On the worker's own thread. Returns 0, or an error with its likely cause in `why`. */
    int (*open)(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                struct belay__driver **driver, char *why, size_t why_size);

    /* Submits and delivers what it can without blocking. Nearly free when there is nothing. */
    void (*poll)(struct belay__driver *driver, enum belay__poll why, int64_t now_ns);

    /*
     * Submits everything, then blocks until a completion, a wake or the timeout (BELAY_FOREVER for
     * none; never rounded to milliseconds), and delivers. It may return early. Its own worker only.
     */
    void (*wait)(struct belay__driver *driver, int64_t timeout_ns);

    /* Ends the current or the next `wait`. Any thread; takes no lock. */
    void (*wake)(struct belay__driver *driver);

    /* Whether completions wait for its worker. Any thread; a hint. */
    bool (*has_completions)(struct belay__driver *driver);

    /* How many operations it has in flight. Any thread. */
    size_t (*in_flight)(struct belay__driver *driver);

    /* On the worker's own thread, after every task has ended and every worker has stopped. */
    void (*close)(struct belay__driver *driver);
};

/* The calling worker's driver, or NULL on any other thread. */
struct belay__driver *belay__driver_here(void);

/* The driver of any worker of the calling worker's runtime. */
struct belay__driver *belay__driver_of(unsigned worker);

/* As belay_wake(), and brings the task to the calling worker if it may move. */
void belay__wake_here(belay_wait *wait);

/* belay_wake() for a task that is expected to cancel something. Its next turn is urgent. */
void belay__wake_urgently(belay_wait *wait);

#endif
