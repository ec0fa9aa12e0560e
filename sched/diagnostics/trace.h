/*
 * The cancel trace: a *hit* for each task that a cancel reaches.
 *
 * While tracing is on, a cancel marks its scopes as TRACED, which sends their checkpoints down the
 * slow path. The first of those opens the hit, on a stack in the task's extension, since the
 * cleanup after one cancel may be hit by another. It goes to the worker's ring when the task leaves
 * the last scope of that cancel, or ends.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_TRACE_H
#define BELAY_SCHED_DIAGNOSTICS_TRACE_H

#include "sched/diagnostics/facts.h"
#include "sched/diagnostics/ring.h"

enum { BELAY__HELD_NAMED = 6 };

/* A frame, a defer or a hold, in less room than a fact takes. */
struct belay__location {
    const char *name;
    const belay_site *site;
};

struct belay__hit {
    struct belay__hit *older;  /* while it is open */
    struct belay__fact cancel; /* the task's innermost scope */
    int64_t delivered_ns;
    int64_t ended_ns;
    int64_t children_ended_ns; /* the last of those that it joined, or 0 */
    const char *task;
    struct belay__location at;      /* the newest frame, on delivery */
    struct belay__location slowest; /* where it suspended for longest after that; or zero */
    int64_t slowest_ns;
    struct belay__location latest; /* while it is open: where it last suspended, and when */
    int64_t latest_ns;
    unsigned held_count;
    bool held_more;
    struct belay__location held[BELAY__HELD_NAMED]; /* newest first; a hold has no site */
};

extern const struct belay__ring_type belay__hits;

/* The running task has closed a TRACED group, or wrap. */
void belay__trace_join(struct belay__tcb *task, int64_t children_ended_ns);
void belay__trace_unwrap(struct belay__tcb *task, const struct belay__scope *wrap);

/* For the calling worker's timeline, while that is on: a steal, and an answered cancel. */
void belay__timeline_steal(struct belay__worker *thief, struct belay__worker *victim, size_t tasks);
void belay__timeline_cancel(struct belay__worker *worker, const struct belay__scope *scope,
                            int64_t latency_ns);

#endif
