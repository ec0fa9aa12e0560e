/*
 * A belay_list that grows only at the front needs no tail, which saves a word in every task and
 * scope.
 */
#ifndef BELAY_SCHED_BASE_LIST_H
#define BELAY_SCHED_BASE_LIST_H

#include <belay/list.h>

static inline void belay__list_push(belay_link **first, belay_link *link)
{
    belay_list list = {.first = *first};

    belay_list_prepend(&list, link);
    *first = list.first;
}

static inline void belay__list_unlink(belay_link **first, belay_link *link)
{
    belay_list list = {.first = *first};

    belay_list_remove(&list, link);
    *first = list.first;
}

#endif
