#include "sched/state/run_queue.h"

#include <sys/param.h>

enum {
    URGENT_RUN_NS = 250000,
    URGENT_PAUSE_NS = 30000,
    LONGEST_URGENT_RUN_NS = 100000000,
    BOOST_NS = 50000,
    MOST_SMALL_LEAD = 512,
};

/*
 * How long the oldest task of each list may wait behind other lists. The oldest spawn waits
 * longest, since running it out of turn opens another branch of a depth-first computation.
 */
static const int64_t patience_ns[BELAY__LISTS] = {
    [BELAY__RESUMED] = 100000,
    [BELAY__SPAWNED] = 1000000,
    [BELAY__WOKEN] = 100000,
    [BELAY__YIELDED] = 200000,
};

static struct belay__tcb *task_or_null(belay_link *link)
{
    return link ? belay__task_of_link(link) : NULL;
}

struct belay__tcb *belay__queue_oldest(const struct belay__queue *queue,
                                       enum belay__task_state list)
{
    const belay_list *tasks = &queue->lists[list];

    return task_or_null(list == BELAY__SPAWNED ? tasks->last : tasks->first);
}

struct belay__tcb *belay__queue_newer(const struct belay__tcb *task)
{
    return task_or_null(task->state == BELAY__SPAWNED ? task->link.previous : task->link.next);
}

void belay__queue_demote(struct belay__queue *queue, unsigned most)
{
    belay_link *link = queue->lists[BELAY__URGENT].last;

    while (link && link->previous && --most)
        link = link->previous;
    for (struct belay__tcb *task = task_or_null(link), *next; task; task = next) {
        next = belay__queue_newer(task);
        belay__queue_remove(queue, task, BELAY__URGENT);
        belay__queue_insert(queue, task, BELAY__BULK, false);
    }
}

void belay__queue_add_sweep(struct belay__queue *queue, enum belay__sweeps list, belay_link *sweep)
{
    belay_list_append(&queue->sweeps[list], sweep);
    belay__relaxed_add(queue->length, 1);
    queue->urgent++;
}

void belay__queue_remove_sweep(struct belay__queue *queue, enum belay__sweeps list,
                               belay_link *sweep)
{
    belay_list_remove(&queue->sweeps[list], sweep);
    belay__relaxed_add(queue->length, -1);
    queue->urgent--;
}

/* A small cancel passes all that is behind it. An endless stream of them takes turns with that. */
static bool rest_is_owed(struct belay__queue *queue)
{
    if (!belay__queue_has_sweeps(queue) && !queue->lists[BELAY__BULK].first) {
        queue->small_lead = 0;
        return false;
    }
    bool is_owed = queue->small_lead >= MOST_SMALL_LEAD && BELAY__RULE(bulk_share);
    queue->small_lead += is_owed ? -1 : 1;
    return is_owed;
}

/*
 * The others have had belay__wake_urgently(), or join a group that an ordinary turn has cancelled.
 * Deadlines are what can put any number of tasks here at once.
 */
static bool is_cleanup(const struct belay__tcb *task)
{
    return belay__scope_urgent(task->scope) ||
           (task->awaiting == BELAY__AWAIT_JOIN &&
            belay__state_reason(belay__scope_state(&task->joined->scope)).cause ==
                BELAY_BY_DEADLINE);
}

/* What follows an absorbed cancel, such as the answer to a timeout, need not wait for a pause. */
static struct belay__tcb *take_bulk(struct belay__queue *queue)
{
    int64_t *waited_ns = &queue->oldest[BELAY__RESUMED].waited_ns;

    queue->pick = BELAY__PICKED_BULK;
    if (*waited_ns < patience_ns[BELAY__RESUMED] || !queue->lists[BELAY__RESUMED].first)
        return belay__queue_take_first(queue, BELAY__BULK);
    *waited_ns = 0;
    return belay__queue_take_first(queue, BELAY__RESUMED);
}

