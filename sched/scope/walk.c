#include "sched/scope/walk.h"

#include "sched/base/list.h"
#include "sched/ready/shard.h"
#include "sched/ready/wake.h"
#include "sched/scope/climb.h"
#include "sched/scope/drop.h"
#include "sched/scope/handle.h"

enum {
    STEPS_PER_VISIT = 256, /* then the walker lets go of the lock, so that unwinding can start */
    SWEEP_BUDGET = 32,     /* few enough tasks to be still in the cache when they run */
    SMALL_SLICES = BELAY__WALK_BUDGET / SWEEP_BUDGET, /* a longer sweep is a large cancel's */
    SWEEP_COST = 4, /* to the budget of the walk that leaves one */
};

/*
 * A *visit* is the walker's time under one worker's lock. Neighbours in the tree mostly share a
 * home, so one covers many steps: locking for each would contend with the worker that is unwinding.
 */
struct walk {
    int budget;
    bool bulk; /* it is part of a large cancel, as is all that comes once the budget is overdrawn */
    struct {
        struct belay__worker *worker; /* or NULL */
        unsigned steps;
        bool added_urgent;
    } visit;
    struct belay__worker *to_wake; /* that the last visit unparked, or NULL */
};

enum belay__claim belay__scope_claim(struct belay__scope *scope, uint64_t state)
{
    uint64_t flags = state & (BELAY__CANCELLED | BELAY__DROPPED);
    uint64_t old = belay__scope_state(scope);

    /* Acquire pairs with belay__scope_unclaim(): the last walker's marks are seen. */
    do {
        if (old & BELAY__WALKING)
            return BELAY__CLAIM_BUSY;
        if ((old & flags) == flags)
            return BELAY__CLAIM_NEEDLESS;
    } while (!atomic_compare_exchange_weak_explicit(&scope->state, &old, old | BELAY__WALKING,
                                                    memory_order_acquire, memory_order_acquire));
    return BELAY__CLAIMED;
}

/* Release pairs with the scope's closer, and with the next claim. */
void belay__scope_unclaim(struct belay__scope *scope)
{
    uint64_t state = belay__relaxed(scope->state);

    atomic_store_explicit(&scope->state, state & ~(uint64_t)BELAY__WALKING, memory_order_release);
}

static void mark(struct belay__scope *scope, uint64_t state, const struct belay__origin *origin)
{
    uint64_t flags = state & (BELAY__CANCELLED | BELAY__DROPPED);
    uint64_t old = belay__relaxed(scope->state);

    if (flags & BELAY__DROPPED)
        belay__relaxed_set(scope->origin.dropped,
                           belay__drop_list_for(scope, state, belay__relaxed(origin->dropped)));
    if (old & BELAY__CANCELLED)
        state = old;
    else
        state = (state & ~(uint64_t)(BELAY__PROBED | BELAY__ASKED)) | (old & BELAY__PROBED) |
                belay__note_cancel(scope, state, origin);
    /* Sequentially consistent, to pair with other_shard() and belay__linked_attach(). */
    atomic_store(&scope->state, state | flags | BELAY__WALKING);
}

static enum belay__claim claim_child(struct belay__scope *parent, struct belay__scope *child,
                                     bool via_source)
{
    uint64_t state = belay__scope_state(parent);

    if (child->kind == BELAY__SHIELD && !(state & BELAY__DROPPED))
        return BELAY__CLAIM_NEEDLESS;
    enum belay__claim claim = belay__scope_claim(child, state);
    if (claim == BELAY__CLAIMED)
        child->via_source = via_source;
    return claim;
}

/* Claims `*child` or a later sibling, and leaves it there; or leaves NULL if none needs it. */
static enum belay__claim claim_sibling(struct belay__scope *parent, struct belay__scope **child)
{
    for (; *child; *child = belay__scope_at((*child)->sibling.next)) {
        enum belay__claim claim = claim_child(parent, *child, false);
        if (claim != BELAY__CLAIM_NEEDLESS)
            return claim;
    }
    return BELAY__CLAIM_NEEDLESS;
}

/* Where to go on in a list of siblings: after the one just `finished`, or else at its start. */
static struct belay__scope *sibling_after(belay_link *siblings, struct belay__scope *finished)
{
    if (!finished)
        return belay__scope_at(siblings);

