/*
 * The rules of scheduling, seen by order and by counts. Starvation shows as a hang.
 */
#include "sched/state/group.h"
#include "tests/support/tasks.h"

enum { CROWD = 10000 };

static struct test_tally tally;
static atomic_int runs;
static atomic_bool over;

struct queued {
    int64_t ns;
};

BELAY_STATIC_TASK(queued)
{
    BELAY_BEGIN;
    runs++;
    test_compute(self->ns);
    BELAY_END;
}

struct yield_for_ever {
    atomic_int *turns;
};

BELAY_STATIC_TASK(yield_for_ever)
{
    BELAY_BEGIN;
    while (!over) {
        ++*self->turns;
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

struct pass_for_ever {
    struct test_gate *mine;
    struct test_gate *next;
};

BELAY_STATIC_TASK(pass_for_ever)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(test_gate_pass(self->mine));
        test_gate_open(self->next);
    }
    BELAY_END;
}

/* All on one worker, so that the count does not depend on how the machine shares out its CPUs. */
struct overtake {
    belay_group victims;
    belay_group crowd;
    atomic_int turns;
};

BELAY_STATIC_TASK(overtake)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->victims, 0, test_park, .tally = &tally));
    BELAY_CHECK(belay_spawn_on(&self->victims, 0, yield_for_ever, .turns = &self->turns));
    AWAIT_UNTIL(tally.parked && self->turns);

    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn_on(&self->crowd, 0, queued, .ns = 1000));
    belay_group_cancel(&self->victims);
    BELAY_AWAIT(belay_join(&self->victims));
    EXPECT_LT(runs, CROWD / 20);
    BELAY_END;
}

struct a_cancel_and_its_join_overtake_a_long_queue {
    belay_group group;
};

TEST_TASK(a_cancel_and_its_join_overtake_a_long_queue)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 0, overtake));
    BELAY_END;
}

/* Holds the owner back between arriving at its join and parking there, until the child has ended.
 */
static belay_op dawdle(belay_group *group, belay_op join)
{
    belay_group_cancel(group);
    BLOCK_UNTIL(group->belay__open->finished);
    return join;
}

struct join_late {
    belay_group victim;
    belay_group crowd;
};

BELAY_STATIC_TASK(join_late)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->victim, !belay_worker_index(), test_park, .tally = &tally));
    for (int i = 0; i < CROWD; i++)
        BELAY_CHECK(belay_spawn(&self->crowd, queued));
    BELAY_AWAIT(dawdle(&self->victim, belay_join(&self->victim)));
    EXPECT_EQ(runs, 0);
    BELAY_END;
}

TEST(a_join_that_finishes_as_its_owner_parks_overtakes_too)
{
    belay_config config = {.workers = 2, .steal = BELAY_STEAL_NONE};

    EXPECT_EQ(belay_run(&config, join_late), 0);
}

enum hog { CANCELS, IGNORES_CANCEL, SPAWN_CHAIN, SPAWN_AND_JOIN, WAKE_CHAIN, READY_LOOP, HOGS };

struct spawn_successor {
    belay_group *group;
};

BELAY_STATIC_TASK(spawn_successor)
{
    BELAY_BEGIN;
    if (!over)
        BELAY_CHECK(belay_spawn_on(self->group, 0, spawn_successor, .group = self->group));
    BELAY_END;
}

struct ignore_cancel {
    int unused;
};

BELAY_STATIC_TASK(ignore_cancel)
{
    BELAY_BEGIN;
    while (!over)
        EXPECT_AWAIT(belay_yield(), BELAY_CANCELLED);
    BELAY_END;
}

struct hog_worker {
    enum hog hog;
    belay_group group;
    struct test_gate gates[2];
};

