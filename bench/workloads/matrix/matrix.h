/*
 * cancel-matrix: how long a request takes to end, for each cause of a cancel and under each load.
 *
 * A trial is one row: one load, with the causes taking turns. It is measured in waves, each in a
 * new runtime: the requests park, the load starts, and a plain thread, the pacer, then sets off the
 * causes on a fixed schedule. docs/benchmarks.md has the method, which the peers follow too.
 */
#ifndef BENCH_WORKLOADS_MATRIX_MATRIX_H
#define BENCH_WORKLOADS_MATRIX_MATRIX_H

#include "bench/workloads/loopback.h"

#include <stdatomic.h>

enum { REQUEST_CHILDREN = 100, REQUEST_SOCKETS = 8, WORK_COUNTERS = 64 };

/* Where this is the value of --cause or --load, none is left out. */
#define MATRIX_ALL "all"

struct request;
struct wave;

struct cause {
    const char *name;
    const char *summary;
    /* Calls `handler` so that the cause can reach it. Its struct begins with the request. */
    const belay_task_type *owner;
    /* The pacer calls this when the request is due. NULL for a deadline, which needs no help. */
    void (*set_off)(struct request *request);
    bool fails;      /* The handler has one more child, which fails once `go` is set. */
    bool has_client; /* The request has a connection. */
};

/* Either has `copies` tasks, or has one whose every episode involves `crowd` tasks. */
struct matrix_load {
    const char *name;
    const char *summary;
    const belay_task_type *task; /* Runs until it is cancelled. Its struct begins with the wave. */
    int64_t copies;
    int64_t crowd;
    int64_t turn_ns;
    bool long_turns; /* Beside it, two tasks for each worker take turns of `turn_ns`. */
    bool serial;     /* Its tasks and the requests' owners are in one serial group. */
    bool neighbour;  /* Other processes compute on every CPU. */
};

/* Each ends with a zeroed entry. */
extern const struct cause causes[];
extern const struct matrix_load matrix_loads[];

static inline bool load_is_idle(const struct matrix_load *load)
{
    return !load->task && !load->long_turns && !load->neighbour;
}

/* One sample. What is not atomic is set before its tasks start, or read after the runtime stops. */
struct request {
    struct wave *wave;
    const struct cause *cause;
    belay_scope *scope;
    belay_event go; /* Tells a task to cancel, or to fail. */
    struct connection client;
    belay_stream *sockets[REQUEST_SOCKETS]; /* In pairs. */
    belay_channel *channel;
    uint8_t slots[REQUEST_CHILDREN];

    int64_t due_ns;            /* The pacer's. */
    int64_t held_up_ns;        /* The pacer's: how long its earlier calls kept it past due_ns. */
    _Atomic int64_t caused_ns; /* Atomic, since a hang-up carries no ordering that C knows of. */
    int64_t ended_ns;          /* The handler's; 0 if the wave was given up first. */
    int64_t work;              /* The handler's: wave_work() at its end. */
};

struct wave {
    const struct matrix_load *load;
    int64_t size; /* The load's copies or crowd, after --n. */
    struct request *requests;
    size_t count;
    int64_t gap_ns;
    struct neighbour *neighbour; /* Or NULL. */
    belay_group *tasks;          /* Holds the owners and the load. */

    atomic_bool loaded;    /* The requests have parked, and the load's tasks have been spawned. */
    atomic_size_t unended; /* Requests. */
    belay_scope *running;  /* The pacer cancels it to end the wave. */
    int64_t began_ns;      /* The pacer's: when the schedule starts. */
    int64_t work_at_start; /* The pacer's. */

    /* Relaxed: they are only counted. Workers do not share one, so as not to slow the load. */
    struct {
        _Alignas(64) _Atomic int64_t count;
    } work[WORK_COUNTERS];
};

/* row.c */

/* NULL if there is none such. */
const struct matrix_load *matrix_load_named(const char *name);

/* Lists the causes and the loads, for --help. */
void print_matrix_help(void);

/* request.c */

void request_open(struct request *request, struct wave *wave, const struct cause *cause);
void request_close(struct request *request);

/* The request itself: it spawns the children and joins them. Its defer stops the clock. */
struct handler {
    struct request *request;
    belay_group children;
};
BELAY_DECLARE(handler);

/* loads.c */

/* Spawns the load's tasks into the wave's group. */
void wave_start_load(struct wave *wave);

/* How many steps the load has made. From any thread. */
int64_t wave_work(struct wave *wave);

/* wave.c */

/* When the `index`-th of a series is due, after its start. */
int64_t schedule_offset(size_t index, int64_t gap_ns);

/* Blocks the calling thread, with no timer slack. */
void sleep_precisely_until(int64_t due_ns);

/* Runs a wave whose requests are open, in a runtime of its own. */
void wave_run(struct wave *wave, struct trial *trial);

/* neighbour.c */

/* Starts a process on each CPU that this one may use. They compute until they are stopped. */
struct neighbour *neighbour_start(void);
void neighbour_stop(struct neighbour *neighbour);

/* The CPU time that they have had, in microseconds. */
int64_t neighbour_work(const struct neighbour *neighbour);

#endif
