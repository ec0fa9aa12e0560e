/*
 * The sockets behind a listener or a UDP handle: one, or two for `localhost`.
 *
 * A ring keeps whatever it polls alive until a cancel has gone through, and for milliseconds after
 * its process has died. A bound socket would keep its address that long, and shutdown() would free
 * it only by ending every duplicate too. So the driver never sees these sockets. It polls an
 * epoll set of them, which holds no reference, and a close gives up the address before it returns.
 *
 * Nothing is ever read from the set: it only passes on each wake-up of its members.
 */
#ifndef BELAY_IO_NET_PORT_H
#define BELAY_IO_NET_PORT_H

#include "io/fd/descriptor.h"

#include <belay/address.h>

#include <sys/types.h>

enum { BELAY__PORT_SOCKETS = 2 };

struct belay__port {
    struct belay__descriptor descriptor; /* of the set */
    belay_address address;               /* of the first socket; constant */

    /* To change these two takes the descriptor's lock and both call locks; to read them, any. */
    int sockets[BELAY__PORT_SOCKETS];
    unsigned count; /* 0 once it is closed */
    /* The first in each queue holds one during its system call, so a close waits for that. */
    belay__spinlock read_lock, write_lock;

    unsigned reads;                       /* picks the socket to try first; under `read_lock` */
    pid_t process;                        /* that made the set; under the descriptor's lock */
    bool wants_room[BELAY__PORT_SOCKETS]; /* the set has it for EPOLLOUT too; likewise */
};

/* Returns a socket that is bound to `address`, or an error. */
typedef int belay__port_binder(const belay_address *address, const void *context);

/* A system call that never waits. Returns a result or a negative errno value. */
typedef int belay__port_call(int fd, void *context);

/*
 * Each makes a port with one reference, or returns an error and leaves nothing of its own. The
 * type's `stop` must call belay__port_stop().
 */
int belay__port_bind(struct belay__port *port, const struct belay__descriptor_type *type,
                     const belay_address *address, belay__port_binder *binder, const void *context);
int belay__port_adopt(struct belay__port *port, const struct belay__descriptor_type *type, int fd);

/* Takes the lock. The first socket, or -EBADF. */
int belay__port_fd(struct belay__port *port);

/* The rest need the descriptor's lock. */

/* Closes the sockets. */
void belay__port_stop(struct belay__descriptor *descriptor);

/* Each makes the call, or polls: on whichever socket has something, or on that of `family`. */
int belay__port_try_read(struct belay__port *port, belay__port_call *call, void *context);
int belay__port_try_write(struct belay__port *port, int family, belay__port_call *call,
                          void *context);

static inline struct belay__port *belay__port_of(struct belay__descriptor *descriptor)
{
    return BELAY_CONTAINER_OF(descriptor, struct belay__port, descriptor);
}

#endif
