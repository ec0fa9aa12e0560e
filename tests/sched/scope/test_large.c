/*
 * Cancels that are too large for one walk, in each shape that a crowd of tasks can have.
 */
#include "sched/scope/cancel.h"
#include "sched/scope/climb.h"
#include "sched/scope/handle.h"
#include "sched/state/worker.h"
#include "tests/support/manual_clock.h"

enum { CROWD = 3000, MIDWAY = CROWD / 2, CODE = 7 };

enum shape {
    BARE,
    IN_TIMEOUTS,
    WITHIN_ONE_HANDLE,
    WITHIN_THEIR_OWN, /* each of which is linked to the crowd's scope */
    WITHIN_FROM_AFAR, /* the same, for tasks that are outside the crowd's group */
    WITHIN_A_SIDE_SCOPE,
    AFAR_IN_A_SIDE_SCOPE, /* and in there, within the crowd's scope */
    TREE,
    CHAIN,
    SHAPES,
};

static struct {
    enum shape shape;
    belay_scope *scope;          /* cancels them all */
    belay_scope *side_scope;     /* detached */
    belay_group *afar;           /* outside that scope */
    int64_t cleanup_ns;          /* in a shield */
    belay_scope *handles[CROWD]; /* made by each member, inside its innermost scope */
    belay_group *cancelled_midway;
    int resumed_midway; /* how many were then queued as having absorbed a cancel */
    atomic_int parked, ended;
} crowd;

static void count_end(void)
{
    if (++crowd.ended != MIDWAY)
        return;
    if (belay_worker_count() == 1) {
        belay__worker_lock(belay__this_worker);
        for (belay_link *link = belay__this_worker->queue.lists[BELAY__RESUMED].first; link;
             link = link->next)
            crowd.resumed_midway++;
        belay__worker_unlock(belay__this_worker);
    }
    if (crowd.cancelled_midway)
        belay_group_cancel(crowd.cancelled_midway);
}

struct leaf {
    int index;
};

BELAY_STATIC_TASK(leaf)
{
    BELAY_BEGIN;
    BELAY_DEFER(count_end());
    crowd.handles[self->index] = belay_scope_new();
    crowd.parked++;
    EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    EXPECT_EQ(belay_cancel_reason().code, CODE);
    if (crowd.cleanup_ns)
        BELAY_AWAIT(belay_shield(belay_sleep(crowd.cleanup_ns)));
    BELAY_RETURN(BELAY_CANCELLED);
    BELAY_END;
}

struct member {
    int index;
    belay_scope *within; /* a reference, or NULL */
};

BELAY_STATIC_TASK(member)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_scope_release(self->within));
    int status;
    if (self->within)
        BELAY_OBSERVE(status, belay_within(self->within, belay_call(leaf, .index = self->index)));
    else
        BELAY_OBSERVE(status, belay_timeout(TEST_HOUR, belay_call(leaf, .index = self->index)));
    EXPECT(status == BELAY_CANCELLED || (self->within && status == -ECANCELED));
    BELAY_END;
}

struct branch {
    int first, count;
    belay_group group;
};

BELAY_STATIC_TASK(branch)
{
    BELAY_BEGIN;
    int left = crowd.shape == TREE ? self->count / 2 : 1;

    if (self->count == 1) {
        BELAY_AWAIT(belay_call(leaf, .index = self->first));
    } else {
        BELAY_CHECK(belay_spawn(&self->group, branch, .first = self->first, .count = left));
        BELAY_CHECK(belay_spawn(&self->group, branch, .first = self->first + left,
                                .count = self->count - left));
    }
    BELAY_END;
}

struct sider {
    int index;
};

BELAY_STATIC_TASK(sider)
{
    BELAY_BEGIN;
    int status;
    BELAY_OBSERVE(status, belay_within(crowd.side_scope,
                                       belay_call(member, .index = self->index,
                                                  .within = belay_scope_retain(crowd.scope))));
    EXPECT(status == 0 || status == -ECANCELED);
    BELAY_END;
}

