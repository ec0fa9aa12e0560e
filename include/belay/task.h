/**
 * @file
 * Writing task functions.
 *
 * A task function is a struct, which holds its arguments and lasting locals, and a BELAY_TASK of
 * the same name. One call of it is a frame; `self` points to it, and it never moves. A task is a
 * spawned chain of frames.
 *
 *     struct nap { int64_t ns; };
 *
 *     BELAY_TASK(nap)
 *     {
 *         BELAY_BEGIN;
 *         BELAY_DEFER(puts("done"));
 *         BELAY_AWAIT(belay_sleep(self->ns));
 *         BELAY_END;
 *     }
 *
 * A frame ends with a value (>= 0), an error (a negative errno value) or BELAY_CANCELLED. However
 * it ends, its open groups are cancelled (unless it has a value) and joined, its finally section
 * runs, and then its defers run, last first.
 *
 * C locals, `errno`, thread-locals and pthread locks do not survive an await.
 */
#ifndef BELAY_TASK_H
#define BELAY_TASK_H

#include <belay/frame.h>

BELAY_EXTERN_C_BEGIN

/* clang-format off */
/** Declares a task function that another file defines. */
#define BELAY_DECLARE(name) extern const belay_task_type belay_task__##name

/** Declares a BELAY_STATIC_TASK ahead of its definition. */
#define BELAY_DECLARE_STATIC(name) static const belay_task_type belay_task__##name

/** Defines the task function for `struct name`. A block follows, from BELAY_BEGIN to BELAY_END. */
#define BELAY_TASK(name) BELAY_DECLARE(name); BELAY__DEFINE(, name)

/** As BELAY_TASK, for this file only. */
#define BELAY_STATIC_TASK(name) BELAY__DEFINE(static, name)

/** A task function as a `const belay_task_type *`, for tables and stored callbacks. */
#define BELAY_TASK_TYPE(name) (&belay_task__##name)

/** The first statement of a task function. */
#define BELAY_BEGIN                                                                       \
    __label__ belay__start;                                                               \
    BELAY__POP                                                                            \
    BELAY__ENTER(BELAY__BETWEEN_SECTIONS);                                                \
    enum { belay__counter_base = __COUNTER__ + 1 };                                       \
    static const belay_site *belay__defers[BELAY_DEFER_SLOTS] __attribute__((unused));   \
    void *const belay__self __attribute__((unused)) = self; /* `self` can be hidden. */   \
    (void)__extension__ &&belay__start;                                                   \
    if (belay__resume)                                                                    \
        __extension__({ goto *belay__resume; });                                          \
    belay__start:                                                                         \
    BELAY__SECTION_BEGIN

/**
 * Starts the optional section that runs however the body ended, unless the frame is dropped.
 *
 * It may await, but its awaits are cancelled like any other unless belay_shield() hides them. It
 * can change the frame's outcome only to an error. If a drop cuts it, the frame loses its value.
 */
#define BELAY_FINALLY                                                                   \
    BELAY__SECTION_END                                                                  \
    belay__one_finally_per_task: __attribute__((unused));                               \
    { BELAY__REQUIRE(BELAY__BETWEEN_SECTIONS, "BELAY_FINALLY is inside a block"); }     \
    BELAY__SUSPEND("BELAY_FINALLY", belay_finally_op(belay__core, belay__status))   \
    if (belay__status < 0)                                                              \
        return (belay_step){belay__status};                                            \
    BELAY__SECTION_BEGIN

/** The last statement of a task function. Reaching it gives the value 0. */
#define BELAY_END                                                               \
    BELAY__SECTION_END                                                          \
    { BELAY__REQUIRE(BELAY__BETWEEN_SECTIONS, "BELAY_END is inside a block"); } \
    BELAY__POP                                                                  \
    return (belay_step){belay__status}

