/* Every workload, by name. */
#ifndef BENCH_WORKLOADS_CATALOGUE_H
#define BENCH_WORKLOADS_CATALOGUE_H

#include "bench/workloads/trial.h"

/* One table for each file that defines some. Each ends with a zeroed entry. */
extern const struct workload cancel_matrix_workloads[];
extern const struct workload cancel_load_workloads[];
extern const struct workload cancel_stuck_workloads[];
extern const struct workload cancel_workloads[];
extern const struct workload deadline_workloads[];
extern const struct workload fork_join_workloads[];
extern const struct workload channel_workloads[];
extern const struct workload sync_workloads[];
extern const struct workload scope_workloads[];
extern const struct workload thread_workloads[];
extern const struct workload stream_workloads[];
extern const struct workload http_workloads[];
extern const struct workload service_workloads[];

/* The workloads in the order of --help; NULL past the last. */
const struct workload *workload_at(size_t index);

/* Exits if there is none such. */
const struct workload *workload_named(const char *name);

void print_workloads(void);

#endif
