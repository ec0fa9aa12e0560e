/*
 * The standby's sleep, as in sched/runtime/quiet.h, standby.c and balance/maintenance.c: two
 * workers become busy and idle at will. None may run a turn on a large budget while the standby
 * sleeps with no wake-up on its way.
 */
#include "common.inc"

#define WORKERS 2

bool locked[WORKERS], busy[WORKERS];
bool asleep;
byte wakeups; /* the semaphore */

/* Only for the check. */
bool blocked;
byte posting;

active [WORKERS] proctype worker()
{
    bool large = true; /* its budget */
    bool picked;

end:
    do
    :: /* become_busy() */
        LOCK(locked[_pid]);
        busy[_pid] = true;
        UNLOCK(locked[_pid]);
        STEP(cut_budget, WHEN(asleep, large = false));
        do
        :: assert(!large || !blocked || wakeups || posting) /* a turn */
        :: /* is_watched() */
            if
            :: !asleep -> large = true
            :: asleep -> large = false
            :: asleep && wakeups < 2 ->
                atomic { picked = asleep; asleep = false; posting = posting + picked };
                atomic { WHEN(picked, STEP(post, wakeups++); posting--); picked = false };
                large = true
            fi
        :: break
        od;
        LOCK(locked[_pid]);
        busy[_pid] = false;
        UNLOCK(locked[_pid])
    od
}

/* belay__sleep_if_idle(), and the wait that follows */
active proctype standby()
{
    byte i;
    bool saw_busy;

    do
    :: STEP(set_flag, asleep = true);
        i = 0;
        saw_busy = false;
        do
        :: i < WORKERS && !saw_busy ->
            LOCK(locked[i]);
            STEP(look, saw_busy = busy[i]);
            UNLOCK(locked[i]);
            i++
        :: else -> break
        od;
        if
        :: saw_busy ->
            asleep = false;
            MAYBE(WHEN(wakeups, wakeups--))
        :: else ->
            blocked = true;
end:        atomic { wakeups -> wakeups--; blocked = false }
        fi
    od
}
