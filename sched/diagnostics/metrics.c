/*
 * The workers' counts, and Prometheus's text format. No text in it is the program's.
 */
#include "sched/diagnostics/print.h"
#include "sched/ready/finish.h"
#include "sched/ready/timers.h"
#include "sched/state/options.h"

_Static_assert(sizeof((belay_metrics){0}.steals) == BELAY__DISTANCES * sizeof(uint64_t) &&
                   sizeof((belay_metrics){0}.cancels) >= BELAY__CAUSES * sizeof(uint64_t),
               "the metrics have room for each distance and cause");

static void add_counts(belay_metrics *sum, struct belay__worker *worker)
{
    belay__worker_lock(worker);
    struct belay__counts counts = worker->counts;
    sum->queued += belay__queue_length(&worker->queue);
    sum->timers += belay__timers_armed(worker);
    belay__worker_unlock(worker);

    sum->tasks += counts.spawns - counts.exits + (uint64_t)counts.moved_in;
    sum->spawns += counts.spawns;
    sum->stalls += counts.stalls;
    sum->busy_seconds += (double)counts.busy_ns / 1e9;
    sum->queued_seconds += counts.queued_ns / 1e9;
    for (int i = 0; i < BELAY__DISTANCES; i++)
        sum->steals[i] += counts.steals[i];

    struct belay__stats *stats = &worker->stats;
    sum->turns += belay__relaxed(worker->turns);
    sum->cancel_seconds += (double)belay__relaxed(stats->latency_ns) / 1e9;
    for (int i = 0; i < BELAY__CAUSES; i++)
        sum->cancels[i] += belay__relaxed(stats->cancels[i]);
    for (int i = 0; i < BELAY_LATENCY_BUCKETS; i++)
        sum->cancel_latencies[i] += belay__relaxed(stats->latencies[i]);
}

/* The drivers close once every root has finished, so a reference to any root keeps them open. */
static size_t count_operations(struct belay__worker *worker)
{
    belay_runtime *runtime = worker->runtime;

    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        struct belay__group *root = belay__group_retain(runtime->workers[i]->root->handle);

        if (root) {
            size_t count = worker->driver->type->in_flight(worker->driver);
            belay__group_release(root);
            return count;
        }
    }
    return 0;
}

int belay_metrics_read_sized(belay_runtime *runtime, int worker, belay_metrics *metrics,
                             size_t metrics_size)
{
    if (!runtime || worker < BELAY_ALL_WORKERS || worker >= (int)runtime->plan.workers)
        return -EINVAL;

    unsigned end = worker == BELAY_ALL_WORKERS ? runtime->plan.workers : worker + 1U;
    belay_metrics sum = {0};
    for (unsigned i = worker == BELAY_ALL_WORKERS ? 0 : (unsigned)worker; i < end; i++) {
        add_counts(&sum, runtime->workers[i]);
        sum.operations += count_operations(runtime->workers[i]);
    }
    belay__copy_sized(metrics, metrics_size, &sum, sizeof sum);
    return 0;
}

/* A metric with a series for each worker, and for each value of its own label if it has one. */
struct family {
    const char *name;
    const char *type;
    size_t offset;
    const char *help;
    bool is_seconds;
    const char *label;
    const char *(*value)(unsigned index); /* NULL to leave one out */
    unsigned values;
};

static const char *distance_name(unsigned distance)
{
    return (const char *const[]){"sibling", "cache", "node", "remote"}[distance];
}

static const char *cause_name(unsigned cause)
{
    return cause ? belay_cause_name(cause) : NULL;
}

#define GAUGE(name, member) name, "gauge", offsetof(belay_metrics, member)
#define COUNTER(name, member) name "_total", "counter", offsetof(belay_metrics, member)

