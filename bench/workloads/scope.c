/* Calls, scopes, handles, timers and the options of groups. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/share.h"

SHARE_AWAITING(caller, belay_call(give, .value = ITEM))
SHARE_AWAITING(shielder, belay_shield(belay_call(give, .value = ITEM)))
SHARE_AWAITING(limiter, belay_timeout(BELAY_SEC(10), belay_call(give, .value = ITEM)))
SHARE_AWAITING(linker, belay_within(self->scope, belay_call(give, .value = ITEM)))

struct never {
    char unused;
};

BELAY_STATIC_TASK(never)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

struct race {
    int value;
    belay_group group;
};

BELAY_STATIC_TASK(race)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_RACE));
    BELAY_CHECK(belay_spawn(&self->group, give, .value = self->value));
    BELAY_CHECK(belay_spawn(&self->group, never));
    BELAY_AWAIT_INTO(self->value, belay_join(&self->group));
    BELAY_RETURN(self->value);
    BELAY_END;
}

SHARE_AWAITING(racer, belay_call(race, .value = ITEM))

struct poller {
    struct share share;
};

BELAY_STATIC_TASK(poller)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        BELAY_CHECKPOINT;
        self->share.sum += self->share.item;
    }
    BELAY_END;
}

struct handler {
    struct share share;
};

BELAY_STATIC_TASK(handler)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        belay_scope *scope = allocated(belay_scope_new());

        belay_scope_cancel(scope);
        if (belay_scope_is_cancelled(scope))
            self->share.sum += self->share.item;
        belay_scope_release(scope);
    }
    BELAY_END;
}

struct namer {
    struct share share;
};

BELAY_STATIC_TASK(namer)
{
    BELAY_BEGIN;
    static const belay_local key;

    while (next_item(&self->share)) {
        BELAY_CHECK(belay_local_set(&key, &self->share.item));
        self->share.sum += *(const int64_t *)belay_local_get(&key);
    }
    BELAY_END;
}

struct napper {
    struct share share;
    int64_t due_ns;
};

BELAY_STATIC_TASK(napper)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        self->due_ns = belay_now() + BELAY_US(100);
        BELAY_AWAIT(belay_sleep_until(self->due_ns));
        check(belay_now() >= self->due_ns, "a sleep ended early");
        self->share.sum += self->share.item;
    }
    BELAY_END;
}

struct adder {
    _Atomic int64_t *sum;
    int64_t item;
};

BELAY_STATIC_TASK(adder)
{
    BELAY_BEGIN;
    *self->sum += self->item;
    BELAY_END;
}

struct throttle {
    struct trial *trial;
    belay_group group;
    int64_t item;
    _Atomic int64_t sum;
};

BELAY_STATIC_TASK(throttle)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->group, .limit = (unsigned)self->trial->parameters.tasks));
    for (; self->item < self->trial->items; self->item++)
        BELAY_AWAIT(belay_spawn_wait(&self->group, adder, .sum = &self->sum, .item = self->item));
    BELAY_AWAIT(belay_join(&self->group));
    check(self->sum == sum_below(self->trial->items), "a task was lost or repeated");
    BELAY_END;
}

struct hopper {
    struct share share;
    belay_group group;
    _Atomic int64_t sum;
};

BELAY_STATIC_TASK(hopper)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        unsigned next = ((unsigned)belay_worker_index() + 1) % belay_worker_count();

        BELAY_CHECK(
            belay_spawn_on(&self->group, next, adder, .sum = &self->sum, .item = self->share.item));
        BELAY_AWAIT(belay_join(&self->group));
        self->share.sum = self->sum;
    }
    BELAY_END;
}

const struct workload scope_workloads[] = {
    {"call", "Call a task function that does not wait", SHARED(share_out, caller, 1000000, 1)},
    {"call-shielded", "The same, in a shield", SHARED(share_out, shielder, 1000000, 1)},
    {"call-timed", "The same, under a timeout", SHARED(share_out, limiter, 1000000, 1)},
    {"call-within", "The same, within a handle", SHARED(share_out, linker, 1000000, 1)},
    {"checkpoint", "Pass a checkpoint", SHARED(share_out, poller, 1000000, 1)},
    {"handle", "Make, cancel and release a handle", SHARED(share_out, handler, 200000, 1)},
    {"local", "Set and get a task-local value", SHARED(share_out, namer, 1000000, 1)},
    {"sleep", "A sleep of 100 us, by one of 10k tasks", SHARED(share_out, napper, 200000, 10000)},
    {"race", "Race two tasks, and cancel the loser", SHARED(share_out, racer, 200000, 1)},
    {"spawn-limited", "Spawn into a group with a limit of 64", TIME_PER_ITEM,
     .round = BELAY_TASK_TYPE(throttle), .n = 200000, .tasks = 64},
    {"spawn-remote", "Spawn on the next worker, and join", SHARED(share_out, hopper, 20000, 1)},
    {0},
};
