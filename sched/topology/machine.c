/* The hardware, flattened to a list of CPUs that each say which groups they belong to. */
#include "sched/topology/topology.h"

#include <hwloc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * Discovery takes milliseconds, so it is done once and kept for the life of the process. It covers
 * CPUs that we may not use too, since affinities and cpusets change. hwloc lets threads share a
 * topology that nobody modifies.
 */
static _Atomic(hwloc_topology_t) discovered;

/* A way to ask for a machine other than this one. */
struct source {
    const char *variable;
    int (*select)(hwloc_topology_t, const char *);
    const char *expected;
};

/* hwloc reads these variables itself, but answers a bad value with the real machine. */
static const struct source sources[] = {
    {"HWLOC_SYNTHETIC", hwloc_topology_set_synthetic, "a machine such as \"pack:2 core:8 pu:2\""},
    {"HWLOC_XMLFILE", hwloc_topology_set_xml, "a file that \"lstopo FILE.xml\" wrote"},
};

/* Returns NULL, with errno set, on failure. With no source, it loads this machine. */
static hwloc_topology_t load(const struct source *source, const char *value)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return NULL;
    unsigned long flags =
        HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
    int error =
        source ? source->select(topology, value) : hwloc_topology_set_flags(topology, flags);
    if (!error && hwloc_topology_load(topology) == 0)
        return topology;
    error = errno;
    hwloc_topology_destroy(topology);
    errno = error;
    return NULL;
}

static hwloc_topology_t discover(void)
{
    /* Acquire pairs with the exchange below, which publishes a fully loaded topology. */
    hwloc_topology_t known = atomic_load_explicit(&discovered, memory_order_acquire);
    if (known)
        return known;
    hwloc_topology_t fresh = load(NULL, NULL);
    if (!fresh || atomic_compare_exchange_strong_explicit(
                      &discovered, &known, fresh, memory_order_acq_rel, memory_order_acquire))
        return fresh;
    hwloc_topology_destroy(fresh);
    return known;
}

/* hwloc ranks the kinds from slowest to fastest, if it can tell. */
static int tier_of(hwloc_topology_t topology, hwloc_obj_t thread)
{
    int kind = hwloc_cpukinds_get_by_cpuset(topology, thread->cpuset, 0);
    int rank = -1;
    if (kind >= 0)
        hwloc_cpukinds_get_info(topology, (unsigned)kind, NULL, &rank, NULL, NULL, 0);
    return rank < 0 ? 0 : hwloc_cpukinds_get_nr(topology, 0) - 1 - rank;
}

static struct belay__cpu describe(hwloc_topology_t topology, int id)
{
    struct belay__cpu cpu = {.id = id, .group = {-1, 0, -1, -1, -1, id}};
    hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(topology, (unsigned)id);
    if (!thread) /* brought online since discovery */
        return cpu;
    cpu.tier = tier_of(topology, thread);
    if (!hwloc_bitmap_iszero(thread->nodeset))
        cpu.group[BELAY__LEVEL_NODE] = hwloc_bitmap_first(thread->nodeset);
    for (hwloc_obj_t above = thread->parent; above; above = above->parent) {
        if (above->type == HWLOC_OBJ_CORE)
            cpu.group[BELAY__LEVEL_CORE] = (int)above->logical_index;
        if (above->type == HWLOC_OBJ_PACKAGE)
            cpu.group[BELAY__LEVEL_PACKAGE] = (int)above->logical_index;
        if (above->type == HWLOC_OBJ_L2CACHE)
            cpu.group[BELAY__LEVEL_CLUSTER] = (int)above->logical_index;
        /* Named for its first CPU: one core's last cache may be an L3, and another's an L2. */
        if (hwloc_obj_type_is_dcache(above->type))
            cpu.group[BELAY__LEVEL_CACHE] = hwloc_bitmap_first(above->cpuset);
    }
    return cpu;
}

static int compare_groups(const void *left, const void *right)
{
    const struct belay__cpu *a = left;
    const struct belay__cpu *b = right;
    enum belay__level level = belay__cpus_fork(a, b);
    return level == BELAY__LEVELS ? 0 : a->group[level] - b->group[level];
}

static int flatten(struct belay__machine *machine, hwloc_topology_t topology,
                   const struct belay__cpuset *usable, char *why, size_t why_size)
{
    struct belay__cpuset cpus = *usable;
    machine->imaginary = !hwloc_topology_is_thissystem(topology);
    if (machine->imaginary) {
        hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(topology);
        if (hwloc_bitmap_last(all) >= BELAY__MAX_CPUS) {
            snprintf(why, why_size, "the machine has a CPU %d, but CPU numbers must be below %d",
                     hwloc_bitmap_last(all), BELAY__MAX_CPUS);
            return -EINVAL;
        }
        cpus = (struct belay__cpuset){0};
        for (int id = hwloc_bitmap_first(all); id >= 0; id = hwloc_bitmap_next(all, id))
            belay__cpuset_add(&cpus, id);
    }
    unsigned count = belay__cpuset_count(&cpus);
    machine->cpus = calloc(count, sizeof *machine->cpus);
    if (!machine->cpus) {
        snprintf(why, why_size, "no memory to describe %u CPUs", count);
        return -ENOMEM;
    }
    for (int id = 0; machine->cpu_count < count; id++)
        if (belay__cpuset_has(&cpus, id))
            machine->cpus[machine->cpu_count++] = describe(topology, id);
    qsort(machine->cpus, count, sizeof *machine->cpus, compare_groups);
    return 0;
}

int belay__machine_load(struct belay__machine *machine, const struct belay__cpuset *usable,
                        char *why, size_t why_size)
{
    *machine = (struct belay__machine){0};
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        const char *value = secure_getenv(sources[i].variable);
        if (!value || !*value)
            continue;
        hwloc_topology_t topology = load(&sources[i], value);
        if (!topology) {
            snprintf(why, why_size, "%s is \"%.96s\", but must be %s", sources[i].variable, value,
                     sources[i].expected);
            return -EINVAL;
        }
        int error = flatten(machine, topology, usable, why, why_size);
        hwloc_topology_destroy(topology);
        return error;
    }
    hwloc_topology_t topology = discover();
    if (topology)
        return flatten(machine, topology, usable, why, why_size);
    int error = errno == ENOMEM || errno == EMFILE || errno == ENFILE ? -errno : -ENODEV;
    snprintf(why, why_size, "hwloc cannot discover this machine's CPUs");
    return error;
}

void belay__machine_cpuset(const struct belay__machine *machine, struct belay__cpuset *cpus)
{
    *cpus = (struct belay__cpuset){0};
    for (unsigned i = 0; i < machine->cpu_count; i++)
        belay__cpuset_add(cpus, machine->cpus[i].id);
}
