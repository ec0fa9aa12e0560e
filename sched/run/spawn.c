/*
 * Adding a child to a group.
 */
#include "sched/ready/serial.h"
#include "sched/ready/unpark.h"
#include "sched/run/group.h"
#include "sched/run/local.h"
#include "sched/run/turn.h"
#include "sched/state/observer.h"

BELAY__COLD static int refuse(struct belay__tcb *task, int error)
{
    if (task->extension)
        belay__task_free_extension(task);
    belay__task_free(belay__this_worker, task);
    return error;
}

static inline struct belay__locals *locals_of(const struct belay__tcb *spawner)
{
    return spawner && spawner->extension ? spawner->extension->locals : NULL;
}

/* Gives a child what it inherits from its spawner and its group. */
BELAY__NOINLINE static int inherit(struct belay__tcb *task, struct belay__group *group,
                                   struct belay__tcb *spawner)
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

/* Under the lock of the task's home. */
static inline void enqueue(struct belay__worker *worker, struct belay__group *group,
                           struct belay__tcb *task, bool local)
{
    task->scope = &group->scope;
    worker->counts.spawns++;
    belay__queue_push(&worker->queue, task, local ? BELAY__FOR_SPAWN : BELAY__FOR_REMOTE_SPAWN);
}

static int start(struct belay__group *group, struct belay__tcb *task, struct belay__worker *worker)
{
    struct belay__worker *caller = belay__this_worker;
    struct belay__tcb *spawner = caller ? caller->task : NULL;
    int error = group->policy == BELAY_FAIL_FAST ? belay__relaxed(group->error) : 0;

    if (BELAY__UNLIKELY(!error && (group->has_options || locals_of(spawner))))
        error = inherit(task, group, spawner);
    if (BELAY__UNLIKELY(error))
        return refuse(task, error);

    belay__worker_lock(worker);
    /* An idle worker will run it at once, so nobody else need be unparked for it. */
    bool to_offer =
        !task->pinned && (worker == caller || belay__relaxed(worker->mode) == BELAY__BUSY);
    struct belay__shard *shard = belay__shard_on(group, worker);
    if (BELAY__LIKELY(shard)) {
        belay__shard_join(shard, task);
        enqueue(worker, group, task, worker == caller);
    }
    if (worker != caller)
        belay__unpark(worker);
    belay__worker_unlock(worker);

    if (BELAY__UNLIKELY(!shard))
        return refuse(task, -ENOMEM);
    if (BELAY__LIKELY(to_offer))
        belay__offer_work(worker);
    return 0;
}

static int attach_observer(struct belay__tcb *task, belay_runtime *runtime,
                           struct belay__observer *observer)
{
    if (!observer)
        return 0;
    if (!belay__task_extension(task, runtime))
        return refuse(task, -ENOMEM);
    task->extension->observer = observer;
    return 0;
}

int belay__group_start(struct belay__group *group, struct belay__tcb *task,
                       struct belay__worker *worker, struct belay__observer *observer)
{
    belay_runtime *runtime = group->scope.runtime;

    if (!worker || worker->runtime != runtime)
        worker = group->first.worker;
    task = belay__task_adopt(task, runtime);
    int error = task ? attach_observer(task, runtime, observer) : -ENOMEM;
    if (!error)
        error = start(group, task, worker);
    if (error && group->has_options)
        belay__limit_give_back(group);
    return error;
}

BELAY__HOT BELAY__NOINLINE static int spawn(belay_group *handle, struct belay__tcb *task,
                                            struct belay__worker *worker,
                                            struct belay__observer *observer)
{
    struct belay__group *group;
    bool held;
    int error = belay__group_reach(handle, &group, &held);

    if (!error && group->has_options && !belay__limit_try_take(group))
        error = -EAGAIN;
    error = error ? refuse(task, error) : belay__group_start(group, task, worker, observer);
    if (held)
        belay__group_release(group);
    return error;
}

BELAY__NOINLINE static int offer(struct belay__worker *worker)
{
    belay__offer_work(worker);
    return 0;
}

/*
 * start() for the usual case, with no call but the last: an owner at its group's first worker, and
 * nothing for the child to inherit.
 */
BELAY__INLINE int spawn_plainly(struct belay__worker *worker, struct belay__group *group,
                                struct belay__tcb *task)
{
    if (BELAY__UNLIKELY(!belay__lock_try_enter(&worker->lock)))
        return spawn(group->handle, task, worker, NULL);
    belay__shard_enlist(&group->first, task, worker);
    enqueue(worker, group, task, true);
    belay__lock_leave(&worker->lock);
    return BELAY__UNLIKELY(belay__needs_searcher(worker->runtime)) ? offer(worker) : 0;
}

BELAY__HOT BELAY__NOINLINE static int open_and_spawn(belay_group *handle, struct belay__tcb *task,
                                                     struct belay__worker *worker)
{
    struct belay__group *group = belay__group_open_default(worker, handle);

    return BELAY__LIKELY(group) ? spawn_plainly(worker, group, task)
                                : spawn(handle, task, worker, NULL);
}

static inline bool is_plain(struct belay__group *group, struct belay__worker *worker)
{
    return !group->has_options && !belay__relaxed(group->error) && group->first.worker == worker &&
           group->first.owned;
}

BELAY__HOT int belay__spawn(belay_group *group, void *self)
{
    struct belay__worker *worker = belay__this_worker;
    struct belay__tcb *spawner = worker ? worker->task : NULL;

    if (BELAY__UNLIKELY(!self))
        return -ENOMEM;
    if (BELAY__LIKELY(spawner && belay__owns(spawner, group) && !locals_of(spawner))) {
        if (!group->belay__open)
            return open_and_spawn(group, belay__task_of(self), worker);
        if (BELAY__LIKELY(is_plain(group->belay__open, worker)))
            return spawn_plainly(worker, group->belay__open, belay__task_of(self));
    }
    return spawn(group, belay__task_of(self), worker, NULL);
}

int belay__spawn_on(belay_group *group, unsigned worker, void *self)
{
    if (!self)
        return -ENOMEM;

    struct belay__tcb *task = belay__task_of(self);
    if (worker >= belay_worker_count())
        return refuse(task, belay_worker_count() ? -EINVAL : -EPERM);
    task->pinned = true;
    return spawn(group, task, belay__this_worker->runtime->workers[worker], NULL);
}

int belay_spawn_type(belay_group *group, const belay_task_type *type, const void *arguments,
                     size_t size)
{
    void *self;
    int error = belay__task_new_copy(type, arguments, size, &self);

    return error ? error : belay__spawn(group, self);
}

int belay__spawn_observed(belay_group *group, void *self, struct belay__observer *observer)
{
    return self ? spawn(group, belay__task_of(self), belay__this_worker, observer) : -ENOMEM;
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

int belay__runtime_spawn_observed(belay_runtime *runtime, void *self,
                                  struct belay__observer *observer)
{
    if (!self)
        return -ENOMEM;

    struct belay__tcb *task = belay__task_of(self);
    struct belay__group *root = runtime ? retain_root(runtime) : NULL;
    if (!root)
        return refuse(task, -ESHUTDOWN);
    int error = belay__group_start(root, task, NULL, observer);
    belay__group_release(root);
    return error;
}

int belay__runtime_spawn(belay_runtime *runtime, void *self)
{
    return belay__runtime_spawn_observed(runtime, self, NULL);
}
