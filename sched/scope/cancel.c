#include "sched/scope/cancel.h"

#include "sched/ready/shard.h"
#include "sched/ready/wake.h"
#include "sched/scope/drop.h"
#include "sched/scope/linked.h"
#include "sched/scope/tree.h"

/* After this many the walker lets go of a worker's lock, so that unwinding can start there. */
enum { STEPS_PER_VISIT = 256 };

/*
 * The walker's time under one worker's lock. Neighbours in the tree mostly share a home, so one
 * visit covers many steps: locking for each would contend with the worker that is unwinding.
 */
struct visit {
    struct belay__worker *worker; /* or NULL */
    unsigned steps;
    bool added_urgent;
};

enum belay__claim belay__scope_claim(struct belay__scope *scope, uint64_t state,
                                     const struct belay__origin *origin)
{
    uint64_t flags = state & (BELAY__CANCELLED | BELAY__DROPPED);
    uint64_t old = belay__scope_state(scope);

    /* Acquire pairs with unclaim(): the last walker's marks are seen. */
    do {
        if (old & BELAY__WALKING)
            return BELAY__CLAIM_BUSY;
        if ((old & flags) == flags)
            return BELAY__CLAIM_NEEDLESS;
    } while (!atomic_compare_exchange_weak_explicit(&scope->state, &old, old | BELAY__WALKING,
                                                    memory_order_acquire, memory_order_acquire));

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
    return BELAY__CLAIMED;
}

/* The scope may be freed at once. Release pairs with its closer, and with the next claim. */
static void unclaim(struct belay__scope *scope)
{
    uint64_t state = atomic_load_explicit(&scope->state, memory_order_relaxed);

    atomic_store_explicit(&scope->state, state & ~(uint64_t)BELAY__WALKING, memory_order_release);
}

static enum belay__claim claim_child(struct belay__scope *parent, struct belay__scope *child,
                                     bool via_source)
{
    uint64_t state = belay__scope_state(parent) | BELAY__INHERITED;

    if (child->kind == BELAY__SHIELD && !(state & BELAY__DROPPED))
        return BELAY__CLAIM_NEEDLESS;
    enum belay__claim claim = belay__scope_claim(child, state, &parent->origin);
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
    unclaim(finished);
    return next;
}

static void end_visit(struct visit *visit)
{
    if (visit->added_urgent)
        belay__unlock_with_urgent_work(visit->worker);
    else if (visit->worker)
        belay__worker_unlock(visit->worker);
    *visit = (struct visit){0};
}

/* Returns true if the next step can use the lock that is held; otherwise none is held any more. */
static bool prolong_visit(struct visit *visit, unsigned worker)
{
    if (visit->worker && visit->worker->index == worker && ++visit->steps < STEPS_PER_VISIT)
        return true;
    end_visit(visit);
    return false;
}

static void visit_worker(struct visit *visit, struct belay__worker *worker)
{
    if (prolong_visit(visit, worker->index))
        return;
    belay__worker_lock(worker);
    visit->worker = worker;
}

static void visit_owner(struct visit *visit, struct belay__scope *scope)
{
    if (!prolong_visit(visit, belay__relaxed(scope->owner->home)))
        visit->worker = belay__task_lock(scope->owner, scope->runtime);
}

/*
 * One step at a task whose home is being visited: claims a scope that it opened right inside
 * `scope`, or if none is left to claim, interrupts it.
 */
static enum belay__claim claim_or_interrupt(struct visit *visit, struct belay__tcb *task,
                                            struct belay__scope *scope, struct belay__scope **child)
{
    enum belay__claim claim = claim_sibling(scope, child);

    if (claim == BELAY__CLAIM_BUSY)
        end_visit(visit); /* the other walker may need this lock */
    else if (claim == BELAY__CLAIM_NEEDLESS && task->scope == scope)
        visit->added_urgent |= belay__interrupt(visit->worker, task);
    return claim;
}

/*
 * Each `next_` function below gives up the claim on `finished`, the child that the walk has just
 * come back from (NULL at first), and returns the next child that it claimed, or NULL.
 */

static struct belay__scope *next_in_task(struct visit *visit, struct belay__scope *scope,
                                         struct belay__scope *finished)
{
    for (unsigned rounds = 0;; belay__spin_relax(&rounds), finished = NULL) {
        visit_owner(visit, scope);
        struct belay__scope *child = sibling_after(scope->children, finished);

        if (claim_or_interrupt(visit, scope->owner, scope, &child) != BELAY__CLAIM_BUSY)
            return child;
    }
}

