/*
 * The state of the io_uring driver, shared by uring.c and uring_setup.c.
 */
#ifndef BELAY_IO_DRIVER_URING_H
#define BELAY_IO_DRIVER_URING_H

#include "io/driver/buffers.h"
#include "io/driver/driver.h"

/* Newer than the headers of liburing 2.3. Debian backports them, so go by the feature bit. */
#define BELAY__FEATURE_NO_IOWAIT (1U << 17)
#define BELAY__ENTER_NO_IOWAIT (1U << 7)

/*
 * The table lock also guards the tail of the submission queue, and the delivery lock the head of
 * the completion queue. The timer is open only where the kernel lacks BELAY__FEATURE_NO_IOWAIT.
 */
struct belay__uring {
    struct belay__io io;
    struct io_uring ring;
    int64_t due_since_ns; /* when the kernel was first seen to have work, or 0; its worker only */
    atomic_bool deferred_cancels; /* some found no room; set and cleared under the table lock */

    struct belay__buffers pool;     /* under the delivery lock, like the rest */
    struct belay__operation recall; /* a read that takes a buffer from the kernel */
    bool doorbell_polled;
};

/* The `open` of the driver. */
int belay__uring_open(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size);

/* Nothing may be in flight. */
void belay__uring_free(struct belay__uring *uring);

#endif
