/*
 * The time from a wake or a cancel on one worker until a task that was parked on another runs.
 * One pair of workers is measured at a time, while the rest idle.
 * Private to belay: the plan, which says on which CPU each worker runs.
 */
#include "bench/topology/topology.h"

#include "bench/common/plot.h"
#include "bench/common/samples.h"
#include "bench/common/terminal.h"

#include <belay.h>
#include <math.h>
#include <stdlib.h>

static const char *const kind_names[LATENCY_KINDS] = {"wake", "cancel"};

/* One sample. Returns its nanoseconds. */
struct probe {
    enum latency_kind kind;
    unsigned to;
    belay_group group;
    belay_event parked, woken;
    int64_t sent_ns, arrived_ns;
};

struct notifier {
    struct probe *probe;
};

BELAY_STATIC_TASK(notifier)
{
    BELAY_BEGIN;
    belay_event_set(&self->probe->parked);
    BELAY_END;
}

struct target {
    struct probe *probe;
    int status;
};

BELAY_STATIC_TASK(target)
{
    BELAY_BEGIN;
    /* Being on this worker, it can run only once we have parked. */
    BELAY_CHECK(
        belay_spawn_on(&self->probe->group, self->probe->to, notifier, .probe = self->probe));
    BELAY_OBSERVE(self->status, belay_event_wait(&self->probe->woken));
    self->probe->arrived_ns = belay_now();
    BELAY_RETURN(self->status);
    BELAY_END;
}

/* Lets the other worker get from the notifier's end to its idle loop. */
static void let_settle(void)
{
    for (int64_t until_ns = belay_now() + BELAY_US(3); belay_now() < until_ns;)
        continue;
}

BELAY_STATIC_TASK(probe)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, self->to, target, .probe = self));
    BELAY_AWAIT(belay_event_wait(&self->parked));
    let_settle();
    self->sent_ns = belay_now();
    if (self->kind == LATENCY_WAKE)
        belay_event_set(&self->woken);
    else
        belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_RETURN((int)fmin((double)(self->arrived_ns - self->sent_ns), INT32_MAX));
    BELAY_END;
}

/* Fills the row of the worker that it runs on. */
struct row {
    struct latencies *latencies;
    int rounds;
    unsigned to;
    int probes, ns;
    struct samples samples[LATENCY_KINDS];
};

static void record_pair(struct row *row)
{
    size_t cell = (size_t)belay_worker_index() * belay_worker_count() + row->to;
    for (int kind = 0; kind < LATENCY_KINDS; kind++) {
        row->latencies->ns[kind][cell] = samples_quantile(&row->samples[kind], 0.5);
        samples_free(&row->samples[kind]);
    }
}

BELAY_STATIC_TASK(row)
{
    BELAY_BEGIN;
    for (; self->to < belay_worker_count() && !interrupted(); self->to++) {
        progress("Measuring from worker %d to worker %u", belay_worker_index(), self->to);
        for (self->probes = 0; self->probes < self->rounds * LATENCY_KINDS && !interrupted();
             self->probes++) {
            BELAY_AWAIT_INTO(
                self->ns, belay_call(probe, .kind = self->probes % LATENCY_KINDS, .to = self->to));
            samples_add(&self->samples[self->probes % LATENCY_KINDS], self->ns);
        }
        record_pair(self);
    }
    BELAY_END;
}

struct matrix {
    struct latencies *latencies;
    int rounds;
    unsigned from;
    belay_group group;
};

