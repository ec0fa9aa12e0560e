#include "sched/balance/steal.h"

#include <sys/param.h>

#include "sched/balance/maintenance.h"
#include "sched/ready/shard.h"
#include "sched/scope/walk.h"

enum {
    THEFT_TASKS = 32,
    RESCUE_TASKS = 1024,
    SKIPPED_TASKS = 1024, /* that cannot move, before a thief gives up on a list */
    MIN_PATIENCE_NS = 2000,
    MAX_PATIENCE_NS = 64000,
    REMOTE_PATIENCE_NS = 200000, /* only a lasting imbalance is worth crossing a NUMA node for */
    WORTHWHILE_NS = 20000,
};

/* Both locks are held. Returns how many of the `wanted` oldest tasks of one list it moved. */
static size_t move_oldest(struct belay__worker *thief, struct belay__worker *victim,
                          enum belay__task_state list, size_t wanted, size_t most_skipped)
{
    struct belay__group *siblings = NULL;
    size_t moved = 0;
    size_t skipped = 0;

    for (struct belay__tcb *task = belay__queue_oldest(&victim->queue, list), *next;
         task && moved < wanted && skipped < most_skipped; task = next) {
        next = belay__queue_newer(task);
        /* The oldest group is the bulk of a fork-join computation. Leave the rest where it is. */
        if (list == BELAY__SPAWNED && siblings && task->shard->group != siblings)
            break;
        if (!belay__shard_move(task, thief)) {
            skipped++;
            continue;
        }
        siblings = task->shard->group;
        belay__queue_remove(&victim->queue, task, list);
        belay__queue_push(&thief->queue, task, BELAY__FOR_THEFT);
        moved++;
    }
    return moved;
}

/* An urgent task that is not pinned is held back only until the cancel's walk has passed it. */
static bool has_urgent_to_come_back_for(const struct belay__queue *queue)
{
    struct belay__tcb *oldest =
        belay__queue_oldest(queue, BELAY__URGENT) ?: belay__queue_oldest(queue, BELAY__BULK);

    return belay__queue_has_sweeps(queue) || (oldest && !oldest->pinned);
}

/* Moves up to `wanted` tasks from the lists before `end`. Returns whether it moved any. */
static bool take(struct belay__worker *thief, struct belay__worker *victim, size_t wanted,
                 enum belay__task_state end)
{
    struct belay__queue *queue = &victim->queue;
    /* A rescuer looks to the end of each list, since nobody else is going to. */
    size_t most_skipped = wanted > THEFT_TASKS ? SIZE_MAX : SKIPPED_TASKS;
    size_t moved = 0;

    if (!belay__worker_try_lock(victim))
        return false;
    if (belay__queue_has_urgent(queue))
        belay__sweep(victim, !queue->sweeps[BELAY__SMALL_SWEEPS].first);
    if (belay__lock_try_enter(&thief->lock)) {
        for (enum belay__task_state list = BELAY__URGENT; list < end && moved < wanted; list++)
            moved += move_oldest(thief, victim, list, wanted - moved, most_skipped);
        if (!moved && !has_urgent_to_come_back_for(queue))
            belay__relaxed_set(queue->unserved, false);
        if (moved)
            belay__count_steal(thief, victim, moved);
        belay__lock_leave(&thief->lock);
    }
    belay__worker_unlock(victim);
    return moved > 0;
}

static bool needs_help(struct belay__worker *worker)
{
    return belay__relaxed(worker->queue.unserved) && belay__relaxed(worker->mode) == BELAY__BUSY;
}

