/*
 * Ending a worker's sleep in epoll_wait() or poll() on time.
 *
 * Their own timeouts count milliseconds, and those of their newer forms are late by the thread's
 * timer slack, which we must leave alone because child processes inherit it. A timerfd has neither
 * fault. Nobody reads it: setting it anew clears it.
 */
#ifndef BELAY_IO_DRIVER_TIMERFD_H
#define BELAY_IO_DRIVER_TIMERFD_H

#include <stdint.h>

/* Its worker only. */
struct belay__timerfd {
    int fd;
    int64_t deadline_ns; /* what it was last set to */
};

/* Returns 0 or a negative errno value. */
int belay__timerfd_open(struct belay__timerfd *timer);

/*
 * Has `fd` become readable within `timeout_ns`, unless that is BELAY_FOREVER. Returns the timeout
 * in milliseconds for the call that sleeps, which is -1 unless the kernel refused.
 */
int belay__timerfd_set(struct belay__timerfd *timer, int64_t timeout_ns);

#endif