static int spawn_member(belay_group *group, int index)
{
    switch (crowd.shape) {
    case BARE:
        return belay_spawn(group, leaf, .index = index);
    case IN_TIMEOUTS:
        return belay_spawn(group, member, .index = index);
    case WITHIN_ONE_HANDLE:
        return belay_spawn(crowd.afar, member, .index = index,
                           .within = belay_scope_retain(crowd.scope));
    case WITHIN_THEIR_OWN:
        return belay_spawn(group, member, .index = index, .within = belay_scope_new());
    case WITHIN_FROM_AFAR:
        return belay_spawn(crowd.afar, member, .index = index, .within = belay_scope_new());
    case WITHIN_A_SIDE_SCOPE:
        return belay_spawn(group, member, .index = index,
                           .within = belay_scope_retain(crowd.side_scope));
    case AFAR_IN_A_SIDE_SCOPE:
        return belay_spawn(crowd.afar, sider, .index = index);
    default:
        return index ? 0 : belay_spawn(group, branch, .count = CROWD);
    }
}

struct gather {
    belay_group group;
};

/* It ends as soon as its group has, even if those afar have yet to hear of the cancel. */
BELAY_STATIC_TASK(gather)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(spawn_member(&self->group, i));
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

struct host {
    belay_group afar;
};

BELAY_STATIC_TASK(host)
{
    BELAY_BEGIN;
    crowd.afar = &self->afar;
    BELAY_CHECK(belay_group_open(&self->afar));
    EXPECT_AWAIT(belay_within(crowd.scope, belay_call(gather)), -ECANCELED);
    BELAY_END;
}

/* Runs `act`, which is to cancel it, beside a parked crowd of each shape. */
struct each_shape {
    const belay_task_type *act;
    belay_group group;
};

