#include "sched/scope/cancel.h"

#include "sched/scope/climb.h"
#include "sched/scope/tree.h"
#include "sched/scope/walk.h"

static enum belay__claim try_cancel(struct belay__scope *scope, uint64_t state,
                                    const struct belay__origin *origin, int budget)
{
    enum belay__claim claim = belay__scope_claim(scope, state);

    if (claim == BELAY__CLAIMED)
        belay__walk(scope, state, origin, budget);
    return claim;
}

static void cancel(struct belay__scope *scope, uint64_t state, const struct belay__origin *origin,
                   int budget)
{
    while (try_cancel(scope, state, origin, budget) == BELAY__CLAIM_BUSY)
        belay__scope_await_walker(scope);
}

struct search {
    struct belay__scope *claimed; /* by the climber, who gives it up on finding a mark; or NULL */
    bool found;
    int steps;
};

static bool pass_down_mark(struct belay__scope *upper, struct belay__scope *lower, void *context)
{
    struct search *search = context;
    uint64_t state = belay__scope_state(upper) | BELAY__INHERITED;
    /* A budget that grows with the climb keeps a very deep tree from being climbed many times. */
    int budget = BELAY__WALK_BUDGET + ++search->steps;

    search->found = state & BELAY__CANCELLED;
    if (!search->found)
        return true;
    if (!search->claimed) {
        cancel(lower, state, &upper->origin, budget);
        return false;
    }
    /* A walk would wait for our claim. But that keeps `lower` open, until we have claimed it too.
     */
    enum belay__claim claim = belay__scope_claim(lower, state);
    belay__scope_unclaim(search->claimed);
    if (claim == BELAY__CLAIMED)
        belay__walk(lower, state, &upper->origin, budget);
    return false;
}

/* Returns whether there is a mark above, and takes it some way down. */
static bool bring_down_mark(struct belay__scope *scope, bool is_claimed)
{
    struct search search = {.claimed = is_claimed ? scope : NULL};

    belay__climb(scope, pass_down_mark, &search);
    return search.found;
}

BELAY__COLD void belay__scope_catch_up(struct belay__scope *scope)
{
    while (!belay__scope_cancelled(scope) && BELAY__RULE(catch_up) && bring_down_mark(scope, false))
        ;
}

/* Each of these looks above first, so that the reason of an earlier cancel is the one to stick. */

BELAY__NOINLINE void belay__cancel_from(struct belay__scope *scope, uint64_t state,
                                        const struct belay__origin *origin)
{
    (void)belay__scope_read(scope);
    cancel(scope, state, origin, BELAY__WALK_BUDGET);
}

BELAY__NOINLINE void belay__cancel(struct belay__scope *scope, uint64_t state)
{
    belay__cancel_from(scope, state, &(struct belay__origin){.site = NULL});
}

BELAY__NOINLINE void belay__cancel_soon(struct belay__scope *scope, uint64_t state)
{
    (void)belay__scope_read(scope);
    try_cancel(scope, state, &(struct belay__origin){.site = NULL}, BELAY__WALK_BUDGET);
}

void belay__cancel_orphan(struct belay__scope *handle, struct belay__scope *parent, size_t earlier)
{
    uint64_t state = belay__scope_read(parent);
    int budget = earlier < BELAY__WALK_BUDGET ? BELAY__WALK_BUDGET : -1;

    if (state & BELAY__CANCELLED)
        cancel(handle, state | BELAY__INHERITED, &parent->origin, budget);
    else
        cancel(handle, belay__cancelled_state(BELAY_BY_PARENT_EXIT, 0),
               &(struct belay__origin){.site = NULL}, budget);
}

void belay__cancel_claimed(struct belay__scope *scope, uint64_t state,
                           const struct belay__origin *origin)
{
    if (BELAY__UNLIKELY(belay__walks_are_pending()) && !(state & BELAY__DROPPED) &&
        bring_down_mark(scope, true))
        return; /* the earlier cancel will get here by itself */
    belay__walk(scope, state, origin, BELAY__WALK_BUDGET);
}
