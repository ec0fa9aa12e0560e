#include "sched/ready/shard.h"

#include "sched/base/heap.h"
#include "sched/ready/finish.h"
#include "sched/ready/timers.h"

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
        (void)atomic_load(&group->scope.state); /* orders the member's later reads: see above */
    }
    return shard;
}

struct belay__shard *belay__shard_on(struct belay__group *group, struct belay__worker *worker)
{
    belay__assert_locked(worker);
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

static bool has_reference(const struct belay__shard *shard)
{
    return shard->members || shard->owned;
}

static void ensure_reference(struct belay__shard *shard)
{
    /* Relaxed: the caller's own reference keeps the count above zero. */
    if (BELAY__UNLIKELY(!has_reference(shard)))
        __atomic_fetch_add(&shard->group->handle->belay__references, 1, __ATOMIC_RELAXED);
}

void belay__shard_join(struct belay__shard *shard, struct belay__tcb *task)
{
    ensure_reference(shard);
    belay__shard_enlist(shard, task, shard->worker);
}

bool belay__shard_leave(struct belay__tcb *task)
{
    struct belay__shard *shard = task->shard;

    belay__assert_locked(shard->worker);
    if (BELAY__UNLIKELY(shard->cursor == task))
        belay__shard_set_cursor(shard, belay__member_at(task->member.next));
    belay__list_unlink(&shard->members, &task->member);
    if (shard->members)
        return false;
    if (BELAY__UNLIKELY(belay__scope_is_timed(&shard->group->scope))) {
        shard->drained = true;
        shard->drained_ns = belay__stamp();
    }
    return !shard->owned && belay__group_release_shard(shard);
}

bool belay__shard_disown(struct belay__shard *shard)
{
    belay__assert_locked(shard->worker);
    shard->owned = false;
    return !shard->members && belay__group_release_shard(shard);
}

static void move_wake_alarm(struct belay__alarm *alarm, struct belay__worker *to)
{
    int64_t due_ns = belay__alarm_is_armed(alarm) ? belay__relaxed(alarm->due_ns) : BELAY_FOREVER;

    belay__alarm_set_locked(alarm, BELAY_FOREVER);
    alarm->worker = to;
    belay__alarm_set_locked(alarm, due_ns);
}

/* Whether a cancel's walk has yet to finish with the task's scopes. A move would hide them. */
static bool is_ahead_of_walk(struct belay__tcb *task)
{
    uint64_t state = belay__scope_state(&task->shard->group->scope);
    uint64_t flags = state & (BELAY__CANCELLED | BELAY__DROPPED);
    bool is_walked = state & BELAY__WALKING || task->shard->pending;

    for (struct belay__scope *scope = belay__scope_at(task->scopes); scope && is_walked;
         scope = belay__scope_at(scope->sibling.next))
        if ((belay__scope_state(scope) & (flags | BELAY__WALKING)) != flags)
            return true;
    return false;
}

/* A task that moves may slip past a cancel's cursor, so the caller then checks its scope itself. */
bool belay__shard_move(struct belay__tcb *task, struct belay__worker *to)
{
    struct belay__group *group = task->shard->group;
    struct belay__shard *shard = task->pinned ? NULL : belay__shard_on(group, to);
    bool nested = task->scopes;

    if (!shard || __atomic_load_n(&group->in_snapshot, __ATOMIC_RELAXED) ||
        (nested && is_ahead_of_walk(task)))
        return false;
    ensure_reference(shard);
    task->shard->worker->counts.moved_in--;
    to->counts.moved_in++;
    belay__shard_leave(task);
    belay__shard_enlist(shard, task, to);
    shard->nested |= nested;
    if (task->extension && task->extension->wake_at)
        move_wake_alarm(task->extension->wake_at, to);
    return true;
}

static void set_sweeping(struct belay__shard *shard, bool sweeping)
{
    enum belay__sweeps list = shard->small_slices ? BELAY__SMALL_SWEEPS : BELAY__BULK_SWEEPS;

    belay__assert_locked(shard->worker);
    if (sweeping)
        belay__queue_add_sweep(&shard->worker->queue, list, &shard->sweep);
    else
        belay__queue_remove_sweep(&shard->worker->queue, list, &shard->sweep);
    shard->sweeping = sweeping;
}

void belay__shard_set_cursor(struct belay__shard *shard, struct belay__tcb *member)
{
    shard->cursor = member;
    if (member)
        return;
    if (shard->sweeping)
        set_sweeping(shard, false);
    if (shard->pending)
        belay__end_pending_walk();
    shard->pending = false;
}

void belay__shard_rewind(struct belay__shard *shard)
{
    if (shard->sweeping)
        set_sweeping(shard, false);
    belay__shard_set_cursor(shard, belay__member_at(shard->members));
}

void belay__shard_leave_to_sweep(struct belay__shard *shard, uint8_t small_slices)
{
    if (shard->nested && !shard->pending) {
        shard->pending = true;
        belay__begin_pending_walk();
    }
    shard->small_slices = small_slices;
    set_sweeping(shard, true);
    /* Depth first through a large tree, while its groups are still in the cache. */
    if (!small_slices) {
        belay_list_remove(&shard->worker->queue.sweeps[BELAY__BULK_SWEEPS], &shard->sweep);
        belay_list_prepend(&shard->worker->queue.sweeps[BELAY__BULK_SWEEPS], &shard->sweep);
    }
}

void belay__shard_begin_slice(struct belay__shard *shard)
{
    set_sweeping(shard, false);
    shard->in_slice = true;
    shard->small_slices -= shard->small_slices > 0;
}

void belay__shard_end_slice(struct belay__shard *shard)
{
    shard->in_slice = false;
    if (shard->cursor)
        set_sweeping(shard, true);
}
