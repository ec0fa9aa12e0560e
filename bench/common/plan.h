/* The settings that a runtime would have and where its workers would run, without starting one. */
#ifndef BENCH_COMMON_PLAN_H
#define BENCH_COMMON_PLAN_H

/* Private to belay: the public API shows neither a plan nor the table of settings. */
#include "sched/topology/settings.h"
#include "sched/topology/topology.h"

/* Resolves `config` and plans for it as a runtime would. Exits on a bad setting. */
void plan_or_die(const belay_config *config, belay_config *resolved, struct belay__plan *plan);

/* Returns a setting's shortest form, safe in a shell without quotes. The next call reuses it. */
const char *setting_text(const struct belay__setting *setting, const belay_config *config);

#endif
