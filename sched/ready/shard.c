#include "sched/ready/shard.h"

#include "sched/base/heap.h"
#include "sched/ready/wake.h"
#include "sched/state/group.h"

/* Few enough to be still in the cache when they run, and to share the lane with other cancels. */
enum { SWEEP_TASKS = 32 };

#define HOLDS_MASK ((UINT64_C(1) << BELAY__REFERENCES_WORKER_SHIFT) - 1)

/*
 * A shard is published before its first member reads the group's flag, and a canceller sets the
 * flag before it looks for shards. All four are sequentially consistent, so one of the two sees the
 * other.
 */
static _Atomic(struct belay__shard *) *table_of(struct belay__group *group)
{
    _Atomic(struct belay__shard *) *table = atomic_load(&group->shards);
    if (table)
        return table;

    _Atomic(struct belay__shard *) *made =
        belay__heap_alloc_zeroed(group->scope.runtime->plan.workers * sizeof *made);
    if (!made || atomic_compare_exchange_strong(&group->shards, &table, made))
        return made;
    belay__heap_free(made);
    return table;
}

BELAY__NOINLINE static struct belay__shard *other_shard(struct belay__group *group,
                                                        struct belay__worker *worker)
{
    _Atomic(struct belay__shard *) *table = table_of(group);
    if (!table)
        return NULL;

    struct belay__shard *shard = atomic_load(&table[worker->index]);
    if (shard)
        return shard;
    _Static_assert(sizeof *shard <= 64, "a shard has one cache line to itself");
    shard = belay__heap_alloc_aligned(64, 64);
    if (shard) {
        *shard = (struct belay__shard){.worker = worker, .group = group};
        atomic_store(&table[worker->index], shard);
        (void)atomic_load(&group->scope.state);
    }
    return shard;
}

struct belay__shard *belay__shard_on(struct belay__group *group, struct belay__worker *worker)
{
    return BELAY__LIKELY(group->first.worker == worker) ? &group->first
                                                        : other_shard(group, worker);
}

struct belay__shard *belay__shard_after(struct belay__shard *shard)
{
    struct belay__group *group = shard->group;
    _Atomic(struct belay__shard *) *table = atomic_load(&group->shards);

    for (unsigned i = shard == &group->first ? 0 : shard->worker->index + 1U;
         table && i < group->scope.runtime->plan.workers; i++) {
        shard = atomic_load(&table[i]);
        if (shard)
            return shard;
    }
    return NULL;
}

void belay__shards_free(struct belay__group *group)
{
    _Atomic(struct belay__shard *) *table = belay__relaxed(group->shards);

    if (BELAY__LIKELY(!table))
        return;
    for (unsigned i = 0; i < group->scope.runtime->plan.workers; i++)
        belay__heap_free(belay__relaxed(table[i]));
    belay__heap_free(table);
}

static bool is_live(const struct belay__shard *shard)
{
    return shard->members.clh_first || shard->held;
}

/* Releases pair with the acquire of whoever lets go last, so the joiner sees all that members did.
 */
static bool drop_hold(belay_group *handle)
{
    return (__atomic_fetch_sub(&handle->belay__references, 1, __ATOMIC_ACQ_REL) & HOLDS_MASK) == 1;
}

static bool drop_shard_hold(struct belay__shard *shard)
{
    belay_group *handle = shard->group->handle;

    /* Acquire pairs with drop_hold(). See the top of shard.h for why a plain store will do. */
    if (BELAY__LIKELY(
            shard == &shard->group->first &&
            (__atomic_load_n(&handle->belay__references, __ATOMIC_ACQUIRE) & HOLDS_MASK) == 1)) {
        __atomic_store_n(&handle->belay__references, 0, __ATOMIC_RELAXED);
        return true;
    }
    return drop_hold(handle);
}

static void keep_live(struct belay__shard *shard)
{
    /* Relaxed: the caller's own hold keeps the count above zero. */
    if (BELAY__UNLIKELY(!is_live(shard)))
        __atomic_fetch_add(&shard->group->handle->belay__references, 1, __ATOMIC_RELAXED);
}

void belay__shard_join(struct belay__shard *shard, struct belay__tcb *task)
{
    keep_live(shard);
    belay__shard_enlist(shard, task, shard->worker);
}

static void stop_sweeping(struct belay__shard *shard)
{
    if (!shard->sweeping)
        return;
    shard->sweeping = false;
    belay_list_remove(&shard->worker->queue.sweeps, &shard->sweep);
    belay__relaxed_add(shard->worker->queue.length, -1);
}

static void start_sweeping(struct belay__shard *shard)
{
    shard->sweeping = true;
    belay_list_append(&shard->worker->queue.sweeps, &shard->sweep);
    belay__relaxed_add(shard->worker->queue.length, 1);
}

