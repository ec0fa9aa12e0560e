/*
 * The fair wait queue behind locks, semaphores, events, conditions, channels and groups' limits.
 *
 * A queue has a count, `available`. A request is met when that is at least `needs`, and meeting it
 * subtracts `takes`. Requests are met strictly in order of arrival.
 *
 *   user                    available            needs           takes
 *   semaphore               free permits         n               n
 *   mutex, write lock       0 when free          0               EXCLUSIVE
 *   read lock               minus the readers    1 - EXCLUSIVE   1
 *   group's limit           minus the children   1 - limit       1
 *   event                   UNLIMITED when set   1               0
 *   condition               0, between calls     1               1
 *   each side of a channel  room, or items       1               1
 *
 * A parked waiter only gets a *grant*: a reservation that nobody can overtake. It acts on that when
 * it resumes, or gives it back if it has been cancelled by then. Nothing has moved by that time, so
 * the undo cannot fail or reorder anything.
 *
 * One call wakes only a slice of the waiters, and leaves the rest as a *backlog*. Each waiter that
 * was woken *relays*: it wakes another slice as it ends its wait, when it has the lock anyway. If
 * they are all stuck, the backstop does that. A backlog lasts only while some waiter is owed a
 * wake, so its object is still there.
 *
 * The lock of the object that contains a queue guards it and all its waiters. Whoever wakes a
 * waiter touches nothing after unlocking, and no wait ends without taking that lock, so the woken
 * task is free to destroy the object. That is why nothing here has a lock-free path.
 */
#ifndef BELAY_SCHED_READY_WAIT_QUEUE_H
#define BELAY_SCHED_READY_WAIT_QUEUE_H

#include <belay/sync.h>

#include "sched/base/lock.h"
#include "sched/ready/backstop.h"

/* A count that meets every request to come. */
#define BELAY__UNLIMITED (INT64_MAX / 2)

struct belay__request {
    int64_t needs;
    int64_t takes;
};

#define BELAY__REQUEST_ONE ((struct belay__request){.needs = 1, .takes = 1})

enum belay__waiter_state {
    BELAY__WAITING,
    BELAY__GRANTED,
    BELAY__COMPLETED, /* A rendezvous has moved its item. That cannot be undone. */
    BELAY__SKIPPED,   /* A rendezvous has removed it, since its select was already decided. */
};

/* How to wake a waiter. With no function, `target` is a task's belay_wait. */
struct belay__waker {
    void *target;
    void (*wake)(void *target);
};

struct belay__waiter {
    belay_link link;
    struct belay__request request;
    struct belay__waker waker;
    enum belay__waiter_state state;
    unsigned round; /* Of the backlog when it came, or 0. */
    void *payload;  /* For the queue's user: an item to move, a permit, or a spawn to finish. */
};

/* The wakes that a queue owes: to those in `granted`, then to those that its count can satisfy. */
struct belay__backlog {
    struct belay__chore chore; /* With no lock if the backstop does not know of it. */
    belay__wait_queue *queue;
    belay_list granted; /* They are still WAITING, so that any number can be moved here at once. */
    unsigned round;     /* A waiter with any other is in `granted`. */
};

static inline struct belay__waker belay__task_waker(belay_wait *wait)
{
    return (struct belay__waker){.target = wait};
}

static inline struct belay__waiter *belay__waiter_of_wait(belay_wait *wait)
{
    return BELAY_WAIT_DATA(wait, struct belay__waiter);
}

static inline struct belay__waiter *belay__waiter_of_link(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct belay__waiter, link);
}

/* Removes a waiter, gives it a new state, and wakes it. */
void belay__wait_queue_wake(belay__wait_queue *queue, struct belay__waiter *waiter,
                            enum belay__waiter_state state);

/* Grants requests from the front for as long as the count allows. */
void belay__wait_queue_grant(belay__wait_queue *queue);

/* Makes the count unlimited, and grants every request at once. `lock` is the queue's. */
void belay__wait_queue_open(belay__wait_queue *queue, belay__spinlock *lock);

/*
 * For a waiter that looks at a queue with a backlog. It takes a grant that it has not been woken
 * for, or else relays: to only one other if it is `hurried`.
 */
void belay__wait_queue_catch_up(belay__wait_queue *queue, struct belay__waiter *waiter,
                                bool hurried);

/* Ends a wait. Returns true if it has a grant and may `take` it. Otherwise a grant is passed on. */
bool belay__wait_queue_leave(belay__wait_queue *queue, struct belay__waiter *waiter, bool take);

