#include "sched/group.h"

#include "sched/cancel.h"
#include "sched/frame.h"
#include "sched/group_options.h"
#include "sched/handle.h"
#include "sched/heap.h"
#include "sched/report.h"
#include "sched/serial.h"
#include "sched/wrap.h"

static void publish(struct belay__group *group)
{
    belay_group *handle = group->handle;

    handle->belay__open = group;
    handle->belay__result = 0;
    __atomic_store_n(&handle->belay__runtime, group->scope.runtime, __ATOMIC_RELAXED);
    /* Release pairs with belay__group_hold(). */
    __atomic_store_n(&handle->belay__holds,
                     (uint64_t)group->first.worker->index << BELAY__HOLDS_WORKER_SHIFT | 1,
                     __ATOMIC_RELEASE);
}

static inline void init(struct belay__group *group, belay_group *handle,
                        struct belay__worker *worker)
{
    belay__scope_init(&group->scope, BELAY__GROUP, worker->runtime);
    group->handle = handle;
    group->first.worker = worker;
    group->first.group = group;
    CK_LIST_INIT(&group->first.members);
    group->first.cursor = NULL;
    group->first.sweeping = false;
    group->first.nested = false;
    group->first.held = true;
    group->first.drained = false;
    atomic_init(&group->shards, NULL);
    atomic_init(&group->annex, NULL);
    group->has_options = false;
    group->policy = BELAY_FAIL_FAST;
    group->surveyed = false;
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
    struct belay__task *task = worker->task;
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

void belay__group_annex_init(struct belay__group_annex *annex, struct belay__group *group)
{
    *annex = (struct belay__group_annex){.winner = -1};
    belay__limits_init(&annex->limits, group->first.worker, &group->scope);
}

struct belay__group_annex *belay__group_annex(struct belay__group *group)
{
    struct belay__group_annex *annex = belay__group_annex_if_any(group);
    if (annex)
        return annex;

    struct belay__group_annex *made = belay__heap_alloc(sizeof *made);
    if (!made)
        return NULL;
    belay__group_annex_init(made, group);
    /* Release pairs with belay__group_annex_if_any(), and acquire with a rival's release here. */
    if (atomic_compare_exchange_strong_explicit(&group->annex, &annex, made, memory_order_acq_rel,
                                                memory_order_acquire))
        return made;
    belay__heap_free(made);
    return annex;
}

static int apply_options(struct belay__group *group, const belay_group_options *options)
{
    group->policy = (uint8_t)options->policy;
    group->has_options = options->policy >= BELAY_RACE || options->limit || options->serial ||
                         options->cancel_on_exit;
    if (!group->has_options)
        return 0;

    struct belay__group_annex *annex = belay__group_annex(group);
    if (!annex)
        return -ENOMEM;
    annex->options = *options;
    if (options->serial) {
        annex->serial = belay__serial_of_owner(group->first.worker);
        if (!annex->serial) {
            belay__heap_free(annex);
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

int belay__group_open(belay_group *group, const belay_group_options *options)
{
    struct belay__task *task = belay__task_here();

    if (!task || !belay__owns(task, group)) {
        belay__report(BELAY_REPORT_MISUSE, -EPERM, "only the frame that contains a group opens it");
        return -EPERM;
    }
    if (group->belay__open) {
        belay__report(BELAY_REPORT_MISUSE, -EBUSY, "the group is already open");
        return -EBUSY;
    }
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
static inline struct belay__group *own_group(struct belay__task *task, belay_group *handle)
{
    if (!task)
        return NULL;
    if (belay__owns(task, handle))
        return handle->belay__open;
    return task->shard->group->handle == handle ? task->shard->group : NULL;
}

int belay__group_reach(belay_group *handle, struct belay__group **group, bool *held)
{
    struct belay__task *task = belay__task_here();

    *held = false;
    *group = own_group(task, handle);
    if (*group)
        return 0;
    if (task && belay__owns(task, handle)) {
        int error = reopen(belay__this_worker, handle);

        *group = handle->belay__open;
        return error;
    }
    *group = belay__group_hold(handle);
    *held = *group != NULL;
    return *held ? 0 : -EPERM;
}

int belay__group_cancel(struct belay__group *group, belay_cause cause,
                        const belay_cancel_options *options)
{
    uint64_t state = belay__cancelled_state(cause, options->code);
    bool timed =
        options->delay_ns > 0 || (options->grace_ns > 0 && options->grace_ns != BELAY_FOREVER);
    struct belay__group_annex *annex = timed ? belay__group_annex(group) : NULL;

    if (options->delay_ns <= 0 || !annex)
        belay__cancel(&group->scope, state);
    if (annex)
        belay__limits_schedule(&annex->limits, state, options);
    return timed && !annex ? -ENOMEM : 0;
}

int belay__group_cancel_with(belay_group *group, const belay_cancel_options *options)
{
    struct belay__group *open = own_group(belay__task_here(), group);

    if (open)
        return belay__group_cancel(open, BELAY_BY_CALLER, options);
    open = belay__group_hold(group);
    if (!open)
        return 0;
    int error = belay__group_cancel(open, BELAY_BY_CALLER, options);
    belay__group_unhold(open);
    return error;
}

void belay_group_cancel(belay_group *group)
{
    belay__group_cancel_with(group, &(belay_cancel_options){0});
}

int64_t belay__group_deadline(struct belay__group *group)
{
    struct belay__group_annex *annex = belay__group_annex_if_any(group);

    return annex ? belay__hint(annex->limits.deadline.due_ns) : BELAY_FOREVER;
}

static int set_deadline(struct belay__group *group, int64_t deadline_ns)
{
    int64_t now_ns = belay_now();

    if (deadline_ns <= now_ns || belay__group_deadline(group) <= now_ns) {
        belay__cancel(&group->scope, belay__cancelled_state(BELAY_BY_DEADLINE, 0));
        return 0;
    }
    struct belay__group_annex *annex = belay__group_annex(group);
    if (!annex)
        return -ENOMEM;
    belay__alarm_set(&annex->limits.deadline, deadline_ns);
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
        belay__group_unhold(open);
    return error;
}

void belay__group_seclude(struct belay__group *group)
{
    struct belay__group_annex *annex = belay__group_annex_if_any(group);

    if (BELAY__UNLIKELY(annex))
        belay__limits_disarm(&annex->limits);
    belay__handles_orphan(&group->scope);
}

void belay__group_clear(struct belay__group *group)
{
    struct belay__group_annex *annex = belay__hint(group->annex);

    if (BELAY__UNLIKELY(annex))
        belay__heap_free(annex);
    belay__shards_free(group);
}

int belay_group_winner(const belay_group *group)
{
    return group->belay__result > 0 ? group->belay__result - 1 : -1;
}
