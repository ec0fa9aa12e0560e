/**
 * @file
 * Host names: the two steps of belay_connect(), for programs that want them apart.
 *
 * A lookup is `getaddrinfo` on the blocking pool, and a cancel leaves it behind at once. All who
 * ask for a name while it is being looked up share that lookup, and lookups take at most half of
 * the pool. A numeric host needs none, and nor does `localhost`, which is 127.0.0.1 and ::1. Names
 * are copied at once, so they may be C locals; spaces around them are ignored.
 */
#ifndef BELAY_RESOLVE_H
#define BELAY_RESOLVE_H

#include <belay/net.h>

BELAY_EXTERN_C_BEGIN

/**
 * Operation: stores up to `capacity` addresses of a host, and gives their number, at least 1.
 *
 * They come in the system's order of preference, but with IPv6 and IPv4 alternating. A checkpoint.
 * Gives -ENXIO if the name has no address; -EAGAIN if no name server answered, or -EIO if one
 * failed for good; -EMFILE or -ENFILE with no descriptor to ask by; -ENAMETOOLONG over 254 bytes;
 * or -EINVAL for an empty name, a port outside 0 to 65535 or no capacity.
 */
#define belay_resolve(addresses, capacity, host, port) \
    belay_resolve_op(BELAY_AWAITING, addresses, capacity, host, port)
/** The function behind belay_resolve(). */
BELAY_API belay_op belay_resolve_op(belay_await *await, belay_address *addresses, size_t capacity,
                                    BELAY_COPIED const char *host, int port) BELAY_MUST_USE;

/**
 * Operation: as belay_connect_to(), to the first of `count` addresses that accepts.
 *
 * It tries them in order, starting the next after 250 ms or as soon as one fails, and closes every
 * connection but the winner's. If all fail it gives the first error, except that a family or route
 * which this machine lacks yields to any other. Gives -EINVAL if `count` is not positive.
 */
#define belay_connect_any(stream, addresses, count) \
    belay_connect_any_op(BELAY_AWAITING, stream, addresses, count)
/** The function behind belay_connect_any(). */
BELAY_API belay_op belay_connect_any_op(belay_await *await, belay_stream **stream,
                                        const belay_address *addresses, int count) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
