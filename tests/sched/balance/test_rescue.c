/*
 * A task keeps its worker until work that it left there has been done, which takes another worker.
 */
#include "tests/support/tasks.h"

enum { VICTIMS = 300 };
enum left { SPAWNS, WAKES, SLEEPS, TIMEOUTS, CANCELS, CANCELS_IN_SCOPES, KINDS };

static struct test_gate gate;
static atomic_int ready, ended;
static atomic_bool over;

struct victim {
    enum left left;
};

BELAY_STATIC_TASK(victim)
{
    BELAY_BEGIN;
    BELAY_DEFER(ended++);
    ready++;
    if (self->left == WAKES)
        BELAY_AWAIT(test_gate_pass(&gate));
    if (self->left == SLEEPS)
        BELAY_AWAIT(belay_sleep(BELAY_MS(3)));
    if (self->left == TIMEOUTS)
        EXPECT_AWAIT(belay_timeout(BELAY_MS(3), belay_sleep(BELAY_FOREVER)), -ETIMEDOUT);
    if (self->left == CANCELS)
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    if (self->left == CANCELS_IN_SCOPES)
        BELAY_AWAIT(belay_timeout(TEST_HOUR, test_gate_pass(&gate)));
    BELAY_END;
}

static void *cancel_group(void *group)
{
    belay_group_cancel(group);
    return NULL;
}

struct get_stuck {
    enum left left;
    bool thread_cancels;
    belay_group victims;
};

BELAY_STATIC_TASK(get_stuck)
{
    BELAY_BEGIN;
    ready = ended = 0;
    for (int i = 0; i < VICTIMS; i++)
        BELAY_CHECK(belay_spawn(&self->victims, victim, .left = self->left));
    while (self->left != SPAWNS && ready < VICTIMS)
        BELAY_AWAIT(belay_yield());

    for (int i = 0; self->left == WAKES && i < VICTIMS; i++)
        test_gate_open(&gate);
    if (self->left >= CANCELS && self->thread_cancels)
        test_join_thread(test_start_thread(cancel_group, &self->victims));
    else if (self->left >= CANCELS)
        belay_group_cancel(&self->victims);
    BLOCK_UNTIL(ended == VICTIMS);
    BELAY_END;
}

struct keep_busy {
    int unused;
};

BELAY_STATIC_TASK(keep_busy)
{
    BELAY_BEGIN;
    while (!over)
        BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct get_stuck_each_way {
    bool others_busy;
    belay_group busy;
    belay_group group;
    int round;
};

BELAY_STATIC_TASK(get_stuck_each_way)
{
    BELAY_BEGIN;
    gate = TEST_GATE_INIT;
    for (unsigned i = 1; self->others_busy && i < belay_worker_count(); i++)
        BELAY_CHECK(belay_spawn_on(&self->busy, i, keep_busy));
    for (; self->round < test_rounds(2 * KINDS); self->round++) {
        BELAY_CHECK(belay_spawn_on(&self->group, 0, get_stuck, .left = self->round / 2 % KINDS,
                                   .thread_cancels = self->round % 2));
        BELAY_AWAIT(belay_join(&self->group));
    }
    over = true;
    BELAY_END;
}

TEST(an_idle_worker_does_the_work_of_a_stuck_one)
{
    EXPECT_EQ(belay_run(test_config(2), get_stuck_each_way), 0);
    EXPECT_EQ(belay_run(test_config(8), get_stuck_each_way), 0);
}

TEST(a_busy_worker_does_the_work_of_a_stuck_one)
{
    EXPECT_EQ(belay_run(test_config(2), get_stuck_each_way, .others_busy = true), 0);
    over = false;
    EXPECT_EQ(belay_run(test_config(3), get_stuck_each_way, .others_busy = true), 0);
}

struct get_stuck_behind_pinned {
    belay_group group;
};

BELAY_STATIC_TASK(get_stuck_behind_pinned)
{
    BELAY_BEGIN;
    for (int i = 0; i < 5000; i++)
        BELAY_CHECK(belay_spawn_on(&self->group, belay_worker_index(), test_give));
    BELAY_CHECK(belay_spawn(&self->group, victim, .left = SPAWNS));
    BLOCK_UNTIL(ended);
    BELAY_END;
}

TEST(pinned_tasks_do_not_hide_the_work_behind_them)
{
    EXPECT_EQ(belay_run(test_config(2), get_stuck_behind_pinned), 0);
}

struct hold_until_all_run {
    int unused;
};

BELAY_STATIC_TASK(hold_until_all_run)
{
    BELAY_BEGIN;
    ready++;
    BLOCK_UNTIL(ready % belay_worker_count() == 0);
    BELAY_END;
}

struct work_spreads_to_every_worker {
    belay_group group;
    int round;
};

TEST_TASK(work_spreads_to_every_worker)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(20); self->round++) {
        for (unsigned i = 0; i < belay_worker_count(); i++)
            BELAY_CHECK(belay_spawn(&self->group, hold_until_all_run));
        BELAY_AWAIT(belay_join(&self->group));
        BELAY_AWAIT(belay_sleep((int64_t)test_random_below(BELAY_MS(6))));
    }
    BELAY_END;
}

struct stay_on {
    int worker;
    int round;
};

BELAY_STATIC_TASK(stay_on)
{
    BELAY_BEGIN;
    for (; self->round < 20; self->round++) {
        EXPECT_EQ(belay_worker_index(), self->worker);
        test_compute(self->round == 10 ? BELAY_MS(2) : 1000);
        BELAY_AWAIT(belay_sleep(self->round % 2));
    }
    BELAY_END;
}

struct crowd_one_worker {
    bool pins;
    belay_group group;
};

BELAY_STATIC_TASK(crowd_one_worker)
{
    BELAY_BEGIN;
    int last = (int)belay_worker_count() - 1;
    for (int i = 0; i < 10; i++)
        BELAY_CHECK(self->pins
                        ? belay_spawn_on(&self->group, last, stay_on, .worker = last)
                        : belay_spawn(&self->group, stay_on, .worker = belay_worker_index()));
    BELAY_END;
}

TEST_ON_WORKERS(a_pinned_task_stays_on_its_worker)
{
    TEST_RUN(crowd_one_worker, .pins = true);
}

TEST_ON_WORKERS(no_task_moves_when_stealing_is_off)
{
    belay_config config = {.workers = workers, .steal = BELAY_STEAL_NONE};

    EXPECT_EQ(belay_run(&config, crowd_one_worker), 0);
}
