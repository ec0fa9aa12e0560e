/*
 * The places of a group with a limit. A child that ends hands its place straight to the first in
 * line, so nobody can jump the line, and a waiter that is cancelled hands it on in turn.
 */
#include "sched/run/group.h"
#include "sched/scope/drop.h"

struct applicant {
    struct belay__tcb *task; /* the child to be */
    bool held;               /* it has an outsider's hold on the group */
    bool placed;             /* under the extension's lock */
};

static bool take_place(struct belay__group_extension *extension)
{
    bool vacant = extension->places_taken < extension->options.limit;

    extension->places_taken += vacant;
    return vacant;
}

bool belay__limit_try_take(struct belay__group *group)
{
    struct belay__group_extension *extension = belay__group_extension_if_any(group);

    if (!extension->options.limit)
        return true;
    belay__spin_lock(&extension->lock);
    bool taken = take_place(extension);
    belay__spin_unlock(&extension->lock);
    return taken;
}

BELAY__NOINLINE void belay__limit_give_back(struct belay__group *group)
{
    struct belay__group_extension *extension = belay__group_extension_if_any(group);

    if (!extension->options.limit)
        return;
    belay__spin_lock(&extension->lock);
    if (extension->line.first) {
        belay_wait *wait = BELAY_CONTAINER_OF(extension->line.first, belay_wait, link);

        belay_list_remove(&extension->line, &wait->link);
        BELAY_WAIT_DATA(wait, struct applicant)->placed = true;
        belay_wake(wait);
    } else {
        extension->places_taken--;
    }
    belay__spin_unlock(&extension->lock);
}

/* Starts the child if `status` is 0, and otherwise frees it. */
static int conclude(struct belay__group *group, const struct applicant *applicant, int status)
{
    if (status)
        belay__task_free(belay__this_worker, applicant->task);
    else
        status = belay__group_start(group, applicant->task, belay__this_worker, NULL);
    if (applicant->held)
        belay__group_release(group);
    return status;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct belay__group *group = wait->object;
    struct belay__group_extension *extension = belay__group_extension_if_any(group);
    struct applicant *applicant = BELAY_WAIT_DATA(wait, struct applicant);

    belay__spin_lock(&extension->lock);
    bool placed = applicant->placed;
    if (cancelled && !placed)
        belay_list_remove(&extension->line, &wait->link);
    belay__spin_unlock(&extension->lock);

    if (!cancelled)
        return placed ? conclude(group, applicant, 0) : BELAY_STILL_WAITING;
    if (placed)
        belay__limit_give_back(group);
    return conclude(group, applicant, BELAY_CANCELLED);
}

static const belay_wait_type place_wait = {"place in a group", resume};

/* Returns 0 with a place, BELAY__PENDING in line, or an error. */
static int apply(belay_await *await, struct belay__group *group, const struct applicant *applicant)
{
    if (!group->has_options || belay__limit_try_take(group))
        return 0;

    struct belay__group_extension *extension = belay__group_extension_if_any(group);
    belay_wait *wait = belay_wait_begin(await, &place_wait, group);
    if (!wait)
        return -ENOMEM;
    *BELAY_WAIT_DATA(wait, struct applicant) = *applicant;
    belay__spin_lock(&extension->lock);
    bool placed = take_place(extension);
    if (!placed)
        belay_list_append(&extension->line, &wait->link);
    belay__spin_unlock(&extension->lock);
    return placed ? 0 : BELAY__PENDING;
}

belay_op belay__spawn_wait(belay_await *await, belay_group *group, void *self)
{
    if (!self)
        return belay_ready(-ENOMEM);

    struct applicant applicant = {.task = belay__task_of(self)};
    struct belay__group *open = NULL;
    int status = belay__checkpoint(belay__worker_of(await)->task);
    if (!status)
        status = belay__group_reach(group, &open, &applicant.held);
    if (!status)
        status = apply(await, open, &applicant);
    return belay__op(status == BELAY__PENDING ? status : conclude(open, &applicant, status));
}
