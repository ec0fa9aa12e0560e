/*
 * Going to sleep, as in sched/balance/idle.c and io/driver/driver.c: three workers are given tasks, any of which
 * may never return. No worker may sleep through a task of its own, and while one is stuck and
 * another is idle, somebody must be a monitor.
 */
#include "common.inc"

#define WORKERS 3

mtype = { BUSY, SEARCHING, MONITORING, ASLEEP, AWAKE, RUNG };

bool locked[WORKERS];
mtype mode[WORKERS] = SEARCHING;
bool has_work[WORKERS];
mtype doorbell[WORKERS] = AWAKE;
bool event[WORKERS]; /* on the eventfd */

/* Only for the checks. */
bool blocked[WORKERS], stuck[WORKERS];

/* The idle counts. Each belay__set_mode() reads it in the same atomic step. */
#define ANY(wanted) (mode[0] == wanted || mode[1] == wanted || mode[2] == wanted)
#define MONITORS (ANY(SEARCHING) || ANY(MONITORING))

/* belay__unpark() and belay__io_wake() */
inline unpark(worker)
{
    if
    :: atomic { mode[worker] == MONITORING || mode[worker] == ASLEEP -> mode[worker] = SEARCHING };
        if
        :: worker == _pid
        :: atomic { worker != _pid && doorbell[worker] == ASLEEP -> doorbell[worker] = RUNG };
            STEP(write_eventfd, event[worker] = true)
        :: atomic {
            worker != _pid && doorbell[worker] != ASLEEP ->
            STEP(ring_while_awake, doorbell[worker] = RUNG)
        }
        fi
    :: mode[worker] == BUSY || mode[worker] == SEARCHING
    fi
}

/* belay__lock_and_unpark() */
inline lock_and_unpark(worker)
{
    LOCK(locked[worker]);
    unpark(worker);
    UNLOCK(locked[worker])
}

/* become_busy() */
inline become_busy()
{
    atomic { !locked[_pid] -> mode[_pid] = BUSY; other = _pid };
    do
    :: atomic { !MONITORS && ANY(ASLEEP) && KEPT(ensure_a_monitor) -> other = (other + 1) % WORKERS };
        WHEN(other != _pid, lock_and_unpark(other))
    :: atomic { MONITORS || !ANY(ASLEEP) || !KEPT(ensure_a_monitor) -> other = 0; break }
    od
}

/* fall_asleep(). It may be a monitor when it need not, having had work lately. */
inline fall_asleep()
{
    if
    :: mode[_pid] = MONITORING
    :: atomic { mode[_pid] = ASLEEP; needed = !MONITORS && ANY(BUSY) };
        atomic { WHEN(needed, STEP(last_monitor_stays, mode[_pid] = MONITORING)); needed = false }
    fi
}

/* A driver's `wait`, between belay__doorbell_begin_sleep() and belay__doorbell_end_sleep() */
inline wait()
{
    atomic {
        blocked[_pid] = doorbell[_pid] != RUNG || !KEPT(heed_earlier_ring);
        STEP(announce_sleep, doorbell[_pid] = ASLEEP)
    };
end_asleep:
    atomic {
        event[_pid] || timed || !blocked[_pid] ->
        event[_pid] = false; blocked[_pid] = false; timed = false
    };
    doorbell[_pid] = AWAKE
}

/* sleep_once() */
inline sleep_once()
{
    LOCK(locked[_pid]);
    if
    :: has_work[_pid] && KEPT(look_again_under_lock) -> UNLOCK(locked[_pid])
    :: else ->
        fall_asleep();
        atomic { timed = mode[_pid] == MONITORING; UNLOCK(locked[_pid]) };
        wait();
        atomic { !locked[_pid] -> mode[_pid] = SEARCHING }
    fi
}

/* belay__idle(), and the turns between its calls */
active [WORKERS] proctype worker()
{
    byte other;
    bool needed, timed;

    do
    :: !has_work[_pid] -> sleep_once()
    :: has_work[_pid] ->
        become_busy();
        atomic { !locked[_pid] -> has_work[_pid] = false };
        if
        :: stuck[_pid] = true; break
        :: atomic { !locked[_pid] -> mode[_pid] = SEARCHING }
        fi
    od
}

/* belay__make_ready(). The workers are alike, so the first two stand for any two. */
active proctype waker()
{
    byte home;

    for (home : 0 .. 1) {
        atomic { LOCK(locked[home]); has_work[home] = true };
        STEP(unpark_home, unpark(home));
        UNLOCK(locked[home])
    }
}

/* A monitor keeps waking, so nothing can move only if there is none. */
active proctype at_rest()
{
    byte i;

    timeout;
    for (i : 0 .. WORKERS - 1) { assert(!has_work[i] && !stuck[i]) }
}
