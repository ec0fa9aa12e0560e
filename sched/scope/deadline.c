/*
 * The effective deadline: the earliest of those on the way up the tree, as far as a shield.
 *
 * At a within the way forks, and the branch through its handle's parent is a *detour*. The branches
 * join again higher up, so each fork is taken only once: there may be exponentially many ways.
 */
#include <search.h>

#include "sched/scope/handle.h"

/* A handle is mostly made just outside the await that uses it, and then its detour adds nothing. */
enum { NEARBY_SCOPES = 4 };

struct detour {
    belay_link link;
    struct belay__linked_scope *handle; /* being read, which keeps open all that is above it */
    struct belay__scope *start;
};

struct climb {
    int64_t due_ns;
    belay_list detours; /* in the order found */
    void *forks;        /* the withins that gave them, for tsearch() */
};

static void note(struct climb *climb, int64_t due_ns)
{
    if (due_ns < climb->due_ns)
        climb->due_ns = due_ns;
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

/* With no memory for a detour, its deadlines are left out of the answer. They fire all the same. */
static void note_handle(struct climb *climb, struct belay__linked_scope *within)
{
    belay_scope *handle = belay__handle_of(belay__relaxed(within->source));
    struct belay__scope *start = belay__linked_read(&handle->linked);

    note(climb, belay__relaxed(handle->timers.deadline.due_ns));
    if (!start)
        return;
    struct detour *detour =
        is_on_the_way(start, within->scope.parent) ? NULL : malloc(sizeof *detour);
    if (detour && tsearch(within, &climb->forks, compare_addresses)) {
        *detour = (struct detour){.handle = &handle->linked, .start = start};
        belay_list_append(&climb->detours, &detour->link);
        return;
    }
    free(detour);
    belay__linked_end_read(&handle->linked);
}

static void climb_from(struct climb *climb, struct belay__scope *scope)
{
    for (; scope && scope->kind != BELAY__SHIELD; scope = scope->parent) {
        if (scope->kind == BELAY__TIMEOUT)
            note(climb, belay__relaxed(((struct belay__timeout *)scope)->alarm.due_ns));
        else if (scope->kind == BELAY__GROUP)
            note(climb, belay__group_deadline(belay__group_of(scope)));
        else if (tfind(scope, &climb->forks, compare_addresses))
            return;
        else
            note_handle(climb, belay__linked_of(scope));
    }
}

static void keep_scope(void *scope)
{
    (void)scope;
}

static int64_t deadline_above(struct belay__scope *scope)
{
    struct climb climb = {.due_ns = BELAY_FOREVER};

    climb_from(&climb, scope);
    for (belay_link *link = climb.detours.first; link; link = link->next)
        climb_from(&climb, BELAY_CONTAINER_OF(link, struct detour, link)->start);

    /* Last first, since each handle is kept alive by the reading of an earlier one. */
    for (belay_link *link = climb.detours.last; link;) {
        struct detour *detour = BELAY_CONTAINER_OF(link, struct detour, link);

        link = link->previous;
        belay__linked_end_read(detour->handle);
        free(detour);
    }
    tdestroy(climb.forks, keep_scope);
    return climb.due_ns;
}

int64_t belay_deadline(void)
{
    struct belay__tcb *task = belay__task_here();

    if (!task)
        return BELAY_FOREVER;
    return belay__scope_cancelled(task->scope) ? 0 : deadline_above(task->scope);
}
