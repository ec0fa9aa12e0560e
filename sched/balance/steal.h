/*
 * Taking work from other workers. There are three reasons to:
 *
 * - an idle worker *steals* from a queue that it has seen stay non-empty for a moment;
 * - any worker answers a request for *help* with urgent work that its own worker has not got to;
 * - any worker *rescues* the timers, completions and queue of one that it finds stuck.
 *
 * All three can be put off, so they only try for the other's lock, and come back if it is held.
 *
 * None of these functions may be called with a lock held.
 */
#ifndef BELAY_SCHED_BALANCE_STEAL_H
#define BELAY_SCHED_BALANCE_STEAL_H

#include "sched/ready/unpark.h"

/* A worker is stuck once it is this late: if busy, for maintenance, and if idle, in waking. */
enum { BELAY__STUCK_NS = 1000000 };

/* A thief's look at whether one victim's queue stays non-empty. It starts as zero. */
struct belay__steal_probe {
    struct belay__worker *victim;
    unsigned drains;  /* of that queue, when the probe began */
    int64_t until_ns; /* nobody else's queue is looked at before this */
};

static inline bool belay__worker_is_stuck(struct belay__worker *worker, int64_t now_ns)
{
    enum belay__mode mode = belay__relaxed(worker->mode);

    if (mode == BELAY__BUSY)
        return now_ns - belay__relaxed(worker->maintained_ns) > BELAY__STUCK_NS;
    return mode != BELAY__GONE && worker != belay__this_worker && BELAY__RULE(rescue_absent) &&
           (mode == BELAY__ABSENT ||
            now_ns - BELAY__STUCK_NS > belay__relaxed(worker->expected_ns));
}

/* One step of a search; it picks a new victim only if `may_choose`. Returns whether it has work. */
bool belay__steal(struct belay__worker *thief, struct belay__steal_probe *probe, bool may_choose,
                  int64_t now_ns);

/* On running out of work: a thief whose stolen tasks did not last long waits longer next time. */
void belay__review_theft(struct belay__worker *thief, int64_t now_ns);

void belay__answer_help_request(struct belay__worker *helper);

/* A busy worker checks one other in turn, and evens out their queues. An idle one checks all. */
void belay__scan_next_for_stall(struct belay__worker *worker, int64_t now_ns);
void belay__scan_all_for_stalls(struct belay__worker *worker, int64_t now_ns);

#endif
