/*
 * A rescuer disowns a receive of a stalled worker, and its reader goes on by direct calls. The
 * worker may come back at any moment. Every byte must reach the stream once, and in order.
 */
#include "common.inc"

#define BYTES 3

byte in_socket = 1; /* the next byte to be taken; they are numbered from 1 */
byte delivered;
chan completions = [BYTES] of { byte };

bool ring_locked, delivery_locked;
bool revoked;
bit group; /* the receive was started with 0 */
bool disowned;

inline add_to_stream(number)
{
    atomic {
        assert(number == delivered + 1);
        delivered++
    }
}

/* The kernel's part of a multishot receive, on the worker's thread. */
active proctype kernel()
{
    byte taken;

    do
    :: LOCK(ring_locked);
       if
       :: atomic { !revoked && group == 0 && in_socket <= BYTES -> taken = in_socket; in_socket++ };
          completions ! taken
       :: else -> UNLOCK(ring_locked); break
       fi;
       UNLOCK(ring_locked)
    od
}

/* deliver(), by any worker. A completion whose slot has gone is dropped. */
active proctype deliverer()
{
    byte number;

end:
    do
    :: atomic { !delivery_locked && nempty(completions) -> delivery_locked = true };
       completions ? number;
       assert(!disowned);
       add_to_stream(number);
       UNLOCK(delivery_locked)
    od
}

/* sweep(), and then the reader's direct call. */
active proctype rescuer()
{
    byte taken;

    LOCK(delivery_locked);
    STEP(revoke, LOCK(ring_locked); revoked = true; UNLOCK(ring_locked));
    if
    :: len(completions) > 0 && KEPT(drain_first)
    :: else -> disowned = true
    fi;
    UNLOCK(delivery_locked);
    atomic { WHEN(disowned && in_socket <= BYTES, taken = in_socket; in_socket++) };
    WHEN(taken, add_to_stream(taken))
}

/* belay__uring_recover() */
active proctype worker()
{
end:
    atomic { !delivery_locked && revoked && empty(completions) -> delivery_locked = true };
    atomic {
        STEP(new_group, group = 1);
        revoked = false
    };
    UNLOCK(delivery_locked)
}
