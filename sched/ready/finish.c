#include "sched/ready/finish.h"

#include "sched/ready/wake.h"

#define COUNT_MASK ((UINT64_C(1) << BELAY__REFERENCES_WORKER_SHIFT) - 1)

/* Under the lock of the owner's home, which the owner takes before it frees the group. */
static inline void wake_joiner(struct belay__worker *home, struct belay__group *group)
{
    struct belay__tcb *owner = group->scope.owner;

    /* Release pairs with has_finished() in run/join.c. */
    atomic_store_explicit(&group->finished, true, memory_order_release);
    if (BELAY__LIKELY(owner->state == BELAY__PARKED))
        belay__queue_push(&home->queue, owner, BELAY__FOR_JOIN);
    else if (owner->state == BELAY__RUNNING)
        owner->woken = true;
    belay__unpark(home);
}

BELAY__NOINLINE static void finish_unlocked(struct belay__group *group)
{
    struct belay__tcb *owner = group->scope.owner;

    if (!owner) {
        belay__runtime_root_finished(group);
        return;
    }
    struct belay__worker *worker = belay__worker_in(group->scope.runtime);
    struct belay__worker *home = belay__task_lock(owner, group->scope.runtime);

    /* A worker that is between turns can run the joiner at once, however busy its home is. */
    if (worker && home != worker && !worker->task && BELAY__RULE(pull_joiner) &&
        belay__pull(worker, home, owner))
        home = worker;
    wake_joiner(home, group);
    belay__worker_unlock(home);
}

void belay__group_finish(struct belay__worker *worker, struct belay__group *group)
{
    struct belay__tcb *owner = group->scope.owner;

    if (BELAY__LIKELY(owner && belay__relaxed(owner->home) == worker->index)) {
        wake_joiner(worker, group);
        return;
    }
    belay__worker_unlock(worker);
    finish_unlocked(group);
    belay__worker_lock(worker);
}

/* Each release pairs with the last acquire, so the joiner sees all that the members did. */
static bool drop_reference(belay_group *handle)
{
    return (__atomic_fetch_sub(&handle->belay__references, 1, __ATOMIC_ACQ_REL) & COUNT_MASK) == 1;
}

bool belay__group_release_shard(struct belay__shard *shard)
{
    belay_group *handle = shard->group->handle;

    /* Acquire pairs with drop_reference(). finish.h says why a plain store will do. */
    if (BELAY__LIKELY(
            shard == &shard->group->first &&
            (__atomic_load_n(&handle->belay__references, __ATOMIC_ACQUIRE) & COUNT_MASK) == 1)) {
        __atomic_store_n(&handle->belay__references, 0, __ATOMIC_RELAXED);
        return true;
    }
    return drop_reference(handle);
}

void belay__group_release(struct belay__group *group)
{
    belay__assert_no_worker_locked();
    if (drop_reference(group->handle))
        finish_unlocked(group);
}

struct belay__group *belay__group_retain(belay_group *handle)
{
    for (;;) {
        /* Both acquires pair with publish() in run/group.c, and show what that set up. */
        uint64_t count = __atomic_load_n(&handle->belay__references, __ATOMIC_ACQUIRE);
        if (!(count & COUNT_MASK))
            return NULL;

        belay_runtime *runtime = __atomic_load_n(&handle->belay__runtime, __ATOMIC_RELAXED);
        struct belay__worker *worker = runtime->workers[count >> BELAY__REFERENCES_WORKER_SHIFT];
        belay__worker_lock(worker);
        bool retained = __atomic_compare_exchange_n(&handle->belay__references, &count, count + 1,
                                                    false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
        belay__worker_unlock(worker);
        if (retained)
            return handle->belay__open;
    }
}

bool belay__group_retain_locked(struct belay__group *group)
{
    uint64_t *references = &group->handle->belay__references;
    uint64_t count = __atomic_load_n(references, __ATOMIC_RELAXED);

    belay__assert_locked(group->first.worker);
    /* Acquire pairs with publish() in run/group.c. */
    while (count & COUNT_MASK && !__atomic_compare_exchange_n(references, &count, count + 1, true,
                                                              __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        ;
    return count & COUNT_MASK;
}
