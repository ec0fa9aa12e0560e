#include "sched/scope/handle.h"

#include "sched/base/heap.h"
#include "sched/scope/cancel.h"
#include "sched/scope/tree.h"
#include "sched/state/options.h"

/* A runtime that has stopped fires no timers, so the calling worker takes them over. */
BELAY__COLD static void keep_time(belay_scope *handle, struct belay__worker *worker)
{
    belay_runtime *former = NULL;

    belay__spin_lock(&handle->lock);
    if (belay__relaxed(handle->timers.deadline.worker->runtime->stopping)) {
        belay__scope_timers_bind(&handle->timers, worker);
        former = handle->timekeeper;
        handle->timekeeper = belay__runtime_retain(worker->runtime);
    }
    belay__spin_unlock(&handle->lock);
    if (former)
        belay__runtime_release(former);
}

belay_runtime *belay__handle_bind(belay_scope *handle)
{
    struct belay__worker *worker = belay__this_worker;
    /* Acquire pairs with the store below. */
    belay_runtime *runtime = atomic_load_explicit(&handle->runtime, memory_order_acquire);

    if (BELAY__UNLIKELY(runtime && worker && runtime != worker->runtime))
        keep_time(handle, worker);
    if (runtime || !worker)
        return runtime;
    belay__spin_lock(&handle->lock);
    runtime = belay__relaxed(handle->runtime);
    if (!runtime) {
        runtime = belay__runtime_retain(worker->runtime);
        belay__scope_timers_bind(&handle->timers, worker);
        atomic_store_explicit(&handle->runtime, runtime, memory_order_release);
    }
    belay__spin_unlock(&handle->lock);
    return runtime;
}

belay_scope *belay_scope_detached(void)
{
    belay_scope *handle = belay__heap_alloc(sizeof *handle);
    if (!handle)
        return NULL;

    struct belay__worker *worker = belay__this_worker;
    belay__scope_init(&handle->linked.scope, BELAY__HANDLE, NULL);
    atomic_init(&handle->linked.source, NULL);
    atomic_init(&handle->references, 1);
    atomic_init(&handle->interrupted, false);
    handle->lock = (belay__spinlock){0};
    handle->timekeeper = NULL;
    atomic_init(&handle->runtime, worker ? belay__runtime_retain(worker->runtime) : NULL);
    belay__scope_timers_init(&handle->timers, worker, &handle->linked.scope);
    return handle;
}

belay_scope *belay_scope_new(void)
{
    belay_scope *handle = belay_scope_detached();
    struct belay__tcb *task = belay__task_here();

    if (handle && task)
        belay__linked_attach(&handle->linked, task->scope);
    return handle;
}

belay_scope *belay_scope_retain(belay_scope *scope)
{
    belay__retain(&scope->references);
    return scope;
}

BELAY__NOINLINE void belay_scope_release(belay_scope *scope)
{
    if (!scope || !belay__release(&scope->references))
        return;

    belay_runtime *runtime = belay__relaxed(scope->runtime);
    belay__scope_timers_disarm(&scope->timers);
    belay__linked_detach(&scope->linked);
    belay__scope_await_walker(&scope->linked.scope);
    if (belay__scope_cancelled(&scope->linked.scope))
        belay__handles_orphan(&scope->linked.scope); /* a sweep's bookmark */
    if (runtime)
        belay__runtime_release(runtime);
    if (BELAY__UNLIKELY(scope->timekeeper))
        belay__runtime_release(scope->timekeeper);
    belay__heap_free(scope);
}

/* Relaxed: the caller holds the source's lock, which the last release takes before it frees. */
static bool retain_if_alive(belay_scope *handle)
{
    size_t references = belay__relaxed(handle->references);

    while (references &&
           !atomic_compare_exchange_weak_explicit(&handle->references, &references, references + 1,
                                                  memory_order_relaxed, memory_order_relaxed))
        ;
    return references > 0;
}

BELAY__NOINLINE void belay__handles_orphan_all(struct belay__scope *parent)
{
    bool pending = false;
    size_t orphans = 0;

    for (unsigned rounds = 0;;) {
        belay__linked_lock(parent);
        belay_scope *handle = (belay_scope *)belay__linked_at(parent->linked);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a released one was detached first */
        bool alive = handle && retain_if_alive(handle);
        belay__linked_unlock(parent);

        if (!handle)
            break;
        if (alive) {
            /* It may be a sweep's bookmark, and then the rest of that sweep falls to us. */
            if (!pending && (pending = belay__scope_dropped(&handle->linked.scope)))
                belay__begin_pending_walk();
            belay__cancel_orphan(&handle->linked.scope, parent, orphans++);
            belay__linked_detach(&handle->linked);
            belay_scope_release(handle);
        } else {
            belay__spin_relax(&rounds); /* its last release is about to detach it */
        }
    }
    if (pending)
        belay__end_pending_walk();
}

/* A deadline that has passed comes first, even if no worker has fired it. */
static void notice_deadline(belay_scope *handle)
{
    int64_t due_ns = belay__relaxed(handle->timers.deadline.due_ns);

    if (due_ns != BELAY_FOREVER && due_ns <= belay_now())
        belay__cancel_overdue(&handle->linked.scope, due_ns);
}

int belay_scope_cancel_with_sized(belay_scope *scope, const belay_cancel_options *options,
                                  size_t options_size)
{
    belay_cancel_options known;
    int error = BELAY__OPTIONS_READ(&known, options, options_size);
    uint64_t state = belay__cancelled_state(BELAY_BY_CALLER, known.code);

    notice_deadline(scope);
    if (known.delay_ns <= 0)
        belay__cancel(&scope->linked.scope, state);
    if (known.delay_ns > 0 || known.grace_ns > 0) {
        belay__spin_lock(&scope->lock);
        belay__scope_timers_schedule(&scope->timers, state, &known);
        belay__spin_unlock(&scope->lock);
    }
    return error;
}

void belay_scope_cancel(belay_scope *scope)
{
    belay_scope_cancel_with_sized(scope, NULL, 0);
}

void belay_scope_set_deadline(belay_scope *scope, int64_t deadline_ns)
{
    int64_t now_ns = belay_now();

    notice_deadline(scope);
    belay__spin_lock(&scope->lock);
    belay__alarm_set(&scope->timers.deadline, deadline_ns > now_ns ? deadline_ns : now_ns);
    belay__spin_unlock(&scope->lock);
    notice_deadline(scope);
}

belay_reason belay_scope_reason(belay_scope *scope)
{
    if (!(belay__scope_read(&scope->linked.scope) & BELAY__CANCELLED))
        notice_deadline(scope);
    return belay__state_reason(belay__scope_state(&scope->linked.scope));
}

bool belay_scope_has_interrupted(const belay_scope *scope)
{
    return atomic_load_explicit(&scope->interrupted, memory_order_relaxed);
}
