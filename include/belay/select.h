/**
 * @file
 * Waiting for the first of several things, of which exactly one takes effect.
 *
 *     BELAY_AWAIT_INTO(self->which, belay_select(&self->result,
 *                                                belay_on_receive(self->jobs, &self->job),
 *                                                belay_on_event(self->stop),
 *                                                belay_on_tick(&self->heartbeat)));
 */
#ifndef BELAY_SELECT_H
#define BELAY_SELECT_H

#include <belay/channel.h>
#include <belay/interval.h>
#include <belay/sync.h>

BELAY_EXTERN_C_BEGIN

/** One thing that a select waits for. A zeroed case, or one on a NULL object, never happens. */
typedef struct belay_case {
    const struct belay_case_type *type; /**< Its kind. */
    void *object;                       /**< What it waits on. */
    void *item;                         /**< Memory that it reads or fills, or NULL. */
    int64_t number;                     /**< For its kind, such as a size or a time. */
} belay_case;

/** Which case a select takes when several are ready. */
typedef enum belay_select_order {
    BELAY_SELECT_FAIR,    /**< It starts looking at a random one, so that none starves. */
    BELAY_SELECT_ORDERED, /**< The first. */
} belay_select_order;

/** The most cases in one select. */
#define BELAY_MAX_SELECT_CASES 65536

/** @cond */
#define BELAY__SELECT(order, result, ...)                             \
    belay_select_array(result, BELAY__ARRAY(belay_case, __VA_ARGS__), \
                       BELAY__COUNT(belay_case, __VA_ARGS__), order)
/** @endcond */

/**
 * Operation: waits until one of the cases can happen, and makes that one happen. A checkpoint.
 *
 * Gives its index, and stores in `*result` the value or error that its own operation would have
 * given. The other cases have no effect; if the select is cancelled or gives -ENOMEM, none has.
 */
#define belay_select(result, ...) BELAY__SELECT(BELAY_SELECT_FAIR, result, __VA_ARGS__)

/** Operation: as belay_select(), but of the cases that are ready it takes the first. */
#define belay_select_ordered(result, ...) BELAY__SELECT(BELAY_SELECT_ORDERED, result, __VA_ARGS__)

/**
 * Operation: as belay_select(), for an array, which is copied.
 *
 * Gives -EINVAL for a NULL `result` or more than BELAY_MAX_SELECT_CASES.
 */
#define belay_select_array(result, cases, count, order) \
    belay_select_op(BELAY_AWAITING, result, cases, count, order)
/** The function behind the three selects. */
BELAY_API belay_op belay_select_op(belay_await *await, int *result,
                                   BELAY_COPIED const belay_case *cases, size_t count,
                                   belay_select_order order) BELAY_MUST_USE;

/** The case of belay_channel_send(). */
#define belay_on_send(channel, item) belay_on_send_sized(channel, item, sizeof *(item))
/** The function behind belay_on_send(). */
BELAY_API belay_case belay_on_send_sized(belay_channel *channel, const void *item, size_t size);

/** The case of belay_channel_receive(). */
#define belay_on_receive(channel, item) belay_on_receive_sized(channel, item, sizeof *(item))
/** The function behind belay_on_receive(). */
BELAY_API belay_case belay_on_receive_sized(belay_channel *channel, void *item, size_t size);

/** The case of belay_event_wait(). */
BELAY_API belay_case belay_on_event(belay_event *event);

/** The case of belay_interval_tick(). */
BELAY_API belay_case belay_on_tick(belay_interval *interval);

/** The case of belay_sleep_until(). */
BELAY_API belay_case belay_on_deadline(int64_t deadline_ns);

/** The case of belay_sleep(), counted from this call. With 0, last in order, it is a default. */
static inline belay_case belay_on_timeout(int64_t ns)
{
    return belay_on_deadline(belay_time_add(belay_now(), ns));
}

/** A case of a select that is parked. The select owns it; the kind guards it with its own lock. */
typedef struct belay_watch {
    belay_case what;     /**< The case. */
    belay_link link;     /**< For the object's list of watches. */
    uint64_t data[8];    /**< For the kind's own state, not initialised. */
    void *belay__select; /**< Private. */
    bool belay__woken;   /**< Private. */
} belay_watch;

/**
 * A kind of case. Each function is called as the selecting task, with no lock held.
 *
 * A select attempts each case, and if none happens it watches them all. After a wake or a cancel it
 * ends every watch, and attempts the cases that woke it. If none happens then, it starts again.
 */
typedef struct belay_case_type {
    const char *name; /**< For diagnostics. */
    /** Makes the case happen and gives its result; or BELAY_STILL_WAITING, with no effect. */
    int (*attempt)(const belay_case *what);
    /** Arranges for belay_watch_wake() once an attempt may succeed, which may be so already. */
    void (*watch)(belay_watch *watch);
    /**
     * Ends a watch, woken or not, under the lock that its wakers hold. Gives BELAY_STILL_WAITING.
     *
     * A kind that reserves something for a watch passes it on here; or, if `take` is set, uses it
     * and gives the case's result.
     */
    int (*unwatch)(belay_watch *watch, bool take);
    /** A timer has this instead of `watch` and `unwatch`: the time from which attempts succeed. */
    int64_t (*due_ns)(const belay_case *what);
} belay_case_type;

/** As belay_wake(), for a watch. The caller holds the lock that `unwatch` takes. */
BELAY_API void belay_watch_wake(belay_watch *watch);

BELAY_EXTERN_C_END

#endif
