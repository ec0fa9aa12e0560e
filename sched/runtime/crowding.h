/*
 * Keeping jobs that compute from crowding the workers off their CPUs.
 *
 * The kernel shares a CPU equally among threads, so a worker beside thirty such jobs hardly runs.
 * A low priority for the whole pool is no cure. It cannot be undone, child processes inherit it,
 * and a helper that is preempted with a lock then keeps a worker waiting behind all the others. So:
 *
 * - The pool learns which functions compute, and runs one *metered* job of those for each CPU.
 * - A job that goes on for long stops being metered, so that it holds up no other. If it is
 *   computing, and one for each CPU is already, it is *demoted* to the lowest priority. Its thread
 *   ends with it.
 *
 * Nothing is measured until there are more running jobs than CPUs. The pool's lock guards it all.
 */
#ifndef BELAY_SCHED_RUNTIME_CROWDING_H
#define BELAY_SCHED_RUNTIME_CROWDING_H

#include <time.h>

#include "sched/state/runtime.h"

/* How often to call belay__crowding_review(). */
#define BELAY__REVIEW_NS BELAY_MS(4)

/* A helper's use of the CPU. */
struct belay__usage {
    pid_t thread;
    clockid_t clock;
    bool demoted;
    /* Of its present job. */
    bool metered;
    bool spared; /* it computes for long, and keeps its priority */
    unsigned reviews;
    int64_t first_cpu_ns; /* the thread's CPU time at the first review, or 0 before that */

    bool has_long_slice; /* own */
};

/* What a helper notes before a job, to tell afterwards whether it computed. */
struct belay__usage_mark {
    int64_t time_ns;
    long sleeps; /* negative if the system will not say */
};

/* These are for a helper's own thread, and need no lock. */
unsigned belay__usage_init(struct belay__usage *usage); /* Returns how many CPUs it may use. */
struct belay__usage_mark belay__usage_mark(void);
bool belay__computed_since(struct belay__usage_mark mark);

/*
 * Asks for a long time slice, or the usual one. Since Linux 6.12, a thread that wakes can preempt
 * one whose slice is longer. Shares of the CPU stay as they are, and children do not inherit it.
 */
void belay__usage_set_slice(struct belay__usage *usage, bool is_long);

/* Whether a job of this function must wait for a metered one to end. */
bool belay__crowding_holds_back(struct belay__crowding *crowding, int (*function)(void *));

void belay__crowding_begin_job(struct belay__crowding *crowding, struct belay__usage *usage,
                               int (*function)(void *));
void belay__crowding_end_job(struct belay__crowding *crowding, struct belay__usage *usage);

void belay__crowding_learn(struct belay__crowding *crowding, int (*function)(void *),
                           bool computed);

/* Looks at a running job from another thread, and may stop metering it, or demote it. */
void belay__crowding_review(struct belay__crowding *crowding, struct belay__usage *usage);

#endif
