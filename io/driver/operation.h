/*
 * The thin driver: the few things that io_uring and epoll do differently.
 *
 * An operation belongs to an object, not to a task, and may outlive every task that wanted it. Once
 * started it gets completions, in order and one at a time, up to a last one. Only that settles it:
 * until then the operation, its descriptor and any memory that it lent must stay as they are.
 *
 * The owner has a lock. It holds that to start or cancel the operation, and its `complete` function
 * takes it, which keeps the driver from closing under a cancel from any thread. Locks nest thus:
 *
 *   a driver's delivery lock -> the owner's lock -> a driver's table lock
 *
 * Most owners need only io/fd/descriptor.h, which is built on this.
 */
#ifndef BELAY_IO_DRIVER_OPERATION_H
#define BELAY_IO_DRIVER_OPERATION_H

#include "sched/state/driver.h"

#include <sys/socket.h>

struct belay__io; /* a worker's driver; it starts with a belay__driver */

struct belay__completion {
    const void *data; /* what a receive got; it lasts only for the call */
    int result;       /* -ECANCELED can come unasked, when a worker is rescued or stops */
    bool last;
    bool filled_buffer; /* a receive took all that it could, so more is probably waiting */
};

struct belay__operation {
    /*
     * Set by the owner. Called on any worker, outside any task. It starts nothing but a poll on its
     * caller's driver, which refuses if it is closing. At the last completion it sets `io` to NULL.
     */
    void (*complete)(struct belay__operation *operation, struct belay__completion completion);
    struct belay__io *io; /* where it is in flight, or NULL */
    uint64_t tag;         /* its name in that driver's table */
};

/*
 * Any worker of the runtime may start an operation on any driver. A start that fails returns a
 * negative errno value, and then no completion comes.
 */
struct belay__io_type {
    struct belay__driver_type driver;

    /*
     * Completes with poll(2) events: once if `fd` is ready now, then at each change. Returns the
     * events that it covers, which may be more than were asked for. Any number of polls may
     * share an `fd`. If the owner can bear false events, it may close `fd` once it has cancelled.
     */
    int (*start_poll)(struct belay__io *io, struct belay__operation *operation, int fd,
                      unsigned events);

    /* Forces the last completion, however full the queues are. Any thread; it may be repeated. */
    void (*cancel)(struct belay__operation *operation);

    /*
     * Has a poll in flight report a hang-up ahead of any backlog. NULL if a poll for POLLRDHUP
     * alone always does.
     */
    void (*expedite_hangup)(struct belay__operation *poll);

    /* The rest are NULL where the driver knows only readiness. Then make the call yourself. */

    /* Receives from a socket into the driver's memory: once, or else until it is cancelled. */
    int (*receive)(struct belay__io *io, struct belay__operation *operation, int fd, bool once);

    /* Sends with the next batch. It never waits for room, so it needs no cancel. */
    int (*send)(struct belay__io *io, struct belay__operation *operation, int fd, const void *data,
                size_t size);

    /* Makes the sends of the next batch now, and delivers their completions. */
    void (*flush)(struct belay__io *io);
};

extern const struct belay__io_type belay__uring_type, belay__epoll_type;

static inline const struct belay__io_type *belay__io_type_of(const struct belay__io *io)
{
    return (const struct belay__io_type *)((const struct belay__driver *)io)->type;
}

/* Returns the calling worker's driver, or NULL on any other thread. */
static inline struct belay__io *belay__io_here(void)
{
    return (struct belay__io *)belay__driver_here();
}

/* Does nothing unless the operation is in flight. */
static inline void belay__operation_cancel(struct belay__operation *operation)
{
    if (operation->io)
        belay__io_type_of(operation->io)->cancel(operation);
}

#endif
