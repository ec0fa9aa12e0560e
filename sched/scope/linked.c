#include "sched/scope/linked.h"

#include "sched/base/list.h"
#include "sched/base/lock.h"
#include "sched/scope/cancel.h"

enum { LOCK_BITS = 10 };

static struct {
    _Alignas(64) belay__spinlock lock;
} locks[1 << LOCK_BITS];

static belay__spinlock *lock_of(const struct belay__scope *source)
{
    return &locks[(uintptr_t)source * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOCK_BITS)].lock;
}

void belay__linked_lock(const struct belay__scope *source)
{
    belay__assert_no_worker_locked();
    belay__spin_lock(lock_of(source));
}

void belay__linked_unlock(const struct belay__scope *source)
{
    belay__spin_unlock(lock_of(source));
}

/* The source may have been cancelled long ago. For the newcomer, the clock starts now. */
static void join_cancel(struct belay__linked_scope *linked, struct belay__scope *source,
                        uint64_t state)
{
    struct belay__origin origin = {
        .dropped = state & BELAY__DROPPED ? belay__relaxed(source->origin.dropped) : NULL,
        .site = source->origin.site};

    belay__cancel_from(&linked->scope, state | BELAY__INHERITED, &origin);
}

void belay__linked_attach(struct belay__linked_scope *linked, struct belay__scope *source)
{
    linked->readers = 0;
    belay__relaxed_set(linked->source, source);

    /*
     * Sequentially consistent, to pair with mark() and next_linked() in walk.c: either the
     * walker finds this scope, or its mark is seen below.
     */
    if (!atomic_load(&source->has_linked))
        atomic_store(&source->has_linked, true);
    belay__linked_lock(source);
    belay__list_push(&source->linked, &linked->link);
    belay__linked_unlock(source);

    uint64_t state = atomic_load(&source->state);
    if (state & BELAY__CANCELLED)
        join_cancel(linked, source, state);
}

/* Returns the source with its lock held, or NULL. */
static struct belay__scope *lock_source(struct belay__linked_scope *linked)
{
    /* Acquire pairs with belay__linked_detach(), after which the scope may be freed. */
    struct belay__scope *source = atomic_load_explicit(&linked->source, memory_order_acquire);

    if (!source)
        return NULL;
    belay__linked_lock(source);
    if (belay__relaxed(linked->source))
        return source;
    belay__linked_unlock(source);
    return NULL;
}

BELAY__NOINLINE void belay__linked_detach(struct belay__linked_scope *linked)
{
    for (unsigned rounds = 0;; belay__spin_relax(&rounds)) {
        struct belay__scope *source = lock_source(linked);
        if (!source)
            return;

        bool in_use = linked->readers || belay__scope_state(&linked->scope) & BELAY__WALKING;
        if (!in_use) {
            belay__list_unlink(&source->linked, &linked->link);
            /* Release pairs with lock_source(). */
            atomic_store_explicit(&linked->source, NULL, memory_order_release);
        }
        belay__linked_unlock(source);
        if (!in_use)
            return;
    }
}

struct belay__scope *belay__linked_read(struct belay__linked_scope *linked)
{
    struct belay__scope *source = lock_source(linked);

    if (source) {
        linked->readers++;
        belay__linked_unlock(source);
    }
    return source;
}

void belay__linked_end_read(struct belay__linked_scope *linked)
{
    struct belay__scope *source = lock_source(linked);

    linked->readers--;
    belay__linked_unlock(source);
}
