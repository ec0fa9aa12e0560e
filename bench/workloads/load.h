/* The background load: n tasks that each compute for a turn and yield, and echoing sockets. */
#ifndef BENCH_WORKLOADS_LOAD_H
#define BENCH_WORKLOADS_LOAD_H

#include "bench/workloads/loopback.h"

#include <stdatomic.h>

/* A zeroed member of a frame, which opens `tasks` before any other frame starts the load. */
struct load {
    belay_group tasks;
    struct trial *trial;
    atomic_bool stop; /* Relaxed: the join publishes the counts. */
    int64_t began_ns; /* 0 until it starts. */
    int64_t lasted_ns;
    int64_t *turns; /* Each busy task writes its own, as it ends. */
    struct connection *connections;
    atomic_llong round_trips;
};

/* Does nothing if the load has started. */
void load_start(struct load *load, struct trial *trial);

/* Between these two, the owner joins `tasks`. The second adds the throughput to the report. */
void load_stop(struct load *load);
void load_report(struct load *load);

#endif
