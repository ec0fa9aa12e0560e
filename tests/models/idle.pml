/*
 * Going to sleep, as in sched/balance/idle.c, sched/ready/unpark.c and io/driver/driver.c. Three
 * workers are given tasks, and any task may never return. One worker may freeze in its sleep.
 * No other may sleep through a task of its own, and while a stuck or frozen one has a task or a timer,
 * another must be going to look at it. unpark.pml has the doorbell, which is a flag here.
 */
#include "common.inc"

#define WORKERS 3

mtype = { BUSY, SEARCHING, MONITORING, ASLEEP };

mtype mode[WORKERS] = SEARCHING;
bool has_work[WORKERS], has_timer[WORKERS], rung[WORKERS];

/* Only for the checks. */
bool stuck[WORKERS], frozen[WORKERS], backs_up[WORKERS];

/* The idle counts. Each belay__set_mode() reads them in the same atomic step. */
#define COUNT(wanted) ((mode[0] == wanted) + (mode[1] == wanted) + (mode[2] == wanted))
#define MONITORS (COUNT(SEARCHING) + COUNT(MONITORING))
#define HAS_MONITORS (MONITORS >= 2 || (MONITORS && !KEPT(second_monitor)))
#define SLEEPS(worker) (mode[worker] == MONITORING || mode[worker] == ASLEEP)

/* belay__ensure_monitors() */
inline ensure_monitors()
{
    do
    :: atomic { !HAS_MONITORS && COUNT(ASLEEP) -> select (other : 0 .. WORKERS - 1) };
        atomic { WHEN(mode[other] == ASLEEP, mode[other] = SEARCHING; rung[other] = true); other = 0 }
    :: HAS_MONITORS || !COUNT(ASLEEP) -> break
    od
}

/* sleep_once(). An atomic step stands for the worker's lock. */
inline sleep_once()
{
    atomic {
        if
        :: has_work[_pid] && KEPT(look_again_under_lock) -> goto awake
        :: else
        fi;
        if
        :: mode[_pid] = MONITORING /* it had work lately */
        :: mode[_pid] = ASLEEP;
            WHEN(!HAS_MONITORS && COUNT(BUSY) + COUNT(SEARCHING),
                 STEP(last_monitors_stay, mode[_pid] = MONITORING))
        fi;
        STEP(back_up_timers, backs_up[_pid] = !HAS_MONITORS && has_timer[0] && _pid != 0)
    };
    if
    :: atomic { !frozen[0] && !frozen[1] && !frozen[2] -> frozen[_pid] = true }; goto stopped
    :: true
    fi;
end_asleep:
    atomic {
        rung[_pid] || mode[_pid] == MONITORING ->
        rung[_pid] = false; backs_up[_pid] = false; mode[_pid] = SEARCHING
    };
awake:
    skip
}

/* belay__idle(), and the turns between its calls */
active [WORKERS] proctype worker()
{
    byte other;

    do
    :: !has_work[_pid] -> sleep_once()
    :: has_work[_pid] ->
        mode[_pid] = BUSY;
        STEP(monitors_for_busy, ensure_monitors());
        has_work[_pid] = false;
        if
        :: stuck[_pid] = true; break
        :: atomic { has_timer[_pid] = _pid == 0; mode[_pid] = SEARCHING }
        fi
    od;
stopped:
    skip
}

/* belay__make_ready() and belay__worker_end_visit(). The first two workers stand for any two. */
active proctype waker()
{
    byte home, other;
    bool owed;

    for (home : 0 .. 1) {
        atomic {
            has_work[home] = true;
            WHEN(SLEEPS(home), STEP(unpark_home, mode[home] = SEARCHING; owed = true))
        };
        WHEN(owed, owed = false; rung[home] = true; STEP(monitors_for_unparked, ensure_monitors()))
    }
}

#define IS_FREE(worker) (!stuck[worker] && !frozen[worker])

/* A monitor keeps waking, so nothing can move only if there is none. */
active proctype at_rest()
{
    byte i;

    timeout;
    WHEN(IS_FREE(0) || IS_FREE(1) || IS_FREE(2),
         for (i : 0 .. WORKERS - 1) { assert(!has_work[i] && !stuck[i]) };
         assert(!has_timer[0] || !frozen[0] || backs_up[1] || backs_up[2]))
}
