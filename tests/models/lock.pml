/*
 * The biased lock of sched/base/lock.h and lock.c, with its owner and two visitors, on a weak machine.
 * Each critical section must be alone and see all the earlier ones, and nobody may wait for ever.
 *
 * The owner's stores wait in a buffer while its later loads go ahead. And a thread *knows* of
 * another's critical sections only if a release store has carried that to an acquire load.
 */
#include "common.inc"

#define SPIN 0
#define BIASED 1
#define INSIDE 2
#define NOTICED 3

bool value[4];
byte carried[4]; /* what the writer of each field knew, if it released */
bool owner_bypasses; /* under `spin` */
byte revokers;
byte sections;   /* how many have begun */
chan buffer = [4] of { byte, bool, byte };

#define STORE(field, to) buffer ! field, to, 0
#define RELEASE(step, field, to) \
    if :: KEPT(step) -> buffer ! field, to, known :: else -> STORE(field, to) fi
#define ACQUIRE(field) WHEN(carried[field] > known, known = carried[field])
#define FENCE empty(buffer)

active proctype memory()
{
    byte field, known;
    bool to;
end:
    do
    :: atomic { buffer ? field, to, known; value[field] = to; carried[field] = known }
    od
}

inline spin_lock() { atomic { !value[SPIN] -> value[SPIN] = true; ACQUIRE(SPIN) } }
inline spin_unlock() { atomic { value[SPIN] = false; carried[SPIN] = known } }
inline critical_section() { atomic { assert(known == sections); sections++; known++ } }

/* belay__lock_enter(), belay__lock_enter_by_bias() and belay__lock_leave() */
inline enter_and_leave()
{
    STEP(say_inside, STORE(INSIDE, true));
    if
    :: value[BIASED] && !(buffer ?? [BIASED, _, _]) ->
        critical_section();
        RELEASE(release_on_leaving, INSIDE, false)
    :: else ->
        STEP(back_out, RELEASE(release_on_backing_out, INSIDE, false));
        RELEASE(release_on_noticing, NOTICED, true);
        FENCE;
        spin_lock();
        critical_section();
        spin_unlock()
    fi
}

/* belay__lock_bias() */
inline bias()
{
    FENCE;
    STEP(bias_under_spin, spin_lock());
    if
    :: revokers && KEPT(no_bias_while_revoking)
    :: else ->
        STEP(say_bypassing, owner_bypasses = true);
        STEP(forget_notice, atomic { value[NOTICED] = false; carried[NOTICED] = 0 });
        atomic { value[BIASED] = true; carried[BIASED] = 0 }
    fi;
    WHEN(KEPT(bias_under_spin), spin_unlock())
}

/* belay__lock_unbias() */
inline unbias()
{
    RELEASE(release_notice_of_unbias, NOTICED, true);
    STORE(BIASED, false)
}

active proctype owner()
{
    byte known, moves;

    for (moves : 1 .. 5) {
        if
        :: true -> enter_and_leave()
        :: true -> bias()
        :: true -> unbias()
        fi
    }
}

/*
 * belay__lock_visit() or belay__lock_try_visit(), which may give up at either wait. The fence is
 * membarrier(), or the wait in outwait_owner().
 */
active [2] proctype visitor()
{
    byte known;

    spin_lock();
    if
    :: owner_bypasses ->
        STEP(clear_bias, atomic { value[BIASED] = false; carried[BIASED] = 0 });
        if
        :: atomic { value[NOTICED] -> STEP(acquire_notice, ACQUIRE(NOTICED)) }
        :: true ->
            revokers++;
            spin_unlock();
            STEP(membarrier, FENCE);
            if
            :: spin_lock(); revokers--
            :: value[SPIN] -> revokers--; goto done
            fi;
            MAYBE(goto leave);
            STEP(wait_until_outside, atomic { !value[INSIDE] -> STEP(acquire_inside, ACQUIRE(INSIDE)) })
        fi;
        owner_bypasses = false
    :: else
    fi;
    critical_section();
leave:
    spin_unlock();
done:
    skip
}
