#include "sched/ready/wait_queue.h"

#include "sched/base/heap.h"
#include "sched/state/worker.h"

/*
 * How many waiters a call wakes itself, and how many each of those wakes in turn. With longer
 * relays the lock would be taken nearly all the time, and it is not fair to those who spin for it.
 */
enum { FIRST_SLICE = 64, RELAY_SLICE = 2 };

static inline void wake(struct belay__waiter *waiter, enum belay__waiter_state state)
{
    belay__assert_no_worker_locked();
    assert(waiter->state == BELAY__WAITING);
    waiter->state = state;
    if (BELAY__LIKELY(!waiter->waker.wake))
        belay_wake(waiter->waker.target);
    else
        waiter->waker.wake(waiter->waker.target);
}

void belay__wait_queue_wake(belay__wait_queue *queue, struct belay__waiter *waiter,
                            enum belay__waiter_state state)
{
    belay_list_remove(&queue->waiters, &waiter->link);
    wake(waiter, state);
}

static inline bool can_grant(const belay__wait_queue *queue)
{
    return queue->waiters.first &&
           queue->available >= belay__waiter_of_link(queue->waiters.first)->request.needs;
}

/* Meets the first request, and returns its waiter, which is then in no list. */
static inline struct belay__waiter *take_first(belay__wait_queue *queue)
{
    struct belay__waiter *first = belay__waiter_of_link(queue->waiters.first);

    queue->available -= first->request.takes;
    belay_list_remove(&queue->waiters, &first->link);
    return first;
}

/* Returns whether there is more to grant. */
static inline bool wake_granted(belay__wait_queue *queue, size_t most)
{
    for (; can_grant(queue); most--) {
        if (BELAY__UNLIKELY(!most))
            return true;
        wake(take_first(queue), BELAY__GRANTED);
    }
    return false;
}

static void end_backlog_if_done(belay__wait_queue *queue)
{
    struct belay__backlog *backlog = queue->backlog;

    if (backlog->granted.first || can_grant(queue))
        return;
    if (backlog->chore.lock)
        belay__backstop_remove(&backlog->chore);
    queue->backlog = NULL;
    belay__heap_free(backlog);
}

static void relay(belay__wait_queue *queue, size_t count)
{
    belay_list *granted = &queue->backlog->granted;

    for (; count && granted->first; count--) {
        belay_link *first = granted->first;

        belay_list_remove(granted, first);
        wake(belay__waiter_of_link(first), BELAY__GRANTED);
    }
    wake_granted(queue, count);
    end_backlog_if_done(queue);
}

static void relay_slice(struct belay__chore *chore)
{
    relay(BELAY_CONTAINER_OF(chore, struct belay__backlog, chore)->queue, RELAY_SLICE);
}

/* Without memory or a backstop it wakes everyone now, and returns false. */
BELAY__COLD static bool begin_backlog(belay__wait_queue *queue, belay__spinlock *lock)
{
    /* No worker is stuck in a simulation, and another thread would bring chance into it. */
    bool simulated = belay__this_worker && belay__this_worker->simulation;
    struct belay__backlog *backlog =
        BELAY__RULE(sliced_broadcast) ? belay__heap_alloc(sizeof *backlog) : NULL;

    if (backlog) {
        *backlog = (struct belay__backlog){
            .chore = {.lock = simulated ? NULL : lock, .step = relay_slice}, .queue = queue};
        if (simulated || belay__backstop_add(&backlog->chore)) {
            queue->backlog = backlog;
            return true;
        }
        belay__heap_free(backlog);
    }
    wake_granted(queue, SIZE_MAX);
    return false;
}

/* Grants requests, whose wakes go behind those that are owed already. */
BELAY__COLD static void add_to_backlog(belay__wait_queue *queue)
{
    for (unsigned i = 0; i < FIRST_SLICE && can_grant(queue); i++) {
        struct belay__waiter *waiter = take_first(queue);

        waiter->round = queue->backlog->round - 1;
        belay_list_append(&queue->backlog->granted, &waiter->link);
    }
    end_backlog_if_done(queue);
}

/* Only a belay__sync gets to the end of a slice: a channel's counts rise one at a time. */
BELAY__NOINLINE static void grant_more(belay__wait_queue *queue)
{
    if (wake_granted(queue, FIRST_SLICE - 1))
        begin_backlog(queue, belay__sync_spinlock(BELAY_CONTAINER_OF(queue, belay__sync, queue)));
}

void belay__wait_queue_grant(belay__wait_queue *queue)
{
    if (BELAY__UNLIKELY(queue->backlog)) {
        add_to_backlog(queue);
    } else if (can_grant(queue)) {
        wake(take_first(queue), BELAY__GRANTED);
        if (BELAY__UNLIKELY(can_grant(queue)))
            grant_more(queue);
    }
}

static void move_all(belay_list *to, belay_list *from)
{
    from->first->previous = to->last;
    *(to->last ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (belay_list){0};
}

void belay__wait_queue_open(belay__wait_queue *queue, belay__spinlock *lock)
{
    queue->available = BELAY__UNLIMITED;
    if (!queue->waiters.first ||
        (!queue->backlog && !(wake_granted(queue, FIRST_SLICE) && begin_backlog(queue, lock))))
        return;
    /* The first has the latest round: any that differ from it came when there was no backlog. */
    queue->backlog->round = belay__waiter_of_link(queue->waiters.first)->round + 1;
    move_all(&queue->backlog->granted, &queue->waiters);
}

BELAY__COLD void belay__wait_queue_catch_up(belay__wait_queue *queue, struct belay__waiter *waiter,
                                            bool hurried)
{
    struct belay__backlog *backlog = queue->backlog;

    if (waiter->state == BELAY__GRANTED && BELAY__RULE(relay)) {
        if (hurried)
            relay(queue, 1);
        else
            belay__chore_step(&backlog->chore);
    } else if (waiter->state == BELAY__WAITING && waiter->round != backlog->round) {
        belay_list_remove(&backlog->granted, &waiter->link);
        waiter->state = BELAY__GRANTED;
        end_backlog_if_done(queue);
    }
}

bool belay__wait_queue_leave(belay__wait_queue *queue, struct belay__waiter *waiter, bool take)
{
    if (BELAY__UNLIKELY(queue->backlog))
        belay__wait_queue_catch_up(queue, waiter, !take);
    if (waiter->state == BELAY__GRANTED) {
        if (take)
            return true;
        belay__wait_queue_give(queue, waiter->request.takes);
    } else if (waiter->state == BELAY__WAITING) {
        belay_list_remove(&queue->waiters, &waiter->link);
        belay__wait_queue_grant(queue); /* It may have been holding up smaller requests. */
    }
    return false;
}

BELAY__COLD void belay__sync_settle(belay__sync *sync)
{
    while (sync->queue.backlog && can_grant(&sync->queue)) {
        add_to_backlog(&sync->queue);
        belay__sync_unlock(sync);
        belay__spin_pause();
        belay__sync_lock(sync);
    }
}
