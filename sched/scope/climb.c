#include "sched/scope/climb.h"

#include <search.h>
#include <stdlib.h>

#include "sched/scope/linked.h"

/* A handle is mostly made just outside the await that uses it, and then its detour adds nothing. */
enum { NEARBY_SCOPES = 4 };

struct detour {
    belay_link link;
    struct belay__linked_scope *handle; /* being read, which keeps open all that is above it */
    struct belay__scope *start;
};

struct climb {
    belay__climb_step *step;
    void *context;
    bool stopped;
    belay_list detours; /* in the order found */
    void *forks;        /* the scopes that gave them, for tsearch() */
};

static bool step_up(struct climb *climb, struct belay__scope *upper, struct belay__scope *lower)
{
    climb->stopped = climb->stopped || !climb->step(upper, lower, climb->context);
    return !climb->stopped;
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static bool is_on_the_way(const struct belay__scope *wanted, const struct belay__scope *scope)
{
    for (int i = 0; i < NEARBY_SCOPES && scope && scope != wanted && scope->kind != BELAY__SHIELD;
         i++)
        scope = scope->parent;
    return scope == wanted;
}

/* `fork` is a within of the handle, or the handle itself. `lower` is the way here, or NULL. */
static void pass_handle(struct climb *climb, struct belay__scope *handle, struct belay__scope *fork,
                        struct belay__scope *lower)
{
    struct belay__linked_scope *linked = belay__linked_of(handle);
    struct belay__scope *start = belay__linked_read(linked);

    /* A source that has closed since the step to the handle has left its mark there. */
    if (!start && lower)
        step_up(climb, handle, lower);
    if (!start)
        return;
    bool leads_away = step_up(climb, start, handle) && !is_on_the_way(start, fork->parent);
    struct detour *detour = leads_away ? malloc(sizeof *detour) : NULL;
    if (detour && tsearch(fork, &climb->forks, compare_addresses)) {
        *detour = (struct detour){.handle = linked, .start = start};
        belay_list_append(&climb->detours, &detour->link);
        return;
    }
    free(detour);
    belay__linked_end_read(linked);
}

static void climb_from(struct climb *climb, struct belay__scope *scope, struct belay__scope *lower)
{
    for (; scope && scope->kind != BELAY__SHIELD; scope = scope->parent) {
        if (scope->kind == BELAY__WITHIN && tfind(scope, &climb->forks, compare_addresses))
            return;
        if (scope->parent && !step_up(climb, scope->parent, scope))
            return;
        if (scope->kind == BELAY__HANDLE)
            pass_handle(climb, scope, scope, lower);
        if (climb->stopped)
            return;
        if (scope->kind != BELAY__WITHIN)
            continue;

        /* Relaxed: it was set before anything came below, and stays until the within closes. */
        struct belay__scope *handle = belay__relaxed(belay__linked_of(scope)->source);
        if (handle && step_up(climb, handle, scope))
            pass_handle(climb, handle, scope, scope);
        if (climb->stopped)
            return;
    }
}

static void keep_scope(void *scope)
{
    (void)scope;
}

void belay__climb(struct belay__scope *scope, belay__climb_step *step, void *context)
{
    struct climb climb = {.step = step, .context = context};

    climb_from(&climb, scope, NULL);
    for (belay_link *link = climb.detours.first; link && !climb.stopped; link = link->next) {
        struct detour *detour = BELAY_CONTAINER_OF(link, struct detour, link);

        climb_from(&climb, detour->start, &detour->handle->scope);
    }

    /* Last first, since each handle is kept alive by the reading of an earlier one. */
    for (belay_link *link = climb.detours.last; link;) {
        struct detour *detour = BELAY_CONTAINER_OF(link, struct detour, link);

        link = link->previous;
        belay__linked_end_read(detour->handle);
        free(detour);
    }
    tdestroy(climb.forks, keep_scope);
}

struct earliest {
    uint64_t *state;
    struct belay__origin *origin;
};

/* Epochs wrap round, but those of two cancels that are both under way are close. */
static bool began_before(uint64_t state, uint64_t other)
{
    uint64_t lead =
        ((other >> BELAY__EPOCH_SHIFT) - (state >> BELAY__EPOCH_SHIFT)) & BELAY__EPOCH_MASK;

    return lead > 0 && lead <= BELAY__EPOCH_MASK / 2;
}

/* Stops at the nearest mark. */
static bool keep_earlier(struct belay__scope *upper, struct belay__scope *lower, void *context)
{
    struct earliest *earliest = context;
    uint64_t state = belay__scope_state(upper);

    (void)lower;
    if (!(state & BELAY__CANCELLED))
        return true;
    if (began_before(state, *earliest->state)) {
        *earliest->state = (state & ~(uint64_t)BELAY__DROPPED) |
                           (*earliest->state & (BELAY__DROPPED | BELAY__INHERITED));
        belay__origin_copy(earliest->origin, &upper->origin);
    }
    return false;
}

static void look_up_from(struct belay__scope *scope, struct earliest *earliest)
{
    if (scope && keep_earlier(scope, NULL, earliest)) {
        belay__climb(scope, keep_earlier, earliest);
        keep_earlier(scope, NULL, earliest); /* a handle may have been cut loose meanwhile */
    }
}

void belay__prefer_earlier_cancel(struct belay__scope *within, uint64_t *state,
                                  struct belay__origin *origin)
{
    struct earliest earliest = {.state = state, .origin = origin};

    look_up_from(within->parent, &earliest);
    look_up_from(belay__relaxed(belay__linked_of(within)->source), &earliest);
}
