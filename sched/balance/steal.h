/*
 * Taking work from other workers. There are three reasons to:
 *
 * - an idle worker *steals* from a queue that it has watched staying full for a moment;
 * - any worker is *summoned* to a lane whose own worker has not got to it;
 * - any worker on *patrol* rescues the timers, completions and queue of one that is stuck.
 *
 * None of these functions may be called with a lock held.
 */
#ifndef BELAY_SCHED_BALANCE_STEAL_H
#define BELAY_SCHED_BALANCE_STEAL_H

#include "sched/state/worker.h"

/* A busy worker that has not ticked for this long is stuck. */
enum { BELAY__STUCK_NS = 1000000 };

/* A thief's watch on one victim. It starts as zero. */
struct belay__steal_probe {
    struct belay__worker *victim;
    unsigned drains;
    int64_t until_ns; /* nobody else's queue is looked at before this */
};

static inline struct belay__worker *belay__victim_of(const struct belay__worker *worker, unsigned i)
{
    return worker->runtime->workers[worker->place->victims[i].worker];
}

static inline bool belay__worker_is_stuck(struct belay__worker *worker, int64_t now_ns)
{
    return belay__relaxed(worker->mode) == BELAY__BUSY &&
           now_ns - belay__relaxed(worker->maintained_ns) > BELAY__STUCK_NS;
}

/* One step of a search; it picks a new victim only if `may_choose`. Gives whether it took any. */
bool belay__steal(struct belay__worker *thief, struct belay__steal_probe *probe, bool may_choose,
                  int64_t now_ns);

/* On running out of work: a thief whose loot did not last grows more patient. */
void belay__review_theft(struct belay__worker *thief, int64_t now_ns);

/* Asks others to serve a lane that a cancel has just added to, in case its worker is held up. */
void belay__request_help(struct belay__worker *worker);
void belay__answer_help_request(struct belay__worker *helper);

/* A busy worker checks one other in turn, and evens out their queues. An idle one checks all. */
void belay__scan_next_for_stall(struct belay__worker *worker, int64_t now_ns);
void belay__scan_all_for_stalls(struct belay__worker *worker, int64_t now_ns);

#endif
