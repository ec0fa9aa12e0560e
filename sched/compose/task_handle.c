/*
 * Task handles: an observer that keeps its task's status for whoever asks.
 */
#include <belay/sync.h>
#include <belay/task_handle.h>

#include "sched/base/clock.h"
#include "sched/base/heap.h"
#include "sched/compose/task_handle.h"
#include "sched/scope/handle.h"
#include "sched/state/report.h"
#include <semaphore.h>

struct belay_task {
    struct belay__observer observer;
    belay_scope *source;      /* counted: the scope that it was spawned in, or NULL */
    belay_task **destination; /* where its spawner wants it */
    atomic_size_t references; /* one is the task's, until it ends */
    belay_event ended;
    sem_t baton;           /* posted after `ended` is set; each thread that takes it passes it on */
    atomic_bool collected; /* relaxed: the references carry it to the last release */

    /* Written before `ended` is set. The last two only if the task failed. */
    int status;
    belay_runtime *to_tell; /* counted */
    belay__frame last_place;
};

belay_task *belay_task_retain(belay_task *task)
{
    belay__retain(&task->references);
    return task;
}

static void destroy(belay_task *task)
{
    belay__linked_detach(&task->observer.scope->linked); /* which may outlast its source */
    belay_scope_release(task->source);
    belay_scope_release(task->observer.scope);
    sem_destroy(&task->baton);
    belay__heap_free(task);
}

void belay_task_release(belay_task *task)
{
    if (!task || !belay__release(&task->references))
        return;

    if (task->to_tell) {
        if (!belay__relaxed(task->collected))
            belay__report_to(&task->to_tell->settings, &task->last_place, BELAY_REPORT_ERROR,
                             task->status, "nobody collected this error from its handle");
        belay__runtime_release(task->to_tell);
    }
    destroy(task);
}

static void task_ended(struct belay__observer *observer, int status)
{
    belay_task *task = BELAY_CONTAINER_OF(observer, belay_task, observer);
    bool stopped = status == BELAY_CANCELLED && belay__scope_cancelled(&observer->within.scope);

    task->status = status == BELAY_CANCELLED ? -ECANCELED : status;
    if (status < 0 && !stopped) {
        task->to_tell = belay__runtime_retain(belay_runtime_current());
        task->last_place = *belay__frame_here();
    }
    belay_event_set(&task->ended);
    sem_post(&task->baton);
    belay_task_release(task);
}

static void hand_over(struct belay__observer *observer, int status)
{
    belay_task *task = BELAY_CONTAINER_OF(observer, belay_task, observer);

    if (status)
        destroy(task);
    else
        *task->destination = task;
}

int belay__task_handle_attach(struct belay__spawn *spawn, const belay_spawn_options *options)
{
    belay_task *task = belay__heap_alloc_zeroed(sizeof *task);
    belay_scope *scope = task ? belay_scope_detached() : NULL;
    if (!scope) {
        belay__heap_free(task);
        return -ENOMEM;
    }
    if (options->scope) {
        task->source = belay_scope_retain(options->scope);
        belay__linked_attach(&scope->linked, &task->source->linked.scope);
    }
    task->destination = options->handle;
    task->observer.scope = scope;
    task->observer.takes_errors = true;
    task->observer.ended = task_ended;
    atomic_init(&task->references, 2);
    sem_init(&task->baton, 0, 0);
    spawn->observer = &task->observer;
    spawn->done = hand_over;
    return 0;
}

static int collect(belay_task *task)
{
    belay__relaxed_set(task->collected, true);
    return task->status;
}

struct belay__task_wait {
    belay_task *task;
};

BELAY_STATIC_TASK(belay__task_wait)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(&self->task->ended));
    BELAY_RETURN(collect(self->task));
    BELAY_END;
}

belay_op belay_task_wait_op(belay_await *await, belay_task *task)
{
    return belay_call_op(await, belay__task_wait, .task = task);
}

int belay_task_wait_blocking(belay_task *task, int64_t limit_ns, int *status)
{
    if (limit_ns > 0 && belay__this_worker)
        return -EDEADLK;

    int64_t deadline_ns = belay_time_add(belay_now(), limit_ns);
    while (!belay_event_is_set(&task->ended)) {
        if (belay_now() >= deadline_ns)
            return -ETIMEDOUT;
        if (belay__sem_wait_until(&task->baton, deadline_ns))
            sem_post(&task->baton);
    }
    if (status)
        *status = collect(task);
    return 0;
}

void belay_task_cancel(belay_task *task)
{
    belay_scope_cancel(task->observer.scope);
}

belay_scope *belay_task_scope(belay_task *task)
{
    return task->observer.scope;
}
