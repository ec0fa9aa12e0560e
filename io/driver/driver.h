/*
 * What the two drivers have in common: their state, and the means to end a sleep.
 */
#ifndef BELAY_IO_DRIVER_DRIVER_H
#define BELAY_IO_DRIVER_DRIVER_H

#include <sys/eventfd.h>

#include "io/driver/table.h"
#include "sched/base/spin.h"

/*
 * Wakes a worker that may be asleep in its driver. It costs a system call only if it is.
 *
 * The driver polls `fd` edge-triggered, so nobody needs to read it.
 */
struct belay__doorbell {
    atomic_int state;
    int fd;
};

/*
 * Ends a worker's sleep in epoll_wait() or poll() on time. Its worker only.
 *
 * Their own timeouts count milliseconds, and those of their newer forms are late by the thread's
 * timer slack, which we must leave alone because child processes inherit it. A timerfd has neither
 * fault. Nobody reads it: setting it anew clears it.
 */
struct belay__timerfd {
    int fd;
    int64_t deadline_ns; /* what it was last set to */
};

/* The most cancelled operations to end in one poll. Each may close a socket, which takes 10 us. */
enum { BELAY__ENDING_BATCH = 4 };

struct belay__io {
    struct belay__driver driver;
    struct belay__timerfd timer;
    belay__spinlock table_lock;
    struct belay__table table;
    belay__spinlock delivery_lock; /* keeps each operation's completions in order */
    atomic_bool worker_sleeps;     /* written under that lock */
    struct belay__doorbell doorbell;
    bool closing; /* it takes no more polls; set by its worker, once all have stopped */
};

/* Makes `size` zeroed bytes that start with a belay__io. Returns 0, or an error and `why`. */
int belay__io_new(struct belay__io **io, size_t size, const struct belay__io_type *type, char *why,
                  size_t why_size);

/* Nothing may be in flight. */
void belay__io_free(struct belay__io *io);

/* Rings the doorbell: the current or next sleep ends, and the worker sees the caller's writes. */
void belay__io_wake(struct belay__driver *driver);

/* Ends one slice of a rescue. If there is `more`, the caller comes back for it without sleeping. */
void belay__io_end_rescue(struct belay__io *io, bool more);

/* The `in_flight` of both drivers. */
size_t belay__io_in_flight(struct belay__driver *driver);

/* Whether the worker may block: nobody has rung since its last sleep. Call the next either way. */
bool belay__doorbell_begin_sleep(struct belay__doorbell *doorbell);
void belay__doorbell_end_sleep(struct belay__doorbell *doorbell);

/* The worker lets go of its delivery lock while it blocks, since it may not get its CPU back. */
void belay__io_unlock_to_sleep(struct belay__io *io);
void belay__io_lock_after_sleep(struct belay__io *io);

/* Ends a poll's deliveries. A rescuer may have taken the event that was meant to wake the worker.
 */
static inline void belay__io_unlock_after_poll(struct belay__io *io)
{
    bool sleeps = belay__relaxed(io->worker_sleeps);

    belay__spin_unlock(&io->delivery_lock);
    if (BELAY__UNLIKELY(sleeps))
        eventfd_write(io->doorbell.fd, 1);
}

/* Returns 0 or a negative errno value. */
int belay__timerfd_open(struct belay__timerfd *timer);

/*
 * Has `fd` become readable within `timeout_ns`, unless that is BELAY_FOREVER. Returns the timeout
 * in milliseconds for the call that sleeps, which is -1 unless the kernel refused.
 */
int belay__timerfd_set(struct belay__timerfd *timer, int64_t timeout_ns);

#endif
