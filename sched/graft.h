/*
 * Grafts: the links of the scope tree that have no worker's lock to live under.
 *
 * A handle is grafted onto the scope it was made in, and a within onto its handle. Either end may
 * go first, on any thread, so the lock for a trunk's grafts is in neither: it is picked from a
 * static table by the trunk's address.
 */
#ifndef BELAY_SCHED_GRAFT_H
#define BELAY_SCHED_GRAFT_H

#include "sched/hint.h"
#include "sched/scope.h"

struct belay__graft {
    struct belay__scope scope;
    _Atomic(struct belay__scope *) trunk; /* set once; cleared under the trunk's lock */
    CK_LIST_ENTRY(belay__graft) link;     /* under the trunk's lock */
};

static inline struct belay__graft *belay__graft_of(struct belay__scope *scope)
{
    return (struct belay__graft *)scope;
}

void belay__graft_lock(const struct belay__scope *trunk);
void belay__graft_unlock(const struct belay__scope *trunk);

/* Grafts a scope with nothing below it onto a trunk that cannot close meanwhile. */
void belay__graft_attach(struct belay__graft *graft, struct belay__scope *trunk);

/* Cuts a graft from its trunk, if it still has one. No lock may be held. */
void belay__graft_detach(struct belay__graft *graft);

/* Gives the graft's trunk, which stays open until belay__graft_end_read(); or NULL. */
struct belay__scope *belay__graft_read(struct belay__graft *graft);
void belay__graft_end_read(struct belay__graft *graft);

#endif
