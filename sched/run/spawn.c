/*
 * Every task starts as a child of a group: the program's, or else a worker's root.
 */
#include "sched/run/spawn.h"

#include "sched/ready/serial.h"
#include "sched/ready/unpark.h"
#include "sched/run/local.h"
#include "sched/run/turn.h"
#include "sched/scope/drop.h"
#include "sched/scope/handle.h"

static inline struct belay__locals *locals_of(const struct belay__tcb *spawner)
{
    return spawner && spawner->extension ? spawner->extension->locals : NULL;
}

/* Gives a child what it inherits from its spawner and its group. */
static int inherit(struct belay__tcb *task, struct belay__group *group, struct belay__tcb *spawner)
{
    struct belay__group_extension *from =
        group->has_options ? belay__group_extension_if_any(group) : NULL;
    struct belay__locals *locals = locals_of(spawner);

    if (!locals && group->policy < BELAY_RACE && !(from && from->serial))
        return 0;
    struct belay__extension *extension = belay__task_extension(task, group->scope.runtime);
    if (!extension)
        return -ENOMEM;
    if (locals)
        extension->locals = belay__locals_retain(locals);
    if (from && from->serial)
        belay__serial_share(task, from->serial);
    if (from) /* relaxed: it only hands out numbers */
        extension->index = atomic_fetch_add_explicit(&from->spawns, 1, memory_order_relaxed);
    return 0;
}

BELAY__NOINLINE static int offer(struct belay__worker *worker)
{
    belay__offer_work(worker);
    return 0;
}

/* Queues a new member of the group, and releases its worker's lock. Returns 0, for a tail call. */
BELAY__INLINE int enqueue(struct belay__worker *worker, struct belay__group *group,
                          struct belay__tcb *task, bool local, bool stealable)
{
    task->scope = &group->scope;
    worker->counts.spawns++;
    belay__queue_push(&worker->queue, task, local ? BELAY__FOR_SPAWN : BELAY__FOR_REMOTE_SPAWN);
    if (local) {
        belay__lock_leave(&worker->lock);
    } else {
        /* An idle worker will run it at once, so nobody else need be unparked for it. */
        stealable = stealable && belay__relaxed(worker->mode) == BELAY__BUSY;
        belay__unpark(worker);
        belay__worker_unlock(worker);
    }
    return BELAY__UNLIKELY(stealable && belay__needs_searcher(worker->runtime)) ? offer(worker) : 0;
}

static int deliver(struct belay__worker *worker, struct belay__group *group,
                   struct belay__tcb *task)
{
    belay__worker_lock(worker);
    struct belay__shard *shard = belay__shard_on(group, worker);
    if (BELAY__UNLIKELY(!shard)) {
        belay__worker_unlock(worker);
        return -ENOMEM;
    }
    belay__shard_join(shard, task);
    return enqueue(worker, group, task, worker == belay__this_worker, !task->pinned);
}

static int start(struct belay__spawn *spawn)
{
    struct belay__group *group = spawn->group;
    belay_runtime *runtime = group->scope.runtime;
    struct belay__tcb *spawner = belay__task_here();
    struct belay__tcb *task = spawn->task = belay__task_adopt(spawn->task, runtime);

    if (!task || (spawn->observer && !belay__task_extension(task, runtime)))
        return -ENOMEM;
    if (spawn->observer)
        task->extension->observer = spawn->observer;
    task->pinned = spawn->pinned;

    int error = group->policy == BELAY_FAIL_FAST ? belay__relaxed(group->error) : 0;
    if (BELAY__UNLIKELY(!error && (group->has_options || locals_of(spawner))))
        error = inherit(task, group, spawner);
    struct belay__worker *worker = spawn->pinned ? runtime->workers[spawn->worker] : belay__worker_in(runtime) ?: group->first.worker;
    return error ?: deliver(worker, group, task);
}

int belay__spawn_conclude(struct belay__spawn *spawn, int status)
{
    if (!status && (status = start(spawn)) && spawn->group->has_options)
        belay__limit_give_back(spawn->group);
    if (BELAY__UNLIKELY(status && spawn->task)) {
        if (spawn->task->extension)
            belay__task_free_extension(spawn->task);
        belay__task_free(belay__this_worker, spawn->task);
    }
    if (spawn->referenced)
        belay__group_release(spawn->group);
    if (spawn->done)
        spawn->done(spawn->observer, status);
    return status;
}

