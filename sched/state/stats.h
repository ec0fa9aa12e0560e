/*
 * What a worker counts and records for sched/diagnostics/. A spawn, a turn and an exit each pay for
 * one increment. The rest rides on maintenance, on a cancel, or on a flag in a word that the hot
 * paths test anyway.
 *
 * A cancel is timed at the outermost scope that it marks, handles aside, from its request until it
 * is *answered*: until the work in that scope has ended. A deadline's request is the time at which
 * it was due, or at which it was set if that is later.
 */
#ifndef BELAY_SCHED_STATE_STATS_H
#define BELAY_SCHED_STATE_STATS_H

#include <belay/explain.h>
#include <belay/scope.h>

#include "sched/base/atomics.h"
#include "sched/base/spin.h"
#include "sched/topology/topology.h"

enum {
    BELAY__CAUSES = BELAY_BY_SHUTDOWN + 1,
    BELAY__WINDOWS = 16, /* see runtime/watchdog.h */
};

/* A worker's latest records, which any thread can copy. Zero is empty. */
struct belay__ring {
    belay__spinlock lock; /* for the rest, which only the worker writes */
    uint64_t added;
    char *records; /* allocated on first use */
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
    size_t last_length; /* of the queue at the last maintenance, less the task that ran next */
};

/* Only the worker writes these. Anyone may read the atomic ones as hints, and copy the rings. */
struct belay__stats {
    bool timeline;          /* the runtime's BELAY_TRACE_TIMELINE, as of the last maintenance */
    unsigned readings_left; /* of the clock, which a storm of cancels would read too often */
    int64_t renewed_ns;     /* when those were last topped up */
    int64_t reading_ns;     /* the latest */
    int64_t slice_ns;       /* when the timeline's next slice begins */
    atomic_uint unanswered[BELAY__WINDOWS];
    _Atomic uint64_t cancels[BELAY__CAUSES];
    _Atomic uint64_t latencies[BELAY_LATENCY_BUCKETS];
    _Atomic uint64_t latency_ns;
    struct belay__ring hits;
    struct belay__ring events;
};

/* What the watchdog has seen of one worker. It alone touches this. */
struct belay__progress {
    uint64_t turns;
    int64_t maintained_ns;
    int64_t since_ns;
    unsigned checks; /* that have seen no progress since then */
};

#endif