    struct belay__scope *next = belay__scope_at(finished->sibling.next);
    belay__scope_unclaim(finished);
    return next;
}

static bool is_spent(const struct walk *walk)
{
    return walk->budget <= 0 && BELAY__RULE(short_walks);
}

static bool is_bulk(const struct walk *walk)
{
    return (walk->bulk || walk->budget < 0) && BELAY__RULE(bulk_last);
}

/* A worker that woke now might preempt the walker, and then wait for one of its claims. */
static void end_visit_without_wake(struct walk *walk)
{
    struct belay__worker *worker = walk->visit.worker;
    bool wakes = walk->visit.added_urgent && belay__worker_sleeps(worker);

    if (BELAY__UNLIKELY(wakes)) {
        belay__unpark(worker);
        walk->to_wake = belay__take_over_wake(worker) ? worker : NULL;
    }
    if (walk->visit.added_urgent)
        belay__unlock_with_urgent_work(worker);
    else if (worker)
        belay__worker_unlock(worker);
    walk->visit = (__typeof__(walk->visit)){0};
}

static void give_wake(struct walk *walk)
{
    if (BELAY__UNLIKELY(walk->to_wake))
        belay__give_wake(walk->to_wake);
    walk->to_wake = NULL;
}

/* Every visit but the first follows a call of this, so at most one wake is owed. */
static void end_visit(struct walk *walk)
{
    end_visit_without_wake(walk);
    give_wake(walk);
}

/* Returns true if the next step can use the lock that is held; otherwise none is held any more. */
static bool prolong_visit(struct walk *walk, struct belay__worker *worker)
{
    if (walk->visit.worker == worker && ++walk->visit.steps < STEPS_PER_VISIT)
        return true;
    end_visit(walk);
    return false;
}

static void visit_worker(struct walk *walk, struct belay__worker *worker)
{
    if (prolong_visit(walk, worker))
        return;
    belay__worker_lock(worker);
    walk->visit.worker = worker;
}

static void visit_owner(struct walk *walk, struct belay__scope *scope)
{
    if (!prolong_visit(walk, scope->runtime->workers[belay__relaxed(scope->owner->home)]))
        walk->visit.worker = belay__task_lock(scope->owner, scope->runtime);
}

/*
 * One step at a task whose home is being visited: claims a scope that it opened right inside
 * `scope`, or if none is left to claim, interrupts it.
 */
static enum belay__claim claim_or_interrupt(struct walk *walk, struct belay__tcb *task,
                                            struct belay__scope *scope, struct belay__scope **child)
{
    enum belay__claim claim = claim_sibling(scope, child);

    if (claim == BELAY__CLAIM_NEEDLESS && task->scope == scope)
        walk->visit.added_urgent |= belay__interrupt(walk->visit.worker, task, is_bulk(walk));
    return claim;
}

/* Another walker is in the way, and may need the lock that this one holds. */
static void give_way(struct walk *walk, unsigned *rounds)
{
    end_visit(walk);
    belay__spin_relax(rounds);
}

/* One step at the member under a shard's cursor, which moves on once that is done with. */
static enum belay__claim step_in_shard(struct walk *walk, struct belay__shard *shard,
                                       struct belay__scope *finished, struct belay__scope **child)
{
    struct belay__tcb *task = shard->cursor;

    walk->budget -= !finished;
    *child = sibling_after(task->scopes, finished);
    enum belay__claim claim = claim_or_interrupt(walk, task, &shard->group->scope, child);
    if (claim == BELAY__CLAIM_NEEDLESS)
        belay__shard_set_cursor(shard, belay__member_at(task->member.next));
    return claim;
}

/* A cancel has turned out to be large, so what it has queued so far is bulk too. */
static void demote_head(const struct walk *walk, struct belay__worker *worker)
{
    if (!walk->bulk && BELAY__RULE(head_demoted))
        belay__queue_demote(&worker->queue, BELAY__WALK_BUDGET);
}

static void leave_shard(struct walk *walk, struct belay__shard *shard)
{
    if (is_spent(walk) && walk->visit.added_urgent)
        demote_head(walk, shard->worker);
    belay__shard_leave_to_sweep(shard, is_spent(walk) || is_bulk(walk) ? 0 : SMALL_SLICES);
    walk->budget -= SWEEP_COST;
    walk->visit.added_urgent = true;
}

