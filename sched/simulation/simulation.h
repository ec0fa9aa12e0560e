/*
 * A simulation, and the places where it takes over from the scheduler and the streams.
 *
 *   simulation.c  the clock, the seeded choices, and one run from start to end
 *   everywhere.c  a run for each checkpoint
 *
 * The simulation's one worker has all of this to itself until its thread has been joined.
 */
#ifndef BELAY_SCHED_SIMULATION_SIMULATION_H
#define BELAY_SCHED_SIMULATION_SIMULATION_H

#include <belay/test.h>

#include "sched/state/observer.h"
#include "sched/state/worker.h"

enum belay__simulation_stage {
    BELAY__UNSTARTED,
    BELAY__UNDER_WAY,
    BELAY__SETTLING, /* the task has ended, and what it detached has a moment to end too */
    BELAY__WINDING_DOWN,
};

struct belay__simulation {
    struct belay__observer observer; /* first, so that the observer is the simulation */
    belay_simulation options;
    void *self; /* the task to run */
    enum belay__simulation_stage stage;
    int64_t now_ns;
    int64_t settled_ns;
    uint64_t random;

    /* For belay_cancel_everywhere(). */
    bool probing;
    bool drops;
    uint64_t checkpoints_left;
    belay__frame victim; /* a copy of the frame that was cancelled; its type is NULL until then */

    int status;
    int verdict; /* 0, -EPROTO or -EDEADLK */
    char fault[160];
    char *dump; /* of the tasks in a deadlock, until that is reported; or NULL */
};

/* The caller's simulation, or NULL. */
static inline struct belay__simulation *belay__simulation_here(void)
{
    struct belay__worker *worker = belay__this_worker;

    return worker ? worker->simulation : NULL;
}

/* Runs `self`, which it takes over, and sets the status and the verdict. Returns 0 or an error. */
int belay__simulation_run(struct belay__simulation *simulation);

/* Ends the settling: looks for what was left, and winds the runtime down. */
void belay__simulation_conclude(struct belay__worker *worker);

/* Records the first thing that a run did wrong. */
void belay__simulation_fault(struct belay__simulation *simulation, int verdict, const char *format,
                             ...) __attribute__((format(printf, 3, 4)));

/* Reports the verdict to the error hook, and returns it. */
int belay__simulation_report(struct belay__simulation *simulation, const char *when);

/* May shorten a read or write of `*size` bytes. Returns 0, or -ECONNRESET having reset `fd`. */
int belay__simulation_transfer(int fd, size_t *size);

#endif
