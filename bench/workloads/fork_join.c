/* Spawning, joining and yielding, with nothing cancelled. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/victims.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { SPAWN_BATCH = 1000, SKYNET_FAN_OUT = 10, YIELDS = 1000, LARGEST_FIB = 45 };

struct mark {
    uint8_t *slot;
};

BELAY_STATIC_TASK(mark)
{
    BELAY_BEGIN;
    ++*self->slot;
    BELAY_END;
}

struct spawn {
    struct trial *trial;
    uint8_t *slots;
    size_t count, first;
    belay_group batch;
};

BELAY_STATIC_TASK(spawn)
{
    BELAY_BEGIN;
    self->count = (size_t)self->trial->parameters.n;
    self->slots = allocated(calloc(self->count, 1));
    BELAY_DEFER(free(self->slots));
    while (next_round(self->trial)) {
        for (self->first = 0; self->first < self->count; self->first += SPAWN_BATCH) {
            for (size_t i = self->first; i < self->first + SPAWN_BATCH && i < self->count; i++)
                BELAY_CHECK(belay_spawn(&self->batch, mark, .slot = &self->slots[i]));
            BELAY_AWAIT(belay_join(&self->batch));
        }
        stopwatch_stop(self->trial);
        slots_check_and_clear(self->slots, self->count);
    }
    BELAY_END;
}

struct skynet_leaf {
    int64_t number;
    int64_t *sum;
};

BELAY_STATIC_TASK(skynet_leaf)
{
    BELAY_BEGIN;
    *self->sum = self->number;
    BELAY_END;
}

/* Sums the `size` numbers from `base`. */
struct skynet_node {
    int64_t base, size;
    int64_t *sum;
    int64_t parts[SKYNET_FAN_OUT];
    belay_group children;
};

BELAY_DECLARE_STATIC(skynet_node);

static int spawn_skynet(belay_group *group, int64_t base, int64_t size, int64_t *sum)
{
    if (size == 1)
        return belay_spawn(group, skynet_leaf, .number = base, .sum = sum);
    return belay_spawn(group, skynet_node, .base = base, .size = size, .sum = sum);
}

BELAY_STATIC_TASK(skynet_node)
{
    BELAY_BEGIN;
    for (int64_t i = 0, part = self->size / SKYNET_FAN_OUT; i < SKYNET_FAN_OUT; i++)
        BELAY_CHECK(spawn_skynet(&self->children, self->base + i * part, part, &self->parts[i]));
    BELAY_AWAIT(belay_join(&self->children));
    int64_t sum = 0;
    for (int i = 0; i < SKYNET_FAN_OUT; i++)
        sum += self->parts[i];
    *self->sum = sum;
    BELAY_END;
}

struct skynet {
    struct trial *trial;
    int64_t sum;
    belay_group root;
};

BELAY_STATIC_TASK(skynet)
{
    BELAY_BEGIN;
    BELAY_CHECK(spawn_skynet(&self->root, 0, self->trial->parameters.n, &self->sum));
    BELAY_AWAIT(belay_join(&self->root));
    check(self->sum == sum_below(self->trial->parameters.n), "skynet's sum is wrong");
    BELAY_END;
}

/* Spawns one half and calls the other, with no cut-off. */
struct fibonacci {
    int n;
    int forked, called;
    int *result;
    belay_group group;
};

BELAY_STATIC_TASK(fibonacci)
{
    BELAY_BEGIN;
    if (self->n < 2) {
        *self->result = self->n;
        BELAY_RETURN(0);
    }
    BELAY_CHECK(belay_spawn(&self->group, fibonacci, .n = self->n - 1, .result = &self->forked));
    BELAY_AWAIT(belay_call(fibonacci, .n = self->n - 2, .result = &self->called));
    BELAY_AWAIT(belay_join(&self->group));
    *self->result = self->forked + self->called;
    BELAY_END;
}

static int64_t fibonacci_by_loop(int64_t n)
{
    int64_t value = 0, next = 1;

    while (n-- > 0) {
        next += value;
        value = next - value;
    }
    return value;
}

struct fib {
    struct trial *trial;
    int result;
};

BELAY_STATIC_TASK(fib)
{
    BELAY_BEGIN;
    BELAY_AWAIT(
        belay_call(fibonacci, .n = (int)self->trial->parameters.n, .result = &self->result));
    check(self->result == fibonacci_by_loop(self->trial->parameters.n), "fib's value is wrong");
    BELAY_END;
}

static const char *object_to_fib(const struct parameters *parameters)
{
    return parameters->n > LARGEST_FIB ? "--n must be 45 or less" : NULL;
}

struct yielder {
    atomic_llong *total;
    int done;
};

BELAY_STATIC_TASK(yielder)
{
    BELAY_BEGIN;
    for (; self->done < YIELDS; self->done++)
        BELAY_AWAIT(belay_yield());
    *self->total += self->done;
    BELAY_END;
}

struct yield {
    struct trial *trial;
    atomic_llong total;
    belay_group group;
};

BELAY_STATIC_TASK(yield)
{
    BELAY_BEGIN;
    for (int64_t i = 0; i < self->trial->parameters.n; i++)
        BELAY_CHECK(belay_spawn(&self->group, yielder, .total = &self->total));
    BELAY_AWAIT(belay_join(&self->group));
    self->trial->items = YIELDS * self->trial->parameters.n;
    check(self->total == self->trial->items, "the count of yields is wrong");
    BELAY_END;
}

const struct workload fork_join_workloads[] = {
    {"spawn", "Spawn and join one of N tasks, in groups of 1000", TIME_PER_ITEM,
     .task = BELAY_TASK_TYPE(spawn), .n = 1000000},
    {"skynet", "Sum N numbers in a tree of tasks", TIME_PER_ROUND, .round = BELAY_TASK_TYPE(skynet),
     .n = 1000000, .objection = object_unless_power_of_ten},
    {"fib", "Fibonacci of N, with a task for every other call", TIME_PER_ROUND,
     .round = BELAY_TASK_TYPE(fib), .n = 30, .objection = object_to_fib},
    {"yield", "One yield, as N tasks make 1000 each", TIME_PER_ITEM,
     .round = BELAY_TASK_TYPE(yield), .n = 1000},
    {0},
};
