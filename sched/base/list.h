/*
 * A belay_list that grows only at the front needs no tail, which saves a word in every task and
 * scope.
 */
#ifndef BELAY_SCHED_BASE_LIST_H
#define BELAY_SCHED_BASE_LIST_H

#include <belay/list.h>

static inline void belay__list_push(belay_link **first, belay_link *link)
{
    *link = (belay_link){.next = *first};
    if (link->next)
        link->next->previous = link;
    *first = link;
}

/* Puts `link` after `previous`, or first if that is NULL. */
static inline void belay__list_insert(belay_link **first, belay_link *previous, belay_link *link)
{
    belay__list_push(previous ? &previous->next : first, link);
    link->previous = previous;
}

static inline void belay__list_unlink(belay_link **first, belay_link *link)
{
    if (link->next)
        link->next->previous = link->previous;
    *(link->previous ? &link->previous->next : first) = link->next;
}

#endif