/* A root to spawn into, with a reference; or NULL if the runtime is stopping. */
static struct belay__group *retain_root(belay_runtime *runtime)
{
    struct belay__worker *worker = belay__worker_in(runtime);

    if (belay__relaxed(runtime->stopping))
        return NULL;
    if (!worker) {
        /* Relaxed: it only spreads the load. */
        unsigned turn = atomic_fetch_add_explicit(&runtime->next_root, 1, memory_order_relaxed);
        worker = runtime->workers[turn % runtime->plan.workers];
    }
    return belay__group_retain(worker->root->handle);
}

static int find_group(struct belay__spawn *spawn, const belay_spawn_options *options)
{
    if (!!options->group + !!options->scope + !!options->runtime > 1)
        return -EINVAL;
    if (options->group)
        return belay__group_reach(options->group, &spawn->group, &spawn->referenced);

    belay_runtime *runtime = options->scope ? belay__handle_bind(options->scope) : options->runtime;
    spawn->group = runtime ? retain_root(runtime) : NULL;
    spawn->referenced = spawn->group;
    return spawn->group ? 0 : -ESHUTDOWN;
}

BELAY__HOT int belay__spawn(belay_await *await, struct belay__spawn *spawn,
                            const belay_spawn_options *options)
{
    int status = (await ? belay__checkpoint(belay__worker_of(await)->task) : 0)
                     ?: find_group(spawn, options);

    spawn->pinned = options->pinned;
    spawn->worker = options->worker;
    if (!status && spawn->worker &&
        (!spawn->pinned || spawn->worker >= spawn->group->scope.runtime->plan.workers))
        status = -EINVAL;
    if (!status && spawn->group->has_options && !belay__limit_try_take(spawn->group))
        status = await ? belay__limit_wait(await, spawn) : -EAGAIN;
    return status == BELAY__PENDING ? status : belay__spawn_conclude(spawn, status);
}

int belay__spawn_observed(void *self, const belay_spawn_options *options,
                          struct belay__observer *observer)
{
    return belay__spawn(
        NULL, &(struct belay__spawn){.task = belay__task_of(self), .observer = observer}, options);
}

BELAY__HOT BELAY__NOINLINE static int spawn_generally(belay_group *group, void *self)
{
    return belay__spawn_observed(self, &(belay_spawn_options){.group = group}, NULL);
}

/*
 * The usual spawn has nothing to check, inherit or allocate, and goes straight to enqueue(). It
 * calls nothing but in its tail, and so saves no registers.
 */
BELAY__INLINE int spawn_plainly(struct belay__worker *worker, struct belay__group *group,
                                void *self)
{
    if (BELAY__UNLIKELY(!belay__lock_try_enter(&worker->lock)))
        return spawn_generally(group->handle, self);
    belay__shard_enlist(&group->first, belay__task_of(self), worker);
    return enqueue(worker, group, belay__task_of(self), true, true);
}

BELAY__HOT BELAY__NOINLINE static int open_and_spawn(belay_group *handle, void *self,
                                                     struct belay__worker *worker)
{
    struct belay__group *group = belay__group_open_default(worker, handle);

    return BELAY__LIKELY(group) ? spawn_plainly(worker, group, self)
                                : spawn_generally(handle, self);
}

static inline bool is_plain(struct belay__group *group, struct belay__worker *worker)
{
    return !group->has_options && !belay__relaxed(group->error) && group->first.worker == worker &&
           group->first.owned;
}

BELAY__HOT int belay_spawn_frame_in(belay_group *group, void *frame)
{
    struct belay__worker *worker = belay__this_worker;
    struct belay__tcb *spawner = worker ? worker->task : NULL;

    if (BELAY__UNLIKELY(!frame))
        return -ENOMEM;
    if (BELAY__LIKELY(spawner && belay__owns(spawner, group) && !locals_of(spawner))) {
        if (!group->belay__open)
            return open_and_spawn(group, frame, worker);
        if (BELAY__LIKELY(is_plain(group->belay__open, worker)))
            return spawn_plainly(worker, group->belay__open, frame);
    }
    return spawn_generally(group, frame);
}

int belay_spawn_type(belay_group *group, const belay_task_type *type, const void *arguments,
                     size_t size)
{
    void *self;
    int error = belay__task_new_copy(type, arguments, size, &self);

    return error ? error : belay_spawn_frame_in(group, self);
}
