#include "sched/state/run_queue.h"

enum {
    LANE_RUN_NS = 250000,
    LANE_PAUSE_NS = 30000,
    BOOST_NS = 50000,
};

/*
 * How long the oldest task of each list may wait behind other lists. The oldest spawn waits
 * longest, since running it out of turn opens another branch of a depth-first computation.
 */
static const int64_t patience_ns[BELAY__LISTS] = {
    [BELAY__SPAWNED] = 1000000,
    [BELAY__WOKEN] = 100000,
    [BELAY__YIELDED] = 200000,
};

BELAY__NOINLINE struct belay__tcb *belay__queue_take_boosted(struct belay__queue *queue)
{
    enum belay__task_state list = queue->boosted;
    belay_link *link = belay__queue_oldest(queue, list);

    /* Once an old spawn has spawned in its turn, going on would be breadth-first. */
    if (!link ||
        (list == BELAY__SPAWNED && queue->newest && queue->newest != queue->lists[list].first)) {
        queue->boosted = 0;
        return NULL;
    }
    belay__queue_remove_from(queue, belay__task_of_link(link), list);
    queue->newest = queue->lists[BELAY__SPAWNED].first;
    queue->oldest[list].waited_ns = 0;
    return belay__task_of_link(link);
}

/* Gives the list that is most overdue, or 0. */
static enum belay__task_state age_lists(struct belay__queue *queue, int64_t elapsed_ns)
{
    enum belay__task_state neediest = 0;
    int64_t most_overdue_ns = 0;

    for (enum belay__task_state list = BELAY__SPAWNED; list < BELAY__LISTS; list++) {
        belay_link *link = belay__queue_oldest(queue, list);
        bool waiting = link && link == queue->oldest[list].link;

        queue->oldest[list].link = link;
        queue->oldest[list].waited_ns = waiting ? queue->oldest[list].waited_ns + elapsed_ns : 0;
        if (queue->oldest[list].waited_ns - patience_ns[list] > most_overdue_ns) {
            most_overdue_ns = queue->oldest[list].waited_ns - patience_ns[list];
            neediest = list;
        }
    }
    return neediest;
}

static void ration_lane(struct belay__queue *queue, int64_t elapsed_ns)
{
    if (queue->ordinary_ran && !queue->lane_paused) {
        queue->lane_ns = 0;
        return;
    }
    /* A pause starts with the first ordinary turn, or one long turn of the lane could use it up. */
    if (queue->lane_paused && !queue->lane_ns && !queue->ordinary_ran &&
        belay__queue_has_ordinary(queue))
        return;
    queue->lane_ns += elapsed_ns;
    if (queue->lane_ns > (queue->lane_paused ? LANE_PAUSE_NS : LANE_RUN_NS)) {
        queue->lane_paused = !queue->lane_paused;
        queue->lane_ns = 0;
    }
}

void belay__queue_age(struct belay__queue *queue, int64_t elapsed_ns)
{
    enum belay__task_state neediest = age_lists(queue, elapsed_ns);

    if (queue->boosted && queue->ordinary_ran && (queue->boost_left_ns -= elapsed_ns) <= 0)
        queue->boosted = 0;
    if (!queue->boosted && neediest) {
        queue->boosted = (uint8_t)neediest;
        queue->boost_left_ns = BOOST_NS;
        queue->newest = NULL;
    }
    ration_lane(queue, elapsed_ns);
    queue->ordinary_ran = queue->ordinary_is_latest;
}
