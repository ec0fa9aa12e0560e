/* How late a timeout is seen, on idle workers and on busy ones. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/load.h"

enum { WAITERS = 100 };

struct waiter {
    uint32_t seed;
    int64_t warm_ns, end_ns, due_ns;
    struct samples *late;
    int status;
};

/* From 1 to 10 ms, in the same sequence as in the peer programs. */
static int64_t next_wait_ns(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (int64_t)(1000 + (*seed >> 8) % 9001) * 1000;
}

static void record_lateness(const struct waiter *waiter)
{
    int64_t woke_ns = belay_now();

    check(waiter->status == -ETIMEDOUT && woke_ns >= waiter->due_ns, "a timeout fired early");
    if (woke_ns >= waiter->warm_ns)
        samples_add(waiter->late, (double)(woke_ns - waiter->due_ns));
}

BELAY_STATIC_TASK(waiter)
{
    BELAY_BEGIN;
    samples_reserve(self->late, 1024);
    do {
        self->due_ns = belay_now() + next_wait_ns(&self->seed);
        BELAY_CATCH(self->status, belay_timeout_at(self->due_ns, belay_sleep(BELAY_FOREVER)));
        record_lateness(self);
    } while ((belay_now() < self->end_ns || self->late->count == 0) && !interrupted());
    BELAY_END;
}

struct deadline {
    struct trial *trial;
    struct load load;
    belay_group waiters;
    struct samples late[WAITERS];
    int64_t end_ns;
};

static void spawn_waiters(struct deadline *self)
{
    int64_t time_ns = self->trial->parameters.time_ns;
    int64_t warm_ns = belay_now() + (time_ns < BELAY_SEC(1) ? time_ns / 5 : BELAY_MS(200));

    self->end_ns = warm_ns + time_ns;
    for (uint32_t i = 0; i < WAITERS; i++)
        must(belay_spawn(&self->waiters, waiter, .seed = i, .warm_ns = warm_ns,
                         .end_ns = self->end_ns, .late = &self->late[i]),
             "spawn");
}

static void pool_samples(struct deadline *self)
{
    for (size_t i = 0; i < WAITERS; i++) {
        for (size_t k = 0; k < self->late[i].count; k++)
            samples_add(&self->trial->samples, self->late[i].values[k]);
        samples_free(&self->late[i]);
    }
}

BELAY_STATIC_TASK(deadline)
{
    BELAY_BEGIN;
    BELAY_DEFER(pool_samples(self));
    load_start(&self->load, self->trial);
    spawn_waiters(self);
    while (self->end_ns - belay_now() > BELAY_SEC(2) && !interrupted()) {
        BELAY_AWAIT(belay_sleep(BELAY_MS(250)));
        show_progress(self->trial, 0);
    }
    BELAY_AWAIT(belay_join(&self->waiters));
    load_stop(&self->load);
    BELAY_AWAIT(belay_join(&self->load.tasks));
    load_report(&self->load);
    BELAY_END;
}

const struct workload deadline_workloads[] = {
    {"deadline-load", "How late timeouts are seen, while N tasks keep the workers busy", LATENCY,
     .task = BELAY_TASK_TYPE(deadline), .n = 1000, .time_ns = BELAY_SEC(1), .takes = TAKES_LOAD},
    {"deadline-idle", "How late timeouts are seen on idle workers", LATENCY,
     .task = BELAY_TASK_TYPE(deadline), .time_ns = BELAY_SEC(1)},
    {0},
};
