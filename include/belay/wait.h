/**
 * @file
 * Writing a cancellable operation: park, wake and undo. belay's own waits are written this way.
 *
 * An operation is a function that takes the `belay_await *`, behind a macro that passes
 * BELAY_AWAITING. The function
 *
 * 1. returns `belay_ready(BELAY_CANCELLED)` if belay_await_cancelled(), before it has any effect;
 * 2. returns `belay_ready(status)` if it can finish at once;
 * 3. otherwise calls belay_wait_begin(), publishes the wait under its object's lock, and returns
 *    belay_park().
 *
 * Whoever satisfies the wait calls belay_wake() under that same lock. After a wake or a cancel the
 * runtime calls the wait's `resume` function, which takes the lock and decides. Since it is the
 * only place that decides, a cancel that races with a wake needs no further care.
 */
#ifndef BELAY_WAIT_H
#define BELAY_WAIT_H

#include <belay/list.h>
#include <belay/task.h>

BELAY_EXTERN_C_BEGIN

/** The room in a belay_wait for the operation's own state. */
#define BELAY_WAIT_DATA_BYTES 80

typedef struct belay_wait belay_wait;

/** A kind of wait. */
typedef struct belay_wait_type {
    const char *name; /**< For diagnostics. */
    /**
     * Decides the await, on the task's worker and as that task, with no lock held.
     *
     * Called after each wake, after a cancel, and now and then for no reason. A timeout that
     * directly wraps the wait calls it once more without `cancelled`, so a ready result wins. If
     * `cancelled`, it undoes the wait (passing on whatever was granted to it) and returns
     * BELAY_CANCELLED; what cannot be undone returns its result instead. It returns
     * BELAY_STILL_WAITING, even if cancelled, while something else still uses the frame's memory
     * and will wake it later. Once it returns anything else, nobody may touch the wait.
     */
    int (*resume)(belay_wait *wait, bool cancelled);
} belay_wait_type;

/** One task's wait. The runtime owns the memory; the operation guards it with its own lock. */
struct belay_wait {
    belay_link link;             /**< For the operation's line of waiters. */
    const belay_wait_type *type; /**< As given to belay_wait_begin(). */
    void *object;                /**< As given to belay_wait_begin(). */
    /** For the operation's own state, not initialised. See BELAY_WAIT_DATA(). */
    uint64_t data[BELAY_WAIT_DATA_BYTES / sizeof(uint64_t)];
};

/** The wait's own state, as a pointer to `type`. A type that is too large does not compile. */
#define BELAY_WAIT_DATA(wait, type)                                      \
    ((void)sizeof(char[sizeof(type) <= BELAY_WAIT_DATA_BYTES ? 1 : -1]), \
     (type *)(void *)(wait)->data)

/** An operation that has finished with `status`; with a reported -ERANGE if that is no status. */
BELAY_MUST_USE static inline belay_op belay_ready(int status)
{
    return belay__op(belay__signed_status(status));
}

/** @cond */
#ifndef __cplusplus
/* It sees the number before that is cut down to an int. */
#define belay_ready(status) belay_ready(BELAY__STATUS(status))
#endif
/** @endcond */

/** An operation that waits, after belay_wait_begin(). A wake may come even before this. */
BELAY_MUST_USE static inline belay_op belay_park(void)
{
    return belay__op(BELAY__PENDING);
}

/** The checkpoint on entering a wait: whether it must report BELAY_CANCELLED. */
BELAY_API bool belay_await_cancelled(belay_await *await);

/** Stops the program, naming the await, if `pointer` is on the worker's C stack. */
BELAY_API void belay_await_check_pointer(belay_await *await, const void *pointer);

/**
 * The task's wait, made ready for a new use; or NULL if memory has run out.
 *
 * It commits to nothing: the operation may still return belay_ready().
 */
BELAY_API belay_wait *belay_wait_begin(belay_await *await, const belay_wait_type *type,
                                       void *object);

/**
 * Has the wait's `resume` function called soon. Callable from any thread, any number of times.
 *
 * The caller holds the lock that `resume` takes, which keeps the wait from ending meanwhile.
 */
BELAY_API void belay_wake(belay_wait *wait);

/**
 * Has `resume` called once `deadline_ns` has passed, if the wait lasts that long.
 *
 * Only the operation itself may call it, before it parks or from `resume`. The last call counts.
 */
BELAY_API void belay_wake_at(belay_wait *wait, int64_t deadline_ns);

typedef struct belay_hold belay_hold;

/** A kind of thing that a task can hold, such as a lock. */
typedef struct belay_hold_type {
    const char *name; /**< For diagnostics. */
    /** Gives back what a task ended with, or was dropped with. The hold has already ended. */
    void (*abandon)(belay_hold *hold);
} belay_hold_type;

/** Something that a task must give back. Only that task touches it while it is held. */
struct belay_hold {
    belay_link belay__link;      /**< Private. */
    belay_hold *belay__sides[2]; /**< Private. */
    uint64_t belay__serial;      /**< Private. */
    void *belay__scope;          /**< Private. */
    const belay_hold_type *type; /**< As given to belay_hold_begin(). */
    void *object;                /**< As given to belay_hold_begin(). */
};

/**
 * Records that the running task holds `object`.
 *
 * If the task ends, the frames that took it are dropped, or the frame that contains `object` ends,
 * the runtime abandons the hold. Gives 0 or -ENOMEM, and always 0 once belay_wait_begin() has
 * succeeded in this task.
 */
BELAY_API int belay_hold_begin(belay_hold *hold, const belay_hold_type *type, void *object);

/** Ends a hold of the running task. */
BELAY_API void belay_hold_end(belay_hold *hold);

/**
 * The running task's newest hold of this type on `object`, or NULL.
 *
 * Types with the same `abandon` count as one.
 */
BELAY_API belay_hold *belay_hold_find(const belay_hold_type *type, const void *object);

BELAY_EXTERN_C_END

#endif
