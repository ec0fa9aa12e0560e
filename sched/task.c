/*
 * Making and freeing tasks.
 */
#include "sched/task.h"

#include <string.h>

#include "sched/block.h"
#include "sched/group_options.h"
#include "sched/heap.h"
#include "sched/local.h"
#include "sched/serial.h"
#include "sched/worker.h"

static inline void *task_init(belay__frame *frame, bool unpooled)
{
    struct belay__task *task = belay__task_of(frame + 1);
    task->frame = frame;
    CK_LIST_INIT(&task->scopes);
    memset(&task->annex, 0, sizeof *task - offsetof(struct belay__task, annex));
    task->unpooled = unpooled;
    return frame + 1;
}

BELAY__APART static void *task_new(struct belay__pool *pool, const belay_task_type *type)
{
    belay__frame *frame = belay__block_new(pool, type, sizeof(struct belay__task));

    return frame ? task_init(frame, !pool) : NULL;
}

BELAY__HOT void *belay__task_new(const belay_task_type *type)
{
    struct belay__worker *worker = belay__this_worker;

    if (BELAY__UNLIKELY(!worker))
        return task_new(NULL, type);
    belay__frame *frame = belay__block_at_hand(&worker->pool, type, sizeof(struct belay__task));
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

struct belay__task *belay__task_adopt(struct belay__task *task, belay_runtime *runtime)
{
    if (task->unpooled || belay__this_worker->runtime == runtime)
        return task;

    void *self = belay__task_copy(task->frame);
    belay__task_free(belay__this_worker, task);
    return self ? belay__task_of(self) : NULL;
}

void belay__task_free(struct belay__worker *worker, struct belay__task *task)
{
    belay__block_free(task->unpooled ? NULL : &worker->pool, belay__task_first_frame(task),
                      sizeof *task);
}

struct belay__annex *belay__task_annex(struct belay__task *task, belay_runtime *runtime)
{
    if (BELAY__LIKELY(task->annex))
        return task->annex;

    bool unpooled = !belay__worker_in(runtime);
    struct belay__annex *annex =
        unpooled ? belay__heap_alloc(sizeof *annex) : belay__alloc(sizeof *annex);
    if (!annex)
        return NULL;
    annex->task = task;
    annex->runtime = runtime;
    annex->wake_at.worker = NULL;
    memset(&annex->holds, 0, sizeof *annex - offsetof(struct belay__annex, holds));
    annex->unpooled = unpooled;
    return task->annex = annex;
}

void belay__task_free_annex(struct belay__task *task)
{
    struct belay__annex *annex = task->annex;

    task->annex = NULL;
    if (annex->wake_at.worker)
        belay__alarm_disarm(&annex->wake_at);
    if (annex->kept_options)
        belay__group_options_forget(annex, task->frame);
    if (annex->locals)
        belay__locals_release(annex->locals);
    if (annex->serial)
        belay__serial_release(annex->serial);
    if (annex->unpooled)
        belay__heap_free(annex);
    else
        belay__free(annex, sizeof *annex);
}
