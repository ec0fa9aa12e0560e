/**
 * @file
 * An intrusive queue with removal from the middle, as every line of waiters needs.
 *
 * It takes no lock and allocates nothing.
 */
#ifndef BELAY_LIST_H
#define BELAY_LIST_H

#include <belay/base.h>

/** A place in a belay_list. */
typedef struct belay_link {
    struct belay_link *next;     /**< Towards the back; NULL at the end. */
    struct belay_link *previous; /**< Towards the front; NULL at the end. */
} belay_link;

/** A queue of links. Zero is empty. */
typedef struct belay_list {
    belay_link *first; /**< The front, or NULL. */
    belay_link *last;  /**< The back, or NULL. */
} belay_list;

/** The `type` whose `member` is at `pointer`. */
#define BELAY_CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/** Adds a link at the back. */
static inline void belay_list_append(belay_list *list, belay_link *link)
{
    belay_link *last = list->last;

    link->next = NULL;
    link->previous = last;
    *(last ? &last->next : &list->first) = link;
    list->last = link;
}

/** Adds a link at the front. */
static inline void belay_list_prepend(belay_list *list, belay_link *link)
{
    belay_link *first = list->first;

    link->next = first;
    link->previous = NULL;
    *(first ? &first->previous : &list->last) = link;
    list->first = link;
}

/** Takes out a link that is in this list. */
static inline void belay_list_remove(belay_list *list, belay_link *link)
{
    belay_link *next = link->next;
    belay_link *previous = link->previous;

    *(previous ? &previous->next : &list->first) = next;
    *(next ? &next->previous : &list->last) = previous;
}

#endif
