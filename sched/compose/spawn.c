/*
 * The public spawn with options: it adds the observer that a handle or a scope needs.
 */
#include "sched/base/heap.h"
#include "sched/compose/task_handle.h"
#include "sched/state/options.h"

static void forget(struct belay__observer *observer, int status)
{
    (void)status;
    belay_scope_release(observer->scope);
    belay__heap_free(observer);
}

static void forget_if_refused(struct belay__observer *observer, int status)
{
    if (status)
        forget(observer, status);
}

static int attach_scope(struct belay__spawn *spawn, belay_scope *scope)
{
    spawn->observer = belay__heap_alloc(sizeof *spawn->observer);
    if (!spawn->observer)
        return -ENOMEM;
    spawn->observer->scope = belay_scope_retain(scope);
    spawn->observer->takes_errors = false;
    spawn->observer->ended = forget;
    spawn->done = forget_if_refused;
    return 0;
}

static int spawn_with(belay_await *await, void *frame, const belay_spawn_options *options,
                      size_t options_size)
{
    if (!frame)
        return -ENOMEM;

    struct belay__spawn spawn = {.task = belay__task_of(frame)};
    belay_spawn_options resized;
    int error = BELAY__OPTIONS_RESIZE(&resized, options, options_size);
    if (await && options->handle)
        belay_await_check_pointer(await, options->handle);
    if (!error && options->handle)
        error = belay__task_handle_attach(&spawn, options);
    else if (!error && options->scope)
        error = attach_scope(&spawn, options->scope);
    return error ? belay__spawn_conclude(&spawn, error) : belay__spawn(await, &spawn, options);
}

BELAY__HOT int belay_spawn_frame(void *frame, const belay_spawn_options *options,
                                 size_t options_size)
{
    return spawn_with(NULL, frame, options, options_size);
}

BELAY__HOT belay_op belay_spawn_frame_op(belay_await *await, void *frame,
                                         const belay_spawn_options *options, size_t options_size)
{
    return belay__op(spawn_with(await, frame, options, options_size));
}
