/*
 * The blocking pool of a runtime: a queue of jobs, and the threads (*helpers*) that run them.
 *
 *   QUEUED -> RUNNING -> DONE      the task frees the job
 *   QUEUED -> DONE                 withdrawn, or no thread could start; likewise
 *             RUNNING, no wait     left behind; its helper frees it
 *
 * Each helper holds a reference to the runtime, so one that outlasts a stop still has its pool.
 */
#ifndef BELAY_SCHED_BLOCKING_H
#define BELAY_SCHED_BLOCKING_H

#include <pthread.h>

#include <belay/list.h>
#include <belay/runtime.h>

/* The lock guards all of it, and its jobs. It is taken before a worker's. */
struct belay__blocking {
    pthread_mutex_t lock;
    belay_list queued;  /* jobs, oldest first */
    belay_list running; /* jobs, until their helper has finished with them */
    belay_list idle;    /* helpers, latest first, so that the surplus ones time out */
    unsigned helpers;   /* with those that are still starting */
    unsigned busy;      /* the length of `running` */
    unsigned coming;    /* helpers that were called or started, and have yet to look at the queue */
    size_t waiting;     /* jobs in `queued` */
    int64_t linger_ns;  /* how long an idle helper stays */

    /* Each helper that ends joins the one before, and the stop joins the last. */
    pthread_t last_ended;
    bool has_last_ended;
    bool stopping;          /* idle helpers end at once */
    bool stopped;           /* nobody will join those that end from now on */
    pthread_cond_t changed; /* for the stop: `helpers` fell or `busy` rose */
};

void belay__blocking_init(struct belay__blocking *pool);
void belay__blocking_destroy(struct belay__blocking *pool);

/* Whether the caller is one of this runtime's helpers. */
bool belay__blocking_is_helper(const belay_runtime *runtime);

/* Ends the helpers. Gives false, having named the jobs, if some still run at the deadline. */
bool belay__blocking_stop(belay_runtime *runtime, int64_t deadline_ns);

#endif
