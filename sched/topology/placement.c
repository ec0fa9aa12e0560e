/*
 * The CPUs that could take a worker are sorted by preference, and the workers take the first ones.
 * They are then numbered so that workers on neighbouring CPUs have neighbouring numbers.
 */
#include "sched/topology/settings.h"
#include "sched/topology/topology.h"

#include <stdlib.h>

struct slot {
    const struct belay__cpu *cpu;
    /* Its position at each level: which thread of its core, which core of its cluster... */
    int nth[BELAY__LEVELS];
};

/* Fast cores first, then the machine's own order. */
static int compare_neighbourhood(const void *left, const void *right)
{
    const struct belay__cpu *a = ((const struct slot *)left)->cpu;
    const struct belay__cpu *b = ((const struct slot *)right)->cpu;
    return a->tier != b->tier ? a->tier - b->tier : (int)(a - b);
}

static int compare_preference(const void *left, const void *right, void *context)
{
    const belay_config *config = context;
    const struct slot *a = left;
    const struct slot *b = right;
    bool spread = config->placement == BELAY_PLACEMENT_SPREAD;

    /* A whole slow core does more work than the second thread of a fast one. */
    int thread = a->nth[BELAY__LEVEL_THREAD] - b->nth[BELAY__LEVEL_THREAD];
    if (thread && (spread || config->smt != BELAY_SMT_ON))
        return thread;
    /* Letting the outermost level vary fastest spreads the workers most widely. */
    if (spread && a->cpu->tier == b->cpu->tier)
        for (int level = BELAY__LEVEL_CORE; level >= 0; level--)
            if (a->nth[level] != b->nth[level])
                return a->nth[level] - b->nth[level];
    return compare_neighbourhood(a, b);
}

/* Numbers a CPU from the one before it: the level where they differ goes up by one. */
static void number_slot(struct slot *slot, const struct slot *before)
{
    enum belay__level fork = belay__cpus_fork(slot->cpu, before->cpu);
    if (fork >= BELAY__LEVEL_THREAD)
        fork = slot->cpu->group[BELAY__LEVEL_CORE] < 0 ? BELAY__LEVEL_CORE : BELAY__LEVEL_THREAD;
    for (enum belay__level level = 0; level <= fork; level++)
        slot->nth[level] = before->nth[level] + (level == fork);
}

/* Fills `slots`, best first, and returns how many there are. */
static unsigned list_slots(struct slot *slots, const struct belay__machine *machine,
                           const belay_config *config, const struct belay__cpuset *wanted)
{
    unsigned count = 0;
    for (unsigned i = 0; i < machine->cpu_count; i++)
        if (belay__cpuset_has(wanted, machine->cpus[i].id))
            slots[count++].cpu = &machine->cpus[i];
    qsort(slots, count, sizeof *slots, compare_neighbourhood);
    for (unsigned i = 1; i < count; i++)
        if (slots[i].cpu->tier == slots[i - 1].cpu->tier)
            number_slot(&slots[i], &slots[i - 1]);
    qsort_r(slots, count, sizeof *slots, compare_preference, (void *)config);
    return count;
}

static void choose_count(struct belay__plan *plan, const belay_config *config, unsigned cpus,
                         unsigned cores)
{
    if (config->workers) {
        plan->workers = config->workers;
        plan->count_reason = "the workers setting asks for that many";
        return;
    }
    plan->workers = cpus;
    plan->count_reason = config->cpus ? "one per CPU in the cpus setting"
                                      : "one per hardware thread, since smt is on";
    if (config->smt == BELAY_SMT_OFF || (config->smt == BELAY_SMT_AUTO && !config->cpus)) {
        plan->workers = cores;
        plan->count_reason = "one per physical core that the process may use";
    }
    /* Rounded down: the kernel stops every thread of a cgroup that overdraws its quota. */
    if (plan->quota > 0 && plan->quota < plan->workers && plan->workers > 1) {
        plan->workers = plan->quota < 1 ? 1 : (unsigned)plan->quota;
        plan->count_reason = "one per whole CPU of the cgroup's quota";
    }
    if (plan->workers > BELAY__MAX_WORKERS) {
        plan->workers = BELAY__MAX_WORKERS;
        plan->count_reason = "that is the most that a runtime can have";
    }
}

static bool choose_pinning(struct belay__plan *plan, const belay_config *config, unsigned cpus,
                           unsigned slots)
{
    if (config->pinning != BELAY_PINNING_AUTO) {
        plan->pinning_reason = "the pinning setting says so";
        return config->pinning == BELAY_PINNING_ON;
    }
    if (plan->cannot_bind) {
        plan->pinning_reason = "a sandbox refuses sched_setaffinity";
        return false;
    }
    if (plan->workers > slots) {
        plan->pinning_reason = "there are more workers than CPUs for them";
        return false;
    }
    /* Pinned, every container on a host would pile onto the same first cores. */
    if (plan->quota > 0 && plan->quota < cpus) {
        plan->pinning_reason = "the quota is less than the visible CPUs, which others may share";
        return false;
    }
    plan->pinning_reason = "each can have a CPU of its own";
    return true;
}

static void pin_workers(struct belay__plan *plan, struct slot *slots, unsigned count)
{
    qsort(slots, plan->workers < count ? plan->workers : count, sizeof *slots,
          compare_neighbourhood);
    for (unsigned worker = 0, slot = 0; worker < plan->workers; worker++) {
        const struct belay__cpu *cpu = slots[slot].cpu;
        plan->places[worker] = (struct belay__place){
            .cpu = cpu->id, .node = cpu->group[BELAY__LEVEL_NODE], .hardware = cpu};
        if (++slot == count)
            slot = 0;
    }
}

int belay__placement_choose(struct belay__plan *plan, const belay_config *resolved,
                            const struct belay__cpuset *wanted)
{
    struct slot *slots = calloc(plan->machine.cpu_count, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    unsigned cpus = list_slots(slots, &plan->machine, resolved, wanted);
    unsigned cores = 0;
    for (unsigned i = 0; i < cpus; i++)
        cores += slots[i].nth[BELAY__LEVEL_THREAD] == 0;
    unsigned usable = resolved->smt == BELAY_SMT_OFF ? cores : cpus;
    choose_count(plan, resolved, cpus, cores);
    bool pinned = choose_pinning(plan, resolved, cpus, usable);
    plan->oversubscribed = plan->workers > (pinned ? usable : cpus);

    plan->places = calloc(plan->workers, sizeof *plan->places);
    if (plan->places && pinned)
        pin_workers(plan, slots, usable);
    else if (plan->places)
        for (unsigned worker = 0; worker < plan->workers; worker++)
            plan->places[worker] = (struct belay__place){.cpu = -1, .node = -1};
    free(slots);
    return plan->places ? 0 : -ENOMEM;
}
