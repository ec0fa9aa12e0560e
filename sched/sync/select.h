/*
 * A select as a waiter in a wait queue. All of these need the lock of that queue.
 */
#ifndef BELAY_SCHED_SYNC_SELECT_H
#define BELAY_SCHED_SYNC_SELECT_H

#include <belay/select.h>

#include "sched/ready/wait_queue.h"

void belay__wake_select(void *watch);

static inline struct belay__waker belay__select_waker(belay_watch *watch)
{
    return (struct belay__waker){watch, belay__wake_select};
}

static inline struct belay__waiter *belay__waiter_of_watch(belay_watch *watch)
{
    _Static_assert(sizeof(struct belay__waiter) <= sizeof watch->data, "a watch holds a waiter");
    return (struct belay__waiter *)(void *)watch->data;
}

/* Chooses this case, which the caller must then make happen. Fails if the select is decided. */
bool belay__watch_claim(belay_watch *watch);

/* Whether a claim would fail. */
bool belay__watch_is_decided(const belay_watch *watch);

#endif
