/**
 * @file
 * Scopes: the tree through which cancellation travels.
 *
 * A scope attaches to one await (belay_timeout(), belay_shield(), belay_within()), to a group, or
 * to a handle. Once cancelled it stays so, and so does every unshielded scope below it.
 */
#ifndef BELAY_SCOPE_H
#define BELAY_SCOPE_H

#include <belay/spawn.h>
#include <belay/time.h>
#include <belay/wait.h>

BELAY_EXTERN_C_BEGIN

/** A counted handle to a scope. */
typedef struct belay_scope belay_scope;

/** What cancelled a scope. The first cause sticks. */
typedef enum belay_cause {
    BELAY_NOT_CANCELLED,  /**< Nothing has. */
    BELAY_BY_CALLER,      /**< A cancel call. */
    BELAY_BY_DEADLINE,    /**< A deadline passed. */
    BELAY_BY_FAILURE,     /**< A sibling or the group's owner failed; the code is its error. */
    BELAY_BY_WINNER,      /**< A sibling won the race. */
    BELAY_BY_PARENT_EXIT, /**< The group's owner, or the handle's parent scope, ended. */
    BELAY_BY_SHUTDOWN,    /**< The runtime is stopping. */
    BELAY_BY_HANGUP,      /**< A belay_while_connected() ended; the code is what that gives. */
} belay_cause;

/** Why a scope was cancelled. */
typedef struct belay_reason {
    belay_cause cause; /**< What did it. */
    int code;          /**< The caller's own code, or the error of a failure. */
} belay_reason;

/** How many dropped tasks a belay_dropped names. The error hook hears of all. */
#define BELAY_DROPPED_NAMED 16

/** The tasks that outlasted a grace period. Start with zero; read it once they have all ended. */
typedef struct belay_dropped {
    size_t count; /**< All of them, which may be more than `tasks` holds. */
    /** Where the first few were. The strings are constant. */
    struct {
        const char *name;  /**< The innermost task function. */
        const char *await; /**< The text of its await. */
        const char *file;  /**< Of that await. */
        int line;          /**< Of that await. */
    } tasks[BELAY_DROPPED_NAMED];
} belay_dropped;

/** The options of belay_scope_cancel_with() and belay_group_cancel_with(). */
typedef struct belay_cancel_options {
    int code; /**< For belay_cancel_reason(). */
    /** If positive, the work has this long to finish by itself before the cancel. It is drained. */
    int64_t delay_ns;
    /**
     * If positive, whatever is still inside this long after the cancel is dropped, through shields:
     * waits are undone, finally sections are skipped, defers run and locks are poisoned. Of several
     * grace periods, the first to run out counts.
     */
    int64_t grace_ns;
    /**
     * Receives what was dropped. It must outlast the scope's work. Tasks that only a handle made
     * inside the scope ties to it may outlive that work, so only the error hook hears of them.
     */
    belay_dropped *dropped;
} belay_cancel_options;

/** Opens the scope of a belay_timeout(). Returns false, having opened none, if memory has run out.
 */
BELAY_API bool belay_timeout_enter(belay_await *await, int64_t ns);
/** The same for belay_timeout_at(). */
BELAY_API bool belay_timeout_at_enter(belay_await *await, int64_t deadline_ns);
/** The same for belay_shield(). */
BELAY_API bool belay_shield_enter(belay_await *await);
/** The same for belay_within(). */
BELAY_API bool belay_within_enter(belay_await *await, belay_scope *scope);
/** Wraps `op`, which began after such a call, so that the scope closes when it ends. */
BELAY_API belay_op belay_leave_op(belay_await *await, belay_op op) BELAY_MUST_USE;

/** @cond */
#define BELAY__WRAP(entered, op) \
    ((entered) ? belay_leave_op(BELAY_AWAITING, op) : belay_ready(-ENOMEM))
/** @endcond */

/**
 * Operation: runs `op` in a child scope that is cancelled after `ns`.
 *
 * Gives -ETIMEDOUT if that stopped it, and otherwise what `op` gives.
 */
#define belay_timeout(ns, op) BELAY__WRAP(belay_timeout_enter(BELAY_AWAITING, ns), op)

