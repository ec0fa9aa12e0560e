/**
 * @file
 * Several attempts at one thing: one after another (retry), or overlapping (hedge).
 *
 * An attempt is a task function held as a value. Each starts as a copy of its arguments, as in
 * belay_call_type(), so they may be the task's struct or only its beginning. They are read as each
 * attempt starts, and so belong in the frame or on the heap.
 */
#ifndef BELAY_RETRY_H
#define BELAY_RETRY_H

#include <belay/time.h>

BELAY_EXTERN_C_BEGIN

/** The options of belay_retry(). Zero is the default for each. */
typedef struct belay_retry_options {
    unsigned attempts;        /**< The most, with the first. Default: 4. */
    int64_t first_pause_ns;   /**< After the first failure; then it doubles. Default: 50 ms. */
    int64_t longest_pause_ns; /**< Where it stops doubling. Default: 5 s, or the first if longer. */
    int64_t timeout_ns;       /**< For each attempt, which fails with -ETIMEDOUT. Default: none. */
    /** Whether an error is worth another attempt. Default: all are. */
    bool (*should_retry)(void *context, int error);
    void *context; /**< For `should_retry`. */
} belay_retry_options;

/**
 * Operation: `belay_retry(type, &arguments, ...)` calls a task function until it succeeds, with
 * designated initialisers of belay_retry_options. `arguments` may be NULL.
 *
 *     self->request = (struct fetch){.key = self->key, .reply = &self->reply};
 *     BELAY_AWAIT(belay_retry(BELAY_TASK_TYPE(fetch), &self->request, .attempts = 5));
 *
 * Each pause is cut at random by up to a half, so that clients that failed together do not return
 * together. A checkpoint. Gives the first value or the last error; or -EINVAL for a negative
 * duration or for arguments larger than the task's struct.
 */
#define belay_retry(type, ...)                                              \
    belay_retry_sized_op(BELAY_AWAITING, type, BELAY__FIRST(__VA_ARGS__),   \
                         __extension__ sizeof *(BELAY__FIRST(__VA_ARGS__)), \
                         BELAY__OPTIONS(belay_retry_options, BELAY__OTHERS(__VA_ARGS__)))
/** The function behind belay_retry(). */
BELAY_API belay_op belay_retry_sized_op(belay_await *await, const belay_task_type *type,
                                        const void *arguments, size_t size,
                                        BELAY_COPIED const belay_retry_options *options,
                                        size_t options_size) BELAY_MUST_USE;
/** The same, with this header's size of the options. */
BELAY_MUST_USE static inline belay_op
belay_retry_op(belay_await *await, const belay_task_type *type, const void *arguments, size_t size,
               BELAY_COPIED const belay_retry_options *options)
{
    return belay_retry_sized_op(await, type, arguments, size, options, sizeof *options);
}

/** The options of belay_hedge(). Zero is the default for each. */
typedef struct belay_hedge_options {
    int64_t delay_ns; /**< From the start of one attempt to that of the next. Default: none. */
    int *winner;      /**< Receives the index of the attempt that won, or -1. */
    /**
     * Frees the result of an attempt that succeeded but whose value the hedge will not give. Calls
     * may come on several workers at once, and all have returned when the await ends.
     */
    void (*dispose)(void *context, int index, int value);
    void *context; /**< For `dispose`. */
    bool quiet;    /**< The errors that the hedge does not give are kept from the error hook. */
} belay_hedge_options;

/**
 * Operation: `belay_hedge(type, array, count, ...)` starts up to `count` attempts, each with its
 * own element of `array`, until one succeeds. The rest are designated initialisers of
 * belay_hedge_options.
 *
 *     for (int i = 0; i < 2; i++)
 *         self->tries[i] = (struct fetch){.backend = i, .reply = &self->replies[i]};
 *     BELAY_AWAIT(belay_hedge(BELAY_TASK_TYPE(fetch), self->tries, 2, .delay_ns = BELAY_MS(5),
 *                             .winner = &self->winner, .dispose = free_reply, .context = self));
 *
 * The next attempt starts after the delay, or as soon as one fails. The first value wins: the other
 * attempts are cancelled and waited for, and a later cancel or timeout does not take the win away.
 * A checkpoint. Gives the winner's value; else cancellation, if the caller is cancelled; else the
 * first error. Gives -EINVAL if `count` is not positive, the delay is negative or an element is
 * larger than the task's struct.
 */
#define belay_hedge(type, array, ...)                                                \
    belay_hedge_sized_op(BELAY_AWAITING, type, array, __extension__ sizeof *(array), \
                         BELAY__FIRST(__VA_ARGS__),                                  \
                         BELAY__OPTIONS(belay_hedge_options, BELAY__OTHERS(__VA_ARGS__)))
/** The function behind belay_hedge(). `size` is that of one element. */
BELAY_API belay_op belay_hedge_sized_op(belay_await *await, const belay_task_type *type,
                                        const void *array, size_t size, int count,
                                        BELAY_COPIED const belay_hedge_options *options,
                                        size_t options_size) BELAY_MUST_USE;
/** The same, with this header's size of the options. */
BELAY_MUST_USE static inline belay_op
belay_hedge_op(belay_await *await, const belay_task_type *type, const void *array, size_t size,
               int count, BELAY_COPIED const belay_hedge_options *options)
{
    return belay_hedge_sized_op(await, type, array, size, count, options, sizeof *options);
}

BELAY_EXTERN_C_END

#endif
