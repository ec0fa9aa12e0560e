/*
 * The hardware, flattened to a list of CPUs that each say which groups they belong to.
 */
#ifndef BELAY_SCHED_TOPOLOGY_MACHINE_H
#define BELAY_SCHED_TOPOLOGY_MACHINE_H

#include "sched/topology/cpuset.h"

/* Outermost first. */
enum belay__level {
    BELAY__LEVEL_PACKAGE,
    BELAY__LEVEL_NODE,
    BELAY__LEVEL_CACHE,   /* the last-level cache */
    BELAY__LEVEL_CLUSTER, /* the L2 cache, which efficiency cores often share */
    BELAY__LEVEL_CORE,
    BELAY__LEVEL_THREAD,
    BELAY__LEVELS,
};

struct belay__cpu {
    int id;                   /* the kernel's number for it */
    int tier;                 /* 0 for the fastest kind of core, then 1... */
    int group[BELAY__LEVELS]; /* unique within each level; -1 if the machine has no such thing */
};

struct belay__machine {
    unsigned cpu_count;
    struct belay__cpu *cpus; /* sorted by their groups, so neighbours are adjacent */
    bool imaginary;          /* from HWLOC_SYNTHETIC or HWLOC_XMLFILE, and not this machine */
};

/*
 * Describes the `usable` CPUs of this machine, or all those of an imaginary one. Any thread.
 * Returns 0, or a negative errno value and `why`. The caller frees `machine->cpus`.
 */
int belay__machine_load(struct belay__machine *machine, const struct belay__cpuset *usable,
                        char *why, size_t why_size);

void belay__machine_cpuset(const struct belay__machine *machine, struct belay__cpuset *cpus);

static inline bool belay__cpus_share(const struct belay__cpu *a, const struct belay__cpu *b,
                                     enum belay__level level)
{
    return a->group[level] >= 0 && a->group[level] == b->group[level];
}

/* The outermost level at which two CPUs differ, or BELAY__LEVELS for a CPU and itself. */
static inline enum belay__level belay__cpus_fork(const struct belay__cpu *a,
                                                 const struct belay__cpu *b)
{
    enum belay__level level = BELAY__LEVEL_PACKAGE;
    while (level < BELAY__LEVELS && a->group[level] == b->group[level])
        level++;
    return level;
}

#endif