/*
 * A sweep of linked scopes keeps its place with a *bookmark* in their list. That is a handle, so a
 * source that closes cuts it loose like any other. It is marked already, so walkers pass it by.
 */
_Static_assert(SWEEP_BUDGET > 1, "or a cancel's bookmark and a drop's would only pass each other");

/* With the caller's own worker, which cannot exit meanwhile as another might. */
static void queue_bookmark(struct belay__scope *bookmark)
{
    struct belay__worker *worker = belay__this_worker;

    belay__worker_lock(worker);
    belay__queue_add_sweep(&worker->queue, BELAY__LINKED_SWEEPS, &bookmark->sibling);
    belay__unlock_with_urgent_work(worker);
}

/* Under the source's lock. Returns false if the walker has to go on by itself. */
static bool leave_linked(const struct walk *walk, struct belay__scope *source, belay_link *next)
{
    struct belay__worker *worker = belay__this_worker;
    belay_scope *handle =
        worker && belay__relaxed(worker->mode) != BELAY__GONE ? belay_scope_detached() : NULL;

    if (!handle)
        return false;
    struct belay__linked_scope *bookmark = &handle->linked;
    atomic_init(&bookmark->scope.state, BELAY__CANCELLED | BELAY__DROPPED);
    atomic_init(&bookmark->source, source);
    bookmark->readers = 0;
    belay__list_insert(&source->linked, next->previous, &bookmark->link);
    belay__begin_pending_walk();
    belay__worker_lock(worker);
    demote_head(walk, worker);
    belay__worker_unlock(worker);
    queue_bookmark(&bookmark->scope);
    return true;
}

/*
 * Each `next_` function below gives up the claim on `finished`, the child that the walk has just
 * come back from (NULL at first), and returns the next child that it claimed, or NULL.
 */

static struct belay__scope *next_in_task(struct walk *walk, struct belay__scope *scope,
                                         struct belay__scope *finished)
{
    for (unsigned rounds = 0;; give_way(walk, &rounds), finished = NULL) {
        visit_owner(walk, scope);
        struct belay__scope *child = sibling_after(scope->children, finished);

        if (claim_or_interrupt(walk, scope->owner, scope, &child) != BELAY__CLAIM_BUSY)
            return child;
    }
}

static struct belay__scope *next_in_shard(struct walk *walk, struct belay__shard *shard,
                                          struct belay__scope *finished)
{
    unsigned rounds = 0;

    /* A drop may find the cancel before it still being swept, and takes over from that. */
    for (visit_worker(walk, shard->worker); shard->in_slice; visit_worker(walk, shard->worker))
        give_way(walk, &rounds);
    if (!finished)
        belay__shard_rewind(shard);

    for (; shard->cursor; visit_worker(walk, shard->worker), finished = NULL) {
        struct belay__scope *child;

        if (!finished && (!shard->nested || is_spent(walk))) {
            leave_shard(walk, shard);
            break;
        }
        enum belay__claim claim = step_in_shard(walk, shard, finished, &child);
        if (claim == BELAY__CLAIMED)
            return child;
        if (claim == BELAY__CLAIM_BUSY)
            give_way(walk, &rounds);
    }
    return NULL;
}

static struct belay__scope *next_linked(struct walk *walk, struct belay__scope *source,
                                        struct belay__scope *finished)
{
    /* Sequentially consistent, to pair with belay__linked_attach(). */
    if (!atomic_load(&source->has_linked))
        return NULL;
    /* For the order of locks, and since a linked scope may be in another runtime. */
    end_visit_without_wake(walk);
    for (unsigned rounds = 0;; give_way(walk, &rounds), finished = NULL) {
        enum belay__claim claim = BELAY__CLAIM_NEEDLESS;

        belay__linked_lock(source);
        belay_link *link = finished ? belay__linked_of(finished)->link.next : source->linked;
        if (finished)
            belay__scope_unclaim(finished);
        while (link && !(is_spent(walk) && leave_linked(walk, source, link))) {
            walk->budget--;
            claim = claim_child(source, &belay__linked_at(link)->scope, true);
            if (claim != BELAY__CLAIM_NEEDLESS)
                break;
            link = link->next;
        }
        belay__linked_unlock(source);
        if (claim != BELAY__CLAIM_BUSY)
            return claim == BELAY__CLAIMED ? &belay__linked_at(link)->scope : NULL;
    }
}