/* Returns whether there may be more to do there. */
static bool help(struct belay__worker *helper, struct belay__worker *worker)
{
    if (!needs_help(worker))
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
            belay__leave_help_request(helper, worker);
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

        if (needs_help(victim))
            belay__leave_help_request(thief, victim);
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
 * takes from a queue that has not once been empty during its probe.
 */
bool belay__steal(struct belay__worker *thief, struct belay__steal_probe *probe, bool may_choose,
                  int64_t now_ns)
{
    if (now_ns >= probe->until_ns) {
        struct belay__worker *victim = probe->victim;
        size_t movable = victim ? belay__queue_movable(&victim->queue) : 0;

        probe->victim = NULL;
        if (movable && belay__relaxed(victim->queue.drains) == probe->drains &&
            BELAY__RULE(steal) &&
            take(thief, victim, MIN((movable + 1) / 2, (size_t)THEFT_TASKS), BELAY__LISTS)) {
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

static bool any_is_busy(belay_runtime *runtime)
{
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        if (belay__relaxed(runtime->workers[i]->mode) == BELAY__BUSY)
            return true;
    return false;
}

/*
 * Returns false if the lock is held, and then the next scan tries again. An idle worker that is
 * stuck stops counting as a searcher, monitor or sleeper, so that those duties go to others. That
 * waits for a busy worker, or on a crowded machine the idle ones would keep unparking each other.
 */
static bool begin_rescue(struct belay__worker *stuck, int64_t now_ns)
{
    if (!belay__worker_try_lock(stuck))
        return false;

    bool is_absent = belay__relaxed(stuck->mode) != BELAY__BUSY &&
                     belay__worker_is_stuck(stuck, now_ns) && any_is_busy(stuck->runtime) &&
                     BELAY__RULE(discount_absent);
    if (is_absent) {
        belay__unpark(stuck); /* nobody will from now on */
        belay__set_mode(stuck, BELAY__ABSENT);
    }
    belay__worker_unlock(stuck);
    if (is_absent)
        belay__ensure_monitors(stuck);
    return true;
}

static void rescue(struct belay__worker *rescuer, struct belay__worker *stuck, int64_t now_ns)
{
    if (!begin_rescue(stuck, now_ns))
        return;
    if (BELAY__RULE(rescue_timers))
        belay__fire_due_timers(stuck, now_ns);
    if (BELAY__RULE(rescue_completions))
        stuck->driver->type->poll(stuck->driver, BELAY__POLL_RESCUE, now_ns);
    if (belay__queue_movable(&stuck->queue) && BELAY__RULE(rescue_queue))
        take(rescuer, stuck, RESCUE_TASKS, BELAY__LISTS);
    /* Come back at once for what is left, or those at the end would wait many scans. */
    if (now_ns >= belay__relaxed(stuck->timers_due_ns) ||
        belay__relaxed(stuck->driver->rescue_unfinished) ||
        (belay__queue_movable(&stuck->queue) && belay__queue_length(&rescuer->queue))) {
        rescuer->maintenance.scan_ns = now_ns;
        rescuer->maintenance.scanned = stuck->index + rescuer->runtime->plan.workers - 1;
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
    if (theirs > 2 * ours + 2 * (size_t)THEFT_TASKS && BELAY__RULE(balance))
        take(worker, victim, THEFT_TASKS, BELAY__LISTS);
}

/* Whether anything could be waiting for a stuck worker. An idle one often has nothing. */
static bool is_missed(struct belay__worker *stuck, int64_t now_ns)
{
    return any_is_busy(stuck->runtime) || belay__queue_length(&stuck->queue) ||
           now_ns >= belay__relaxed(stuck->timers_due_ns) ||
           stuck->driver->type->in_flight(stuck->driver);
}

/* Returns whether the other was stuck. */
static bool scan(struct belay__worker *worker, struct belay__worker *other, int64_t now_ns)
{
    if (belay__worker_is_stuck(other, now_ns)) {
        if (is_missed(other, now_ns))
            rescue(worker, other, now_ns);
        return true;
    }
    /* Completions should have woken it. Once unparked it is expected, so a later scan can tell. */
    if (belay__relaxed(other->mode) == BELAY__ASLEEP && BELAY__RULE(expect_on_completion) &&
        any_is_busy(other->runtime) && other->driver->type->has_completions(other->driver))
        belay__try_unpark(other);
    return false;
}

void belay__scan_next_for_stall(struct belay__worker *worker, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    if (runtime->settings.steal == BELAY_STEAL_NONE)
        return;
    do
        worker->maintenance.scanned = (worker->maintenance.scanned + 1) % runtime->plan.workers;
    while (worker->maintenance.scanned == worker->index && runtime->plan.workers > 1);

    if (!scan(worker, runtime->workers[worker->maintenance.scanned], now_ns))
        balance(worker, now_ns);
}

void belay__scan_all_for_stalls(struct belay__worker *worker, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    for (unsigned i = 0; i < runtime->plan.workers; i++)
        scan(worker, runtime->workers[i], now_ns);
}