static const struct family families[] = {
    {GAUGE("tasks", tasks), .help = "Tasks at home on the worker."},
    {GAUGE("queued_tasks", queued), .help = "Tasks that are waiting for a turn."},
    {GAUGE("timers", timers), .help = "Armed timers."},
    {GAUGE("operations_in_flight", operations), .help = "Requests and watches in the kernel."},
    {COUNTER("spawns", spawns), .help = "Tasks started."},
    {COUNTER("turns", turns), .help = "Turns given to tasks."},
    {COUNTER("steals", steals), "Tasks taken from other workers.", .label = "distance",
     distance_name, BELAY__DISTANCES},
    {COUNTER("stalls", stalls), .help = "Turns that were reported for their length."},
    {COUNTER("busy_seconds", busy_seconds), "Time spent running tasks.", .is_seconds = true},
    {COUNTER("queue_delay_seconds", queued_seconds), "Time that tasks have waited for turns.",
     .is_seconds = true},
    {COUNTER("cancels", cancels), "Cancels answered.", .label = "cause", cause_name, BELAY__CAUSES},
};

static void print_seconds(struct belay__printer *out, double seconds)
{
    uint64_t whole = (uint64_t)seconds;

    belay__print(out, " %" PRIu64 ".%09u\n", whole, (unsigned)((seconds - (double)whole) * 1e9));
}

static void print_head(struct belay__printer *out, const char *name, const char *type,
                       const char *help)
{
    belay__print(out, "# HELP belay_%s %s\n# TYPE belay_%s %s\n", name, help, name, type);
}

static void print_series(struct belay__printer *out, const struct family *family, unsigned worker,
                         const void *member)
{
    for (unsigned i = 0; i < (family->label ? family->values : 1); i++) {
        if (family->label && !family->value(i))
            continue;
        belay__print(out, "belay_%s{worker=\"%u\"", family->name, worker);
        if (family->label)
            belay__print(out, ",%s=\"%s\"", family->label, family->value(i));
        belay__print(out, "}");
        if (family->is_seconds)
            print_seconds(out, *(const double *)member);
        else
            belay__print(out, " %" PRIu64 "\n", ((const uint64_t *)member)[i]);
    }
}

/* A cancel is the work of all the workers, so the histogram is of their sum. */
static void print_latencies(struct belay__printer *out, const belay_metrics *each, unsigned workers)
{
    uint64_t count = 0;
    double seconds = 0;

    print_head(out, "cancel_latency_seconds", "histogram",
               "Time from a cancel until the work in its scope had ended.");
    for (unsigned bucket = 0; bucket < BELAY_LATENCY_BUCKETS; bucket++) {
        unsigned us = 1U << bucket;

        for (unsigned i = 0; i < workers; i++)
            count += each[i].cancel_latencies[bucket];
        belay__print(out, "belay_cancel_latency_seconds_bucket{le=\"");
        if (bucket + 1 < BELAY_LATENCY_BUCKETS)
            belay__print(out, "%u.%06u\"} %" PRIu64 "\n", us / 1000000, us % 1000000, count);
        else
            belay__print(out, "+Inf\"} %" PRIu64 "\n", count);
    }
    for (unsigned i = 0; i < workers; i++)
        seconds += each[i].cancel_seconds;
    belay__print(out, "belay_cancel_latency_seconds_sum");
    print_seconds(out, seconds);
    belay__print(out, "belay_cancel_latency_seconds_count %" PRIu64 "\n", count);
}

static int write_metrics(struct belay__printer *out, belay_runtime *runtime, belay_format format)
{
    unsigned workers = runtime->plan.workers;
    belay_metrics *each = calloc(workers, sizeof *each);

    (void)format;
    if (!each)
        return -ENOMEM;
    for (unsigned i = 0; i < workers; i++)
        belay_metrics_read(runtime, (int)i, &each[i]);
    for (size_t f = 0; f < sizeof families / sizeof *families; f++) {
        print_head(out, families[f].name, families[f].type, families[f].help);
        for (unsigned i = 0; i < workers; i++)
            print_series(out, &families[f], i, (const char *)&each[i] + families[f].offset);
    }
    print_latencies(out, each, workers);
    free(each);
    return 0;
}

int belay_dump_metrics(belay_runtime *runtime, FILE *out)
{
    return belay__dump(runtime, out, BELAY_TEXT, write_metrics);
}
