/*
 * Cancelling tasks that are parked on a stuck worker.
 *
 * The victims are ordinary tasks, free to move. They park on the other workers only because the
 * canceller keeps worker 0 too busy to steal them. Then a task on each of those workers spins.
 */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/victims.h"

#include <stdatomic.h>

/* How long the workers stay stuck if the cancel does not get through. */
#define STUCK_LIMIT_NS BELAY_MS(50)

/* One sample. Its atomics are sequentially consistent. */
struct jam {
    struct trial *trial;
    struct victims *victims;
    belay_group group;
    belay_group blockers;
    atomic_bool spawned;
    atomic_uint stuck; /* How many workers are. */
    atomic_bool over;
    int64_t began_ns;
};

struct blocker {
    struct jam *jam;
};

static void block_worker(struct jam *jam)
{
    int64_t limit_ns = belay_now() + STUCK_LIMIT_NS;

    jam->stuck++;
    while (!jam->over && belay_now() < limit_ns)
        continue;
}

BELAY_STATIC_TASK(blocker)
{
    BELAY_BEGIN;
    if (belay_worker_index() == 1) {
        victims_spawn(self->jam->victims, &self->jam->group, 0, self->jam->victims->count);
        self->jam->spawned = true;
    }
    while (!self->jam->spawned)
        BELAY_AWAIT(belay_yield());
    BELAY_AWAIT(belay_call(until_parked));
    block_worker(self->jam);
    BELAY_END;
}

BELAY_STATIC_TASK(jam)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group));
    for (unsigned worker = 1; worker < belay_worker_count(); worker++)
        must(belay_spawn_on(&self->blockers, worker, blocker, .jam = self), "spawn");
    while (self->stuck < belay_worker_count() - 1)
        continue;

    slots_check_untouched(self->victims->slots, self->victims->count);
    self->began_ns = belay_now();
    belay_group_cancel(&self->group);
    BELAY_AWAIT(belay_join(&self->group));
    record_sample(self->trial, belay_now() - self->began_ns);
    self->over = true;
    slots_check_and_clear(self->victims->slots, self->victims->count);
    BELAY_END;
}

struct cancel_stuck {
    struct trial *trial;
    struct victims victims;
    belay_group group;
};

BELAY_STATIC_TASK(cancel_stuck)
{
    BELAY_BEGIN;
    if (belay_worker_count() < 2)
        die_of_usage("cancel-stuck needs at least 2 workers: give --workers 2");
    self->victims = victims_new(&self->trial->parameters, (size_t)self->trial->parameters.n);
    BELAY_DEFER(victims_free(&self->victims));
    while (samples_left(self->trial)) {
        BELAY_CHECK(
            belay_spawn_on(&self->group, 0, jam, .trial = self->trial, .victims = &self->victims));
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

static const char *object_to_stuck(const struct parameters *parameters)
{
    if (parameters->workers == 1)
        return "it needs at least 2 workers";
    return victims_objection(parameters, parameters->n);
}

const struct workload cancel_stuck_workloads[] = {
    {"cancel-stuck", "Cancel and join N sleepers that are parked on a stuck worker", LATENCY,
     .task = BELAY_TASK_TYPE(cancel_stuck), .n = 100, .objection = object_to_stuck,
     .takes = TAKES_SAMPLES | TAKES_VICTIMS | TAKES_WAIT},
    {0},
};
