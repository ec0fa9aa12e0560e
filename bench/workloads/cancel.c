/* Cancelling many tasks at once, and what they cost while they wait. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/victims.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

enum { FAN_OUT = 10 };

/* Node `id` of the tree has the children FAN_OUT * id + 1 and on. */
struct branch {
    struct victims *tree;
    size_t id;
    belay_group children;
};

static void spawn_node(struct victims *tree, belay_group *group, size_t id);

static void end_branch(const struct branch *branch)
{
    check(slots_are(&branch->tree->slots[FAN_OUT * branch->id + 1], FAN_OUT, 1),
          "a parent outran a child");
    branch->tree->slots[branch->id]++;
}

BELAY_STATIC_TASK(branch)
{
    BELAY_BEGIN;
    BELAY_DEFER(end_branch(self));
    note_start();
    for (size_t i = 1; i <= FAN_OUT; i++)
        spawn_node(self->tree, &self->children, FAN_OUT * self->id + i);
    BELAY_AWAIT(belay_join(&self->children));
    BELAY_END;
}

static void spawn_node(struct victims *tree, belay_group *group, size_t id)
{
    if (FAN_OUT * id + 1 < tree->count)
        must(belay_spawn(group, branch, .tree = tree, .id = id), "spawn");
    else
        must(belay_spawn(group, sleeper, .slot = &tree->slots[id]), "spawn");
}

static void spawn_tree(struct victims *tree, belay_group *group)
{
    expect_starts(tree->count);
    spawn_node(tree, group, 0);
}

static void spawn_flat(struct victims *victims, belay_group *group)
{
    victims_spawn(victims, group, 0, victims->count);
}

struct cancel_rounds {
    struct trial *trial;
    void (*spawn)(struct victims *victims, belay_group *group);
    int64_t count;
    struct victims victims;
    belay_group group;
    size_t i;
    char byte;
};

BELAY_STATIC_TASK(cancel_rounds)
{
    BELAY_BEGIN;
    self->victims = victims_new(&self->trial->parameters, (size_t)self->count);
    BELAY_DEFER(victims_free(&self->victims));
    while (next_round(self->trial)) {
        self->spawn(&self->victims, &self->group);
        BELAY_AWAIT(belay_call(until_parked));
        slots_check_untouched(self->victims.slots, self->victims.count);
        stopwatch_restart(self->trial);
        belay_group_cancel(&self->group);
        BELAY_AWAIT(belay_join(&self->group));
        stopwatch_stop(self->trial);
        slots_check_and_clear(self->victims.slots, self->victims.count);
    }
    for (self->i = 0; self->victims.connections && self->i < self->victims.count; self->i++) {
        BELAY_AWAIT(belay_write(self->victims.connections[self->i].far, "7", 1));
        self->byte = 0;
        BELAY_AWAIT(belay_read(self->victims.connections[self->i].near, &self->byte, 1));
        check(self->byte == '7', "a socket was unusable after the cancel");
    }
    BELAY_END;
}

struct cancel_flat {
    struct trial *trial;
};

BELAY_STATIC_TASK(cancel_flat)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(cancel_rounds, .trial = self->trial, .spawn = spawn_flat,
                           .count = self->trial->parameters.n));
    BELAY_END;
}

struct cancel_tree {
    struct trial *trial;
};

BELAY_STATIC_TASK(cancel_tree)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(cancel_rounds, .trial = self->trial, .spawn = spawn_tree,
                           .count = (FAN_OUT * self->trial->parameters.n - 1) / (FAN_OUT - 1)));
    BELAY_END;
}

static void cancel_runnable(struct trial *trial)
{
    trial->parameters.wait = WAIT_YIELD;
    trial_run_task(trial, BELAY_TASK_TYPE(cancel_flat));
}

static void cancel_io(struct trial *trial)
{
    trial->parameters.wait = WAIT_SOCKET;
    trial_run_task(trial, BELAY_TASK_TYPE(cancel_flat));
}

static double resident_bytes(void)
{
    FILE *statm = fopen("/proc/self/statm", "re");
    char text[128];
    char *resident;

    if (!statm || !fgets(text, sizeof text, statm))
        die("cannot read /proc/self/statm: %m");
    fclose(statm);
    (void)strtod(text, &resident);
    return strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE);
}

/* One round only, since freed memory may stay resident. */
struct memory {
    struct trial *trial;
    struct victims victims;
    double before;
    belay_group group;
};

BELAY_STATIC_TASK(memory)
{
    BELAY_BEGIN;
    self->victims = victims_new(&self->trial->parameters, (size_t)self->trial->parameters.n);
    BELAY_DEFER(victims_free(&self->victims));
    malloc_trim(0); /* Or what earlier trials freed would be used again, and not count. */
    self->before = resident_bytes();
    spawn_flat(&self->victims, &self->group);
    BELAY_AWAIT(belay_call(until_parked));
    samples_add(&self->trial->samples,
                (resident_bytes() - self->before) / (double)self->victims.count);
    belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    slots_check_and_clear(self->victims.slots, self->victims.count);
    BELAY_END;
}

static const char *object_to_flat(const struct parameters *parameters)
{
    return victims_objection(parameters, parameters->n);
}

static const char *object_to_tree(const struct parameters *parameters)
{
    const char *objection = object_unless_power_of_ten(parameters);

    return objection ? objection : object_to_flat(parameters);
}

const struct workload cancel_workloads[] = {
    {"cancel-flat", "Cancel and join N sleepers", TIME_PER_ROUND,
     .task = BELAY_TASK_TYPE(cancel_flat), .n = 10000, .takes = TAKES_VICTIMS | TAKES_WAIT,
     .objection = object_to_flat},
    {"cancel-tree", "Cancel and join a tree with N sleeping leaves", TIME_PER_ROUND,
     .task = BELAY_TASK_TYPE(cancel_tree), .n = 100000, .objection = object_to_tree},
    {"cancel-io", "Cancel and join N tasks that read idle sockets", TIME_PER_ROUND,
     .function = cancel_io, .n = 4000, .takes = TAKES_VICTIMS, .objection = object_to_flat},
    {"cancel-runnable", "Cancel and join N tasks that keep yielding", TIME_PER_ROUND,
     .function = cancel_runnable, .n = 10000, .takes = TAKES_VICTIMS, .objection = object_to_flat},
    {"memory", "Resident bytes for each of N sleepers", BYTES, .task = BELAY_TASK_TYPE(memory),
     .n = 1000000, .takes = TAKES_VICTIMS | TAKES_WAIT, .objection = object_to_flat},
    {0},
};
