/*
 * Linked scopes: the edges of the scope tree that have no worker's lock to live under.
 *
 * A handle is linked to the scope that it was made in, and a within to its handle. Either end may
 * go first, on any thread, so the lock of a source is in neither: it is picked from a static table
 * by the source's address.
 */
#ifndef BELAY_SCHED_SCOPE_LINKED_H
#define BELAY_SCHED_SCOPE_LINKED_H

#include "sched/state/scope.h"

/* The scope whose `link` this is, or NULL for NULL. */
static inline struct belay__linked_scope *belay__linked_at(belay_link *link)
{
    return link ? BELAY_CONTAINER_OF(link, struct belay__linked_scope, link) : NULL;
}

/* No worker's lock may be held for any of the rest. */

void belay__linked_lock(const struct belay__scope *source);
void belay__linked_unlock(const struct belay__scope *source);

/* Links a scope with nothing below it to a source that cannot close meanwhile. */
void belay__linked_attach(struct belay__linked_scope *linked, struct belay__scope *source);

/* Does nothing if it has no source any more. */
void belay__linked_detach(struct belay__linked_scope *linked);

/* Returns the source, which stays open until belay__linked_end_read(); or NULL. */
struct belay__scope *belay__linked_read(struct belay__linked_scope *linked);
void belay__linked_end_read(struct belay__linked_scope *linked);

#endif
