/*
 * The plan of a runtime: how many workers, where each runs, and whom it steals from.
 *
 *   settings.c     what the program and the environment ask for
 *   machine.c      what the hardware looks like, from hwloc
 *   quota.c        how much CPU time the cgroups allow, which hwloc does not look at
 *   placement.c    how many workers, and on which CPUs
 *   steal_order.c  each worker's victims
 *   topology.c     puts those together, and binds threads
 *
 * A plan never changes once made, so any thread may read it.
 */
#ifndef BELAY_SCHED_TOPOLOGY_TOPOLOGY_H
#define BELAY_SCHED_TOPOLOGY_TOPOLOGY_H

#include <belay/config.h>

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

enum belay__distance {
    BELAY__SIBLING, /* on the same core */
    BELAY__CACHE,   /* behind the same last-level cache */
    BELAY__NODE,    /* on the same NUMA node, or unpinned */
    BELAY__REMOTE,
    BELAY__DISTANCES,
};

struct belay__victim {
    uint16_t worker;
    uint8_t distance; /* enum belay__distance */
};

struct belay__place {
    int cpu;                           /* -1 if unpinned */
    int node;                          /* -1 if unpinned */
    const struct belay__cpu *hardware; /* NULL if unpinned */
    unsigned victim_count;
    /* Those within the steal distance, nearest first. Neighbours start at different ones. */
    const struct belay__victim *victims;
};

struct belay__plan {
    unsigned workers;
    struct belay__place *places;
    bool oversubscribed;           /* more workers than usable CPUs or quota, so spinning hurts */
    bool cannot_bind;              /* a sandbox refuses to set affinities */
    bool must_bind;                /* the settings name CPUs or insist on pinning */
    const char *count_reason;      /* why that many workers, in words */
    const char *pinning_reason;    /* why they are pinned, or not */
    struct belay__cpuset cpus;     /* the real CPUs that the runtime's threads may use */
    struct belay__machine machine; /* if it is imaginary, nobody is really pinned */
    double quota;                  /* in CPUs; 0 if there is none */
    struct belay__victim *victim_storage;
};

/* Plans for the calling thread's CPUs. Returns 0, or a negative errno value and `why`. */
int belay__plan_make(const belay_config *resolved, struct belay__plan *plan, char *why,
                     size_t why_size);

/* Completes a plan from its `cpus`, `machine`, `quota` and `cannot_bind`, with no system call. */
int belay__plan_fill(const belay_config *resolved, struct belay__plan *plan, char *why,
                     size_t why_size);

/*
 * Its two steps, which return 0 or -ENOMEM. The first sets the plan's workers, places and reasons,
 * choosing among the CPUs in `wanted`. The second gives each place its victims.
 */
int belay__placement_choose(struct belay__plan *plan, const belay_config *resolved,
                            const struct belay__cpuset *wanted);
int belay__steal_order_make(struct belay__plan *plan, belay_steal steal);

/*
 * Returns the tightest quota, in CPUs, of the process's cgroup and its visible ancestors, under
 * cgroup v1 or v2; or 0 if none can be read. `root` prefixes every path; only tests set one.
 */
double belay__quota_read(const char *root);

/* Also takes a zeroed plan, or one that could not be made. */
void belay__plan_free(struct belay__plan *plan);

/*
 * Call on the worker's own new thread, before it allocates its state, so that first touch puts that
 * on its node. An unpinned worker gets all the plan's CPUs. The plan must stay where it is for as
 * long as the thread runs tasks. Returns 0, or a negative errno value if it fails and must bind.
 */
int belay__plan_bind_worker(const struct belay__plan *plan, unsigned worker);

/* Lets the calling thread use all the plan's CPUs. Returns 0 or a negative errno value. */
int belay__plan_bind_helper(const struct belay__plan *plan);

/*
 * The CPUs for the kernel threads that serve a worker's ring. They leave out the worker's own CPU
 * unless there is no other. Given a mask that includes it, Linux 6.12 and later keep those threads
 * on that one CPU.
 */
void belay__plan_io_cpus(const struct belay__plan *plan, unsigned worker,
                         struct belay__cpuset *cpus);

#endif