bool belay__shard_leave(struct belay__tcb *task)
{
    struct belay__shard *shard = task->shard;

    if (BELAY__UNLIKELY(shard->cursor == task)) {
        shard->cursor = CK_LIST_NEXT(task, member);
        if (!shard->cursor)
            stop_sweeping(shard);
    }
    CK_LIST_REMOVE(task, member);
    if (!CK_LIST_EMPTY(&shard->members))
        return false;
    if (BELAY__UNLIKELY(belay__scope_is_timed(&shard->group->scope))) {
        shard->drained = true;
        shard->drained_ns = belay__stamp();
    }
    return !shard->held && drop_shard_hold(shard);
}

bool belay__shard_let_go(struct belay__shard *shard)
{
    shard->held = false;
    return !is_live(shard) && drop_shard_hold(shard);
}

static void move_wake_alarm(struct belay__alarm *alarm, struct belay__worker *to)
{
    int64_t due_ns = alarm->armed ? belay__relaxed(alarm->due_ns) : BELAY_FOREVER;

    belay__alarm_set_locked(alarm, BELAY_FOREVER);
    alarm->worker = to;
    belay__alarm_set_locked(alarm, due_ns);
}

/* A canceller that is marking the scopes inside a group finds them by their tasks' places. */
static bool is_sought(struct belay__tcb *task)
{
    uint64_t state = belay__scope_state(&task->shard->group->scope);
    uint64_t flags = state & (BELAY__CANCELLED | BELAY__DROPPED);

    for (struct belay__scope *scope = CK_LIST_FIRST(&task->scopes); scope && state & BELAY__WALKING;
         scope = CK_LIST_NEXT(scope, sibling))
        if ((belay__scope_state(scope) & (flags | BELAY__WALKING)) != flags)
            return true;
    return false;
}

/* A task that moves may slip past a cancel's cursor, so the caller then checks its scope itself. */
bool belay__shard_move(struct belay__tcb *task, struct belay__worker *to)
{
    struct belay__group *group = task->shard->group;
    struct belay__shard *shard = task->pinned ? NULL : belay__shard_on(group, to);
    bool nested = !CK_LIST_EMPTY(&task->scopes);

    if (!shard || __atomic_load_n(&group->in_snapshot, __ATOMIC_RELAXED) ||
        (nested && is_sought(task)))
        return false;
    keep_live(shard);
    task->shard->worker->counts.moved_in--;
    to->counts.moved_in++;
    belay__shard_leave(task);
    belay__shard_enlist(shard, task, to);
    shard->nested |= nested;
    if (task->extension && task->extension->wake_at.worker)
        move_wake_alarm(&task->extension->wake_at, to);
    return true;
}

void belay__shard_rewind(struct belay__shard *shard, bool sweep)
{
    stop_sweeping(shard);
    shard->cursor = CK_LIST_FIRST(&shard->members);
    if (sweep && shard->cursor)
        start_sweeping(shard);
}

BELAY__HOT BELAY__NOINLINE void belay__shard_sweep(struct belay__worker *worker)
{
    struct belay__shard *shard =
        BELAY_CONTAINER_OF(worker->queue.sweeps.first, struct belay__shard, sweep);
    struct belay__tcb *task = shard->cursor;

    for (unsigned i = 0; task && i < SWEEP_TASKS; i++, task = CK_LIST_NEXT(task, member))
        belay__interrupt(worker, task);
    shard->cursor = task;
    stop_sweeping(shard);
    if (task)
        start_sweeping(shard);
}

struct belay__group *belay__group_retain(belay_group *handle)
{
    for (;;) {
        /* Both acquires pair with publish() in group.c, and show what that set up. */
        uint64_t holds = __atomic_load_n(&handle->belay__references, __ATOMIC_ACQUIRE);
        if (!(holds & HOLDS_MASK))
            return NULL;

        belay_runtime *runtime = __atomic_load_n(&handle->belay__runtime, __ATOMIC_RELAXED);
        struct belay__worker *worker = runtime->workers[holds >> BELAY__REFERENCES_WORKER_SHIFT];
        belay__worker_lock(worker);
        bool held = __atomic_compare_exchange_n(&handle->belay__references, &holds, holds + 1,
                                                false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
        belay__worker_unlock(worker);
        if (held)
            return handle->belay__open;
    }
}

bool belay__group_retain_locked(struct belay__group *group)
{
    uint64_t *count = &group->handle->belay__references;
    uint64_t holds = __atomic_load_n(count, __ATOMIC_RELAXED);

    /* Acquire pairs with publish() in group.c. */
    while (holds & HOLDS_MASK && !__atomic_compare_exchange_n(count, &holds, holds + 1, true,
                                                              __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        ;
    return holds & HOLDS_MASK;
}

void belay__group_release(struct belay__group *group)
{
    if (drop_hold(group->handle))
        belay__group_finish_unlocked(group);
}
