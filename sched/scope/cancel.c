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
    bool passes_down; /* the mark that it finds */
    bool found;
    int steps;
};

static bool find_mark(struct belay__scope *upper, struct belay__scope *lower, void *context)
{
    struct search *search = context;
    uint64_t state = belay__scope_state(upper);

    search->steps++;
    search->found = state & BELAY__CANCELLED;
    /* A budget that grows with the climb keeps a very deep tree from being climbed many times. */
    if (search->found && search->passes_down)
        cancel(lower, state | BELAY__INHERITED, &upper->origin, BELAY__WALK_BUDGET + search->steps);
    return !search->found;
}

static bool has_mark_above(struct belay__scope *scope, bool passes_down)
{
    struct search search = {.passes_down = passes_down};

    belay__climb(scope, find_mark, &search);
    return search.found;
}

BELAY__COLD void belay__scope_catch_up(struct belay__scope *scope)
{
    while (!belay__scope_cancelled(scope) && BELAY__RULE(catch_up) && has_mark_above(scope, true))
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
    /* Catching up would wait for our own claim. The earlier cancel will get here by itself. */
    if (BELAY__UNLIKELY(belay__walks_are_pending()) && !(state & BELAY__DROPPED) &&
        has_mark_above(scope, false))
        belay__scope_unclaim(scope);
    else
        belay__walk(scope, state, origin, BELAY__WALK_BUDGET);
}
