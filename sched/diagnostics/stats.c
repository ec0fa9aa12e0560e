/*
 * Counting steals, and timing each cancel from its request to its answer. See state/stats.h.
 */
#include "sched/diagnostics/trace.h"
#include "sched/ready/shard.h"
#include "sched/runtime/watchdog.h"

unsigned belay_trace(belay_runtime *runtime, unsigned what)
{
    return atomic_exchange_explicit(&runtime->tracing,
                                    what & (BELAY_TRACE_CANCELS | BELAY_TRACE_TIMELINE),
                                    memory_order_relaxed);
}

void belay__count_steal(struct belay__worker *thief, struct belay__worker *victim, size_t tasks)
{
    const struct belay__victim *entry = thief->place->victims;

    belay__assert_locked(thief);
    while (entry->worker != victim->index)
        entry++;
    thief->counts.steals[entry->distance] += tasks;
    if (belay__relaxed(thief->runtime->tracing) & BELAY_TRACE_TIMELINE)
        belay__timeline_steal(thief, victim, tasks);
}

/* No two readings are equal, since a trace tells cancels apart by their times. */
BELAY__NOINLINE static int64_t read_afresh(struct belay__worker *worker)
{
    struct belay__stats *stats = &worker->stats;
    /* Advancing a simulation's clock would let tracing change the run. */
    int64_t now_ns = worker->simulation ? belay__simulation_peek(worker->simulation) : belay_now();

    stats->readings_left -= stats->readings_left > 0;
    return stats->reading_ns = now_ns > stats->reading_ns ? now_ns : stats->reading_ns + 1;
}

/* `known_ns` is a reading that the caller has already, or 0. */
BELAY__INLINE int64_t stamp(struct belay__worker *worker, int64_t known_ns)
{
    if (!worker)
        return known_ns ? known_ns : belay_now();
    if (belay__relaxed(worker->runtime->tracing) || (!known_ns && worker->stats.readings_left))
        return read_afresh(worker);
    if (known_ns)
        return known_ns;

    int64_t maintained_ns = belay__relaxed(worker->maintained_ns);
    return maintained_ns > worker->stats.reading_ns ? maintained_ns : worker->stats.reading_ns;
}

BELAY__NOINLINE int64_t belay__stamp(void)
{
    return stamp(belay__this_worker, 0);
}

/*
 * Returns whether the cancel is timed at this scope, which is so for the scope that it was aimed
 * at. A handle has no end to time, so each belay_within() of it is timed instead, unless the scope
 * around that is cancelled already.
 */
static bool starts_timing(const struct belay__scope *scope, uint64_t state)
{
    if (scope->kind == BELAY__WITHIN)
        return !belay__scope_cancelled(scope->parent);
    return !(state & BELAY__INHERITED);
}

BELAY__INLINE void begin_origin(struct belay__origin *origin, uint64_t state)
{
    struct belay__tcb *task = belay__task_here();

    origin->noticed_ns = stamp(belay__this_worker, origin->noticed_ns);
    if (!origin->requested_ns)
        origin->requested_ns = origin->noticed_ns;
    if (task && !(state & BELAY__INHERITED) &&
        belay__state_reason(state).cause != BELAY_BY_DEADLINE)
        origin->site = belay__frame_site(task->frame);
}

uint64_t belay__note_cancel(struct belay__scope *scope, uint64_t state,
                            const struct belay__origin *origin)
{
    belay__origin_copy(&scope->origin, origin);
    if (!(state & BELAY__INHERITED) || !origin->requested_ns)
        begin_origin(&scope->origin, state);
    if (scope->kind == BELAY__HANDLE)
        return 0;

    uint64_t flags =
        belay__relaxed(scope->runtime->tracing) & BELAY_TRACE_CANCELS ? BELAY__TRACED : 0;
    if (!starts_timing(scope, state))
        return flags;
    belay__watchdog_count_request(scope->runtime, scope->origin.noticed_ns);
    return flags | BELAY__ASKED;
}

/* The owner may join long after the last child has ended, and that is no part of the latency. */
static int64_t group_drained_ns(struct belay__group *group)
{
    int64_t last_ns = 0;

    for (struct belay__shard *shard = &group->first; shard; shard = belay__shard_after(shard))
        if (shard->drained && shard->drained_ns > last_ns)
            last_ns = shard->drained_ns;
    return last_ns;
}

static unsigned bucket_of(int64_t latency_ns)
{
    uint64_t whole_us = latency_ns ? (uint64_t)(latency_ns - 1) / BELAY_US(1) : 0;
    unsigned bucket = whole_us ? 64U - (unsigned)__builtin_clzll(whole_us) : 0;

    return bucket < BELAY_LATENCY_BUCKETS ? bucket : BELAY_LATENCY_BUCKETS - 1;
}

static void count_answer(struct belay__worker *worker, struct belay__scope *scope, int64_t ended_ns)
{
    struct belay__stats *stats = &worker->stats;
    int64_t requested_ns = scope->origin.requested_ns;
    int64_t latency_ns = ended_ns > requested_ns ? ended_ns - requested_ns : 0;

    belay__relaxed_add(stats->cancels[belay__state_reason(belay__scope_state(scope)).cause], 1);
    belay__relaxed_add(stats->latencies[bucket_of(latency_ns)], 1);
    belay__relaxed_add(stats->latency_ns, (uint64_t)latency_ns);
    if (BELAY__UNLIKELY(stats->timeline))
        belay__timeline_cancel(worker, scope, latency_ns);
}

BELAY__NOINLINE void belay__note_timed_close(struct belay__worker *worker,
                                             struct belay__scope *scope)
{
    uint64_t state = belay__scope_state(scope);
    bool is_group = scope->kind == BELAY__GROUP;
    int64_t ended_ns = is_group ? group_drained_ns(belay__group_of(scope)) : stamp(worker, 0);

    if (state & BELAY__TRACED && is_group)
        belay__trace_join(worker->task, ended_ns);
    else if (state & BELAY__TRACED)
        belay__trace_unwrap(worker->task, scope);
    if (!(state & BELAY__ASKED))
        return;
    belay__watchdog_count_answer(worker, scope->origin.noticed_ns,
                                 is_group ? belay__relaxed(worker->maintained_ns) : ended_ns);
    if (ended_ns) /* or else the group was empty, and the cancel hit nothing */
        count_answer(worker, scope, ended_ns);
}

void belay__stats_free(struct belay__stats *stats)
{
    free(stats->hits.records);
    free(stats->events.records);
}
