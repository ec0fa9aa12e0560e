/* A trial is one measurement of one workload, in a runtime of its own. */
#ifndef BENCH_WORKLOADS_TRIAL_H
#define BENCH_WORKLOADS_TRIAL_H

#include "bench/common/samples.h"
#include "bench/common/terminal.h"

#include <belay.h>

/* What the user can set. Most apply only to some workloads. */
struct parameters {
    int64_t workers; /* 0 for belay's default. */
    int64_t n;
    int64_t time_ns;
    int64_t samples; /* 0 for the workload's own count, within its own time limit. */
    int64_t turn_ns;
    int64_t traffic;
    int64_t victims;
    int64_t rate; /* 0 for a closed loop. */
    int64_t depth;
    int64_t wait; /* An enum victim_wait. */
    int64_t cleanup_ns;
    int64_t bytes;
    int64_t tasks;
    const char *server;       /* "belay", "bare" or a peer program. */
    const char *cause, *load; /* Of cancel-matrix. */
};

/* Sets of parameters, for struct workload. */
enum {
    TAKES_N = 1 << 0,
    TAKES_TIME = 1 << 1,
    TAKES_SAMPLES = 1 << 2,
    TAKES_LOAD = 1 << 3,     /* turn_ns, traffic */
    TAKES_SCHEDULE = 1 << 4, /* victims, rate */
    TAKES_VICTIMS = 1 << 5,  /* depth, cleanup_ns */
    TAKES_WAIT = 1 << 6,
    TAKES_BYTES = 1 << 7,
    TAKES_TASKS = 1 << 8,
    TAKES_WORKERS = 1 << 9,
    TAKES_SERVER = 1 << 10,
    TAKES_CELL = 1 << 11, /* cause, load */
};

/* How samples become the one figure of a trial. */
enum figure {
    TIME_PER_ITEM,  /* The median round, divided by its items. */
    TIME_PER_ROUND, /* The median round. */
    LATENCY,        /* The 99th percentile. */
    CPU_TIME,       /* The only sample. */
    BYTES,          /* The only sample. */
};

struct trial;

/*
 * A workload has a `round`, a `task` or a `function`. The struct of a round or a task begins with a
 * `struct trial *`.
 */
struct workload {
    const char *name;
    const char *summary;
    enum figure figure;
    const belay_task_type *round;          /* Is repeated, and timed from its call to its end. */
    const belay_task_type *task;           /* Takes the samples, or sets up for repeat_round. */
    void (*function)(struct trial *trial); /* The same, outside any runtime. */
    const belay_task_type *share;          /* For a round that is share_out. */
    int64_t n;                             /* The default, or 0 if it takes none. */
    int64_t bytes, tasks, time_ns;         /* Likewise. */
    unsigned takes;                        /* The sets that the members above do not imply. */
    bool starts_runtimes;                  /* Its function does, without trial_run_task(). */
    /* Optional: says what is wrong with the parameters, or returns NULL. */
    const char *(*objection)(const struct parameters *parameters);
};

/* Only the controller, the task that runs the workload, changes a trial. */
struct trial {
    const struct workload *workload;
    struct parameters parameters;
    struct samples samples;
    FILE *timeline;  /* Receives one from trial_run_task(), or is NULL. */
    json_t *details; /* More fields for the report. */
    void *context;   /* What a workload's set-up hands to its rounds. */
    int64_t items;   /* In a round: n, unless the workload changes it. */
    int64_t began_ns;

    int64_t rounds; /* Begun so far, or samples recorded; with the warm-up. */
    int64_t warm_ns;
    int64_t round_began_ns;
    int64_t stopwatch_began_ns;
    int64_t stopwatch_stopped_ns; /* 0 while it runs. */
};

enum { DEFAULT_SAMPLES = 200 };

unsigned workload_takes(const struct workload *workload);

const char *object_unless_power_of_ten(const struct parameters *parameters);

/* Runs the workload, and returns its report; NULL if Ctrl-C came before the first sample. */
json_t *trial_run(struct trial *trial);

belay_config trial_config(const struct trial *trial);

/* Runs `task` in a runtime of its own, with the trial as its argument. Dies if it fails. */
void trial_run_task(struct trial *trial, const belay_task_type *task);

/* Ends the round in progress, if there is one, and says whether to make another. */
bool next_round(struct trial *trial);

/* A round calls these to leave its preparations, or its checks, out of its time. */
void stopwatch_restart(struct trial *trial);
void stopwatch_stop(struct trial *trial);

/* Calls `round` for as long as next_round() says. */
struct repeat_round {
    struct trial *trial;
    const belay_task_type *round;
};
BELAY_DECLARE(repeat_round);

/* The count of --samples, or the default. */
size_t samples_wanted(const struct trial *trial);

/* For latencies: how many more to record. The first is the warm-up, and is dropped. */
size_t samples_left(const struct trial *trial);
void record_sample(struct trial *trial, int64_t took_ns);

/* Shows how far the trial is, at most a few times a second. `pending` are not yet recorded. */
void show_progress(const struct trial *trial, size_t pending);

void trial_note(struct trial *trial, const char *key, double value);

/* A wrong result ends the program, so that no figure is reported for it. */
static inline void check(bool holds, const char *otherwise)
{
    if (__builtin_expect(!holds, 0))
        die("check failed: %s", otherwise);
}

/* Returns `status`, or dies on an error: for set-up whose failure would leave others waiting. */
int must(int status, const char *action);

/* 0 + 1 + ... + (n - 1), for checking that n numbered items all arrived. */
static inline int64_t sum_below(int64_t n)
{
    return n * (n - 1) / 2;
}

/* Keeps the CPU busy. */
void spin_for(int64_t ns);

#endif
