/* The parts of `belay-bench topology`. */
#ifndef BENCH_TOPOLOGY_H
#define BENCH_TOPOLOGY_H

#include "sched/topology/settings.h"
#include "sched/topology/topology.h"

#include <jansson.h>

extern const char *const distance_names[BELAY__DISTANCES];

/* Resolves `config` and plans for it as a runtime would. Exits on a bad setting. */
void plan_or_die(const belay_config *config, belay_config *resolved, struct belay__plan *plan);

/* A setting's value in its shortest form, which a shell needs no quotes for. Until the next call.
 */
const char *setting_text(const struct belay__setting *setting, const belay_config *config);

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
