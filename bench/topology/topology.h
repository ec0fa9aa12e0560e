/*
 * The parts of `belay-bench topology`.
 * Private to belay: the plan, which each of them shows.
 */
#ifndef BENCH_TOPOLOGY_TOPOLOGY_H
#define BENCH_TOPOLOGY_TOPOLOGY_H

#include "bench/common/plan.h"

#include <jansson.h>

extern const char *const distance_names[BELAY__DISTANCES];

void print_machine_tree(const struct belay__plan *plan);

enum latency_kind { LATENCY_WAKE, LATENCY_CANCEL, LATENCY_KINDS };

/* Median nanoseconds at [from * workers + to]; NAN where Ctrl-C came first. */
struct latencies {
    const struct belay__plan *plan;
    double *ns[LATENCY_KINDS];
};

struct latencies latencies_measure(const belay_config *config, const struct belay__plan *plan,
                                   int rounds);
void latencies_print(const struct latencies *latencies);
json_t *latencies_json(const struct latencies *latencies);
bool latencies_plot(const struct latencies *latencies, const char *path);
void latencies_free(struct latencies *latencies);

#endif
