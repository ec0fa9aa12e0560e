/*
 * Sets of CPU numbers, and the lists ("0-3,8") that people write them as.
 */
#ifndef BELAY_SCHED_TOPOLOGY_CPUSET_H
#define BELAY_SCHED_TOPOLOGY_CPUSET_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

/* The most that Linux can be built for. One cpu_set_t holds only 1024. */
enum { BELAY__MAX_CPUS = 8192 };

/* A system call takes `mask` and `sizeof mask`. */
struct belay__cpuset {
    cpu_set_t mask[BELAY__MAX_CPUS / CPU_SETSIZE];
};

static inline bool belay__cpuset_has(const struct belay__cpuset *set, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof set->mask, set->mask);
}

static inline void belay__cpuset_add(struct belay__cpuset *set, int cpu)
{
    CPU_SET_S(cpu, sizeof set->mask, set->mask);
}

static inline void belay__cpuset_remove(struct belay__cpuset *set, int cpu)
{
    CPU_CLR_S(cpu, sizeof set->mask, set->mask);
}

static inline unsigned belay__cpuset_count(const struct belay__cpuset *set)
{
    return (unsigned)CPU_COUNT_S(sizeof set->mask, set->mask);
}

/* Reads one or more numbers and ranges, separated by commas or spaces. Returns false otherwise. */
bool belay__cpuset_parse(struct belay__cpuset *set, const char *list);

/* Writes the set as a list, which ends in "..." if it does not fit. Returns `text`. */
const char *belay__cpuset_format(const struct belay__cpuset *set, char *text, size_t size);

#endif
