/*
 * Waking a worker after the unlock, as in sched/ready/unpark.c and io/driver/driver.c. One thread
 * gives a worker a task, another ends the runtime, and a rescuer polls the worker's driver. The
 * worker may not sleep through the first two, and nobody may touch its driver once that is closed.
 */
#include "common.inc"

mtype = { SEARCHING, ASLEEP, GONE, AWAKE, RUNG };

bool locked, has_work, finished, closed;
mtype mode = SEARCHING;
mtype doorbell = AWAKE;
bool event; /* on the eventfd */
bool delivering, worker_sleeps, rescued;
byte wakers;

/* A driver's `wait`. It may time out once. */
inline wait()
{
    LOCK(delivering);
    atomic {
        blocks = doorbell != RUNG || !KEPT(heed_earlier_ring);
        STEP(announce_sleep, doorbell = ASLEEP)
    };
    atomic { worker_sleeps = true; UNLOCK(delivering) };
    if
    :: atomic { event || !blocks -> event = false }
    :: !timed_out -> timed_out = true
    :: !timed_out -> timed_out = true; atomic { event || !blocks -> event = false }
    fi;
    atomic { !delivering -> worker_sleeps = false };
    doorbell = AWAKE
}

active proctype worker()
{
    bool blocks, timed_out;

    do
    :: LOCK(locked);
        if
        :: has_work -> has_work = false; UNLOCK(locked)
        :: !has_work && finished -> mode = GONE; UNLOCK(locked); break
        :: else ->
            mode = ASLEEP;
            UNLOCK(locked);
            wait();
            atomic { !locked -> mode = SEARCHING }
        fi
    od;
    rescued; /* the barrier among the workers */
    STEP(await_wakers, !wakers);
    closed = true
}

/* belay__unpark(), belay__worker_end_visit() and belay__io_wake() */
inline unpark_and_unlock()
{
    if
    :: mode == ASLEEP ->
        mode = SEARCHING;
        WHEN(KEPT(count_under_lock), wakers++);
        UNLOCK(locked);
        WHEN(!KEPT(count_under_lock), wakers++);
        atomic { assert(!closed); was = doorbell; WHEN(was == ASLEEP || KEPT(ring_while_awake), doorbell = RUNG) };
        WHEN(was == ASLEEP, STEP(write_eventfd, atomic { assert(!closed); event = true }));
        wakers--
    :: else -> UNLOCK(locked)
    fi
}

active proctype waker()
{
    mtype was;

    atomic { LOCK(locked); has_work = true };
    unpark_and_unlock()
}

/* belay__runtime_root_finished() */
active proctype finisher()
{
    mtype was;

    finished = true;
    LOCK(locked);
    unpark_and_unlock()
}

/* A `poll`, which takes any event, and belay__io_unlock_after_poll() */
active proctype rescuer()
{
    bool sleeps;

    LOCK(delivering);
    event = false;
    atomic { sleeps = worker_sleeps; UNLOCK(delivering) };
    WHEN(sleeps, STEP(ring_again, event = true));
    rescued = true
}
