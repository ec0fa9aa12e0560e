#include "sched/base/spin.h"

#include <sched.h>
#include <time.h>

enum { PAUSE_ROUNDS = 200, YIELD_ROUNDS = 400, KEEP_AWAY_PAUSES = 100 };

BELAY__COLD void belay__spin_relax(unsigned *rounds)
{
    if (*rounds < PAUSE_ROUNDS) {
        belay__spin_pause();
    } else if (*rounds < YIELD_ROUNDS) {
        sched_yield();
    } else {
        /* A yield never lets a thread of lower real-time priority run. */
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
        return;
    }
    ++*rounds;
}

BELAY__COLD void belay__spin_lock_contended(belay__spinlock *lock)
{
    unsigned rounds = 0;

    do
        belay__spin_relax(&rounds);
    while (ck_pr_load_uint(&lock->value) || !belay__spin_try_lock(lock));
}

BELAY__COLD void belay__spin_lock_after_pause(belay__spinlock *lock)
{
    for (unsigned i = 0; i < KEEP_AWAY_PAUSES; i++)
        belay__spin_pause();
    belay__spin_lock(lock);
}
