/* Whom each worker steals from, and in what order. */
#include "sched/topology/topology.h"

#include <stdlib.h>

/* The scheduler's distances, with finer steps between them that only affect the order. */
enum gap { CORE, CLUSTER, CACHE, PACKAGE_AND_NODE, NODE, PACKAGE, MACHINE, GAPS };

static const enum belay__distance distance_of[GAPS] = {
    [CORE] = BELAY__SIBLING,          [CLUSTER] = BELAY__CACHE, [CACHE] = BELAY__CACHE,
    [PACKAGE_AND_NODE] = BELAY__NODE, [NODE] = BELAY__NODE,     [PACKAGE] = BELAY__REMOTE,
    [MACHINE] = BELAY__REMOTE,
};

static const enum belay__distance reach_of[] = {
    [BELAY_STEAL_SIBLING] = BELAY__SIBLING,
    [BELAY_STEAL_CACHE] = BELAY__CACHE,
    [BELAY_STEAL_NODE] = BELAY__NODE,
    [BELAY_STEAL_ALL] = BELAY__REMOTE,
};

/* The smallest thing that two workers share. */
static enum gap gap_between(const struct belay__plan *plan, unsigned thief, unsigned victim)
{
    const struct belay__cpu *a = plan->places[thief].hardware;
    const struct belay__cpu *b = plan->places[victim].hardware;
    bool same_package = belay__cpus_share(a, b, BELAY__LEVEL_PACKAGE);
    /* The node comes first: with sub-NUMA clustering, one cache spans several. */
    if (!belay__cpus_share(a, b, BELAY__LEVEL_NODE))
        return same_package ? PACKAGE : MACHINE;
    if (a == b || belay__cpus_share(a, b, BELAY__LEVEL_CORE))
        return CORE;
    if (belay__cpus_share(a, b, BELAY__LEVEL_CLUSTER))
        return CLUSTER;
    if (belay__cpus_share(a, b, BELAY__LEVEL_CACHE))
        return CACHE;
    return same_package ? PACKAGE_AND_NODE : NODE;
}

/*
 * Sorts the other workers by gap, counting on from the thief. That alone would send all the workers
 * of one cache to the same first victim in the next, so each gap's victims are rotated by the
 * thief's rank among the workers that are nearer to it.
 */
static void order_victims(struct belay__plan *plan, unsigned thief, enum belay__distance reach,
                          struct belay__victim *victims)
{
    struct {
        unsigned count, before_thief, start, next;
    } gaps[GAPS] = {0};
    for (unsigned other = 0; other < plan->workers; other++) {
        enum gap gap = gap_between(plan, thief, other);
        gaps[gap].count += other != thief;
        gaps[gap].before_thief += other < thief;
    }

    struct belay__place *place = &plan->places[thief];
    place->victims = victims;
    for (unsigned gap = 0, start = 0, rank = 0; gap < GAPS; gap++) {
        if (gaps[gap].count == 0)
            continue;
        gaps[gap].start = start;
        gaps[gap].next = gaps[gap].count - rank % gaps[gap].count;
        start += gaps[gap].count;
        rank += gaps[gap].before_thief;
        if (distance_of[gap] <= reach)
            place->victim_count = start;
    }

    for (unsigned step = 1; step < plan->workers; step++) {
        unsigned other = (thief + step) % plan->workers;
        enum gap gap = gap_between(plan, thief, other);
        victims[gaps[gap].start + gaps[gap].next++ % gaps[gap].count] =
            (struct belay__victim){(uint16_t)other, (uint8_t)distance_of[gap]};
    }
}

static int order_pinned(struct belay__plan *plan, enum belay__distance reach)
{
    size_t others = plan->workers - 1;
    plan->victim_storage = calloc(plan->workers * others, sizeof *plan->victim_storage);
    if (!plan->victim_storage)
        return -ENOMEM;
    for (unsigned thief = 0; thief < plan->workers; thief++)
        order_victims(plan, thief, reach, plan->victim_storage + thief * others);
    return 0;
}

/* All are equally near, so each list is a slice of one that names every worker twice. */
static int order_unpinned(struct belay__plan *plan)
{
    struct belay__victim *twice = calloc(plan->workers, 2 * sizeof *twice);
    if (!twice)
        return -ENOMEM;
    for (unsigned worker = 0; worker < plan->workers; worker++) {
        twice[worker] = (struct belay__victim){(uint16_t)worker, BELAY__NODE};
        twice[worker + plan->workers] = twice[worker];
        plan->places[worker].victims = &twice[worker + 1];
        plan->places[worker].victim_count = plan->workers - 1;
    }
    plan->victim_storage = twice;
    return 0;
}

int belay__steal_order_make(struct belay__plan *plan, belay_steal steal)
{
    if (steal == BELAY_STEAL_NONE || plan->workers < 2)
        return 0;
    return plan->places[0].hardware ? order_pinned(plan, reach_of[steal]) : order_unpinned(plan);
}
