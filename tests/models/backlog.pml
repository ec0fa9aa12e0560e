/*
 * A wait queue's backlog (sched/ready/wait_queue.c) and the backstop (backstop.c), with slices of
 * one. Any waiter may be cancelled, and the first may be stuck for good. Every other must end, and
 * nobody may touch the object once the last waiter has left and freed it.
 */
#include "common.inc"

#define WAITERS 3

bool object_lock, backstop_lock, freed;
bool has_backstop, stuck;
bool listed; /* the backlog, with the backstop */
bool owed[WAITERS], woken[WAITERS];
byte left;

#define ANY_OWED (owed[0] || owed[1] || owed[2])

inline end_backlog_if_done()
{
    WHEN(!ANY_OWED && listed, LOCK(backstop_lock); STEP(unlist, listed = false);
         UNLOCK(backstop_lock))
}

inline relay()
{
    if
    :: owed[1] -> owed[1] = false; woken[1] = true
    :: !owed[1] && owed[2] -> owed[2] = false; woken[2] = true
    :: else
    fi;
    end_backlog_if_done()
}

proctype waiter(byte me)
{
    if
    :: true /* cancelled */
    :: true -> woken[me] /* never cancelled */
    fi;
    LOCK(object_lock);
    if
    :: woken[me] -> STEP(relay, relay())
    :: else -> STEP(leave_backlog, owed[me] = false); end_backlog_if_done()
    fi;
    assert(!owed[me]);
    atomic { UNLOCK(object_lock); left++ }
    WHEN(left == WAITERS, freed = true)
}

proctype backstop()
{
    bool locked;
end:
    do
    :: atomic { listed && !backstop_lock -> backstop_lock = true }
        if :: KEPT(try_while_listed) :: else -> UNLOCK(backstop_lock) fi;
        atomic { assert(!freed); locked = !object_lock; object_lock = true }
        WHEN(KEPT(try_while_listed), UNLOCK(backstop_lock));
        WHEN(locked, relay(); UNLOCK(object_lock))
    od
}

/* The state just after a call that has woken the first waiter. A simulation has no backstop. */
init
{
    atomic {
        woken[0] = true; owed[1] = true; owed[2] = true; listed = true;
        MAYBE(has_backstop = true; MAYBE(stuck = true));
        WHEN(!stuck, run waiter(0));
        run waiter(1);
        run waiter(2);
        WHEN(has_backstop, STEP(backstop, run backstop()))
    }
}