BELAY_STATIC_TASK(each_shape)
{
    BELAY_BEGIN;
    for (crowd.shape = 0; crowd.shape < SHAPES; crowd.shape++) {
        crowd.parked = crowd.ended = 0;
        crowd.scope = belay_scope_new();
        crowd.side_scope = belay_scope_detached();
        BELAY_CHECK(belay_spawn(&self->group, host));
        while (crowd.parked < CROWD)
            BELAY_AWAIT(belay_yield());
        BELAY_AWAIT(belay_call_type(self->act, NULL, 0));
        BELAY_AWAIT(belay_join(&self->group));
        EXPECT_EQ(crowd.ended, CROWD);
        for (int i = 0; i < CROWD; i++) {
            EXPECT_EQ(belay_scope_reason(crowd.handles[i]).code, CODE);
            belay_scope_release(crowd.handles[i]);
        }
        belay_scope_release(crowd.scope);
        belay_scope_release(crowd.side_scope);
        while (belay__walks_are_pending())
            BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

static void cancel_crowd(void)
{
    belay_scope_cancel_with(crowd.scope, .code = CODE);
}

#define ACT(name)           \
    struct name##_act {     \
        belay_scope *scope; \
        belay_group group;  \
        int count;          \
    };                      \
    BELAY_DECLARE_STATIC(name##_act)

/* The clock stands still, so the counts are exact. */
#define COUNTED_TEST(name)                                                       \
    ACT(name);                                                                   \
    struct name {                                                                \
        int unused;                                                              \
    };                                                                           \
    TEST_ON_MANUAL_CLOCK(name, 1)                                                \
    {                                                                            \
        BELAY_BEGIN;                                                             \
        BELAY_AWAIT(belay_call(each_shape, .act = BELAY_TASK_TYPE(name##_act))); \
        BELAY_END;                                                               \
    }                                                                            \
    BELAY_STATIC_TASK(name##_act)

#define RACING_TEST(name)                                         \
    ACT(name);                                                    \
    TEST_ON_WORKERS(name)                                         \
    {                                                             \
        TEST_RUN(each_shape, .act = BELAY_TASK_TYPE(name##_act)); \
    }                                                             \
    BELAY_STATIC_TASK(name##_act)

COUNTED_TEST(a_cancel_call_queues_only_a_few_tasks)
{
    BELAY_BEGIN;
    cancel_crowd();
    EXPECT_LT(belay__queue_length(&belay__this_worker->queue), CROWD / 4);
    BELAY_END;
}

static void expect_cancelled_in_random_order(void)
{
    for (int i = 0; i < CROWD / 30; i++)
        EXPECT_EQ(belay_scope_reason(crowd.handles[test_random_below(CROWD)]).code, CODE);
}

RACING_TEST(all_below_read_as_cancelled_once_the_call_returns)
{
    BELAY_BEGIN;
    cancel_crowd();
    expect_cancelled_in_random_order();
    BELAY_END;
}

static void *cancel_and_read(void *unused)
{
    cancel_crowd();
    expect_cancelled_in_random_order();
    return unused;
}

RACING_TEST(the_same_holds_for_plain_threads_that_race)
{
    BELAY_BEGIN;
    pthread_t rival = test_start_thread(cancel_and_read, NULL);
    test_join_thread(test_start_thread(cancel_and_read, NULL));
    test_join_thread(rival);
    BELAY_END;
}

/* each_shape() checks the reasons. */
COUNTED_TEST(a_later_cancel_or_timer_does_not_change_the_reason)
{
    BELAY_BEGIN;
    for (int i = 0; i < CROWD; i += 50)
        belay_scope_set_deadline(crowd.handles[i], belay_now() + BELAY_MS(1));
    cancel_crowd();
    for (int i = 1; i < CROWD; i += 500)
        belay_scope_cancel_with(crowd.handles[i], .code = CODE + 1);
    test_advance(BELAY_MS(2));
    BELAY_END;
}

RACING_TEST(a_drop_overtakes_the_cancel_before_it)
{
    BELAY_BEGIN;
    /* Those afar are cut loose when the crowd's scope closes, and then no drop reaches them. */
    crowd.cleanup_ns = crowd.shape == WITHIN_FROM_AFAR ? 0 : TEST_HOUR;
    belay_scope_cancel_with(crowd.scope, .code = CODE, .grace_ns = 1 + test_random_below(300000));
    BELAY_END;
}

struct request_child {
    int most_ended; /* of the crowd, before it */
};

BELAY_STATIC_TASK(request_child)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_LE(crowd.ended, self->most_ended));
    BELAY_AWAIT(belay_timeout(TEST_HOUR, belay_sleep(BELAY_FOREVER)));
    BELAY_END;
}

COUNTED_TEST(a_small_cancel_passes_the_bulk_of_a_large_one)
{
    BELAY_BEGIN;
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_spawn(&self->group, request_child, .most_ended = MIDWAY + 3));
    BELAY_AWAIT(belay_yield());
    crowd.cancelled_midway = &self->group;
    cancel_crowd();
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

COUNTED_TEST(a_small_cancel_passes_the_head_of_a_large_one_too)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, request_child, .most_ended = 4));
    BELAY_AWAIT(belay_yield());
    cancel_crowd();
    belay_group_cancel(&self->group);
    BELAY_END;
}

struct absorber {
    belay_scope *scope;
};

BELAY_STATIC_TASK(absorber)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_within(self->scope, belay_sleep(BELAY_FOREVER)), -ECANCELED);
    BELAY_END;
}

/* The absorbers stand for the head of a large cancel on a worker that has none of its sweeps. */
COUNTED_TEST(a_large_cancel_leaves_no_queue_for_a_later_timeout)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    for (int i = 0; i < 100; i++)
        BELAY_CHECK(belay_spawn(&self->group, absorber, .scope = self->scope));
    BELAY_AWAIT(belay_yield());
    crowd.resumed_midway = 0;
    cancel_crowd();
    belay_scope_cancel(self->scope);
    while (crowd.ended < CROWD)
        BELAY_AWAIT(belay_yield());
    EXPECT_LT(crowd.resumed_midway, 4);
    BELAY_END;
}

COUNTED_TEST(endless_urgent_work_does_not_starve_a_large_cancel)
{
    BELAY_BEGIN;
    cancel_crowd();
    for (; crowd.ended < CROWD; self->count++) {
        EXPECT_LT(self->count, 10 * CROWD);
        BELAY_CHECK(belay_group_open(&self->group));
        belay_group_cancel(&self->group);
        BELAY_CHECK(belay_spawn(&self->group, test_give));
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

COUNTED_TEST(a_later_cancel_from_the_side_does_not_change_the_reason)
{
    BELAY_BEGIN;
    cancel_crowd();
    belay_scope_cancel_with(crowd.side_scope, .code = CODE + 1);
    expect_cancelled_in_random_order();
    BELAY_END;
}

struct latecomer {
    int unused;
};

BELAY_STATIC_TASK(latecomer)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_cancel_reason().code, CODE);
    BELAY_END;
}

struct cancel_then_time_out {
    int unused;
};

BELAY_STATIC_TASK(cancel_then_time_out)
{
    BELAY_BEGIN;
    cancel_crowd();
    EXPECT_AWAIT(belay_timeout(0, belay_call(latecomer)), 0);
    BELAY_END;
}

COUNTED_TEST(a_timeout_that_has_passed_does_not_change_the_reason)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_within(crowd.handles[MIDWAY], belay_call(cancel_then_time_out)));
    BELAY_END;
}

