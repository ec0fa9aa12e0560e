/*
 * Every CPU that could take a worker is a seat. The seats are sorted by preference, the workers
 * take the first ones, and those are then numbered so that neighbours have neighbouring numbers.
 */
#include "sched/topology/placement.h"

#include "sched/topology/settings.h"

#include <stdlib.h>

struct seat {
    const struct belay__cpu *cpu;
    /* Its core is the nth in its cluster, that is the nth in its cache, and so on outwards. */
    int nth[BELAY__LEVELS];
};

static bool is_first_of_core(const struct seat *seat)
{
    return seat->nth[BELAY__LEVEL_THREAD] == 0;
}

/* Fast cores first, then the machine's own order. */
static int compare_neighbourhood(const void *left, const void *right)
{
    const struct belay__cpu *a = ((const struct seat *)left)->cpu;
    const struct belay__cpu *b = ((const struct seat *)right)->cpu;
    return a->tier != b->tier ? a->tier - b->tier : (int)(a - b);
}

static int compare_preference(const void *left, const void *right, void *context)
{
    const belay_config *config = context;
    const struct seat *a = left;
    const struct seat *b = right;
    bool spread = config->placement == BELAY_PLACEMENT_SPREAD;

    /* A whole slow core does more work than the second thread of a fast one. */
    int thread = a->nth[BELAY__LEVEL_THREAD] - b->nth[BELAY__LEVEL_THREAD];
    if (thread && (spread || config->smt != BELAY_SMT_ON))
        return thread;
    /* Letting the outermost level vary fastest deals the workers out like cards. */
    if (spread && a->cpu->tier == b->cpu->tier)
        for (int level = BELAY__LEVEL_CORE; level >= 0; level--)
            if (a->nth[level] != b->nth[level])
                return a->nth[level] - b->nth[level];
    return compare_neighbourhood(a, b);
}

/* Counts on from the seat before, like an odometer. */
static void number_seat(struct seat *seat, const struct seat *before)
{
    enum belay__level fork = belay__cpus_fork(seat->cpu, before->cpu);
    if (fork >= BELAY__LEVEL_THREAD)
        fork = seat->cpu->group[BELAY__LEVEL_CORE] < 0 ? BELAY__LEVEL_CORE : BELAY__LEVEL_THREAD;
    for (enum belay__level level = 0; level <= fork; level++)
        seat->nth[level] = before->nth[level] + (level == fork);
}

/* Fills `seats`, best first, and returns how many there are. */
static unsigned list_seats(struct seat *seats, const struct belay__machine *machine,
                           const belay_config *config, const struct belay__cpuset *wanted)
{
    unsigned count = 0;
    for (unsigned i = 0; i < machine->cpu_count; i++)
        if (belay__cpuset_has(wanted, machine->cpus[i].id))
            seats[count++].cpu = &machine->cpus[i];
    qsort(seats, count, sizeof *seats, compare_neighbourhood);
    for (unsigned i = 1; i < count; i++)
        if (seats[i].cpu->tier == seats[i - 1].cpu->tier)
            number_seat(&seats[i], &seats[i - 1]);
    qsort_r(seats, count, sizeof *seats, compare_preference, (void *)config);
    return count;
}

static unsigned count_cores(const struct seat *seats, unsigned count)
{
    unsigned cores = 0;
    for (unsigned i = 0; i < count; i++)
        cores += is_first_of_core(&seats[i]);
    return cores;
}

static void limit_workers(struct belay__plan *plan, unsigned most, const char *reason)
{
    if (most < plan->workers) {
        plan->workers = most;
        plan->count_reason = reason;
    }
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
    if (plan->quota > 0 && plan->quota < plan->workers)
        limit_workers(plan, plan->quota < 1 ? 1 : (unsigned)plan->quota,
                      "one per whole CPU of the cgroup's quota");
    limit_workers(plan, BELAY__MAX_WORKERS, "that is the most that a runtime can have");
}

static bool choose_pinning(struct belay__plan *plan, const belay_config *config, unsigned cpus,
                           unsigned seats)
{
    if (config->pinning != BELAY_PINNING_AUTO) {
        plan->pinning_reason = "the pinning setting says so";
        return config->pinning == BELAY_PINNING_ON;
    }
    if (plan->cannot_bind) {
        plan->pinning_reason = "a sandbox refuses sched_setaffinity";
        return false;
    }
    if (plan->workers > seats) {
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

static void pin_workers(struct belay__plan *plan, struct seat *seats, unsigned count)
{
    qsort(seats, plan->workers < count ? plan->workers : count, sizeof *seats,
          compare_neighbourhood);
    for (unsigned worker = 0, seat = 0; worker < plan->workers; worker++) {
        const struct belay__cpu *cpu = seats[seat].cpu;
        plan->places[worker] = (struct belay__place){
            .cpu = cpu->id, .node = cpu->group[BELAY__LEVEL_NODE], .hardware = cpu};
        if (++seat == count)
            seat = 0;
    }
}

int belay__placement_choose(struct belay__plan *plan, const belay_config *resolved,
                            const struct belay__cpuset *wanted)
{
    struct seat *seats = calloc(plan->machine.cpu_count, sizeof *seats);
    if (!seats)
        return -ENOMEM;
    unsigned cpus = list_seats(seats, &plan->machine, resolved, wanted);
    unsigned cores = count_cores(seats, cpus);
    unsigned usable = resolved->smt == BELAY_SMT_OFF ? cores : cpus;
    choose_count(plan, resolved, cpus, cores);
    bool pinned = choose_pinning(plan, resolved, cpus, usable);
    plan->oversubscribed = plan->workers > (pinned ? usable : cpus);

    plan->places = calloc(plan->workers, sizeof *plan->places);
    if (plan->places && pinned)
        pin_workers(plan, seats, usable);
    else if (plan->places)
        for (unsigned worker = 0; worker < plan->workers; worker++)
            plan->places[worker] = (struct belay__place){.cpu = -1, .node = -1};
    free(seats);
    return plan->places ? 0 : -ENOMEM;
}