static struct belay__scope *next_in_group(struct walk *walk, struct belay__group *group,
                                          struct belay__scope *finished)
{
    /* The owner of a claimed scope stays in its shard: see is_ahead_of_walk() in ready/shard.c. */
    struct belay__shard *shard = finished ? finished->owner->shard : &group->first;

    for (; shard; shard = belay__shard_after(shard), finished = NULL) {
        struct belay__scope *child = next_in_shard(walk, shard, finished);
        if (child)
            return child;
    }
    return NULL;
}

/* Linked scopes come last, so that a within hears of its parent's cancel before its handle's. */
static struct belay__scope *next_child(struct walk *walk, struct belay__scope *scope,
                                       struct belay__scope *finished)
{
    if (finished && finished->via_source)
        return next_linked(walk, scope, finished);

    struct belay__scope *child = NULL;
    if (scope->kind == BELAY__GROUP)
        child = next_in_group(walk, belay__group_of(scope), finished);
    else if (scope->kind != BELAY__HANDLE)
        child = next_in_task(walk, scope, finished);
    return child ? child : next_linked(walk, scope, NULL);
}

BELAY__COLD static void mark_contested(struct walk *walk, struct belay__scope *within,
                                       uint64_t state, const struct belay__origin *origin)
{
    struct belay__origin earliest = {
        .dropped = state & BELAY__DROPPED ? belay__relaxed(origin->dropped) : NULL};

    end_visit(walk);
    belay__origin_copy(&earliest, origin);
    belay__prefer_earlier_cancel(within, &state, &earliest);
    mark(within, state, &earliest);
}

/* The first reason sticks, even at a within that a later cancel reaches first, the other way. */
static void arrive(struct walk *walk, struct belay__scope *scope, uint64_t state,
                   const struct belay__origin *origin)
{
    if (BELAY__UNLIKELY(state & BELAY__OVERLAPS) && scope->kind == BELAY__WITHIN &&
        !belay__scope_cancelled(scope) && belay__walks_are_pending())
        mark_contested(walk, scope, state, origin);
    else
        mark(scope, state, origin);
}

static void arrive_from(struct walk *walk, struct belay__scope *parent, struct belay__scope *child)
{
    arrive(walk, child, belay__scope_state(parent) | BELAY__INHERITED, &parent->origin);
}

/* `top` is marked. It stays claimed, and the last visit open. */
BELAY__HOT BELAY__NOINLINE static void walk_below(struct walk *walk, struct belay__scope *top)
{
    for (struct belay__scope *at = top, *finished = NULL;;) {
        struct belay__scope *child = next_child(walk, at, finished);

        if (!child && at == top)
            return;
        finished = child ? NULL : at;
        if (child) {
            arrive_from(walk, at, child);
            at = child;
        } else {
            at = at->via_source ? belay__relaxed(belay__linked_of(at)->source) : at->parent;
        }
    }
}

/* The part of a new cancel's state that belay__prefer_earlier_cancel() goes by. */
static uint64_t place_among_cancels(void)
{
    uint64_t epoch = belay__relaxed(belay__pending_walks.epoch) & BELAY__EPOCH_MASK;

    return epoch << BELAY__EPOCH_SHIFT | (belay__walks_are_pending() ? BELAY__OVERLAPS : 0);
}

void belay__walk(struct belay__scope *scope, uint64_t state, const struct belay__origin *origin,
                 int budget)
{
    struct walk walk = {.budget = budget};

    belay__assert_no_worker_locked();
    if (!(state & BELAY__INHERITED))
        state |= place_among_cancels();
    arrive(&walk, scope, state, origin);
    walk_below(&walk, scope);
    end_visit_without_wake(&walk);
    if (BELAY__UNLIKELY(is_spent(&walk)))
        atomic_fetch_add_explicit(&belay__pending_walks.epoch, 1, memory_order_relaxed);
    belay__scope_unclaim(scope);
    give_wake(&walk);
}

