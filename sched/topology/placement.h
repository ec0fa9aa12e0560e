/*
 * How many workers a machine gets, and on which CPUs.
 */
#ifndef BELAY_SCHED_TOPOLOGY_PLACEMENT_H
#define BELAY_SCHED_TOPOLOGY_PLACEMENT_H

#include "sched/topology/machine.h"
#include "sched/topology/topology.h"

/*
 * Sets the plan's workers, places (but not their victims) and reasons, from its machine and quota
 * and a choice among the CPUs in `wanted`. Returns 0 or -ENOMEM.
 */
int belay__placement_choose(struct belay__plan *plan, const belay_config *resolved,
                            const struct belay__cpuset *wanted);

#endif
