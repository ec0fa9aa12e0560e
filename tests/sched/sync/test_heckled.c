/*
 * Tasks pass through a semaphore, a mutex and a condition while a thread cancels and drops them, at
 * moments that owe nothing to the hand-offs between them.
 */
#include "tests/support/tasks.h"

enum { VISITORS = 8, PERMITS = 4, ENOUGH = 50 };

static belay_semaphore semaphore;
static belay_mutex mutex;
static belay_condition condition;
static bool half_changed; /* under the mutex; plain, so that ThreadSanitizer checks the ordering */
static atomic_int owners, permits_out, visits, interruptions, poisonings;

/* Counted. Each is the scope of one visit, until the thread or its visitor takes it. */
static _Atomic(belay_scope *) targets[VISITORS];
static atomic_bool over;

/* Relaxed, so that counting orders nothing that the locks do not. */
static int add(atomic_int *counter, int amount)
{
    return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed) + amount;
}

static void *heckle(void *unused)
{
    for (; !over; test_nap(1)) {
        for (int i = 0; i < VISITORS; i++) {
            belay_scope *scope = test_random_below(2) ? atomic_exchange(&targets[i], NULL) : NULL;

            if (scope)
                belay_scope_cancel_with(scope, .grace_ns = test_random_below(2) ? 1 : TEST_HOUR);
            belay_scope_release(scope);
        }
    }
    return unused;
}

struct visit {
    belay_scope *scope;
    int permits;
    bool owns;
    int status;
};

static void take_over(struct visit *visit)
{
    EXPECT_EQ(add(&owners, 1), 1);
    visit->owns = true;
    if (half_changed)
        EXPECT_EQ(visit->status, BELAY_POISONED);
    add(&poisonings, half_changed);
    half_changed = false;
}

static void step_aside(struct visit *visit)
{
    add(&owners, -visit->owns);
    visit->owns = false;
}

/* A dropped visit sometimes leaves the giving back to the runtime. */
static bool tidies_up(void)
{
    return belay_outcome() >= 0 || !belay_is_dropping() || test_random_below(2);
}

static void leave_semaphore(const struct visit *visit)
{
    add(&permits_out, -visit->permits);
    if (tidies_up())
        belay_semaphore_release(&semaphore);
}

static void leave_mutex(struct visit *visit)
{
    step_aside(visit);
    if (tidies_up())
        belay_mutex_unlock(&mutex);
}

BELAY_STATIC_TASK(visit)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_semaphore_acquire(&semaphore, self->permits));
    BELAY_DEFER(leave_semaphore(self));
    EXPECT_LE(add(&permits_out, self->permits), PERMITS);

    BELAY_AWAIT_INTO(self->status, belay_mutex_lock(&mutex));
    BELAY_DEFER(leave_mutex(self));
    take_over(self);
    half_changed = true;
    if (test_random_below(16) == 0) { /* the thread seldom catches an owner at this point */
        belay_scope_cancel_with(self->scope, .grace_ns = 1);
        BELAY_AWAIT(belay_shield(belay_sleep(BELAY_FOREVER)));
    }
    BELAY_AWAIT(belay_shield(belay_yield()));
    half_changed = false;

    belay_condition_notify_one(&condition);
    if (test_random_below(4) == 0) {
        step_aside(self);
        BELAY_AWAIT_INTO(self->status, belay_condition_wait(&condition, &mutex));
        take_over(self);
    }
    BELAY_END;
}

struct visitor {
    int index;
    belay_scope *scope;
    int status;
};

BELAY_STATIC_TASK(visitor)
{
    BELAY_BEGIN;
    while (add(&visits, 1) < test_rounds(5000) || interruptions < test_rounds(1500) ||
           poisonings < ENOUGH) {
        self->scope = belay_scope_new();
        targets[self->index] = belay_scope_retain(self->scope);
        BELAY_CATCH(self->status,
                    belay_within(self->scope, belay_call(visit, .scope = self->scope,
                                                         .permits = 1 + self->index % 2)));
        EXPECT(self->status == 0 || self->status == -ECANCELED);
        EXPECT(!belay_mutex_is_held(&mutex));
        add(&interruptions, self->status != 0);
        belay_scope_release(atomic_exchange(&targets[self->index], NULL));
        belay_scope_release(self->scope);
    }
    BELAY_END;
}

struct a_cancel_or_a_drop_at_any_moment_leaves_one_owner_and_tells_it_of_damage {
    belay_group group;
    pthread_t thread;
};

TEST_TASK(a_cancel_or_a_drop_at_any_moment_leaves_one_owner_and_tells_it_of_damage)
{
    BELAY_BEGIN;
    belay_semaphore_add(&semaphore, PERMITS);
    self->thread = test_start_thread(heckle, NULL);
    for (unsigned i = 0; i < VISITORS; i++)
        BELAY_CHECK(belay_spawn_on(&self->group, i % belay_worker_count(), visitor, .index = i));
    BELAY_AWAIT(belay_join(&self->group));
    over = true;
    test_join_thread(self->thread);

    EXPECT_GE(belay_mutex_try_lock(&mutex), half_changed ? BELAY_POISONED : 0);
    EXPECT_EQ(belay_semaphore_available(&semaphore), PERMITS);
    EXPECT_STR_EQ(test_complaints(), "");
    BELAY_END;
}
