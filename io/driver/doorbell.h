/*
 * Waking a worker that may be asleep in its driver. It costs a system call only if it is.
 *
 * The driver polls `fd` edge-triggered, so nobody needs to read it. The worker holds its delivery
 * lock while it sleeps, so that a rescuer cannot take the event that was meant to wake it.
 */
#ifndef BELAY_IO_DRIVER_DOORBELL_H
#define BELAY_IO_DRIVER_DOORBELL_H

#include <belay/base.h>

#include <stdatomic.h>

struct belay__doorbell {
    atomic_int state;
    int fd;
};

/* Returns 0, or an error with its cause in `why`. */
int belay__doorbell_open(struct belay__doorbell *doorbell, char *why, size_t why_size);

/* Any thread. The current or next sleep ends, and the worker sees what the caller wrote before. */
void belay__doorbell_ring(struct belay__doorbell *doorbell);

/* Whether the worker may block: nobody has rung since its last sleep. Call the next either way. */
bool belay__doorbell_begin_sleep(struct belay__doorbell *doorbell);
void belay__doorbell_end_sleep(struct belay__doorbell *doorbell);

#endif
