#include "io/driver/doorbell.h"

#include <stdio.h>
#include <sys/eventfd.h>

/* Each change is an exchange: a ring's release pairs with the acquire in the worker's next one. */
enum { AWAKE, ASLEEP, RUNG };

int belay__doorbell_open(struct belay__doorbell *doorbell, char *why, size_t why_size)
{
    atomic_init(&doorbell->state, AWAKE);
    doorbell->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell->fd >= 0)
        return 0;

    int error = -errno;
    snprintf(why, why_size, "cannot create an eventfd; each worker needs up to three descriptors");
    return error;
}

void belay__doorbell_ring(struct belay__doorbell *doorbell)
{
    if (atomic_exchange_explicit(&doorbell->state, RUNG, memory_order_acq_rel) == ASLEEP)
        eventfd_write(doorbell->fd, 1); /* fails only after 2^64 rings */
}

bool belay__doorbell_begin_sleep(struct belay__doorbell *doorbell)
{
    return atomic_exchange_explicit(&doorbell->state, ASLEEP, memory_order_acq_rel) != RUNG;
}

void belay__doorbell_end_sleep(struct belay__doorbell *doorbell)
{
    atomic_exchange_explicit(&doorbell->state, AWAKE, memory_order_acq_rel);
}
