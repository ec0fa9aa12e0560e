/**
 * @file
 * Time. Durations and deadlines are nanoseconds in an `int64_t`, and their arithmetic saturates.
 */
#ifndef BELAY_TIME_H
#define BELAY_TIME_H

#include <belay/task.h>

BELAY_EXTERN_C_BEGIN

/** The duration or deadline that never passes. */
#define BELAY_FOREVER INT64_MAX

/** @cond */
#define BELAY__ROUND(ns)                                          \
    ((ns) >= 0x1p63   ? INT64_MAX                                 \
     : (ns) > -0x1p63 ? (int64_t)((ns) + ((ns) < 0 ? -0.5 : 0.5)) \
                      : INT64_MIN)

static inline int64_t belay__round(double ns)
{
    return BELAY__ROUND(ns);
}

/* A constant where `n` is one; otherwise `n` is evaluated once. */
#define BELAY__SCALE(n, unit)                                     \
    (__builtin_constant_p(n) ? BELAY__ROUND((double)(n) * (unit)) \
                             : belay__round((double)(n) * (unit)))
/** @endcond */

#define BELAY_US(n) BELAY__SCALE(n, 1e3)  /**< `n` microseconds; `n` may have a fraction. */
#define BELAY_MS(n) BELAY__SCALE(n, 1e6)  /**< `n` milliseconds; `n` may have a fraction. */
#define BELAY_SEC(n) BELAY__SCALE(n, 1e9) /**< `n` seconds; `n` may have a fraction. */

/** The monotonic clock, read afresh. Callable from any thread. */
BELAY_API int64_t belay_now(void);

/** The sum of two times, held within the range of `int64_t`. */
static inline int64_t belay_time_add(int64_t a_ns, int64_t b_ns)
{
    int64_t sum_ns;

    if (__builtin_add_overflow(a_ns, b_ns, &sum_ns))
        return b_ns > 0 ? INT64_MAX : INT64_MIN;
    return sum_ns;
}

/** Operation: waits at least `ns`. With no time to wait, it yields. A checkpoint. Gives 0. */
#define belay_sleep(ns) belay_sleep_op(BELAY_AWAITING, ns)
/** The function behind belay_sleep(). */
BELAY_API belay_op belay_sleep_op(belay_await *await, int64_t ns) BELAY_MUST_USE;

/** Operation: waits until belay_now() has reached `deadline_ns`. A checkpoint. Gives 0. */
#define belay_sleep_until(deadline_ns) belay_sleep_until_op(BELAY_AWAITING, deadline_ns)
/** The function behind belay_sleep_until(). */
BELAY_API belay_op belay_sleep_until_op(belay_await *await, int64_t deadline_ns) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
