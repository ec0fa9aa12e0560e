/**
 * @file
 * What the macros of <belay/task.h> are made of, for bindings. docs/embedding.md puts it together.
 */
#ifndef BELAY_BINDING_H
#define BELAY_BINDING_H

#include <belay/base.h>

BELAY_EXTERN_C_BEGIN

/** The largest frame, in bytes. */
#define BELAY_MAX_FRAME_BYTES 65536

/** The most BELAY_DEFER statements in one task function. */
#define BELAY_MAX_DEFERS 60

/** The length of a belay_site's `defers`. */
#define BELAY_DEFER_SLOTS 63

/** What a step function, or a wait's `resume` function, returns to keep its task parked. */
#define BELAY_STILL_WAITING (BELAY_CANCELLED - 1)

/** An operation that has started. Only an await may consume one. */
typedef struct belay_op {
    int belay__status; /**< Private. */
} belay_op;

/** The await in progress, as an operation sees it. See <belay/wait.h>. */
typedef struct belay_await {
    /** Private. Turns and awaits left until the worker looks at the clock. Its worker only. */
    int belay__budget;
    /** Private. The budget has run out at this count. Atomic: any thread may raise it. */
    int belay__floor;
} belay_await;

/** What a step function returns. A struct, so that a bare `return` in a task does not compile. */
typedef struct belay_step {
    int status; /**< That of the frame, or BELAY_STILL_WAITING. */
} belay_step;

/** A task function as a value. BELAY_TASK_TYPE() gives one. It must outlast its runtime. */
typedef struct belay_task_type {
    /** Starts the frame if `resume` is NULL; else continues it there, with its await's status. */
    belay_step (*step)(belay_await *await, void *self, int status, void *resume);
    const char *name;   /**< As written in BELAY_TASK. */
    uint32_t size;      /**< Of its struct. */
    uint32_t alignment; /**< A power of two, at least that of its struct. */
} belay_task_type;

/** An await or a defer. It lasts as its type does, within 2 GB of that or of its step function. */
typedef struct belay_site {
    void *resume;                     /**< For the step function. Not NULL. */
    const char *text;                 /**< For diagnostics. */
    const char *file;                 /**< For diagnostics. */
    const char *function;             /**< For diagnostics. */
    const struct belay_site **defers; /**< One zeroed array for all the sites of a type. */
    int line;                         /**< For diagnostics. */
} belay_site;

/** Moves the running frame to `site`. Call it before each await's operation starts. */
BELAY_API void belay_frame_at(belay_await *await, const belay_site *site);

/** Consumes an operation. Returns its status; or BELAY_STILL_WAITING, for the step to return. */
BELAY_API int belay_await_settle(belay_await *await, belay_op op) BELAY_MUST_USE;

/** BELAY_DEFER: steps to `site` as the frame ends. Its `index` is under BELAY_MAX_DEFERS. */
BELAY_API void belay_frame_defer(belay_await *await, const belay_site *site, unsigned index);

/** BELAY_FINALLY: ends the body with `status`. Gives 0, or else a status for the step to return. */
BELAY_API belay_op belay_finally_op(belay_await *await, int status) BELAY_MUST_USE;

/** An uninitialised frame to fill and pass to belay_call_frame_op(), or NULL. */
BELAY_API void *belay_call_frame_new(belay_await *await, const belay_task_type *type)
    __attribute__((malloc));

/** The function behind belay_call(). It consumes `frame`, and gives -ENOMEM for NULL. */
BELAY_API belay_op belay_call_frame_op(belay_await *await, void *frame) BELAY_MUST_USE;

/** An uninitialised frame for this thread to fill and at once spawn, run or simulate; or NULL. */
BELAY_API void *belay_spawn_frame_new(const belay_task_type *type) __attribute__((malloc));

/** Stops the program, naming `file` and `line`, if a filled frame points into the C stack. */
BELAY_API void belay_frame_check_arguments(const void *self, const char *file, int line);

/** Tells the error hook that `number` was given as a status, and is none. */
BELAY_API void belay_report_bad_status(long long number) __attribute__((cold));

BELAY_EXTERN_C_END

#endif
