/*
 * What a task holds. A cost that grew with the square of their number would show as a hang.
 */
#include "tests/support/tasks.h"

#include <stdlib.h>

enum { LOCKS = 200000 };
enum order { NEWEST_FIRST, OLDEST_FIRST, SCATTERED, ORDERS };

static size_t nth(enum order order, size_t n)
{
    enum { STRIDE = 7919 }; /* a prime, so that it comes to every lock */

    if (order == SCATTERED)
        return n * STRIDE % LOCKS;
    return order == OLDEST_FIRST ? n : LOCKS - 1 - n;
}

struct lock_one {
    belay_mutex *mutex;
};

BELAY_STATIC_TASK(lock_one)
{
    BELAY_BEGIN;
    EXPECT(!belay_mutex_is_held(self->mutex));
    EXPECT_AWAIT(belay_mutex_lock(self->mutex), 0);
    BELAY_END;
}

struct lock_all {
    enum order order;
    belay_mutex *mutexes;
    size_t count;
};

BELAY_STATIC_TASK(lock_all)
{
    BELAY_BEGIN;
    self->mutexes = calloc(LOCKS, sizeof *self->mutexes);
    BELAY_DEFER(free(self->mutexes));
    for (; self->count < LOCKS; self->count++)
        BELAY_AWAIT(belay_call(lock_one, .mutex = &self->mutexes[self->count]));
    for (size_t n = 0; n < LOCKS; n++)
        EXPECT_EQ(belay_mutex_unlock(&self->mutexes[nth(self->order, n)]), 0);
    BELAY_END;
}

TEST(a_task_holds_very_many_locks_and_releases_them_in_any_order)
{
    for (enum order order = 0; order < ORDERS; order++)
        EXPECT_EQ(belay_run(test_config(1), lock_all, .order = order), 0);
}

static int abandoned;

static void count_abandoned(belay_hold *hold)
{
    (void)hold;
    abandoned++;
}

static const belay_hold_type lease = {"lease", count_abandoned};

enum { HOLDS = 200, OBJECTS = 16 };

struct model {
    belay_hold holds[HOLDS];
    int begun_at[HOLDS]; /* 0 while it is not held */
};

/* Hold `i` is on object `i % OBJECTS`. */
static belay_hold *newest_on(struct model *model, int object)
{
    int newest = object;

    for (int i = object; i < HOLDS; i += OBJECTS)
        newest = model->begun_at[i] > model->begun_at[newest] ? i : newest;
    return model->begun_at[newest] ? &model->holds[newest] : NULL;
}

struct hold_at_random {
    struct model *model;
    char objects[OBJECTS];
};

/* Gives how many it still holds. */
BELAY_STATIC_TASK(hold_at_random)
{
    BELAY_BEGIN;
    int held = 0;
    for (int step = 1; step < 20000; step++) {
        int i = (int)test_random_below(HOLDS), object = (int)test_random_below(OBJECTS);
        belay_hold *hold = &self->model->holds[i];

        if (self->model->begun_at[i])
            belay_hold_end(hold);
        else
            EXPECT_EQ(belay_hold_begin(hold, &lease, &self->objects[i % OBJECTS]), 0);
        held += self->model->begun_at[i] ? -1 : 1;
        self->model->begun_at[i] = self->model->begun_at[i] ? 0 : step;
        EXPECT_EQ(belay_hold_find(&lease, &self->objects[object]), newest_on(self->model, object));
    }
    BELAY_RETURN(held);
    BELAY_END;
}

struct the_newest_hold_is_found_and_those_on_a_frame_end_with_it {
    struct model model;
    belay_mutex outside;
    int held;
};

TEST_TASK(the_newest_hold_is_found_and_those_on_a_frame_end_with_it)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_mutex_lock(&self->outside), 0);
    BELAY_AWAIT_INTO(self->held, belay_call(hold_at_random, .model = &self->model));
    EXPECT_GT(self->held, 0);
    EXPECT_EQ(abandoned, self->held);
    EXPECT_EQ(belay_mutex_unlock(&self->outside), 0);
    BELAY_END;
}

struct a_lock_is_not_mistaken_for_the_object_that_starts_with_it {
    struct {
        belay_mutex mutex;
        belay_hold hold;
    } account;
};

TEST_TASK(a_lock_is_not_mistaken_for_the_object_that_starts_with_it)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_mutex_lock(&self->account.mutex), 0);
    EXPECT_EQ(belay_hold_find(&lease, &self->account), NULL);
    EXPECT_EQ(belay_hold_begin(&self->account.hold, &lease, &self->account), 0);
    EXPECT_EQ(belay_mutex_unlock(&self->account.mutex), 0);
    EXPECT(!belay_mutex_is_held(&self->account.mutex));
    EXPECT_EQ(belay_hold_find(&lease, &self->account), &self->account.hold);
    belay_hold_end(&self->account.hold);
    BELAY_END;
}
