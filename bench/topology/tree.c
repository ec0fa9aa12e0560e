/*
 * Draws the machine as a tree, with the workers on its leaves.
 * Private to belay: its view of the machine, which is what the tree must show.
 */
#include "bench/topology/topology.h"

#include "bench/common/terminal.h"

#include <stdio.h>

static const char *const level_names[BELAY__LEVELS] = {
    "package", "NUMA node", "shared cache", "L2 cluster", "core", "CPU",
};

/* Prints as in "sibling 1, cache 4-7 2-3". */
static void print_victims(const struct belay__place *place)
{
    const struct belay__victim *victims = place->victims;
    for (unsigned first = 0, last = 0; first < place->victim_count; first = ++last) {
        if (first == 0 || victims[first].distance != victims[first - 1].distance)
            printf("%s %s", first ? "," : "  steals from", distance_names[victims[first].distance]);
        while (last + 1 < place->victim_count &&
               victims[last + 1].distance == victims[last].distance &&
               victims[last + 1].worker == victims[last].worker + 1)
            last++;
        printf(" %u", victims[first].worker);
        if (last > first)
            printf("-%u", victims[last].worker);
    }
}

static void print_workers_on(const struct belay__plan *plan, const struct belay__cpu *cpu)
{
    if (cpu->tier > 0)
        printf(" (slower)");
    for (unsigned worker = 0; worker < plan->workers; worker++) {
        if (plan->places[worker].hardware == cpu) {
            printf("  worker %u", worker);
            print_victims(&plan->places[worker]);
        }
    }
}

/* The end of the group at this level that starts at `cpu`. */
static const struct belay__cpu *group_end(const struct belay__cpu *cpu,
                                          const struct belay__cpu *end, enum belay__level level)
{
    const struct belay__cpu *next = cpu;
    while (next < end && belay__cpus_fork(cpu, next) > level)
        next++;
    return next;
}

/* A cache is worth a line only if cores share it, and a cluster only if it is not that cache. */
static bool is_worth_a_line(const struct belay__cpu *cpu, const struct belay__cpu *end,
                            enum belay__level level, bool only_child)
{
    if (cpu->group[level] < 0 || (level == BELAY__LEVEL_CLUSTER && only_child))
        return false;
    bool is_cache = level == BELAY__LEVEL_CACHE || level == BELAY__LEVEL_CLUSTER;
    return !is_cache || group_end(cpu, end, BELAY__LEVEL_CORE) != end;
}

/* Draws the CPUs from `first` to `end`. `more` is whether later lines hang from the same parent. */
static void print_level(const struct belay__plan *plan, const struct belay__cpu *first,
                        const struct belay__cpu *end, enum belay__level level, const char *indent,
                        bool more)
{
    for (const struct belay__cpu *cpu = first, *next; cpu < end && level < BELAY__LEVELS;
         cpu = next) {
        next = group_end(cpu, end, level);
        bool goes_on = more || next < end;
        if (!is_worth_a_line(cpu, next, level, cpu == first && next == end)) {
            print_level(plan, cpu, next, level + 1, indent, goes_on);
            continue;
        }
        printf("%s%s %s", indent, goes_on ? "├─" : "└─", level_names[level]);
        if (level != BELAY__LEVEL_CACHE && level != BELAY__LEVEL_CLUSTER)
            printf(" %d", cpu->group[level]);
        bool is_lone_cpu = level == BELAY__LEVEL_CORE && next == cpu + 1;
        if (is_lone_cpu)
            printf(", CPU %d", cpu->id);
        bool is_leaf = is_lone_cpu || level == BELAY__LEVEL_THREAD;
        if (is_leaf)
            print_workers_on(plan, cpu);
        putchar('\n');
        if (!is_leaf)
            print_level(plan, cpu, next, level + 1,
                        label("%s%s", indent, goes_on ? "│  " : "   ").text, false);
    }
}

void print_machine_tree(const struct belay__plan *plan)
{
    const struct belay__machine *machine = &plan->machine;
    struct belay__cpuset cpus;
    char list[64];
    belay__machine_cpuset(machine, &cpus);
    printf("%s: %u usable CPU%s (%s)", machine->imaginary ? "An imaginary machine" : "This machine",
           machine->cpu_count, machine->cpu_count == 1 ? "" : "s",
           belay__cpuset_format(&cpus, list, sizeof list));
    if (plan->quota > 0)
        printf(", CPU quota %g", plan->quota);
    putchar('\n');
    print_level(plan, machine->cpus, machine->cpus + machine->cpu_count, 0, "", false);
}