struct closing {
    belay_scope *source, *handle;
    bool saw_mark;
};

/* Does what the closer of a cancelled source does, just after the climb has looked at the handle.
 */
static bool close_source_midway(struct belay__scope *upper, struct belay__scope *lower,
                                void *context)
{
    struct closing *closing = context;

    (void)lower;
    closing->saw_mark |= belay__scope_cancelled(upper);
    if (upper == &closing->handle->linked.scope)
        belay__handles_orphan(&closing->source->linked.scope);
    return true;
}

struct climber {
    struct closing *closing;
};

BELAY_STATIC_TASK(climber)
{
    BELAY_BEGIN;
    belay__climb(belay__task_here()->scope, close_source_midway, self->closing);
    BELAY_END;
}

struct a_climb_sees_the_mark_of_a_handle_that_is_cut_loose_meanwhile {
    struct closing closing;
};

TEST_ON_MANUAL_CLOCK(a_climb_sees_the_mark_of_a_handle_that_is_cut_loose_meanwhile, 1)
{
    BELAY_BEGIN;
    self->closing.source = belay_scope_detached();
    self->closing.handle = belay_scope_detached();
    belay__linked_attach(&self->closing.handle->linked, &self->closing.source->linked.scope);
    BELAY_AWAIT(belay_within(self->closing.handle, belay_call(climber, .closing = &self->closing)));
    EXPECT(self->closing.saw_mark);
    belay_scope_release(self->closing.handle);
    belay_scope_release(self->closing.source);
    BELAY_END;
}

/* Or else each timer of a deep chain would climb all of it. */
COUNTED_TEST(a_timer_that_finds_a_cancel_above_brings_it_down)
{
    BELAY_BEGIN;
    belay_scope *deepest = crowd.handles[CROWD - 1];

    belay_scope_set_deadline(deepest, belay_now() + BELAY_MS(1));
    cancel_crowd();
    test_advance(BELAY_MS(2));
    belay__timers_fire(belay__this_worker, belay_now());
    if (crowd.shape == CHAIN)
        EXPECT(belay__scope_cancelled(&deepest->linked.scope));
    BELAY_END;
}
