#include "sched/graft.h"

#include "sched/cancel.h"
#include "sched/spin.h"

enum { LOCK_BITS = 10 };

static struct {
    _Alignas(64) belay__spinlock lock;
} locks[1 << LOCK_BITS];

static belay__spinlock *lock_of(const struct belay__scope *trunk)
{
    return &locks[(uintptr_t)trunk * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LOCK_BITS)].lock;
}

void belay__graft_lock(const struct belay__scope *trunk)
{
    belay__spin_lock(lock_of(trunk));
}

void belay__graft_unlock(const struct belay__scope *trunk)
{
    belay__spin_unlock(lock_of(trunk));
}

/* The trunk may have been cancelled long ago. For the newcomer, the clock starts now. */
static void join_cancel(struct belay__graft *graft, struct belay__scope *trunk, uint64_t state)
{
    struct belay__origin origin = {
        .dropped = state & BELAY__DROPPED ? belay__hint(trunk->origin.dropped) : NULL,
        .site = trunk->origin.site};

    belay__cancel_from(&graft->scope, state | BELAY__INHERITED, &origin);
}

void belay__graft_attach(struct belay__graft *graft, struct belay__scope *trunk)
{
    graft->scope.readers = 0;
    atomic_init(&graft->trunk, trunk);

    /*
     * Sequentially consistent, to pair with belay__scope_claim() and next_graft(): either the
     * walker finds this graft, or its mark is seen below.
     */
    if (!atomic_load(&trunk->has_grafts))
        atomic_store(&trunk->has_grafts, true);
    belay__graft_lock(trunk);
    CK_LIST_INSERT_HEAD(&trunk->grafts, graft, link);
    belay__graft_unlock(trunk);

    uint64_t state = atomic_load(&trunk->state);
    if (state & BELAY__CANCELLED)
        join_cancel(graft, trunk, state);
}

/* Gives the trunk with its lock held, or NULL. */
static struct belay__scope *lock_trunk(struct belay__graft *graft)
{
    /* Acquire pairs with belay__graft_detach(), after which the graft may be freed. */
    struct belay__scope *trunk = atomic_load_explicit(&graft->trunk, memory_order_acquire);

    if (!trunk)
        return NULL;
    belay__graft_lock(trunk);
    if (belay__hint(graft->trunk))
        return trunk;
    belay__graft_unlock(trunk);
    return NULL;
}

BELAY__APART void belay__graft_detach(struct belay__graft *graft)
{
    for (unsigned rounds = 0;; belay__spin_relax(&rounds)) {
        struct belay__scope *trunk = lock_trunk(graft);
        if (!trunk)
            return;

        bool in_use = graft->scope.readers || belay__scope_state(&graft->scope) & BELAY__WALKING;
        if (!in_use) {
            CK_LIST_REMOVE(graft, link);
            /* Release pairs with lock_trunk(). */
            atomic_store_explicit(&graft->trunk, NULL, memory_order_release);
        }
        belay__graft_unlock(trunk);
        if (!in_use)
            return;
    }
}

struct belay__scope *belay__graft_read(struct belay__graft *graft)
{
    struct belay__scope *trunk = lock_trunk(graft);

    if (trunk) {
        graft->scope.readers++;
        belay__graft_unlock(trunk);
    }
    return trunk;
}

void belay__graft_end_read(struct belay__graft *graft)
{
    struct belay__scope *trunk = lock_trunk(graft);

    graft->scope.readers--;
    belay__graft_unlock(trunk);
}
