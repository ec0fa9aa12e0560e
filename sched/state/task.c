/*
 * Making and freeing tasks, and the moves between their states.
 */
#include "sched/state/task.h"

#include "sched/state/block.h"
#include "sched/state/worker.h"

#define TO(state) (1U << BELAY__##state)
#define PICKED (TO(RUNNING) | TO(EXCLUDED))
#define CANCELLED (TO(URGENT) | TO(BULK))

bool belay__task_may_move(const struct belay__tcb *task, enum belay__task_state state)
{
    /* A queued task stays in its list when it is stolen. */
    static const unsigned moves[] = {
        [BELAY__NEW] = TO(URGENT) | TO(SPAWNED) | TO(WOKEN),
        [BELAY__URGENT] = PICKED | CANCELLED,
        [BELAY__BULK] = PICKED | TO(BULK),
        [BELAY__RESUMED] = PICKED | CANCELLED | TO(RESUMED),
        [BELAY__SPAWNED] = PICKED | CANCELLED | TO(SPAWNED),
        [BELAY__WOKEN] = PICKED | CANCELLED | TO(WOKEN),
        [BELAY__YIELDED] = PICKED | CANCELLED | TO(YIELDED),
        [BELAY__RUNNING] = TO(PARKED) | TO(SLEEPING) | CANCELLED | TO(RESUMED) | TO(SPAWNED) |
                           TO(WOKEN) | TO(YIELDED),
        [BELAY__PARKED] = CANCELLED | TO(SPAWNED) | TO(WOKEN),
        [BELAY__SLEEPING] = CANCELLED | TO(WOKEN),
        [BELAY__EXCLUDED] = CANCELLED | TO(WOKEN),
        [BELAY__BOOKMARK] = 0,
    };
    const struct belay__worker *home = task->scope->runtime->workers[belay__relaxed(task->home)];

    return moves[task->state] >> state & 1 && belay__lock_is_held(&home->lock);
}

BELAY__INLINE void *task_init(belay__frame *frame, bool unpooled)
{
    struct belay__tcb *task = belay__task_of(frame + 1);

    task->frame = frame;
    memset(&task->scopes, 0, sizeof *task - offsetof(struct belay__tcb, scopes));
    task->state = BELAY__NEW;
    task->unpooled = unpooled;
    return frame + 1;
}

BELAY__NOINLINE static void *task_new(struct belay__pool *pool, const belay_task_type *type)
{
    belay__frame *frame = belay__block_new(pool, type, sizeof(struct belay__tcb));

    return frame ? task_init(frame, !pool) : NULL;
}

BELAY__HOT void *belay_spawn_frame_new(const belay_task_type *type)
{
    struct belay__worker *worker = belay__this_worker;

    if (BELAY__UNLIKELY(!worker))
        return task_new(NULL, type);
    belay__frame *frame = belay__block_at_hand(&worker->pool, type, sizeof(struct belay__tcb));
    return BELAY__LIKELY(frame) ? task_init(frame, false) : task_new(&worker->pool, type);
}

int belay__task_new_copy(const belay_task_type *type, const void *arguments, size_t size,
                         void **self)
{
    if (size > type->size)
        return -EINVAL;
    *self = belay_spawn_frame_new(type);
    if (!*self)
        return -ENOMEM;
    belay__block_fill(*self, arguments, size);
    return 0;
}

void *belay__task_copy(const belay__frame *model)
{
    void *self = task_new(NULL, model->type);

    return self ? memcpy(self, model + 1, model->type->size) : NULL;
}

struct belay__tcb *belay__task_adopt(struct belay__tcb *task, belay_runtime *runtime)
{
    if (task->unpooled || belay__this_worker->runtime == runtime)
        return task;

    void *self = belay__task_copy(task->frame);
    belay__task_free(belay__this_worker, task);
    return self ? belay__task_of(self) : NULL;
}

void belay__task_free(struct belay__worker *worker, struct belay__tcb *task)
{
    belay__block_free(task->unpooled ? NULL : &worker->pool, belay__task_first_frame(task),
                      sizeof *task);
}

struct belay__extension *belay__task_extension(struct belay__tcb *task, belay_runtime *runtime)
{
    if (BELAY__LIKELY(task->extension))
        return task->extension;

    bool unpooled = !belay__worker_in(runtime);
    struct belay__extension *extension =
        unpooled ? belay__heap_alloc(sizeof *extension) : belay__alloc(sizeof *extension);
    if (!extension)
        return NULL;
    extension->task = task;
    extension->runtime = runtime;
    memset(&extension->wake_at, 0, sizeof *extension - offsetof(struct belay__extension, wake_at));
    extension->unpooled = unpooled;
    return task->extension = extension;
}
