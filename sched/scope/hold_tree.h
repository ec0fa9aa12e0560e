/*
 * A task's holds, ordered by object and then by age. Its own task only.
 *
 * It is a treap: a search tree in which no hold has a higher rank than its parent. Ranks are as
 * good as random, so it is shallow whatever order holds come and go in. A hash table would need
 * memory, which a wait that has been granted must not, and could not find the objects inside a
 * frame.
 */
#ifndef BELAY_SCHED_SCOPE_HOLD_TREE_H
#define BELAY_SCHED_SCOPE_HOLD_TREE_H

#include <belay/wait.h>

/* No two holds in a tree have the same serial. */
void belay__hold_tree_add(belay_hold **root, belay_hold *hold);
void belay__hold_tree_remove(belay_hold **root, belay_hold *hold);

/* The last hold that would come before one with this object and serial, or NULL. */
belay_hold *belay__hold_tree_before(belay_hold *root, const void *object, uint64_t serial);

#endif
