/*
 * The fairness of a run queue, which is handed its time, under turns of every length.
 */
#include "sched/state/run_queue.h"
#include "tests/support/harness.h"

enum { TICK_NS = 10000, FAIR_NS = 3000000 };

struct player {
    struct belay__tcb task;
    enum belay__task_state list;
    int ticks; /* inside each of its turns */
    int64_t ran_ns;
};

/* Each player goes back to its list after every turn. */
static void expect_fairness(struct player *players, int count)
{
    struct belay__queue queue = {0};
    int64_t lane_ns = 0;
    int64_t now_ns = 0;

    for (int i = 0; i < count; i++)
        belay__queue_append(&queue, &players[i].task, players[i].list);
    while (now_ns < 10 * FAIR_NS) {
        struct player *player = (struct player *)(belay__queue_lane_is_next(&queue)
                                                      ? belay__queue_take_urgent(&queue)
                                                      : belay__queue_take_ordinary(&queue));
        player->ran_ns = now_ns;
        /* The fuel that the turn before left over may bring the first tick at once. */
        for (int i = 0; i <= player->ticks; i++) {
            int64_t elapsed_ns = i ? TICK_NS : 1;

            belay__queue_age(&queue, elapsed_ns);
            now_ns += elapsed_ns;
            lane_ns += player->list == BELAY__URGENT ? elapsed_ns : 0;
        }
        belay__queue_append(&queue, &player->task, player->list);
        for (int i = 0; i < count; i++)
            EXPECT_LT(now_ns - players[i].ran_ns, FAIR_NS);
    }
    if (players[0].list == BELAY__URGENT)
        EXPECT_GT(lane_ns, now_ns / 2);
}

TEST(every_list_gets_turns_and_the_lane_gets_most)
{
    for (int round = 0; round < 1000; round++) {
        struct player players[BELAY__LISTS];
        int count = 0;

        for (enum belay__task_state list = BELAY__URGENT; list < BELAY__LISTS; list++)
            if (list == BELAY__YIELDED || test_random_below(4))
                players[count++] =
                    (struct player){.list = list, .ticks = 1 + (int)test_random_below(10)};
        expect_fairness(players, count);
    }
}
