/*
 * The fairness of a run queue, which is handed its time, under turns of every length.
 */
#include "sched/state/worker.h"
#include "tests/support/harness.h"

enum { PERIOD_NS = 10000, FAIR_NS = 3000000 };

static struct belay__worker worker;
static belay_runtime runtime = {.workers = (struct belay__worker *[]){&worker}};
static struct belay__scope scope = {.runtime = &runtime};

struct player {
    struct belay__tcb task;
    enum belay__push reason;
    int periods; /* of maintenance, inside each of its turns */
    int64_t ran_ns;
};

static void end_turn(struct belay__queue *queue, struct player *player)
{
    player->task = (struct belay__tcb){.scope = &scope, .state = BELAY__RUNNING};
    belay__queue_push(queue, &player->task, player->reason);
}

/* Each player goes back to its list after every turn. */
static void expect_fairness(struct player *players, int count)
{
    struct belay__queue queue = {0};
    int64_t urgent_ns = 0;
    int64_t now_ns = 0;

    for (int i = 0; i < count; i++)
        end_turn(&queue, &players[i]);
    while (now_ns < 10 * FAIR_NS) {
        struct player *player = (struct player *)belay__queue_pop(&queue);

        player->ran_ns = now_ns;
        /* The budget that the turn before left over may run out at once. */
        for (int i = 0; i <= player->periods; i++) {
            int64_t elapsed_ns = i ? PERIOD_NS : 1;

            belay__queue_age(&queue, elapsed_ns);
            now_ns += elapsed_ns;
            urgent_ns += player->reason == BELAY__FOR_CANCEL ? elapsed_ns : 0;
        }
        end_turn(&queue, player);
        for (int i = 0; i < count; i++)
            EXPECT_LT(now_ns - players[i].ran_ns, FAIR_NS);
    }
    if (players[0].reason == BELAY__FOR_CANCEL)
        EXPECT_GT(urgent_ns, now_ns / 2);
}

TEST(every_list_gets_turns_and_the_urgent_one_gets_most)
{
    static const enum belay__push reasons[] = {BELAY__FOR_CANCEL, BELAY__FOR_SPAWN, BELAY__FOR_WAKE,
                                               BELAY__FOR_YIELD};

    belay__lock_enter(&worker.lock);
    for (int round = 0; round < 1000; round++) {
        struct player players[sizeof reasons / sizeof *reasons];
        int count = 0;

        for (size_t i = 0; i < sizeof reasons / sizeof *reasons; i++)
            if (reasons[i] == BELAY__FOR_YIELD || test_random_below(4))
                players[count++] = (struct player){.reason = reasons[i],
                                                   .periods = 1 + (int)test_random_below(10)};
        expect_fairness(players, count);
    }
}

TEST(long_ordinary_turns_leave_urgent_work_its_share)
{
    struct player urgent = {.reason = BELAY__FOR_CANCEL}, ordinary = {.reason = BELAY__FOR_YIELD};
    struct belay__queue queue = {0};

    belay__lock_enter(&worker.lock);
    end_turn(&queue, &urgent);
    end_turn(&queue, &ordinary);
    while (urgent.ran_ns + ordinary.ran_ns < BELAY_SEC(1)) {
        struct player *player = (struct player *)belay__queue_pop(&queue);
        int64_t turn_ns = player == &urgent ? PERIOD_NS : BELAY_MS(10);

        player->ran_ns += turn_ns;
        belay__queue_age(&queue, turn_ns);
        end_turn(&queue, player);
    }
    EXPECT_GT(urgent.ran_ns, BELAY_MS(800));
    EXPECT_GT(ordinary.ran_ns, BELAY_MS(80));
}

#ifndef NDEBUG
TEST_ABORTS(a_task_cannot_be_queued_without_its_homes_lock, "belay__task_may_move")
{
    end_turn(&worker.queue, &(struct player){.reason = BELAY__FOR_WAKE});
}

TEST_ABORTS(a_task_cannot_be_queued_twice, "belay__task_may_move")
{
    struct player player = {.reason = BELAY__FOR_YIELD};

    belay__lock_enter(&worker.lock);
    end_turn(&worker.queue, &player);
    belay__queue_push(&worker.queue, &player.task, BELAY__FOR_WAKE);
}

TEST_ABORTS(a_worker_cannot_wait_for_a_second_lock, "belay__locks_held")
{
    static struct belay__worker other;

    belay__lock_enter(&worker.lock);
    belay__worker_lock(&other);
}
#endif