static struct belay__scope *next_in_shard(struct visit *visit, struct belay__shard *shard,
                                          struct belay__scope *finished)
{
    visit_worker(visit, shard->worker);
    if (!finished) {
        belay__shard_rewind(shard, !shard->nested);
        visit->added_urgent |= shard->sweeping;
        if (!shard->nested)
            return NULL;
    }
    for (unsigned rounds = 0; shard->cursor; visit_worker(visit, shard->worker), finished = NULL) {
        struct belay__tcb *task = shard->cursor;
        struct belay__scope *child = sibling_after(task->scopes, finished);
        enum belay__claim claim = claim_or_interrupt(visit, task, &shard->group->scope, &child);

        if (claim == BELAY__CLAIMED)
            return child;
        if (claim == BELAY__CLAIM_BUSY)
            belay__spin_relax(&rounds);
        else
            shard->cursor = belay__member_at(task->member.next);
    }
    return NULL;
}

static struct belay__scope *next_linked(struct visit *visit, struct belay__scope *source,
                                        struct belay__scope *finished)
{
    /* Sequentially consistent, to pair with belay__linked_attach(). */
    if (!atomic_load(&source->has_linked))
        return NULL;
    /* For the order of locks, and since a linked scope may be in another runtime. */
    end_visit(visit);
    for (unsigned rounds = 0;; belay__spin_relax(&rounds), finished = NULL) {
        enum belay__claim claim = BELAY__CLAIM_NEEDLESS;

        belay__linked_lock(source);
        struct belay__linked_scope *linked =
            belay__linked_at(finished ? belay__linked_of(finished)->link.next : source->linked);
        if (finished)
            unclaim(finished);
        while (linked &&
               (claim = claim_child(source, &linked->scope, true)) == BELAY__CLAIM_NEEDLESS)
            linked = belay__linked_at(linked->link.next);
        belay__linked_unlock(source);
        if (claim != BELAY__CLAIM_BUSY)
            return linked ? &linked->scope : NULL;
    }
}

static struct belay__scope *next_in_group(struct visit *visit, struct belay__group *group,
                                          struct belay__scope *finished)
{
    /* The owner of a claimed scope stays in its shard: see is_ahead_of_walk() in ready/shard.c. */
    struct belay__shard *shard = finished ? finished->owner->shard : &group->first;

    for (; shard; shard = belay__shard_after(shard), finished = NULL) {
        struct belay__scope *child = next_in_shard(visit, shard, finished);
        if (child)
            return child;
    }
    return NULL;
}

/* Linked scopes come last, so that a within hears of its parent's cancel before its handle's. */
static struct belay__scope *next_child(struct visit *visit, struct belay__scope *scope,
                                       struct belay__scope *finished)
{
    if (finished && finished->via_source)
        return next_linked(visit, scope, finished);

    struct belay__scope *child = NULL;
    if (scope->kind == BELAY__GROUP)
        child = next_in_group(visit, belay__group_of(scope), finished);
    else if (scope->kind != BELAY__HANDLE)
        child = next_in_task(visit, scope, finished);
    return child ? child : next_linked(visit, scope, NULL);
}

BELAY__HOT BELAY__NOINLINE void belay__cancel_claimed(struct belay__scope *scope)
{
    struct belay__scope *at = scope;
    struct belay__scope *finished = NULL;
    struct visit visit = {0};

    belay__assert_no_worker_locked();
    for (;;) {
        struct belay__scope *child = next_child(&visit, at, finished);

        if (!child && at == scope)
            break;
        finished = child ? NULL : at;
        if (child)
            at = child;
        else
            at = at->via_source ? belay__relaxed(belay__linked_of(at)->source) : at->parent;
    }
    end_visit(&visit);
    unclaim(scope);
}

static enum belay__claim try_cancel(struct belay__scope *scope, uint64_t state,
                                    const struct belay__origin *origin)
{
    enum belay__claim claim = belay__scope_claim(scope, state, origin);

    if (claim == BELAY__CLAIMED)
        belay__cancel_claimed(scope);
    return claim;
}

BELAY__NOINLINE void belay__cancel_from(struct belay__scope *scope, uint64_t state,
                                        const struct belay__origin *origin)
{
    while (try_cancel(scope, state, origin) == BELAY__CLAIM_BUSY)
        belay__scope_await_walker(scope);
}

BELAY__NOINLINE void belay__cancel(struct belay__scope *scope, uint64_t state)
{
    belay__cancel_from(scope, state, &(struct belay__origin){.site = NULL});
}

BELAY__NOINLINE void belay__cancel_soon(struct belay__scope *scope, uint64_t state)
{
    try_cancel(scope, state, &(struct belay__origin){.site = NULL});
}