BELAY__HOT struct belay__tcb *belay__queue_take_urgent(struct belay__queue *queue)
{
    belay__relaxed_set(queue->unserved, false);
    if (!belay__queue_has_small(queue)) {
        queue->small_lead = 0;
        return take_bulk(queue);
    }
    bool is_owed = rest_is_owed(queue);
    if (is_owed && queue->sweeps[BELAY__SMALL_SWEEPS].first && queue->lists[BELAY__URGENT].first) {
        queue->pick = BELAY__PICKED_URGENT;
        return NULL;
    }
    if (is_owed && belay__queue_has_bulk(queue))
        return take_bulk(queue);
    struct belay__tcb *task = belay__queue_take_first(queue, BELAY__URGENT);

    queue->pick = task && is_cleanup(task) ? BELAY__PICKED_CLEANUP : BELAY__PICKED_URGENT;
    queue->pick_inherited = task && belay__scope_state(task->scope) & BELAY__INHERITED;
    return task;
}

BELAY__NOINLINE struct belay__tcb *belay__queue_take_boosted(struct belay__queue *queue)
{
    enum belay__task_state list = queue->boosted;
    struct belay__tcb *task = belay__queue_oldest(queue, list);

    /* Once an old spawn has spawned in its turn, going on would be breadth-first. */
    if (!task ||
        (list == BELAY__SPAWNED && queue->newest && queue->newest != queue->lists[list].first)) {
        queue->boosted = 0;
        return NULL;
    }
    belay__queue_remove(queue, task, list);
    queue->newest = queue->lists[BELAY__SPAWNED].first;
    queue->oldest[list].waited_ns = 0;
    return task;
}

/* Returns the list that is most overdue, or 0. */
static enum belay__task_state age_lists(struct belay__queue *queue, int64_t elapsed_ns)
{
    enum belay__task_state neediest = 0;
    int64_t most_overdue_ns = 0;

    for (enum belay__task_state list = BELAY__RESUMED; list < BELAY__LISTS; list++) {
        struct belay__tcb *task = belay__queue_oldest(queue, list);
        bool waiting = task && task == queue->oldest[list].task;

        queue->oldest[list].task = task;
        queue->oldest[list].waited_ns = waiting ? queue->oldest[list].waited_ns + elapsed_ns : 0;
        if (queue->oldest[list].waited_ns - patience_ns[list] > most_overdue_ns) {
            most_overdue_ns = queue->oldest[list].waited_ns - patience_ns[list];
            neediest = list;
        }
    }
    return neediest;
}

static void ration_urgent_work(struct belay__queue *queue, int64_t elapsed_ns)
{
    if (queue->ordinary_ran && !queue->urgent_paused) {
        queue->urgent_ns = 0;
        if (queue->pick == BELAY__PICKED_ORDINARY && !belay__queue_has_urgent(queue))
            queue->urgent_credit_ns = 0;
        return;
    }
    /* A pause starts with the first ordinary turn, or one long urgent turn could use it up. */
    if (queue->urgent_paused && !queue->urgent_ns && !queue->ordinary_ran &&
        belay__queue_has_ordinary(queue))
        return;
    queue->urgent_ns += elapsed_ns;
    if (queue->urgent_ns <=
        (queue->urgent_paused ? URGENT_PAUSE_NS : MAX(URGENT_RUN_NS, queue->urgent_credit_ns)))
        return;
    /* A long ordinary turn stretches a pause. The run that follows keeps the proportion. */
    if (queue->urgent_paused && BELAY__RULE(urgent_credit))
        queue->urgent_credit_ns =
            MIN(queue->urgent_ns * (URGENT_RUN_NS / URGENT_PAUSE_NS), LONGEST_URGENT_RUN_NS);
    queue->urgent_paused = !queue->urgent_paused;
    queue->urgent_ns = 0;
}

void belay__queue_age(struct belay__queue *queue, int64_t elapsed_ns)
{
    enum belay__task_state neediest = age_lists(queue, elapsed_ns);

    if (queue->boosted && queue->ordinary_ran && (queue->boost_left_ns -= elapsed_ns) <= 0)
        queue->boosted = 0;
    if (!queue->boosted && neediest && BELAY__RULE(ageing)) {
        queue->boosted = (uint8_t)neediest;
        queue->boost_left_ns = BOOST_NS;
        queue->newest = NULL;
    }
    if (BELAY__RULE(urgent_ration))
        ration_urgent_work(queue, elapsed_ns);
    queue->ordinary_ran = queue->pick == BELAY__PICKED_ORDINARY;
}
