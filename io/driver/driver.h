/*
 * What the two drivers have in common.
 */
#ifndef BELAY_IO_DRIVER_DRIVER_H
#define BELAY_IO_DRIVER_DRIVER_H

#include "io/driver/doorbell.h"
#include "io/driver/table.h"
#include "io/driver/timerfd.h"
#include "sched/base/spin.h"

struct belay__io {
    struct belay__driver driver;
    struct belay__timerfd timer;
    belay__spinlock table_lock;
    struct belay__table table;
    belay__spinlock delivery_lock; /* keeps each operation's completions in order */
    struct belay__doorbell doorbell;
    bool closing; /* it takes no more polls; set by its worker, once all have stopped */
};

/* Returns `size` zeroed bytes that start with a belay__io, or NULL with the cause in `why`. */
void *belay__io_new(size_t size, const struct belay__io_type *type, char *why, size_t why_size);

/* Nothing may be in flight. */
void belay__io_free(struct belay__io *io);

/* The `wake` and `in_flight` of both drivers. */
void belay__io_wake(struct belay__driver *driver);
size_t belay__io_in_flight(struct belay__driver *driver);

#endif