BELAY_STATIC_TASK(matrix)
{
    BELAY_BEGIN;
    for (; self->from < belay_worker_count(); self->from++) {
        BELAY_CHECK(belay_spawn_on(&self->group, self->from, row, .latencies = self->latencies,
                                   .rounds = self->rounds));
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

struct latencies latencies_measure(const belay_config *config, const struct belay__plan *plan,
                                   int rounds)
{
    struct latencies latencies = {.plan = plan};
    size_t cells = (size_t)plan->workers * plan->workers;
    for (int kind = 0; kind < LATENCY_KINDS; kind++) {
        latencies.ns[kind] = allocated(calloc(cells, sizeof(double)));
        for (size_t cell = 0; cell < cells; cell++)
            latencies.ns[kind][cell] = NAN;
    }
    belay_config same_count = *config; /* even if the quota has just changed */
    same_count.workers = plan->workers;
    fflush(stdout);
    catch_interrupt();
    int status = belay_run(&same_count, matrix, .latencies = &latencies, .rounds = rounds);
    if (status < 0)
        die("cannot measure: %s", belay_strerror(status));
    progress_clear();
    return latencies;
}

void latencies_free(struct latencies *latencies)
{
    for (int kind = 0; kind < LATENCY_KINDS; kind++)
        free(latencies->ns[kind]);
}

static double ns_between(const struct latencies *latencies, int kind, unsigned from, unsigned to)
{
    return latencies->ns[kind][(size_t)from * latencies->plan->workers + to];
}

/* Rows and columns are named for the workers' CPUs, if they have any. */
static const char *axis_name(const struct belay__plan *plan)
{
    return plan->places[0].cpu < 0 ? "unpinned worker" : "CPU";
}

static int axis_label(const struct belay__plan *plan, unsigned worker)
{
    return plan->places[worker].cpu < 0 ? (int)worker : plan->places[worker].cpu;
}

void latencies_print(const struct latencies *latencies)
{
    const struct belay__plan *plan = latencies->plan;
    for (int kind = 0; kind < LATENCY_KINDS; kind++) {
        printf("\nMedian %s latency in ns, from each row's %s to each column's:\n%5s",
               kind_names[kind], axis_name(plan), "");
        for (unsigned to = 0; to < plan->workers; to++)
            printf(" %6d", axis_label(plan, to));
        for (unsigned from = 0; from < plan->workers; from++) {
            printf("\n%5d", axis_label(plan, from));
            for (unsigned to = 0; to < plan->workers; to++) {
                double ns = ns_between(latencies, kind, from, to);
                printf(" %6s", isnan(ns) ? "-" : label("%.0f", ns).text);
            }
        }
        putchar('\n');
    }
}

json_t *latencies_json(const struct latencies *latencies)
{
    json_t *kinds = json_object();
    for (int kind = 0; kind < LATENCY_KINDS; kind++) {
        json_t *rows = json_array();
        for (unsigned from = 0; from < latencies->plan->workers; from++) {
            json_t *row = json_array();
            for (unsigned to = 0; to < latencies->plan->workers; to++) {
                double ns = ns_between(latencies, kind, from, to);
                json_array_append_new(row, isnan(ns) ? json_null() : json_integer(llround(ns)));
            }
            json_array_append_new(rows, row);
        }
        json_object_set_new(kinds, kind_names[kind], rows);
    }
    return kinds;
}

static void write_axis(FILE *script, const struct belay__plan *plan, char axis, const char *role)
{
    fprintf(script, "set %clabel '%s %s'\nset %ctics scale 0 (", axis, role, axis_name(plan), axis);
    for (unsigned worker = 0; worker < plan->workers; worker += (plan->workers + 15) / 16)
        fprintf(script, "%s'%d' %u", worker ? ", " : "", axis_label(plan, worker), worker);
    fputs(")\n", script);
}

bool latencies_plot(const struct latencies *latencies, const char *path)
{
    unsigned workers = latencies->plan->workers;
    FILE *script = plot_begin(path, 1200, 540);
    write_axis(script, latencies->plan, 'x', "to");
    write_axis(script, latencies->plan, 'y', "from");
    fprintf(script,
            "set xrange [-0.5:%u - 0.5]\nset yrange [%u - 0.5:-0.5]\nset cbrange [0:*]\n"
            "set size ratio 1\nset style fill solid noborder\nunset key\n"
            "set palette defined (0 '#fff7dc', 1 '#f5a04c', 2 '#a3232b')\n"
            "set multiplot layout 1,%d\n",
            workers, workers, LATENCY_KINDS);
    for (int kind = 0; kind < LATENCY_KINDS; kind++) {
        fprintf(script,
                "set title 'Median %s latency (ns)'\n"
                "plot '-' using 1:2:(0.5):(0.5):3 with boxxyerror palette\n",
                kind_names[kind]);
        for (unsigned from = 0; from < workers; from++)
            for (unsigned to = 0; to < workers; to++)
                if (!isnan(ns_between(latencies, kind, from, to)))
                    fprintf(script, "%u %u %.0f\n", to, from,
                            ns_between(latencies, kind, from, to));
        fputs("e\n", script);
    }
    fputs("unset multiplot\n", script);
    return plot_finish(script);
}
