/*
 * Making and freeing tasks.
 */
#include "sched/state/task.h"

#include <string.h>

#include "sched/base/heap.h"
#include "sched/ready/serial.h"
#include "sched/run/group_options.h"
#include "sched/run/local.h"
#include "sched/state/block.h"
#include "sched/state/worker.h"

static inline void *task_init(belay__frame *frame, bool unpooled)
{
    struct belay__tcb *task = belay__task_of(frame + 1);
    task->frame = frame;
    CK_LIST_INIT(&task->scopes);
    memset(&task->extension, 0, sizeof *task - offsetof(struct belay__tcb, extension));
    task->unpooled = unpooled;
    return frame + 1;
}

BELAY__NOINLINE static void *task_new(struct belay__pool *pool, const belay_task_type *type)
{
    belay__frame *frame = belay__block_new(pool, type, sizeof(struct belay__tcb));

    return frame ? task_init(frame, !pool) : NULL;
}

BELAY__HOT void *belay__task_new(const belay_task_type *type)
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
    *self = belay__task_new(type);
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
    extension->wake_at.worker = NULL;
    memset(&extension->holds, 0, sizeof *extension - offsetof(struct belay__extension, holds));
    extension->unpooled = unpooled;
    return task->extension = extension;
}

void belay__task_free_extension(struct belay__tcb *task)
{
    struct belay__extension *extension = task->extension;

    task->extension = NULL;
    if (extension->wake_at.worker)
        belay__alarm_disarm(&extension->wake_at);
    if (extension->kept_options)
        belay__group_options_forget(extension, task->frame);
    if (extension->locals)
        belay__locals_release(extension->locals);
    if (extension->serial)
        belay__serial_release(extension->serial);
    if (extension->unpooled)
        belay__heap_free(extension);
    else
        belay__free(extension, sizeof *extension);
}
