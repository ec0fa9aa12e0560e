/**
 * @file
 * A periodic timer that does not drift: tick n is due n periods after the start.
 */
#ifndef BELAY_INTERVAL_H
#define BELAY_INTERVAL_H

#include <belay/time.h>

BELAY_EXTERN_C_BEGIN

/** A schedule of ticks, for one task at a time. It needs no destructor. */
typedef struct belay_interval {
    int64_t period_ns; /**< The time between ticks. */
    int64_t next_ns;   /**< When the next tick is due. Change it between waits to shift them all. */
} belay_interval;

/** An interval whose first tick is due one period from now. */
static inline belay_interval belay_every(int64_t period_ns)
{
    belay_interval interval = {period_ns, belay_time_add(belay_now(), period_ns)};
    return interval;
}

/**
 * Operation: waits for the next tick. A checkpoint; a cancelled wait uses up no tick.
 *
 * Ticks that were missed do not come in a burst: it gives how many have fallen due since the last
 * wait, which is 1 for a task that keeps up. Gives -EINVAL unless the period is positive.
 */
#define belay_interval_tick(interval) belay_interval_tick_op(BELAY_AWAITING, interval)
/** The function behind belay_interval_tick(). */
BELAY_API belay_op belay_interval_tick_op(belay_await *await,
                                          belay_interval *interval) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
