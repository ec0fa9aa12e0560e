#include "bench/workloads/trial.h"

#include "bench/common/report.h"

#include <math.h>

enum { FEWEST_ROUNDS = 3 };

/* How long a trial goes on collecting rounds or samples that nobody asked for. */
#define TRIAL_LIMIT_NS BELAY_SEC(4.6)

static bool has_rounds(const struct workload *workload)
{
    return workload->figure == TIME_PER_ITEM || workload->figure == TIME_PER_ROUND;
}

unsigned workload_takes(const struct workload *workload)
{
    return workload->takes | TAKES_WORKERS | (workload->n ? TAKES_N : 0) |
           (has_rounds(workload) || workload->time_ns ? TAKES_TIME : 0) |
           (workload->bytes ? TAKES_BYTES : 0) | (workload->tasks ? TAKES_TASKS : 0);
}

const char *object_unless_power_of_ten(const struct parameters *parameters)
{
    int64_t n = parameters->n;

    while (n >= 10 && n % 10 == 0)
        n /= 10;
    return n == 1 ? NULL : "--n must be a power of 10";
}

int must(int status, const char *action)
{
    if (status < 0)
        die("cannot %s: %s", action, belay_strerror(status));
    return status;
}

void spin_for(int64_t ns)
{
    for (int64_t began_ns = belay_now(); belay_now() - began_ns < ns;)
        continue;
}

size_t samples_wanted(const struct trial *trial)
{
    return trial->parameters.samples ? (size_t)trial->parameters.samples : DEFAULT_SAMPLES;
}

void show_progress(const struct trial *trial, size_t pending)
{
    static int64_t shown_ns;
    int64_t now_ns = belay_now();
    double seconds = (double)(now_ns - trial->began_ns) / 1e9;
    size_t count = trial->samples.count + pending;

    if (now_ns - shown_ns < BELAY_MS(250) || seconds < 1)
        return;
    shown_ns = now_ns;
    if (trial->workload->takes & TAKES_SAMPLES)
        progress("%s: %zu of %zu samples", trial->workload->name, count, samples_wanted(trial));
    else
        progress("%s: %.0f s", trial->workload->name, seconds);
}

size_t samples_left(const struct trial *trial)
{
    bool out_of_time = !trial->parameters.samples && trial->samples.count > 0 &&
                       belay_now() - trial->began_ns > TRIAL_LIMIT_NS;

    return out_of_time || interrupted() ? 0 : samples_wanted(trial) + 1 - (size_t)trial->rounds;
}

void record_sample(struct trial *trial, int64_t took_ns)
{
    if (trial->rounds++ > 0)
        samples_add(&trial->samples, (double)took_ns);
    show_progress(trial, 0);
}

void stopwatch_restart(struct trial *trial)
{
    trial->stopwatch_stopped_ns = 0;
    trial->stopwatch_began_ns = belay_now();
}

void stopwatch_stop(struct trial *trial)
{
    if (!trial->stopwatch_stopped_ns)
        trial->stopwatch_stopped_ns = belay_now();
}

static void record_round(struct trial *trial)
{
    double took_ns = (double)(trial->stopwatch_stopped_ns - trial->stopwatch_began_ns);
    bool per_item = trial->workload->figure == TIME_PER_ITEM;

    samples_add(&trial->samples, per_item ? took_ns / (double)trial->items : took_ns);
}

/* The rule of the peer programs: a few rounds and the time asked for, unless rounds are slow. */
static bool has_enough_rounds(const struct trial *trial, int64_t now_ns)
{
    int64_t limit_ns = trial->began_ns + TRIAL_LIMIT_NS;

    if (now_ns - trial->warm_ns < trial->parameters.time_ns)
        return false;
    return trial->samples.count >= FEWEST_ROUNDS ||
           now_ns + (now_ns - trial->round_began_ns) > limit_ns;
}

bool next_round(struct trial *trial)
{
    stopwatch_stop(trial);
    int64_t now_ns = belay_now();

    if (trial->rounds == 1) {
        trial->warm_ns = now_ns;
    } else if (trial->rounds > 1) {
        record_round(trial);
        if (has_enough_rounds(trial, now_ns))
            return false;
    }
    show_progress(trial, 0);
    trial->rounds++;
    trial->round_began_ns = now_ns;
    stopwatch_restart(trial);
    return !interrupted();
}

BELAY_TASK(repeat_round)
{
    BELAY_BEGIN;
    while (next_round(self->trial))
        BELAY_AWAIT(belay_call_type(self->round, &self->trial, sizeof(struct trial *)));
    BELAY_END;
}

struct controller {
    struct trial *trial;
    const belay_task_type *task;
};

BELAY_STATIC_TASK(controller)
{
    BELAY_BEGIN;
    self->trial->parameters.workers = belay_worker_count();
    if (self->trial->timeline) {
        belay_trace(belay_runtime_current(), BELAY_TRACE_TIMELINE);
        BELAY_DEFER(must(belay_dump_timeline(belay_runtime_current(), self->trial->timeline),
                         "write the trace"));
    }
    if (self->task == self->trial->workload->round)
        BELAY_AWAIT(belay_call(repeat_round, .trial = self->trial, .round = self->task));
    else
        BELAY_AWAIT(belay_call_type(self->task, &self->trial, sizeof(struct trial *)));
    BELAY_END;
}

/* Setting up a large trial in one turn is a stall, and so is what cancel-stuck measures. */
static void pass_on_report(const belay_report *report, void *context)
{
    (void)context;
    if (report->kind != BELAY_REPORT_STALL)
        complain("%s", report->message);
}

belay_config trial_config(const struct trial *trial)
{
    return (belay_config){.workers = (unsigned)trial->parameters.workers,
                          .on_error = pass_on_report};
}

void trial_run_task(struct trial *trial, const belay_task_type *task)
{
    belay_config config = trial_config(trial);
    int status = belay_run(&config, controller, .trial = trial, .task = task);

    if (status < 0)
        die("%s failed: %s", trial->workload->name, belay_strerror(status));
}

void trial_note(struct trial *trial, const char *key, double value)
{
    json_object_set_new(trial->details, key, json_integer(llround(value)));
}

static json_t *make_report(struct trial *trial)
{
    enum figure figure = trial->workload->figure;
    double value = samples_quantile(&trial->samples, figure == LATENCY ? 0.99 : 0.5);
    json_t *report = allocated(json_pack(
        "{ss ss sI sI ss sf ss}", "peer", "belay", "workload", trial->workload->name, "workers",
        (json_int_t)trial->parameters.workers, "n", (json_int_t)trial->parameters.n, "unit",
        figure == BYTES ? "bytes" : "ns", "value", round(value * 10) / 10, "idiom", "default"));

    if (figure == LATENCY)
        report_add_percentiles(report, &trial->samples);
    else if (has_rounds(trial->workload))
        trial_note(trial, "rounds", (double)trial->samples.count);
    json_object_update(report, trial->details);
    if (interrupted())
        json_object_set_new(report, "interrupted", json_true());
    return report;
}

json_t *trial_run(struct trial *trial)
{
    const struct workload *workload = trial->workload;

    trial->details = allocated(json_object());
    trial->items = trial->parameters.n;
    trial->began_ns = belay_now();
    if (workload->function)
        workload->function(trial);
    else
        trial_run_task(trial, workload->round ? workload->round : workload->task);

    check(trial->samples.count > 0 || interrupted(), "the workload took no sample");
    json_t *report = trial->samples.count > 0 ? make_report(trial) : NULL;
    json_decref(trial->details);
    return report;
}