BELAY_STATIC_TASK(hog_worker)
{
    BELAY_BEGIN;
    self->gates[0] = self->gates[1] = TEST_GATE_INIT;
    while (!over && (self->hog == CANCELS || self->hog == SPAWN_AND_JOIN)) {
        BELAY_CHECK(belay_spawn_on(&self->group, 0, test_give));
        if (self->hog == CANCELS)
            belay_group_cancel(&self->group);
        BELAY_AWAIT(belay_join(&self->group));
    }
    if (self->hog == IGNORES_CANCEL)
        BELAY_AWAIT(belay_timeout(0, belay_call(ignore_cancel)));
    if (self->hog == SPAWN_CHAIN)
        BELAY_CHECK(belay_spawn_on(&self->group, 0, spawn_successor, .group = &self->group));
    test_gate_open(&self->gates[0]);
    for (int i = 0; self->hog == WAKE_CHAIN && i < 2; i++)
        BELAY_CHECK(belay_spawn_on(&self->group, 0, pass_for_ever, .mine = &self->gates[i],
                                   .next = &self->gates[1 - i]));
    if (self->hog == READY_LOOP)
        BELAY_AWAIT(belay_call(pass_for_ever, .mine = &self->gates[0], .next = &self->gates[0]));
    BELAY_END;
}

/* Needs a turn from each list of the run queue, and from the wheel. */
struct make_progress {
    belay_group group;
    int round;
};

BELAY_STATIC_TASK(make_progress)
{
    BELAY_BEGIN;
    for (; self->round < 3; self->round++) {
        BELAY_CHECK(belay_spawn_on(&self->group, 0, test_give));
        BELAY_AWAIT(belay_yield());
        BELAY_AWAIT(belay_sleep(BELAY_US(100)));
        BELAY_AWAIT(belay_join(&self->group));
        EXPECT_AWAIT(belay_timeout(BELAY_US(100), belay_sleep(BELAY_FOREVER)), -ETIMEDOUT);
    }
    BELAY_END;
}

struct no_hog_starves_its_worker {
    unsigned mix; /* a bit for each hog */
    belay_group hogs;
    belay_group others;
};

TEST_TASK(no_hog_starves_its_worker)
{
    BELAY_BEGIN;
    for (self->mix = 1; self->mix < 1 << HOGS; self->mix++) {
        if (__builtin_popcount(self->mix) > 2 && self->mix != (1 << HOGS) - 1)
            continue;
        over = false;
        BELAY_CHECK(belay_spawn_on(&self->others, 0, make_progress));
        for (enum hog hog = 0; hog < HOGS; hog++)
            if (self->mix >> hog & 1)
                BELAY_CHECK(belay_spawn_on(&self->hogs, 0, hog_worker, .hog = hog));
        BELAY_AWAIT(belay_join(&self->others));
        over = true;
        belay_group_cancel(&self->hogs);
        BELAY_AWAIT(belay_join(&self->hogs));
    }
    BELAY_END;
}

struct yield_in_order {
    int index;
    int round;
};

BELAY_STATIC_TASK(yield_in_order)
{
    BELAY_BEGIN;
    tally.parked++;
    while (tally.parked < 10)
        BELAY_AWAIT(belay_yield());
    for (self->index = runs++; self->round < 1000; self->round++) {
        BELAY_AWAIT(belay_yield());
        EXPECT_EQ(runs++ % 10, self->index);
    }
    BELAY_END;
}

struct tasks_that_yield_take_turns {
    belay_group group;
};

TEST_TASK(tasks_that_yield_take_turns)
{
    BELAY_BEGIN;
    for (int i = 0; i < 10; i++)
        BELAY_CHECK(belay_spawn_on(&self->group, 0, yield_in_order));
    BELAY_END;
}

static atomic_int live, most_live;

struct fork_join {
    int depth;
    belay_group group;
};

BELAY_STATIC_TASK(fork_join)
{
    BELAY_BEGIN;
    int now_live = ++live;
    if (now_live > most_live)
        most_live = now_live;
    BELAY_DEFER(live--);
    for (int i = 0; self->depth > 0 && i < 2; i++)
        BELAY_CHECK(belay_spawn(&self->group, fork_join, .depth = self->depth - 1));
    BELAY_END;
}

/* Only one worker: with more, each rescue of a preempted one opens further branches. */
TEST(fork_join_runs_depth_first)
{
    EXPECT_EQ(belay_run(test_config(1), fork_join, .depth = 16), 0);
    EXPECT_LT(most_live, (1 << 16) / 8);
}