/** Waits for an operation. An error or a cancellation unwinds the frame. */
#define BELAY_AWAIT(op)                       \
    do {                                      \
        BELAY__SUSPEND(#op, op)               \
        BELAY__UNWIND_IF(belay__status < 0);  \
    } while (0)

/** As BELAY_AWAIT, and stores the value in `n`. One that does not fit is a reported -ERANGE. */
#define BELAY_AWAIT_INTO(n, op)               \
    do {                                      \
        BELAY__SUSPEND(#op, op)               \
        BELAY__UNWIND_IF(belay__status < 0);  \
        BELAY__STORE_VALUE(n);                \
    } while (0)

/** Waits for an operation and stores its value or error in `rc`. A cancellation unwinds. */
#define BELAY_CATCH(rc, op)                                  \
    do {                                                     \
        BELAY__SUSPEND(#op, op)                              \
        BELAY__UNWIND_IF(belay__status == BELAY_CANCELLED);  \
        BELAY__STORE_STATUS(rc)                              \
    } while (0)

/** Waits for an operation and stores any status in `rc`. Only a drop unwinds. */
#define BELAY_OBSERVE(rc, op)                                                       \
    do {                                                                            \
        BELAY__SUSPEND(#op, op)                                                     \
        BELAY__UNWIND_IF(belay__status == BELAY_CANCELLED && belay_is_dropping());  \
        BELAY__STORE_STATUS(rc)                                                     \
    } while (0)

/** Leaves the frame with a value, an error or BELAY_CANCELLED; else with a reported -ERANGE. */
#define BELAY_RETURN(status)                   \
    do {                                       \
        BELAY__NOT_IN_DEFER;                   \
        belay__status = BELAY__STATUS(status); \
        goto belay__unwind;                    \
    } while (0)

/** Unwinds if a plain function, such as belay_spawn(), gave a negative status, or no status. */
#define BELAY_CHECK(status)                    \
    do {                                       \
        BELAY__NOT_IN_DEFER;                   \
        belay__status = BELAY__STATUS(status); \
        BELAY__UNWIND_IF(belay__status < 0);   \
    } while (0)

/** Unwinds if the scope is cancelled. It never suspends, so C locals survive it. */
#define BELAY_CHECKPOINT                                      \
    do {                                                      \
        BELAY__MARK_SITE(belay__start, "BELAY_CHECKPOINT");   \
        BELAY_CHECK(belay_checkpoint());                      \
    } while (0)

/**
 * Registers a statement to run when the frame ends, however it ends.
 *
 * The statement sees `self` but no C local, and cannot await. If it fails, it says so with
 * belay_report_error(). Reaching one defer twice in a frame stops the program: put the body of such
 * a loop in a task function of its own.
 */
#define BELAY_DEFER(...)                                                                      \
    do {                                                                                      \
        BELAY__BLOCK_WITH(belay__deferred)                                                    \
            enum { belay__index = __COUNTER__ - belay__counter_base };                        \
            _Static_assert(belay__index < BELAY_MAX_DEFERS, "too many defers in one task");   \
            BELAY__NOT_IN_DEFER;                                                              \
            BELAY__MARK_SITE(belay__deferred, #__VA_ARGS__);                                  \
            belay__defer(belay__frame_of(belay__self), &belay__here,                          \
                         BELAY__FIRST_DEFER + belay__index);                                  \
            break;                                                                            \
        belay__deferred:                                                                      \
            do {                                                                              \
                BELAY__ENTER(BELAY__IN_DEFER);                                                \
                __VA_ARGS__;                                                                  \
            } while (0);                                                                      \
            return (belay_step){0};                                                          \
        }                                                                                     \
    } while (0)
/* clang-format on */

/** The `belay_await *` that an operation's macro passes on. It exists only inside an await. */
#define BELAY_AWAITING belay__only_inside_an_await

/**
 * Operation: `belay_call(task, ...)` runs a task function at once, in the caller's turn and scope.
 *
 * The optional arguments are designated initialisers; other members start as zero. The call is no
 * checkpoint: the frame always runs up to its own first one, so it can register what it was handed.
 * Gives the frame's status, or -ENOMEM if nothing ran.
 */
#define belay_call(...) belay_call_op(BELAY_AWAITING, __VA_ARGS__)

/** `belay_call_op(await, task, ...)`: belay_call() as the last step of an operation's function. */
#define belay_call_op(await, ...) belay_call_frame_op(await, BELAY__NEW_FRAME(await, __VA_ARGS__))

/**
 * Operation: as belay_call(), for a task function held as a value.
 *
 * The frame starts with a copy of `size` bytes from `arguments`, so the task functions of one table
 * begin their structs alike. Gives -EINVAL if `size` exceeds the struct.
 */
#define belay_call_type(type, arguments, size) \
    belay_call_type_op(BELAY_AWAITING, type, arguments, size)
/** The function behind belay_call_type(). */
BELAY_API belay_op belay_call_type_op(belay_await *await, const belay_task_type *type,
                                      BELAY_COPIED const void *arguments,
                                      size_t size) BELAY_MUST_USE;

/** Operation: lets the worker's other tasks run first. A checkpoint. Gives 0. */
#define belay_yield() belay_yield_op(BELAY_AWAITING)
/** The function behind belay_yield(). */
BELAY_API belay_op belay_yield_op(belay_await *await) BELAY_MUST_USE;

/** The status that the running frame is ending with. For finally sections and defers. */
BELAY_API int belay_outcome(void);

/**
 * Whether the running task's scope is cancelled. False outside a task.
 *
 * It notices deadlines too, so a loop that only polls is reached by them.
 */
BELAY_API bool belay_is_cancelled(void);

/** A checkpoint for plain functions: BELAY_CANCELLED, for the caller to pass up, or else 0. */
BELAY_API int belay_checkpoint(void) BELAY_MUST_USE;

/** Whether a grace period has run out on the running frame, so that only its defers will run. */
BELAY_API bool belay_is_dropping(void);

BELAY_EXTERN_C_END

#endif
