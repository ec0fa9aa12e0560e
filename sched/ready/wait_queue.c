#include "sched/ready/wait_queue.h"

void belay__wait_queue_wake(belay__wait_queue *queue, struct belay__waiter *waiter,
                            enum belay__waiter_state state)
{
    belay__assert_no_worker_locked();
    assert(waiter->state == BELAY__WAITING);
    belay_list_remove(&queue->waiters, &waiter->link);
    waiter->state = state;
    if (BELAY__LIKELY(!waiter->waker.wake))
        belay_wake(waiter->waker.target);
    else
        waiter->waker.wake(waiter->waker.target);
}

void belay__wait_queue_grant(belay__wait_queue *queue)
{
    while (queue->waiters.first) {
        struct belay__waiter *first = belay__waiter_of_link(queue->waiters.first);

        if (queue->available < first->request.needs)
            return;
        queue->available -= first->request.takes;
        belay__wait_queue_wake(queue, first, BELAY__GRANTED);
    }
}

bool belay__wait_queue_leave(belay__wait_queue *queue, struct belay__waiter *waiter, bool take)
{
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