/** Operation: as belay_timeout(), until belay_now() reaches `deadline_ns`. */
#define belay_timeout_at(deadline_ns, op) \
    BELAY__WRAP(belay_timeout_at_enter(BELAY_AWAITING, deadline_ns), op)

/** Operation: runs `op` hidden from the scopes outside. Only a drop reaches it. */
#define belay_shield(op) BELAY__WRAP(belay_shield_enter(BELAY_AWAITING), op)

/**
 * Operation: runs `op` so that `scope`, as well as the caller's scope, cancels it.
 *
 * If only `scope` stopped it, gives -ECANCELED, or -ETIMEDOUT where a deadline was the cause. It
 * holds its own reference to `scope` meanwhile.
 */
#define belay_within(scope, op) BELAY__WRAP(belay_within_enter(BELAY_AWAITING, scope), op)

/**
 * Makes a child of the running task's scope; outside a task, a detached scope.
 *
 * Once its parent has ended it reads as cancelled. NULL if memory has run out.
 */
BELAY_API belay_scope *belay_scope_new(void) BELAY_MUST_USE;

/** Makes a scope with no parent, or NULL if memory has run out. Callable from any thread. */
BELAY_API belay_scope *belay_scope_detached(void) BELAY_MUST_USE;

/** Adds a reference and returns `scope`. Callable from any thread. */
BELAY_API belay_scope *belay_scope_retain(belay_scope *scope);

/** Gives up a reference, which cancels nothing. NULL is allowed. Callable from any thread. */
BELAY_API void belay_scope_release(belay_scope *scope);

/**
 * `belay_scope_spawn(scope, task, ...)` starts a task that may outlive the caller.
 *
 * `scope` and shutdown cancel it, and its error goes to the error hook. Callable from any thread.
 * It runs on the runtime in which `scope` was made, or else first used by a task.
 *
 * Gives 0; or, with nothing run, -ENOMEM, or -ESHUTDOWN if there is no such runtime or it is
 * stopping.
 */
#define belay_scope_spawn(in, ...) belay_spawn_with((.scope = (in)), __VA_ARGS__)

/**
 * Cancels a scope. On return, every unshielded scope below it reads as cancelled too.
 *
 * It does not wait for the tasks, which see it at their next checkpoints. Cancelling again changes
 * nothing. Callable from any thread, even after the runtime has gone, but not from a signal
 * handler.
 */
BELAY_API void belay_scope_cancel(belay_scope *scope);

/** As belay_scope_cancel(), with designated initialisers of belay_cancel_options. */
#define belay_scope_cancel_with(scope, ...) \
    belay_scope_cancel_with_sized(scope, BELAY__OPTIONS(belay_cancel_options, __VA_ARGS__))
/** The function behind it. Returns 0; or -ENOTSUP, having cancelled without an unknown option. */
BELAY_API int belay_scope_cancel_with_sized(belay_scope *scope, const belay_cancel_options *options,
                                            size_t options_size);

/**
 * Sets or moves the time at which the scope cancels itself. BELAY_FOREVER removes it.
 *
 * A time that has passed cancels it now. Callable from any thread. The timer runs on the first
 * runtime to use the scope; if that stops, on the next whose task enters the scope.
 */
BELAY_API void belay_scope_set_deadline(belay_scope *scope, int64_t deadline_ns);

/** Why the scope was cancelled; the cause is zero if it was not. Callable from any thread. */
BELAY_API belay_reason belay_scope_reason(belay_scope *scope);

/** Whether the scope is cancelled. Callable from any thread. */
static inline bool belay_scope_is_cancelled(belay_scope *scope)
{
    return belay_scope_reason(scope).cause != BELAY_NOT_CANCELLED;
}

/** Whether a belay_within() of this scope has turned a cancellation into an error. */
BELAY_API bool belay_scope_has_interrupted(const belay_scope *scope);

/** Why the running task's scope was cancelled; the cause is zero if it was not. */
BELAY_API belay_reason belay_cancel_reason(void);

/**
 * The earliest deadline that can cancel the running task, to pass on to another service.
 *
 * BELAY_FOREVER if there is none, and 0 (long past) if the task is already cancelled.
 */
BELAY_API int64_t belay_deadline(void);

/** Names a cause in a word or two. The text is constant. */
BELAY_API const char *belay_cause_name(belay_cause cause);

BELAY_EXTERN_C_END

#endif
