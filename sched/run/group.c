#include "sched/run/group.h"
#include "sched/ready/serial.h"
#include "sched/run/frame.h"
#include "sched/run/group_options.h"
#include "sched/scope/cancel.h"
#include "sched/scope/handle.h"
#include "sched/scope/tree.h"
#include "sched/scope/wrap.h"
#include "sched/state/options.h"
#include "sched/state/report.h"

static void publish(struct belay__group *group)
{
    belay_group *handle = group->handle;

    handle->belay__open = group;
    handle->belay__result = 0;
    __atomic_store_n(&handle->belay__runtime, group->scope.runtime, __ATOMIC_RELAXED);
    /* Release pairs with belay__group_retain(). */
    __atomic_store_n(&handle->belay__references,
                     (uint64_t)group->first.worker->index << BELAY__REFERENCES_WORKER_SHIFT | 1,
                     __ATOMIC_RELEASE);
}

static inline void init(struct belay__group *group, belay_group *handle,
                        struct belay__worker *worker)
{
    belay__scope_init(&group->scope, BELAY__GROUP, worker->runtime);
    group->handle = handle;
    group->first.worker = worker;
    group->first.group = group;
    group->first.members = NULL;
    group->first.cursor = NULL;
    group->first.sweeping = false;
    group->first.in_slice = false;
    group->first.pending = false;
    group->first.nested = false;
    group->first.owned = true;
    group->first.drained = false;
    atomic_init(&group->shards, NULL);
    atomic_init(&group->extension, NULL);
    group->has_options = false;
    group->policy = BELAY_FAIL_FAST;
    group->in_snapshot = false;
    atomic_init(&group->error, 0);
    atomic_init(&group->stopped_a_child, false);
    atomic_init(&group->finished, false);
}

void belay__group_init_root(struct belay__group *group, belay_group *handle,
                            struct belay__worker *worker)
{
    init(group, handle, worker);
    group->policy = BELAY_SUPERVISE;
    publish(group);
}

/* It opens in its frame's scope, even from inside an await that has a timeout around it. */
static inline void link_and_publish(struct belay__worker *worker, struct belay__group *group)
{
    struct belay__tcb *task = worker->task;
    struct belay__scope *parent = task->scope;

    while (BELAY__UNLIKELY(belay__wraps(parent, task->frame)))
        parent = parent->parent;
    task->frame->marks |= BELAY__HAS_GROUPS;
    belay__lock_enter(&worker->lock);
    belay__scope_link(task, &group->scope, parent);
    belay__lock_leave(&worker->lock);
    publish(group);
}

struct belay__group *belay__group_open_default(struct belay__worker *worker, belay_group *handle)
{
    if (BELAY__UNLIKELY(handle->belay__result || handle->belay__has_options))
        return NULL;

    struct belay__group *group = belay__pool_alloc(&worker->pool, sizeof *group);
    if (BELAY__LIKELY(group)) {
        init(group, handle, worker);
        link_and_publish(worker, group);
    }
    return group;
}

void belay__group_extension_init(struct belay__group_extension *extension,
                                 struct belay__group *group)
{
    *extension = (struct belay__group_extension){.winner = -1};
    belay__scope_timers_init(&extension->timers, group->first.worker, &group->scope);
}

struct belay__group_extension *belay__group_extension(struct belay__group *group)
{
    struct belay__group_extension *extension = belay__group_extension_if_any(group);
    if (extension)
        return extension;

    struct belay__group_extension *made = belay__heap_alloc(sizeof *made);
    if (!made)
        return NULL;
    belay__group_extension_init(made, group);
    /* Release pairs with belay__group_extension_if_any(), and acquire with a rival's release here.
     */
    if (atomic_compare_exchange_strong_explicit(&group->extension, &extension, made,
                                                memory_order_acq_rel, memory_order_acquire))
        return made;
    belay__heap_free(made);
    return extension;
}

static int apply_options(struct belay__group *group, const belay_group_options *options)
{
    group->policy = (uint8_t)options->policy;
    group->has_options = options->policy >= BELAY_RACE || options->limit || options->serial ||
                         options->cancel_on_exit;
    if (!group->has_options)
        return 0;

    struct belay__group_extension *extension = belay__heap_alloc(sizeof *extension);
    if (!extension)
        return -ENOMEM;
    belay__group_extension_init(extension, group);
    atomic_init(&group->extension, extension);
    extension->options = *options;
    if (options->serial) {
        extension->serial = belay__serial_of_owner(group->first.worker);
        if (!extension->serial) {
            belay__heap_free(extension);
            return -ENOMEM;
        }
    }
    return 0;
}

static int open_with(struct belay__worker *worker, belay_group *handle,
                     const belay_group_options *options)
{
    struct belay__group *group = belay__pool_alloc(&worker->pool, sizeof *group);
    if (!group)
        return -ENOMEM;

    init(group, handle, worker);
    int error = apply_options(group, options);
    if (error)
        belay__pool_free(&worker->pool, group, sizeof *group);
    else
        link_and_publish(worker, group);
    return error;
}

