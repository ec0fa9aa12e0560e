/*
 * What a runtime counts and records about itself, and the calls by which the scheduler tells it.
 *
 *   stats.c     counts, and times cancels        metrics.c   reads the counts
 *   trace.c     records what cancels hit         cancels.c   reports on them
 *   timeline.c  records and writes turns         ring.c      holds records
 *   facts.c     describes one task               sample.c   even while it runs
 *   snapshot.c    describes them all               dump.c      writes that
 *   watchdog.c  reports stalls                   print.c     text and JSON
 *
 * A spawn, a turn and an exit each pay for one increment. The rest rides on the tick, on a cancel,
 * or on a flag in a word that the hot paths test anyway.
 *
 * A cancel is *asked* of the outermost scope that it marks, handles aside, and is *answered* when
 * the work in that scope has ended.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_STATS_H
#define BELAY_SCHED_DIAGNOSTICS_STATS_H

#include <belay/explain.h>

#include "sched/diagnostics/ring.h"
#include "sched/runtime/watchdog.h"
#include "sched/state/scope.h"
#include "sched/topology/topology.h"

enum {
    BELAY__CAUSES = BELAY_BY_SHUTDOWN + 1,
    BELAY__READINGS = 4, /* of the clock, for cancels */
    BELAY__READINGS_EVERY_NS = 40000,
};

/* Under the worker's lock. */
struct belay__counts {
    uint64_t spawns;
    uint64_t exits;
    int64_t moved_in; /* less those that moved out */
    uint64_t steals[BELAY__DISTANCES];
    uint64_t stalls;
    uint64_t busy_ns;
    double queued_ns;
    size_t last_length; /* of the queue at the last tick, less the task that ran next */
};

/* Only the worker writes these. Anyone may read the atomic ones as hints, and copy the rings. */
struct belay__stats {
    bool timeline; /* the runtime's BELAY_TRACE_TIMELINE, as of the last tick */
    unsigned readings_left;
    int64_t renewed_ns; /* when it last got more */
    int64_t reading_ns;
    int64_t slice_ns; /* when the timeline's next slice begins */
    atomic_uint unanswered[BELAY__WINDOWS];
    _Atomic uint64_t cancels[BELAY__CAUSES];
    _Atomic uint64_t latencies[BELAY_LATENCY_BUCKETS];
    _Atomic uint64_t latency_ns;
    struct belay__ring hits;
    struct belay__ring events;
};

/* At each tick, under the worker's lock. The area under the queue's length is the time waited. */
static inline void belay__count_busy_time(struct belay__counts *counts, size_t length,
                                          int64_t elapsed_ns)
{
    counts->busy_ns += (uint64_t)elapsed_ns;
    counts->queued_ns += (double)(int64_t)(counts->last_length + length) * (double)elapsed_ns / 2;
    counts->last_length = length - (length > 0);
}

/* Under the thief's lock. */
void belay__count_theft(struct belay__worker *thief, struct belay__worker *victim, size_t tasks);

/*
 * The time, for stamping a cancel on any thread. A worker that is not tracing reads the clock only
 * a few times in each 40 us, and then makes do with its last tick, so a storm costs it little.
 */
int64_t belay__stamp(void);

/*
 * For whoever is about to mark a scope as cancelled with `state`: sets its origin, and gives the
 * flags to add. An origin with no time is now, and is the running task's doing unless inherited.
 */
uint64_t belay__note_cancel(struct belay__scope *scope, uint64_t state,
                            const struct belay__origin *origin);

static inline bool belay__scope_is_timed(const struct belay__scope *scope)
{
    return belay__scope_state(scope) & (BELAY__ASKED | BELAY__TRACED);
}

void belay__note_cancelled_close(struct belay__worker *worker, struct belay__scope *scope);

/* For the running task, which has just unlinked a scope of its own. */
static inline void belay__note_close(struct belay__worker *worker, struct belay__scope *scope)
{
    if (BELAY__UNLIKELY(belay__scope_is_timed(scope)))
        belay__note_cancelled_close(worker, scope);
}

void belay__stats_free(struct belay__stats *stats);

#endif