/* The steps for members that have no scopes, without the search for any. */
static void interrupt_members(struct walk *walk, struct belay__shard *shard)
{
    belay_link *member = &shard->cursor->member;
    bool bulk = is_bulk(walk);

    for (int left = walk->budget; member && left > 0; left--, member = member->next)
        belay__interrupt(shard->worker, belay__member_at(member), bulk);
    walk->budget = 0;
    belay__shard_set_cursor(shard, belay__member_at(member));
}

/*
 * Nothing keeps the group open but its members. So the lock is let go only while a member's scope
 * is claimed, and another walker's claim ends the slice.
 */
BELAY__HOT static void sweep_shard(struct walk *walk, struct belay__shard *shard)
{
    struct belay__scope *finished = NULL;

    belay__shard_begin_slice(shard);
    if (!shard->nested)
        interrupt_members(walk, shard);
    while (shard->cursor && (finished || !is_spent(walk))) {
        if (step_in_shard(walk, shard, finished, &finished) == BELAY__CLAIM_BUSY)
            break;
        if (finished) {
            arrive_from(walk, &shard->group->scope, finished);
            walk_below(walk, finished);
            visit_worker(walk, shard->worker);
        }
    }
    belay__shard_end_slice(shard);
}

/* Moves the bookmark past the next linked scope, unless that is busy. `*next` is NULL if none. */
static enum belay__claim claim_at_bookmark(struct belay__scope *source,
                                           struct belay__linked_scope *bookmark,
                                           struct belay__linked_scope **next)
{
    belay__linked_lock(source);
    *next = belay__linked_at(bookmark->link.next);
    enum belay__claim claim =
        *next ? claim_child(source, &(*next)->scope, true) : BELAY__CLAIM_BUSY;
    if (claim != BELAY__CLAIM_BUSY) {
        belay__list_unlink(&source->linked, &bookmark->link);
        belay__list_insert(&source->linked, &(*next)->link, &bookmark->link);
    }
    belay__linked_unlock(source);
    return claim;
}

/* No lock is held. Returns whether there is more to do. */
static bool sweep_linked(struct walk *walk, struct belay__linked_scope *bookmark)
{
    struct belay__scope *source = belay__linked_read(bookmark);
    struct belay__linked_scope *next = NULL;

    if (!source)
        return false;
    for (enum belay__claim claim = BELAY__CLAIMED; claim != BELAY__CLAIM_BUSY && !is_spent(walk);
         walk->budget--) {
        claim = claim_at_bookmark(source, bookmark, &next);
        if (claim == BELAY__CLAIMED) {
            arrive_from(walk, source, &next->scope);
            walk_below(walk, &next->scope);
            end_visit(walk);
            belay__scope_unclaim(&next->scope);
        }
    }
    belay__linked_end_read(bookmark);
    return next != NULL;
}

BELAY__NOINLINE static void sweep_next_linked(struct belay__worker *worker)
{
    belay_link *link = worker->queue.sweeps[BELAY__LINKED_SWEEPS].first;
    struct belay__scope *bookmark = belay__scope_at(link);

    belay__queue_remove_sweep(&worker->queue, BELAY__LINKED_SWEEPS, link);
    belay__worker_unlock(worker);
    if (sweep_linked(&(struct walk){.budget = SWEEP_BUDGET, .bulk = true},
                     belay__linked_of(bookmark))) {
        queue_bookmark(bookmark);
    } else {
        belay_scope_release(belay__handle_of(bookmark));
        belay__end_pending_walk();
    }
    belay__worker_lock(worker);
}

BELAY__NOINLINE void belay__sweep(struct belay__worker *worker, bool bulk)
{
    belay_list *sweeps = worker->queue.sweeps;
    belay_link *link = sweeps[bulk ? BELAY__BULK_SWEEPS : BELAY__SMALL_SWEEPS].first;

    belay__assert_locked(worker);
    if (link)
        sweep_shard(&(struct walk){.budget = SWEEP_BUDGET, .bulk = bulk, .visit.worker = worker},
                    BELAY_CONTAINER_OF(link, struct belay__shard, sweep));
    if (bulk && sweeps[BELAY__LINKED_SWEEPS].first)
        sweep_next_linked(worker);
    belay__unpark(worker); /* it may have seen an empty queue during a thief's slice */
}
