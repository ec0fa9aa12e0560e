/**
 * @file
 * Groups: spawning tasks and waiting for them.
 *
 * A group is a zeroed member of a frame, its owner. Only the owner opens it (by its first spawn, or
 * with belay_group_open()) and joins it. While it is open, any task that does not outlive the owner
 * may spawn into it or cancel it, and so may a thread. A frame that ends joins its open groups, so
 * children may use its memory.
 */
#ifndef BELAY_GROUP_H
#define BELAY_GROUP_H

#include <belay/scope.h>

BELAY_EXTERN_C_BEGIN

/** A scope with child tasks. */
typedef struct belay_group {
    uint64_t belay__references;           /**< Private. */
    struct belay__group *belay__open;     /**< Private. */
    struct belay_runtime *belay__runtime; /**< Private. */
    int belay__result;                    /**< Private. */
    int belay__has_options;               /**< Private. */
} belay_group;

/** What the end of a child means for its group. */
typedef enum belay_policy {
    BELAY_FAIL_FAST, /**< The first error cancels the others, and the join gives it. */
    BELAY_SUPERVISE, /**< Errors go to the error hook, and the others carry on. */
    BELAY_RACE,      /**< The first value or error wins, and cancels the others. */
    BELAY_HEDGE,     /**< The first value wins. With no winner, the join gives the first error. */
} belay_policy;

/** The options of belay_group_open(). Zero is the default for each. */
typedef struct belay_group_options {
    belay_policy policy; /**< What the end of a child means. */
    unsigned limit;      /**< The most children at a time. See belay_spawn_wait(). */
    bool cancel_on_exit; /**< The owner's end cancels the children even when it has a value. */
    bool serial;         /**< The children and the owner never run at the same moment. */
    /**
     * In a race or hedge, frees the result of a child that ended with a value that no join will
     * give. `index` counts the group's spawns from 0. Calls may come on several workers at once.
     */
    void (*dispose)(void *context, int index, int value);
    void *context; /**< For `dispose`. */
} belay_group_options;

/**
 * `belay_group_open(group, ...)` opens a group, with designated initialisers of
 * belay_group_options.
 *
 * The group keeps the options through every join, until this is called again and replaces them all.
 *
 * Gives 0; -EPERM to anyone but the owner; -EBUSY if it is open; or -EINVAL or -ENOMEM, which its
 * spawns and its join then give too.
 */
#define belay_group_open(...)                         \
    belay_group_open_sized(BELAY__FIRST(__VA_ARGS__), \
                           BELAY__OPTIONS(belay_group_options, BELAY__OTHERS(__VA_ARGS__)))
/** The function behind belay_group_open(). */
BELAY_API int belay_group_open_sized(belay_group *group, const belay_group_options *options,
                                     size_t options_size);

/**
 * `belay_spawn(group, task, ...)` starts a child, with designated initialisers for its frame.
 *
 * Gives 0, and then the child runs at least up to its first checkpoint, even in a cancelled group.
 * Otherwise nothing ran and the caller keeps what it passed: -ENOMEM; -EPERM if the group is not
 * open and the caller is not its owner; -EAGAIN at the group's limit; or the error that a child of
 * a BELAY_FAIL_FAST group has failed with. Not a checkpoint.
 */
#define belay_spawn(group, ...) \
    BELAY__MUST_USE(belay_spawn_frame_in(group, BELAY__NEW_TASK(__VA_ARGS__)))
/** The function behind belay_spawn(): belay_spawn_frame() with only a group, and faster. */
BELAY_API int belay_spawn_frame_in(belay_group *group, void *frame) BELAY_MUST_USE;

/** As belay_spawn(), for a child that runs only on worker `index`. -EINVAL if there is none. */
#define belay_spawn_on(in, index, ...) \
    belay_spawn_with((.group = (in), .pinned = true, .worker = (unsigned)(index)), __VA_ARGS__)

/** As belay_spawn(), for a task function held as a value. See belay_call_type(). */
BELAY_API int belay_spawn_type(belay_group *group, const belay_task_type *type,
                               const void *arguments, size_t size) BELAY_MUST_USE;

/**
 * Operation: as belay_spawn(), but at the group's limit it waits in line for a place.
 *
 * A checkpoint. If it is cancelled, nothing ran and the caller keeps what it passed.
 */
#define belay_spawn_wait(in, ...) belay_spawn_wait_with((.group = (in)), __VA_ARGS__)

/**
 * Operation: waits for every child, then closes the group, which its owner may use again.
 * Its options stay. Its cancel and its deadline end here, and its spawns count from 0 again.
 *
 * A cancel or timeout around the join cancels the children, and it still waits for them. Gives the
 * winner's status or the first error; else cancellation, if the joiner's scope is cancelled; else
 * 0. Gives -EPERM to anyone but the owner of an open group.
 */
#define belay_join(group) belay_join_op(BELAY_AWAITING, group)
/** The function behind belay_join(). */
BELAY_API belay_op belay_join_op(belay_await *await, belay_group *group) BELAY_MUST_USE;

/** After the join of a race or hedge: which spawn won, counting from 0, or -1 if none did. */
BELAY_API int belay_group_winner(const belay_group *group);

/** Cancels the children of an open group, but not its owner. See belay_scope_cancel(). */
BELAY_API void belay_group_cancel(belay_group *group);

/**
 * As belay_group_cancel(), with designated initialisers of belay_cancel_options.
 *
 * Gives 0, or -ENOMEM if the times could not be set; the group is then cancelled at once.
 */
#define belay_group_cancel_with(group, ...) \
    belay_group_cancel_with_sized(group, BELAY__OPTIONS(belay_cancel_options, __VA_ARGS__))
/** The function behind belay_group_cancel_with(). See belay_scope_cancel_with_sized(). */
BELAY_API int belay_group_cancel_with_sized(belay_group *group, const belay_cancel_options *options,
                                            size_t options_size);

/**
 * Sets or moves the time at which the group cancels itself. BELAY_FOREVER removes it.
 *
 * If that stops a child, the join gives -ETIMEDOUT. The owner's call opens the group. Gives 0,
 * -ENOMEM, or -EPERM as belay_spawn() does.
 */
BELAY_API int belay_group_set_deadline(belay_group *group, int64_t deadline_ns);

BELAY_EXTERN_C_END

#endif
