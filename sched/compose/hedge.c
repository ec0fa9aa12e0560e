/*
 * The delayed hedge. A BELAY_HEDGE group picks the winner and discards the rest; this paces the
 * attempts. It observes each of them, to start the next after a failure and none after a win.
 */
#include <belay/retry.h>
#include <belay/sync.h>

#include "sched/base/heap.h"
#include "sched/run/spawn.h"
#include "sched/state/observer.h"
#include "sched/state/options.h"
#include "sched/state/report.h"

struct attempt {
    struct belay__observer observer;
    struct belay__hedge *hedge;
};

struct belay__hedge {
    const belay_task_type *type;
    const char *array;
    size_t size;
    int count;
    belay_hedge_options options;

    belay_group group;
    struct attempt *attempts;
    int started;
    int status;

    /* Any attempt. Relaxed: `news` carries `won` to the pacer, and the join carries `error`. */
    belay_event news;
    atomic_bool won;
    atomic_int error; /* the first */
};

static void pass_over(const struct belay__hedge *hedge, int error)
{
    if (error && !hedge->options.quiet)
        belay__report(BELAY_REPORT_ERROR, error, "an attempt of a hedge failed");
}

static void note_failure(struct belay__hedge *hedge, int error)
{
    int none = 0;

    if (!atomic_compare_exchange_strong_explicit(&hedge->error, &none, error, memory_order_relaxed,
                                                 memory_order_relaxed))
        pass_over(hedge, error);
}

static void attempt_ended(struct belay__observer *observer, int status)
{
    struct belay__hedge *hedge = BELAY_CONTAINER_OF(observer, struct attempt, observer)->hedge;

    if (status >= 0)
        belay__relaxed_set(hedge->won, true);
    else if (status != BELAY_CANCELLED)
        note_failure(hedge, status);
    else if (!belay_is_cancelled())
        note_failure(hedge, -ECANCELED);
    belay_event_set(&hedge->news);
}

/* Returns whether there may be another to start after it. */
static bool start_next(struct belay__hedge *hedge)
{
    struct attempt *attempt = &hedge->attempts[hedge->started];
    void *frame;

    /* Cleared first, so that a win is either seen here or ends the next pause. */
    belay_event_clear(&hedge->news);
    if (belay__relaxed(hedge->won))
        return false;

    *attempt = (struct attempt){{.takes_errors = true, .ended = attempt_ended}, hedge};
    int error = belay__task_new_copy(hedge->type, hedge->array + hedge->started * hedge->size,
                                     hedge->size, &frame)
                    ?: belay__spawn_observed(frame, &(belay_spawn_options){.group = &hedge->group},
                                             &attempt->observer);
    if (error)
        note_failure(hedge, error);
    return !error && ++hedge->started < hedge->count;
}

/* What the hedge gives, after its join has given `status`. */
static int conclude(struct belay__hedge *hedge, int status)
{
    int winner = belay_group_winner(&hedge->group);

    if (status == BELAY_CANCELLED)
        return status;
    if (winner < 0)
        return atomic_exchange_explicit(&hedge->error, 0, memory_order_relaxed) ?: status;
    if (hedge->options.winner)
        *hedge->options.winner = winner;
    return status;
}

BELAY_STATIC_TASK(belay__hedge)
{
    BELAY_BEGIN;
    BELAY_CHECKPOINT;
    self->attempts = belay__heap_alloc(self->count * sizeof *self->attempts);
    if (!self->attempts)
        BELAY_RETURN(-ENOMEM);
    BELAY_DEFER(belay__heap_free(self->attempts));
    BELAY_DEFER(pass_over(self, belay__relaxed(self->error)));
    BELAY_CHECK(belay_group_open(&self->group, .policy = BELAY_HEDGE,
                                 .dispose = self->options.dispose,
                                 .context = self->options.context));

    /* A cancel goes on to the join, since an attempt may have won already. */
    while (self->status != BELAY_CANCELLED && start_next(self)) {
        if (self->options.delay_ns)
            BELAY_OBSERVE(self->status,
                          belay_timeout(self->options.delay_ns, belay_event_wait(&self->news)));
    }
    BELAY_OBSERVE(self->status, belay_join(&self->group));
    BELAY_RETURN(conclude(self, self->status));
    BELAY_END;
}

belay_op belay_hedge_sized_op(belay_await *await, const belay_task_type *type, const void *array,
                              size_t size, int count, const belay_hedge_options *options,
                              size_t options_size)
{
    belay_hedge_options known;

    if (BELAY__OPTIONS_READ(&known, options, options_size))
        return belay_ready(-ENOTSUP);
    belay_await_check_pointer(await, array);
    belay_await_check_pointer(await, known.winner);
    belay_await_check_pointer(await, known.context);
    if (known.winner)
        *known.winner = -1;
    if (!array || count <= 0 || size > type->size || known.delay_ns < 0)
        return belay_ready(-EINVAL);
    /* Member by member: an old stack address in the padding would trip the check of arguments. */
    return belay_call_op(
        await, belay__hedge, .type = type, .array = array, .size = size, .count = count,
        .options = {known.delay_ns, known.winner, known.dispose, known.context, known.quiet});
}
