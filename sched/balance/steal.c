#include "sched/balance/steal.h"

#include "sched/balance/idle.h"
#include "sched/balance/maintenance.h"
#include "sched/ready/shard.h"
#include "sched/state/driver.h"

enum {
    THEFT_TASKS = 32,
    RESCUE_TASKS = 1024,
    SKIPPED_TASKS = 1024, /* that cannot move, before a thief gives up on a list */
    MIN_PATIENCE_NS = 2000,
    MAX_PATIENCE_NS = 64000,
    REMOTE_PATIENCE_NS = 200000, /* only a lasting imbalance is worth crossing a NUMA node for */
    WORTHWHILE_NS = 20000,
};

/* Both locks are held. Gives how many of the `wanted` oldest tasks of one list it moved. */
static size_t move_oldest(struct belay__worker *thief, struct belay__worker *victim,
                          enum belay__task_state list, size_t wanted, size_t most_skipped)
{
    struct belay__group *siblings = NULL;
    size_t moved = 0;
    size_t skipped = 0;

    for (belay_link *link = belay__queue_oldest(&victim->queue, list);
         link && moved < wanted && skipped < most_skipped;) {
        struct belay__tcb *task = belay__task_of_link(link);

        link = list == BELAY__SPAWNED ? link->previous : link->next;
        /* The oldest group is the bulk of a fork-join computation. Leave the rest where it is. */
        if (list == BELAY__SPAWNED && siblings && task->shard->group != siblings)
            break;
        if (!belay__shard_move(task, thief)) {
            skipped++;
            continue;
        }
        siblings = task->shard->group;
        belay__queue_remove(&victim->queue, task);
        if (belay__scope_cancelled(task->scope))
            belay__queue_append(&thief->queue, task, BELAY__URGENT);
        else if (list == BELAY__SPAWNED)
            belay__queue_prepend(&thief->queue, task, list);
        else
            belay__queue_append(&thief->queue, task, list);
        moved++;
    }
    return moved;
}

/* A task that is not pinned can move as soon as its canceller has passed it. */
static bool lane_may_yield_more(const struct belay__queue *queue)
{
    belay_link *first = queue->lists[BELAY__URGENT].first;

    return queue->sweeps.first || (first && !belay__task_of_link(first)->pinned);
}

/* Moves up to `wanted` tasks from the lists that come before `end`. Gives whether it moved any. */
static bool take(struct belay__worker *thief, struct belay__worker *victim, size_t wanted,
                 enum belay__task_state end)
{
    struct belay__queue *queue = &victim->queue;
    /* A rescuer looks to the end of each list, since nobody else is going to. */
    size_t most_skipped = wanted > THEFT_TASKS ? SIZE_MAX : SKIPPED_TASKS;
    size_t moved = 0;

    belay__lock_visit(&victim->lock);
    if (belay__lock_try_enter(&thief->lock)) {
        if (queue->sweeps.first)
            belay__shard_sweep(victim);
        for (enum belay__task_state list = BELAY__URGENT; list < end && moved < wanted; list++)
            moved += move_oldest(thief, victim, list, wanted - moved, most_skipped);
        if (!moved && !lane_may_yield_more(queue))
            belay__relaxed_set(queue->unserved, false);
        if (moved)
            belay__count_theft(thief, victim, moved);
        belay__lock_leave(&thief->lock);
    }
    belay__lock_end_visit(&victim->lock);
    return moved > 0;
}

static size_t at_most(size_t count, size_t most)
{
    return count < most ? count : most;
}

static bool lane_is_neglected(struct belay__worker *worker)
{
    return belay__relaxed(worker->queue.unserved) && belay__relaxed(worker->mode) == BELAY__BUSY;
}

static void summon(struct belay__worker *helper, struct belay__worker *worker)
{
    struct belay__worker *earlier = NULL;

    /* Relaxed: a hint. A help_request to oneself stands for several, and means to look at everyone.
     */
    if (!atomic_compare_exchange_strong_explicit(&helper->help_request, &earlier, worker,
                                                 memory_order_relaxed, memory_order_relaxed) &&
        earlier != worker)
        belay__relaxed_set(helper->help_request, helper);
}

void belay__request_help(struct belay__worker *worker)
{
    struct belay__worker *caller = belay__worker_in(worker->runtime);

    if (!worker->place->victim_count)
        return;
    if (caller && caller != worker)
        summon(caller, worker);
    if (caller && !caller->task)
        return;

    /* The canceller is a task or a plain thread, so it may never come to help. */
    uint64_t idle_counts = belay__relaxed(worker->runtime->idle_counts);
    if (belay__idle_count(idle_counts, BELAY__SEARCHING) ||
        (belay__idle_sleepers(idle_counts) && belay__unpark_thief(worker)))
        return;
    for (unsigned i = 0; i < worker->place->victim_count; i++) {
        if (belay__victim_of(worker, i) != caller) {
            summon(belay__victim_of(worker, i), worker);
            return;
        }
    }
}

/* Gives whether there may be more to do there. */
static bool help(struct belay__worker *helper, struct belay__worker *worker)
{
    if (!lane_is_neglected(worker))
        return false;
    take(helper, worker, THEFT_TASKS, BELAY__SPAWNED);
    return true;
}

