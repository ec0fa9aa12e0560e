#include "sched/topology/topology.h"

#include <stdio.h>
#include <stdlib.h>

/* The plan that pinned this thread, if one did. */
static _Thread_local const struct belay__plan *pinned_by;

/* A runtime started from a pinned worker gets the CPUs of that worker's runtime, not just one. */
static int read_own_cpus(struct belay__cpuset *cpus, char *why, size_t why_size)
{
    if (pinned_by) {
        *cpus = pinned_by->cpus;
        return 0;
    }
    *cpus = (struct belay__cpuset){0};
    if (sched_getaffinity(0, sizeof cpus->mask, cpus->mask) == 0)
        return 0;
    int error = -errno;
    snprintf(why, why_size, "cannot read this thread's CPU affinity: %m");
    return error;
}

static int bind_thread(const struct belay__cpuset *cpus)
{
    return sched_setaffinity(0, sizeof cpus->mask, cpus->mask) == 0 ? 0 : -errno;
}

/* The kernel refuses an empty set with EINVAL, so any other result comes from a sandbox. */
static bool is_binding_refused(void)
{
    return bind_thread(&(struct belay__cpuset){0}) != -EINVAL;
}

static int read_wanted_cpus(const struct belay__machine *machine, const char *list,
                            struct belay__cpuset *wanted, char *why, size_t why_size)
{
    struct belay__cpuset usable;
    belay__machine_cpuset(machine, &usable);
    if (!list || !belay__cpuset_parse(wanted, list))
        *wanted = usable;
    for (int cpu = 0; cpu < BELAY__MAX_CPUS; cpu++) {
        if (!belay__cpuset_has(wanted, cpu) || belay__cpuset_has(&usable, cpu))
            continue;
        char text[64];
        snprintf(
            why, why_size,
            "cpus (BELAY_CPUS) is \"%.48s\", but CPU %d is not one that this process may use: %s",
            list, cpu, belay__cpuset_format(&usable, text, sizeof text));
        return -EINVAL;
    }
    return 0;
}

int belay__plan_fill(const belay_config *resolved, struct belay__plan *plan, char *why,
                     size_t why_size)
{
    struct belay__cpuset wanted;
    int error = read_wanted_cpus(&plan->machine, resolved->cpus, &wanted, why, why_size);
    if (error)
        return error;
    if (!plan->machine.imaginary)
        plan->cpus = wanted;
    plan->must_bind = resolved->cpus || resolved->pinning == BELAY_PINNING_ON;
    if (belay__placement_choose(plan, resolved, &wanted) ||
        belay__steal_order_make(plan, resolved->steal)) {
        snprintf(why, why_size, "no memory to plan the workers");
        return -ENOMEM;
    }
    /* Judged by the real CPUs too, since that is where an imaginary machine's workers run. */
    if (plan->workers > belay__cpuset_count(&plan->cpus) ||
        (plan->quota > 0 && plan->workers > plan->quota))
        plan->oversubscribed = true;
    return 0;
}

int belay__plan_make(const belay_config *resolved, struct belay__plan *plan, char *why,
                     size_t why_size)
{
    *plan = (struct belay__plan){0};
    int error = read_own_cpus(&plan->cpus, why, why_size);
    if (!error)
        error = belay__machine_load(&plan->machine, &plan->cpus, why, why_size);
    if (error)
        return error;
    if (!plan->machine.imaginary) {
        plan->quota = belay__quota_read("");
        plan->cannot_bind = resolved->pinning == BELAY_PINNING_AUTO && is_binding_refused();
    }
    error = belay__plan_fill(resolved, plan, why, why_size);
    if (error)
        belay__plan_free(plan);
    return error;
}

void belay__plan_free(struct belay__plan *plan)
{
    if (pinned_by == plan)
        pinned_by = NULL;
    free(plan->machine.cpus);
    free(plan->places);
    free(plan->victim_storage);
    *plan = (struct belay__plan){0};
}

static bool is_really_pinned(const struct belay__plan *plan, unsigned worker)
{
    return plan->places[worker].cpu >= 0 && !plan->machine.imaginary;
}

int belay__plan_bind_worker(const struct belay__plan *plan, unsigned worker)
{
    int error;
    if (is_really_pinned(plan, worker)) {
        struct belay__cpuset cpus = {0};
        belay__cpuset_add(&cpus, plan->places[worker].cpu);
        pinned_by = plan;
        error = bind_thread(&cpus);
    } else {
        error = belay__plan_bind_helper(plan);
    }
    return plan->must_bind ? error : 0;
}

int belay__plan_bind_helper(const struct belay__plan *plan)
{
    pinned_by = NULL;
    /* Some sandboxes forbid setting the affinity, so it is set only if it is wrong. */
    struct belay__cpuset now = {0};
    if (sched_getaffinity(0, sizeof now.mask, now.mask) == 0 &&
        CPU_EQUAL_S(sizeof now.mask, now.mask, plan->cpus.mask))
        return 0;
    return bind_thread(&plan->cpus);
}

void belay__plan_io_cpus(const struct belay__plan *plan, unsigned worker,
                         struct belay__cpuset *cpus)
{
    *cpus = plan->cpus;
    if (is_really_pinned(plan, worker) && belay__cpuset_count(cpus) > 1)
        belay__cpuset_remove(cpus, plan->places[worker].cpu);
}
