/**
 * @file
 * Asking a runtime what it is doing: task dumps, cancel traces, timelines and metrics.
 *
 * Any thread or task may call these, however busy or stuck the runtime is; a signal handler may
 * not. The runtime's own tasks, blocking jobs and error hook may do so during a stop too. Any other
 * call must have returned before belay_runtime_stop() is called or belay_run()'s task ends. None
 * holds up another thread while it writes. The caller itself waits for `out`, so a task calls them
 * through belay_blocking() unless `out` is in memory.
 *
 * Each belay_dump_*() flushes `out`, and gives 0, -EINVAL, -ENOMEM or the error of the stream. None
 * raises SIGPIPE. For a string, use open_memstream(). docs/diagnostics.md describes the output.
 */
#ifndef BELAY_EXPLAIN_H
#define BELAY_EXPLAIN_H

#include <stdio.h>

#include <belay/runtime.h>

BELAY_EXTERN_C_BEGIN

/** Whom a dump is for. */
typedef enum belay_format {
    BELAY_TEXT, /**< People. */
    BELAY_JSON, /**< Programs. */
} belay_format;

/**
 * Writes the tree of tasks and scopes: where each task waits, and what it holds.
 *
 * Identical tasks are folded, with a count. The runtime is not stopped, so a task that starts or
 * ends meanwhile may be left out; every other is counted exactly once. It takes time in proportion
 * to the tasks, so in a large server call it through belay_blocking().
 */
BELAY_API int belay_dump_tasks(belay_runtime *runtime, FILE *out, belay_format format);

/** What belay_trace() can record. Each worker keeps only its latest records. */
enum {
    BELAY_TRACE_CANCELS = 1 << 0,  /**< What each cancel hit. The `trace` setting starts this. */
    BELAY_TRACE_TIMELINE = 1 << 1, /**< Each turn, steal and cancel. It slows short turns. */
};

/** Sets what is recorded from now on, and gives what was. Earlier records stay. */
BELAY_API unsigned belay_trace(belay_runtime *runtime, unsigned what);

/**
 * Writes the cancels that are still unanswered, with the tasks that hold them up; then those
 * recorded by BELAY_TRACE_CANCELS, task by task and summed up for each await.
 */
BELAY_API int belay_dump_cancels(belay_runtime *runtime, FILE *out, belay_format format);

/** Writes what BELAY_TRACE_TIMELINE recorded, in Chrome's trace format. */
BELAY_API int belay_dump_timeline(belay_runtime *runtime, FILE *out);

/** Bucket `i` has the latencies up to `BELAY_US(1) << i` that no earlier one has; the last, the
 * rest. */
#define BELAY_LATENCY_BUCKETS 25

/** What a worker has done since it started, and has now. */
typedef struct belay_metrics {
    uint64_t tasks;      /**< At home on it now. */
    uint64_t queued;     /**< Ready, and waiting for a turn now. */
    uint64_t timers;     /**< Armed now. */
    uint64_t operations; /**< In flight in its driver now. */

    uint64_t spawns;    /**< Tasks started. */
    uint64_t turns;     /**< Turns given. */
    uint64_t steals[4]; /**< Tasks taken from its own core, cache, NUMA node, and from afar. */
    uint64_t stalls;    /**< Turns that were reported for their length. */

    double busy_seconds;   /**< Spent running tasks. */
    double queued_seconds; /**< Spent in its queue, by all tasks together. */

    uint64_t cancels[8]; /**< Answered, by belay_cause. */
    /** Those cancels, by the time from the request until the scope's work had ended. */
    uint64_t cancel_latencies[BELAY_LATENCY_BUCKETS];
    double cancel_seconds; /**< The sum of those times. */
} belay_metrics;

/** For belay_metrics_read(): the sum over the workers. */
#define BELAY_ALL_WORKERS (-1)

/** The function behind belay_metrics_read(). Metrics that this library lacks read as zero. */
BELAY_API int belay_metrics_read_sized(belay_runtime *runtime, int worker, belay_metrics *metrics,
                                       size_t metrics_size);

/** Reads one worker's metrics, or their sum. Returns 0, or -EINVAL if there is no such worker. */
static inline int belay_metrics_read(belay_runtime *runtime, int worker, belay_metrics *metrics)
{
    return belay_metrics_read_sized(runtime, worker, metrics, sizeof *metrics);
}

/** Writes the metrics in Prometheus's text format. */
BELAY_API int belay_dump_metrics(belay_runtime *runtime, FILE *out);

BELAY_EXTERN_C_END

#endif