int belay_group_open_sized(belay_group *group, const belay_group_options *options,
                           size_t options_size)
{
    belay_group_options resized;
    struct belay__tcb *task = belay__task_here();

    if (!task || !belay__owns(task, group)) {
        belay__report(BELAY_REPORT_MISUSE, -EPERM, "only the frame that contains a group opens it");
        return -EPERM;
    }
    if (group->belay__open) {
        belay__report(BELAY_REPORT_MISUSE, -EBUSY, "the group is already open");
        return -EBUSY;
    }
    if (BELAY__OPTIONS_RESIZE(&resized, options, options_size))
        return group->belay__result = -ENOTSUP;
    if ((unsigned)options->policy > BELAY_HEDGE)
        return group->belay__result = -EINVAL;
    return group->belay__result = belay__group_options_keep(belay__this_worker, group, options)
                                      ?: open_with(belay__this_worker, group, options);
}

static int reopen(struct belay__worker *worker, belay_group *handle)
{
    /* After a failed belay_group_open(), carrying on with other options would be wrong. */
    if (handle->belay__result < 0)
        return handle->belay__result;

    const belay_group_options *options = belay__group_options_of(worker->task, handle);
    return options ? open_with(worker, handle, options) : -ENOMEM;
}

/* The group if the caller is its owner or its child, and so needs no hold; or else NULL. */
static inline struct belay__group *own_group(struct belay__tcb *task, belay_group *handle)
{
    if (!task)
        return NULL;
    if (belay__owns(task, handle))
        return handle->belay__open;
    return task->shard->group->handle == handle ? task->shard->group : NULL;
}

int belay__group_reach(belay_group *handle, struct belay__group **group, bool *held)
{
    struct belay__tcb *task = belay__task_here();

    *held = false;
    *group = own_group(task, handle);
    if (*group)
        return 0;
    if (task && belay__owns(task, handle)) {
        int error = reopen(belay__this_worker, handle);

        *group = handle->belay__open;
        return error;
    }
    *group = belay__group_retain(handle);
    *held = *group != NULL;
    return *held ? 0 : -EPERM;
}

int belay__group_cancel(struct belay__group *group, belay_cause cause,
                        const belay_cancel_options *options)
{
    uint64_t state = belay__cancelled_state(cause, options->code);
    bool timed =
        options->delay_ns > 0 || (options->grace_ns > 0 && options->grace_ns != BELAY_FOREVER);
    struct belay__group_extension *extension = timed ? belay__group_extension(group) : NULL;

    if (options->delay_ns <= 0 || !extension)
        belay__cancel(&group->scope, state);
    if (extension)
        belay__scope_timers_schedule(&extension->timers, state, options);
    return timed && !extension ? -ENOMEM : 0;
}

static int cancel_if_open(belay_group *group, const belay_cancel_options *options)
{
    struct belay__group *open = own_group(belay__task_here(), group);

    if (open)
        return belay__group_cancel(open, BELAY_BY_CALLER, options);
    open = belay__group_retain(group);
    if (!open)
        return 0;
    int error = belay__group_cancel(open, BELAY_BY_CALLER, options);
    belay__group_release(open);
    return error;
}

int belay_group_cancel_with_sized(belay_group *group, const belay_cancel_options *options,
                                  size_t options_size)
{
    belay_cancel_options known;
    int error = BELAY__OPTIONS_READ(&known, options, options_size);

    return cancel_if_open(group, &known) ?: error;
}

void belay_group_cancel(belay_group *group)
{
    cancel_if_open(group, &(belay_cancel_options){0});
}

static int set_deadline(struct belay__group *group, int64_t deadline_ns)
{
    int64_t now_ns = belay_now();
    int64_t earlier_ns = belay__group_deadline(group);

    if (deadline_ns <= now_ns || earlier_ns <= now_ns) {
        belay__cancel_overdue(&group->scope, earlier_ns < now_ns ? earlier_ns : now_ns);
        return 0;
    }
    struct belay__group_extension *extension = belay__group_extension(group);
    if (!extension)
        return -ENOMEM;
    belay__alarm_set(&extension->timers.deadline, deadline_ns);
    return 0;
}

int belay_group_set_deadline(belay_group *group, int64_t deadline_ns)
{
    struct belay__group *open;
    bool held;
    int error = belay__group_reach(group, &open, &held);

    if (!error)
        error = set_deadline(open, deadline_ns);
    if (held)
        belay__group_release(open);
    return error;
}

void belay__group_detach(struct belay__group *group)
{
    struct belay__group_extension *extension = belay__group_extension_if_any(group);

    if (BELAY__UNLIKELY(extension))
        belay__scope_timers_disarm(&extension->timers);
    belay__handles_orphan(&group->scope);
}

void belay__group_clear(struct belay__group *group)
{
    struct belay__group_extension *extension = belay__relaxed(group->extension);

    if (BELAY__UNLIKELY(extension))
        belay__heap_free(extension);
    belay__shards_free(group);
}

int belay_group_winner(const belay_group *group)
{
    return group->belay__result > 0 ? group->belay__result - 1 : -1;
}
