/*
 * getaddrinfo() on the blocking pool.
 *
 * A lookup cannot be stopped, and one whose name server is dead keeps its thread long after its
 * waiters have given up. So all who ask for a name meanwhile share one lookup, and lookups get at
 * most half of the pool. The others wait in a queue of their own, and leave it with their last
 * waiter.
 */
#ifndef BELAY_IO_NET_LOOKUP_H
#define BELAY_IO_NET_LOOKUP_H

#include <belay/resolve.h>

/* As belay_resolve(), for a host that needs a lookup. The caller has passed the checkpoint. */
belay_op belay__lookup_op(belay_await *await, belay_address *addresses, size_t capacity,
                          const char *host, int port) BELAY_MUST_USE;

#endif
