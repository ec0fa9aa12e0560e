/*
 * A fair line of waiters, on which every primitive in this directory stands.
 *
 * A line has a *balance*. A *demand* is met when the balance is at least `needs`, and meeting it
 * subtracts `takes`. Demands are met strictly in order of arrival.
 *
 *   primitive             balance             needs           takes
 *   semaphore             free permits        n               n
 *   mutex, write lock     0 when free         0               EXCLUSIVE
 *   read lock             minus the readers   1 - EXCLUSIVE   1
 *   event                 1 when set          1               0
 *   condition             0, between calls    1               1
 *   each side of channel  room, or items      1               1
 *
 * Meeting a parked waiter's demand is only a *grant*: a reservation that nobody can overtake. The
 * waiter has its effect when it resumes, or, if it has been cancelled by then, gives the grant back
 * to the line. Nothing has moved by that time, so the undo cannot fail or reorder anything.
 *
 * The lock of the object that contains a line guards it and all its waiters. A waker touches
 * nothing once it has unlocked, and no wait ends without taking that lock, so the woken task is
 * free to destroy the object. That is why nothing here has a lock-free path.
 */
#ifndef BELAY_SCHED_SYNC_LINE_H
#define BELAY_SCHED_SYNC_LINE_H

#include <belay/select.h>

#include <semaphore.h>

/* A balance that meets every demand to come. */
#define BELAY__ENDLESS (INT64_MAX / 2)

struct belay__demand {
    int64_t needs;
    int64_t takes;
};

#define BELAY__DEMAND_ONE ((struct belay__demand){.needs = 1, .takes = 1})

enum belay__standing {
    BELAY__IN_LINE,
    BELAY__GRANTED,
    BELAY__MET,         /* A rendezvous has moved its item. That cannot be undone. */
    BELAY__PASSED_OVER, /* A rendezvous took it out of line, since its select had been decided. */
};

/* Who is to be woken. */
struct belay__sleeper {
    enum { BELAY__TASK_SLEEPS, BELAY__SELECT_SLEEPS, BELAY__THREAD_SLEEPS } kind;
    union {
        belay_wait *wait;
        belay_watch *watch;
        sem_t *thread;
    };
};

struct belay__waiter {
    belay_link link;
    struct belay__demand demand;
    struct belay__sleeper sleeper;
    enum belay__standing standing;
    void *payload; /* For the primitive: the item to move, or the permit to hold. */
};

static inline struct belay__sleeper belay__task_sleeper(belay_wait *wait)
{
    return (struct belay__sleeper){.kind = BELAY__TASK_SLEEPS, .wait = wait};
}

static inline struct belay__sleeper belay__select_sleeper(belay_watch *watch)
{
    return (struct belay__sleeper){.kind = BELAY__SELECT_SLEEPS, .watch = watch};
}

static inline struct belay__waiter *belay__waiter_of_wait(belay_wait *wait)
{
    return BELAY_WAIT_DATA(wait, struct belay__waiter);
}

static inline struct belay__waiter *belay__waiter_of_watch(belay_watch *watch)
{
    _Static_assert(sizeof(struct belay__waiter) <= sizeof watch->data, "a watch holds a waiter");
    return (struct belay__waiter *)(void *)watch->data;
}

static inline struct belay__waiter *belay__waiter_of_link(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct belay__waiter, link);
}

/* Takes a waiter out of line with a new standing, and wakes it. */
void belay__line_call(belay__line *line, struct belay__waiter *waiter,
                      enum belay__standing standing);

/* Grants from the front for as long as the balance allows. */
void belay__line_serve(belay__line *line);

/*
 * Ends a waiter's stay. Returns true if it had a grant and `take` lets it keep it. Otherwise its
 * place, or its grant, goes to those behind.
 */
bool belay__line_leave(belay__line *line, struct belay__waiter *waiter, bool take);

/* Meets a newcomer's demand, if that overtakes nobody. */
static inline bool belay__line_take(belay__line *line, struct belay__demand demand)
{
    if (line->waiters.first || line->balance < demand.needs)
        return false;
    line->balance -= demand.takes;
    return true;
}

static inline void belay__line_give(belay__line *line, int64_t amount)
{
    line->balance += amount;
    if (line->waiters.first)
        belay__line_serve(line);
}

static inline void belay__line_set(belay__line *line, int64_t balance)
{
    belay__line_give(line, balance - line->balance);
}

/* Goes to the back. Unless a take has just failed under this hold of the lock, serve afterwards. */
static inline void belay__line_join(belay__line *line, struct belay__waiter *waiter,
                                    struct belay__demand demand, struct belay__sleeper sleeper)
{
    waiter->demand = demand;
    waiter->sleeper = sleeper;
    waiter->standing = BELAY__IN_LINE;
    belay_list_append(&line->waiters, &waiter->link);
}

/* The heart of a `resume` function: 0 if it may use its grant, and otherwise what it returns. */
static inline int belay__line_resume(belay__line *line, struct belay__waiter *waiter,
                                     bool cancelled)
{
    if (BELAY__LIKELY(!cancelled))
        return waiter->standing == BELAY__GRANTED ? 0 : BELAY_STILL_WAITING;
    belay__line_leave(line, waiter, false);
    return BELAY_CANCELLED;
}

#endif
