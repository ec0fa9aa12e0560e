/**
 * @file
 * The spawn with options. belay_spawn_on(), belay_submit() and the like are short forms of it.
 */
#ifndef BELAY_SPAWN_H
#define BELAY_SPAWN_H

#include <belay/task.h>

BELAY_EXTERN_C_BEGIN

/** Where a task starts, which one of the first three members says, and how. */
typedef struct belay_spawn_options {
    struct belay_group *group;     /**< As a child of this. See belay_spawn(). */
    struct belay_scope *scope;     /**< For this to cancel. See belay_scope_spawn(). */
    struct belay_runtime *runtime; /**< For only shutdown to cancel. See belay_runtime_spawn(). */
    struct belay_task **handle;    /**< Receives a handle on success. See belay_spawn_task(). */
    bool pinned;                   /**< It runs only on `worker`. */
    unsigned worker;               /**< Of the runtime that it joins, from 0. Needs `pinned`. */
} belay_spawn_options;

/**
 * `belay_spawn_with((.group = &self->group, .handle = &self->task), task, ...)` starts a task, with
 * designated initialisers of belay_spawn_options and then of its frame.
 *
 * Returns what the short form for that place does; -ESHUTDOWN with no place; or -EINVAL for two
 * places, or a worker that does not exist or lacks `pinned`.
 */
#define belay_spawn_with(options, ...)                              \
    BELAY__MUST_USE(belay_spawn_frame(BELAY__NEW_TASK(__VA_ARGS__), \
                                      BELAY__OPTIONS(belay_spawn_options, BELAY__SPREAD options)))
/** The function behind belay_spawn_with(). It consumes `frame`, and returns -ENOMEM for NULL. */
BELAY_API int belay_spawn_frame(void *frame, const belay_spawn_options *options,
                                size_t options_size) BELAY_MUST_USE;

/** Operation: as belay_spawn_with(), but it waits for a place as belay_spawn_wait() does. */
#define belay_spawn_wait_with(options, ...)                            \
    belay_spawn_frame_op(BELAY_AWAITING, BELAY__NEW_TASK(__VA_ARGS__), \
                         BELAY__OPTIONS(belay_spawn_options, BELAY__SPREAD options))
/** The function behind belay_spawn_wait_with(). It consumes `frame`. */
BELAY_API belay_op belay_spawn_frame_op(belay_await *await, void *frame,
                                        BELAY_COPIED const belay_spawn_options *options,
                                        size_t options_size) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