BELAY__NOINLINE void belay__answer_help_request(struct belay__worker *helper)
{
    struct belay__worker *worker =
        atomic_exchange_explicit(&helper->help_request, NULL, memory_order_relaxed);

    for (unsigned i = 0; worker && i < helper->place->victim_count; i++) {
        struct belay__worker *victim = belay__victim_of(helper, i);

        if ((worker == helper || worker == victim) && help(helper, victim)) {
            summon(helper, worker);
            return;
        }
    }
}

static void choose_victim(struct belay__worker *thief, struct belay__steal_probe *probe,
                          int64_t now_ns)
{
    probe->until_ns = now_ns + MIN_PATIENCE_NS;
    for (unsigned i = 0; i < thief->place->victim_count; i++) {
        struct belay__worker *victim = belay__victim_of(thief, i);

        if (lane_is_neglected(victim))
            summon(thief, victim);
        if (!probe->victim && belay__queue_movable(&victim->queue) &&
            belay__relaxed(victim->mode) == BELAY__BUSY) {
            probe->victim = victim;
            probe->drains = belay__relaxed(victim->queue.drains);
            probe->until_ns += thief->place->victims[i].distance == BELAY__REMOTE
                                   ? REMOTE_PATIENCE_NS
                                   : thief->thief.patience_ns;
        }
    }
}

/*
 * Moving a task costs several cache misses, far more than a short one takes to run. So a thief only
 * takes from a queue that has not once been empty while it watched.
 */
bool belay__steal(struct belay__worker *thief, struct belay__steal_probe *probe, bool may_choose,
                  int64_t now_ns)
{
    if (now_ns >= probe->until_ns) {
        struct belay__worker *victim = probe->victim;
        size_t movable = victim ? belay__queue_movable(&victim->queue) : 0;

        probe->victim = NULL;
        if (movable && belay__relaxed(victim->queue.drains) == probe->drains &&
            take(thief, victim, at_most((movable + 1) / 2, THEFT_TASKS), BELAY__LISTS)) {
            thief->thief.stole_ns = now_ns;
            return true;
        }
        if (may_choose)
            choose_victim(thief, probe, now_ns);
    }
    if (belay__relaxed(thief->help_request))
        belay__answer_help_request(thief);
    return belay__queue_length(&thief->queue) > 0;
}

void belay__review_theft(struct belay__worker *thief, int64_t now_ns)
{
    if (!thief->thief.stole_ns)
        return;
    if (now_ns - thief->thief.stole_ns >= WORTHWHILE_NS)
        thief->thief.patience_ns = 0;
    else if (thief->thief.patience_ns < MAX_PATIENCE_NS)
        thief->thief.patience_ns = 2 * thief->thief.patience_ns + MIN_PATIENCE_NS;
    thief->thief.stole_ns = 0;
}

static void rescue(struct belay__worker *rescuer, struct belay__worker *stuck, int64_t now_ns)
{
    belay__fire_due_timers(stuck, now_ns);
    stuck->driver->type->poll(stuck->driver, BELAY__POLL_RESCUE, now_ns);
    if (belay__queue_movable(&stuck->queue))
        take(rescuer, stuck, RESCUE_TASKS, BELAY__LISTS);
    /* Come back at once for what is left, or those at the end would wait many watches. */
    if (now_ns >= belay__relaxed(stuck->timers_due_ns) ||
        (belay__queue_movable(&stuck->queue) && belay__queue_length(&rescuer->queue))) {
        rescuer->tick.patrol_ns = now_ns;
        rescuer->tick.patrolled = stuck->index + rescuer->runtime->plan.workers - 1;
    }
}

/* Yielding tasks keep every worker busy, so no thief would even out how often each gets a turn. */
static void balance(struct belay__worker *worker, int64_t now_ns)
{
    unsigned count = worker->place->victim_count;
    if (!count)
        return;

    struct belay__worker *victim =
        belay__victim_of(worker, (unsigned)(now_ns / BELAY__STUCK_NS % count));
    size_t theirs = belay__queue_movable(&victim->queue);
    size_t ours = belay__queue_length(&worker->queue);
    if (theirs > 2 * ours + 2 * (size_t)THEFT_TASKS)
        take(worker, victim, THEFT_TASKS, BELAY__LISTS);
}

void belay__scan_next_for_stall(struct belay__worker *worker, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    if (runtime->settings.steal == BELAY_STEAL_NONE)
        return;
    do
        worker->tick.patrolled = (worker->tick.patrolled + 1) % runtime->plan.workers;
    while (worker->tick.patrolled == worker->index && runtime->plan.workers > 1);

    struct belay__worker *other = runtime->workers[worker->tick.patrolled];
    if (belay__worker_is_stuck(other, now_ns))
        rescue(worker, other, now_ns);
    else
        balance(worker, now_ns);
}

void belay__scan_all_for_stalls(struct belay__worker *worker, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    for (unsigned i = 0; i < runtime->plan.workers; i++)
        if (belay__worker_is_stuck(runtime->workers[i], now_ns))
            rescue(worker, runtime->workers[i], now_ns);
}
