/*
 * What the end of a child means for its group, and what the join then gives.
 *
 * The atomics here are relaxed: they only pick who was first. The group's references carry the
 * results to the joiner.
 */
#include "sched/run/group.h"
#include "sched/scope/cancel.h"
#include "sched/state/report.h"

static void report_unjoined(int error)
{
    belay__report(BELAY_REPORT_ERROR, error, "no join will return this error");
}

static bool is_first_error(struct belay__group *group, int error)
{
    int none = 0;

    return atomic_compare_exchange_strong_explicit(&group->error, &none, error,
                                                   memory_order_relaxed, memory_order_relaxed);
}

BELAY__NOINLINE static void child_failed(struct belay__group *group, int error)
{
    if (group->policy == BELAY_SUPERVISE || !is_first_error(group, error))
        report_unjoined(error);
    else if (group->policy == BELAY_FAIL_FAST)
        belay__cancel_soon(&group->scope, belay__cancelled_state(BELAY_BY_FAILURE, error));
}

static void dispose(const belay_group_options *options, int index, int status)
{
    if (status < 0)
        report_unjoined(status);
    else if (options->dispose)
        options->dispose(options->context, index, status);
}

BELAY__NOINLINE static void try_to_win(struct belay__group *group, int index, int status)
{
    struct belay__group_extension *extension = belay__group_extension_if_any(group);
    int none = -1;

    if (atomic_compare_exchange_strong_explicit(&extension->winner, &none, index,
                                                memory_order_relaxed, memory_order_relaxed)) {
        extension->winning_status = status;
        belay__cancel_soon(&group->scope, belay__cancelled_state(BELAY_BY_WINNER, 0));
    } else {
        dispose(&extension->options, index, status);
    }
}

void belay__group_child_ended(struct belay__group *group, struct belay__tcb *task, int status,
                              bool excused)
{
    bool stopped = status == BELAY_CANCELLED && belay__scope_cancelled(&group->scope);

    if (status == BELAY_CANCELLED && !stopped && !excused)
        status = -ECANCELED;

    if (stopped && !belay__relaxed(group->stopped_a_child))
        belay__relaxed_set(group->stopped_a_child, true);
    else if ((group->policy == BELAY_RACE && status != BELAY_CANCELLED) ||
             (group->policy == BELAY_HEDGE && status >= 0))
        try_to_win(group, task->extension->index, status);
    else if (belay_is_error(status))
        child_failed(group, status);

    if (BELAY__UNLIKELY(group->has_options))
        belay__limit_give_back(group);
}

BELAY__NOINLINE static int winner_result(struct belay__group *group,
                                         struct belay__group_extension *extension,
                                         bool joined_explicitly)
{
    int winner = belay__relaxed(extension->winner);

    if (belay__relaxed(group->error))
        report_unjoined(belay__relaxed(group->error));
    group->handle->belay__result = winner + 1;
    if (joined_explicitly || extension->winning_status < 0)
        return extension->winning_status;
    dispose(&extension->options, winner, extension->winning_status);
    return 0;
}

int belay__group_result(struct belay__group *group, bool joined_explicitly)
{
    struct belay__group_extension *extension =
        group->has_options ? belay__group_extension_if_any(group) : NULL;

    if (BELAY__UNLIKELY(extension) && belay__relaxed(extension->winner) >= 0)
        return winner_result(group, extension, joined_explicitly);
    if (BELAY__LIKELY(!belay__relaxed(group->stopped_a_child)) || belay__relaxed(group->error))
        return belay__relaxed(group->error);

    /* Some work was not done. Unless the program asked for that, it must not look like success. */
    uint64_t state = belay__scope_state(&group->scope);
    if (!(state & BELAY__INHERITED))
        return belay__state_reason(state).cause == BELAY_BY_DEADLINE ? -ETIMEDOUT : 0;
    return joined_explicitly || (extension && extension->options.cancel_on_exit) ? 0
                                                                                 : BELAY_CANCELLED;
}
