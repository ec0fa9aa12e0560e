/*
 * Park, wake and cancel: one task waits for an item while it is woken, cancelled, stolen and pulled
 * between two workers. It must end, be in one place at a time, and lose no item; and once a cancel
 * has passed, it must not wait as ordinary work.
 *
 * The task has opened no scope, so no walk is pending. walk.pml has members that have.
 */
#include "common.inc"

mtype = { URGENT, BULK, WOKEN, RUNNING, PARKED, ENDED };

/* The task, and its group's scope. */
mtype state = WOKEN;
bool woken;
bit home;
bool cancelled, cancel_returned;

/* Each worker. */
bool locked[2], sweeping[2];
bool queued[2] = { true, false }; /* the task is in its queue */

/* The object that it waits on. */
bool object_locked, in_line, granted;
byte given, stock, taken;

inline enqueue(worker, list)
{
    atomic {
        assert(locked[worker] && home == worker && !queued[0] && !queued[1]);
        queued[worker] = true;
        state = list
    }
}

/* belay__make_ready(), with belay__push_is_urgent() */
inline make_ready(worker)
{
    if
    :: cancelled && KEPT(wake_as_urgent) -> enqueue(worker, URGENT)
    :: else -> enqueue(worker, WOKEN)
    fi
}

/* belay__interrupt(). `list` is BULK for a large cancel. */
inline interrupt(worker, list)
{
    if
    :: state == PARKED -> STEP(interrupt_parked, enqueue(worker, list))
    :: state == WOKEN -> STEP(interrupt_queued, state = list)
    :: state == RUNNING -> STEP(interrupt_running, woken = true)
    :: else
    fi
}

/* belay__sweep(), of the small cancels or of the bulk */
inline sweep(worker)
{
    sweeping[worker] = false;
    if
    :: home == worker -> interrupt(worker, URGENT)
    :: home == worker -> interrupt(worker, BULK)
    :: else
    fi
}

/* An operation as <belay/wait.h> describes it, and then its `resume` in resume_wait(). */
inline run_turn()
{
    stop = cancelled;
    LOCK(object_locked);
    if
    :: stop && (in_line && KEPT(resume_heeds_cancel) || !in_line) ->
        STEP(undo_grant, WHEN(granted, stock++));
        ended = true
    :: else ->
        WHEN(granted || stock, stock = 0; taken++; ended = true)
    fi;
    in_line = !ended;
    UNLOCK(object_locked)
}

/* give_turn(), suspend() and retire() */
inline give_turn()
{
    atomic {
        assert(state == URGENT || state == BULK || !cancel_returned || sweeping[me]);
        queued[me] = false;
        state = RUNNING;
        woken = false;
        UNLOCK(locked[me])
    };
    run_turn();
    LOCK(locked[me]);
    if
    :: ended -> state = ENDED
    :: !ended && woken -> make_ready(me)
    :: else -> state = PARKED
    fi
}

/* take() and move_oldest(). steal.pml has the rest of a theft. */
inline steal()
{
    atomic { !locked[0] && !locked[1] -> locked[0] = true; locked[1] = true };
    WHEN(sweeping[1 - me], MAYBE(sweep(1 - me)));
    if
    :: queued[1 - me] ->
        queued[1 - me] = false;
        home = me;
        if
        :: cancelled && state != BULK && KEPT(thief_checks_scope) -> enqueue(me, URGENT)
        :: else -> enqueue(me, state)
        fi
    :: else
    fi;
    atomic { UNLOCK(locked[0]); UNLOCK(locked[1]) }
}

/* belay__worker_run() */
active [2] proctype worker()
{
    bit me = _pid;
    bool stop, ended, stole;
end:
    do
    :: queued[me] || sweeping[me] ->
        LOCK(locked[me]);
        if
        :: sweeping[me] -> sweep(me)
        :: queued[me] -> give_turn()
        :: else
        fi;
        UNLOCK(locked[me])
    :: (queued[1 - me] || sweeping[1 - me]) && !stole -> stole = true; steal()
    od
}

/* wake(), with belay__task_lock() and belay__pull(); or belay__wake_urgently() */
inline wake()
{
    do
    :: at = home;
        LOCK(locked[at]);
        if
        :: home != at && KEPT(recheck_home) -> UNLOCK(locked[at])
        :: else -> break
        fi
    od;
    assert(home == at && state != ENDED);
    if
    :: atomic { state == PARKED && !locked[1 - at] -> locked[1 - at] = true };
        home = 1 - at;
        UNLOCK(locked[at]);
        at = 1 - at
    :: true
    fi;
    if
    :: state == PARKED -> make_ready(at)
    :: state == PARKED -> enqueue(at, URGENT)
    :: state == WOKEN -> MAYBE(state = URGENT)
    :: state == RUNNING -> STEP(wake_running, woken = true)
    :: else
    fi;
    UNLOCK(locked[at])
}

/* It may wake the task for nothing, and then may give it the item. */
active proctype waker()
{
    bit at;

    do
    :: true -> break
    :: !given ->
        STEP(wake_under_object_lock, LOCK(object_locked));
        MAYBE(given++; granted = in_line; stock = !in_line);
        WHEN(in_line, wake());
        WHEN(KEPT(wake_under_object_lock), UNLOCK(object_locked))
    od
}

/* belay__walk(), and next_in_shard() for each shard, which it goes through or leaves to a sweep */
active proctype canceller()
{
    byte shard;

    if
    :: true
    :: cancelled = true;
        for (shard : 0 .. 1) {
            LOCK(locked[shard]);
            if
            :: home == shard -> sweeping[shard] = true
            :: home == shard -> interrupt(shard, URGENT)
            :: else
            fi;
            UNLOCK(locked[shard])
        };
        cancel_returned = true
    fi
}

active proctype at_rest()
{
    timeout;
    assert((state == ENDED) == (given || cancelled));
    assert(given == stock + taken)
}