/* Meets a new request, if that overtakes nobody. */
static inline bool belay__wait_queue_try_take(belay__wait_queue *queue,
                                              struct belay__request request)
{
    if (queue->waiters.first || queue->available < request.needs)
        return false;
    queue->available -= request.takes;
    return true;
}

static inline void belay__wait_queue_give(belay__wait_queue *queue, int64_t amount)
{
    queue->available += amount;
    if (queue->waiters.first)
        belay__wait_queue_grant(queue);
}

/* If the request may be one that can be met already, call belay__wait_queue_grant() next. */
static inline void belay__wait_queue_add(belay__wait_queue *queue, struct belay__waiter *waiter,
                                         struct belay__request request, struct belay__waker waker)
{
    waiter->request = request;
    waiter->waker = waker;
    waiter->state = BELAY__WAITING;
    waiter->round = BELAY__UNLIKELY(queue->backlog) ? queue->backlog->round : 0;
    belay_list_append(&queue->waiters, &waiter->link);
}

/* For a wait's `resume`. Returns 0 with a grant, BELAY_STILL_WAITING or BELAY_CANCELLED. */
static inline int belay__wait_queue_resume(belay__wait_queue *queue, struct belay__waiter *waiter,
                                           bool cancelled)
{
    if (BELAY__UNLIKELY(cancelled)) {
        belay__wait_queue_leave(queue, waiter, false);
        return BELAY_CANCELLED;
    }
    if (BELAY__UNLIKELY(queue->backlog))
        belay__wait_queue_catch_up(queue, waiter, false);
    return waiter->state == BELAY__GRANTED ? 0 : BELAY_STILL_WAITING;
}

static inline belay__spinlock *belay__sync_spinlock(belay__sync *sync)
{
    return (belay__spinlock *)&sync->lock;
}

/* A belay__sync is one queue with its own lock. That is taken before a worker's, never after. */
static inline belay__wait_queue *belay__sync_lock(belay__sync *sync)
{
    belay__assert_no_worker_locked();
    belay__spin_lock(belay__sync_spinlock(sync));
    return &sync->queue;
}

static inline void belay__sync_unlock(belay__sync *sync)
{
    belay__assert_spin_locked(belay__sync_spinlock(sync));
    belay__spin_unlock(belay__sync_spinlock(sync));
}

/*
 * Makes the grants that a backlog has put off, for a caller that cannot wait and must have the true
 * count. It holds the lock, which this lets go of between slices.
 */
void belay__sync_settle(belay__sync *sync);

/* belay__wait_queue_try_take() for a caller that has the lock and will not wait. */
static inline bool belay__sync_try_take(belay__sync *sync, struct belay__request request)
{
    if (BELAY__UNLIKELY(sync->queue.backlog))
        belay__sync_settle(sync);
    return belay__wait_queue_try_take(&sync->queue, request);
}

static inline void belay__sync_open(belay__sync *sync)
{
    belay__wait_queue_open(&sync->queue, belay__sync_spinlock(sync));
}

/* Evaluates `call` under the lock, and has its value. */
#define BELAY__LOCKED(sync, call)       \
    ({                                  \
        belay__sync_lock(sync);         \
        __auto_type belay__of = (call); \
        belay__sync_unlock(sync);       \
        belay__of;                      \
    })

static inline void belay__sync_give(belay__sync *sync, int64_t amount)
{
    belay__wait_queue_give(belay__sync_lock(sync), amount);
    belay__sync_unlock(sync);
}

/* Meets the request and returns 0, or queues the task's wait and returns BELAY_STILL_WAITING. */
static inline int belay__sync_wait(belay__sync *sync, belay_wait *wait,
                                   struct belay__request request)
{
    belay__wait_queue *queue = belay__sync_lock(sync);
    bool taken = belay__wait_queue_try_take(queue, request);

    if (!taken)
        belay__wait_queue_add(queue, belay__waiter_of_wait(wait), request, belay__task_waker(wait));
    belay__sync_unlock(sync);
    return taken ? 0 : BELAY_STILL_WAITING;
}

static inline int belay__sync_resume(belay__sync *sync, belay_wait *wait, bool cancelled)
{
    return BELAY__LOCKED(
        sync, belay__wait_queue_resume(&sync->queue, belay__waiter_of_wait(wait), cancelled));
}

/* Begins an operation that may wait at `sync`. Returns 0 and the task's wait, or an error. */
static inline int belay__sync_begin(belay_await *await, belay__sync *sync,
                                    const belay_wait_type *type, belay_wait **wait)
{
    belay_await_check_pointer(await, sync);
    if (belay_await_cancelled(await))
        return BELAY_CANCELLED;
    *wait = belay_wait_begin(await, type, sync);
    return *wait ? 0 : -ENOMEM;
}

#endif
