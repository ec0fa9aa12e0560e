/*
 * Grafts: the links of the scope tree that have no worker's lock to live under.
 *
 * A handle is grafted onto the scope it was made in, and a within onto its handle. Either end may
 * go first, on any thread, so the lock for a source's grafts is in neither: it is picked from a
 * static table by the source's address.
 */
#ifndef BELAY_SCHED_SCOPE_LINKED_H
#define BELAY_SCHED_SCOPE_LINKED_H

#include "sched/base/atomics.h"
#include "sched/state/scope.h"

struct belay__linked_scope {
    struct belay__scope scope;
    _Atomic(struct belay__scope *) source;   /* set once; cleared under the source's lock */
    CK_LIST_ENTRY(belay__linked_scope) link; /* under the source's lock */
};

static inline struct belay__linked_scope *belay__linked_of(struct belay__scope *scope)
{
    return (struct belay__linked_scope *)scope;
}

void belay__linked_lock(const struct belay__scope *source);
void belay__linked_unlock(const struct belay__scope *source);

/* Grafts a scope with nothing below it onto a source that cannot close meanwhile. */
void belay__linked_attach(struct belay__linked_scope *graft, struct belay__scope *source);

/* Cuts a graft from its source, if it still has one. No lock may be held. */
void belay__linked_detach(struct belay__linked_scope *graft);

/* Gives the graft's source, which stays open until belay__linked_end_read(); or NULL. */
struct belay__scope *belay__linked_read(struct belay__linked_scope *graft);
void belay__linked_end_read(struct belay__linked_scope *graft);

#endif
