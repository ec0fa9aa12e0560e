#include "io/fd/descriptor.h"
#include "sched/scope/cancel.h"
#include "sched/scope/handle.h"
#include "sched/scope/last_look.h"

#include <belay/runtime.h>

#include <poll.h>
#include <unistd.h>

enum {
    ENDINGS = POLLHUP | POLLERR | POLLNVAL,
    /* A stolen task returns with its next wake. If it stays away, the operation moves to it. */
    MOST_REMOTE_WAITS = 4,
    /* Of a queue that is all to end. The rest follow, since each that leaves wakes the next. */
    WAKE_BATCH = 32,
};

static const unsigned events_of_queue[BELAY__IO_QUEUES] = {
    [BELAY__READERS] = POLLIN,
    [BELAY__WRITERS] = POLLOUT,
    [BELAY__HANGUP_WAITERS] = POLLRDHUP,
};

static belay_wait *wait_of(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, belay_wait, link);
}

/* Returns the queues that wait for any of these poll(2) events. */
static unsigned queues_of_events(unsigned events)
{
    unsigned queues = 0;

    for (int queue = 0; queue < BELAY__IO_QUEUES; queue++)
        queues |= (events & events_of_queue[queue] ? 1U : 0) << queue;
    return queues;
}

static void wake_selects(struct belay__descriptor *descriptor)
{
    for (belay_link *link = descriptor->selects.first; BELAY__UNLIKELY(link); link = link->next)
        belay_watch_wake(BELAY_CONTAINER_OF(link, belay_watch, link));
}

void belay__descriptor_wake(struct belay__descriptor *descriptor, enum belay__io_queue queue)
{
    belay_link *first = descriptor->queues[queue].first;

    if (first)
        belay__wake_here(wait_of(first));
    if (queue != BELAY__WRITERS)
        wake_selects(descriptor);
}

/* A task that hears of a hang-up is expected to cancel something. */
static void wake_waiter(struct belay__descriptor *descriptor, enum belay__io_queue queue,
                        belay_link *link)
{
    if (queue == BELAY__HANGUP_WAITERS && belay__descriptor_is_ready(descriptor, queue) &&
        BELAY__RULE(urgent_hangup))
        belay__wake_urgently(wait_of(link));
    else
        belay_wake(wait_of(link));
}

static void wake_batch(struct belay__descriptor *descriptor, enum belay__io_queue queue)
{
    belay_link *link = descriptor->queues[queue].first;

    for (int count = 0; link && count < WAKE_BATCH; count++, link = link->next)
        wake_waiter(descriptor, queue, link);
}

static void disconnect(struct belay__descriptor *descriptor, int error)
{
    if (descriptor->connected && !descriptor->disconnection)
        descriptor->disconnection = (int16_t)error;
}

void belay__descriptor_hang_up(struct belay__descriptor *descriptor)
{
    belay__descriptor_set_ready(descriptor, BELAY__HANGUP_WAITERS, true);
    disconnect(descriptor, -ECONNRESET);
    wake_batch(descriptor, BELAY__HANGUP_WAITERS);
    wake_selects(descriptor);
}

/* Returns the poll in flight that serves the queue, or NULL. */
static struct belay__operation *poll_for(struct belay__descriptor *descriptor,
                                         enum belay__io_queue queue)
{
    for (int index = 0; index < BELAY__IO_QUEUES; index++) {
        if (descriptor->covers[index] & 1U << queue)
            return &descriptor->polls[index];
    }
    return NULL;
}

static void expedite_hangup(struct belay__descriptor *descriptor)
{
    struct belay__operation *poll = poll_for(descriptor, BELAY__HANGUP_WAITERS);
    const struct belay__io_type *driver = belay__io_type_of(poll->io);

    if (!descriptor->expedited && driver->expedite_hangup)
        driver->expedite_hangup(poll);
    descriptor->expedited = true;
}

void belay__descriptor_guard_connected(struct belay__descriptor *descriptor)
{
    int status = BELAY_STILL_WAITING;

    if (descriptor->error)
        status = descriptor->error;
    else if (belay__descriptor_is_ready(descriptor, BELAY__HANGUP_WAITERS))
        status = -ECONNRESET;
    else if (poll_for(descriptor, BELAY__HANGUP_WAITERS))
        expedite_hangup(descriptor);
    else if (!descriptor->queues[BELAY__HANGUP_WAITERS].first) /* it polls, or is detaching */
        status = belay__descriptor_poll(descriptor, BELAY__HANGUP_WAITERS);
    if (status != BELAY_STILL_WAITING)
        disconnect(descriptor, status);
}

/* Sends output that no writer is there to send, and keeps a poll going for the rest. */
BELAY__COLD static void flush_unattended(struct belay__descriptor *descriptor)
{
    if (descriptor->queues[BELAY__WRITERS].first)
        return;
    descriptor->type->flush(descriptor);
    if (descriptor->unflushed)
        belay__descriptor_poll(descriptor, BELAY__WRITERS);
}

static void poll_completed(struct belay__descriptor *descriptor, int index,
                           struct belay__completion completion)
{
    unsigned events = completion.result < 0 ? 0 : (unsigned)completion.result;

    belay__descriptor_lock(descriptor);
    if (events & (ENDINGS | POLLRDHUP | POLLPRI))
        descriptor->saw_boundary = true;
    if (descriptor->is_epoll_set)
        events |= POLLIN | POLLOUT;
    if (events & POLLRDHUP)
        events |= POLLIN;
    if (events & ENDINGS)
        events |= POLLIN | POLLOUT | POLLRDHUP;

    unsigned woken = queues_of_events(events);
    descriptor->ready |= woken;
    if (BELAY__UNLIKELY(events & POLLRDHUP))
        belay__descriptor_hang_up(descriptor);
    if (completion.last) {
        /* Those who relied on it start another. A reader may rely on any. */
        woken |= descriptor->covers[index] | 1U << BELAY__READERS;
        descriptor->covers[index] = 0;
        descriptor->expedited = false;
        belay__descriptor_finished(descriptor, &descriptor->polls[index]);
        if (completion.result < 0 && completion.result != -ECANCELED)
            belay__descriptor_fail(descriptor, completion.result);
        /* A reader does this in its turn, so that the poll can follow it to another worker. */
        if (descriptor->connected && !descriptor->queues[BELAY__READERS].first)
            belay__descriptor_guard_connected(descriptor);
    }
    if (BELAY__UNLIKELY(descriptor->unflushed))
        flush_unattended(descriptor);
    for (int queue = 0; queue < BELAY__IO_QUEUES; queue++) {
        if (woken & 1U << queue)
            belay__descriptor_wake(descriptor, queue);
    }
    belay__descriptor_unlock(descriptor);
}

#define DEFINE_POLL_COMPLETED(name, queue)                                                       \
    static void name(struct belay__operation *operation, struct belay__completion completion)    \
    {                                                                                            \
        poll_completed(BELAY_CONTAINER_OF(operation - (queue), struct belay__descriptor, polls), \
                       queue, completion);                                                       \
    }

DEFINE_POLL_COMPLETED(readers_poll_completed, BELAY__READERS)
DEFINE_POLL_COMPLETED(writers_poll_completed, BELAY__WRITERS)
DEFINE_POLL_COMPLETED(hangup_poll_completed, BELAY__HANGUP_WAITERS)

void belay__descriptor_init(struct belay__descriptor *descriptor,
                            const struct belay__descriptor_type *type, int fd)
{
    *descriptor = (struct belay__descriptor){
        .fd = fd,
        .ready = 1U << BELAY__READERS | 1U << BELAY__WRITERS,
        .type = type,
        .references = 1,
        .home = -1,
        .polls[BELAY__READERS].complete = readers_poll_completed,
        .polls[BELAY__WRITERS].complete = writers_poll_completed,
        .polls[BELAY__HANGUP_WAITERS].complete = hangup_poll_completed,
    };
}

struct belay__io *belay__descriptor_driver(struct belay__descriptor *descriptor)
{
    int home = descriptor->home;

    descriptor->home = -1;
    if (home < 0 || (unsigned)home >= belay_worker_count())
        return belay__io_here();
    return (struct belay__io *)belay__driver_of((unsigned)home);
}

void belay__descriptor_follow(struct belay__descriptor *descriptor,
                              struct belay__operation *operation)
{
    if (BELAY__LIKELY(operation->io == belay__io_here())) {
        descriptor->remote_waits = 0;
    } else if (++descriptor->remote_waits >= MOST_REMOTE_WAITS) {
        descriptor->remote_waits = 0;
        belay__operation_cancel(operation);
    }
}

static int start_poll(struct belay__descriptor *descriptor, enum belay__io_queue queue)
{
    struct belay__io *io = belay__descriptor_driver(descriptor);
    int events = belay__io_type_of(io)->start_poll(io, &descriptor->polls[queue], descriptor->fd,
                                                   events_of_queue[queue]);
    if (events < 0)
        return events;
    descriptor->covers[queue] = queues_of_events((unsigned)events);
    descriptor->in_flight++;
    return 0;
}

int belay__descriptor_poll(struct belay__descriptor *descriptor, enum belay__io_queue queue)
{
    struct belay__operation *poll = poll_for(descriptor, queue);
    int error = descriptor->error ?: poll ? 0 : start_poll(descriptor, queue);

    if (error)
        return error;
    if (BELAY__UNLIKELY(queue == BELAY__HANGUP_WAITERS))
        expedite_hangup(descriptor);
    if (poll)
        belay__descriptor_follow(descriptor, poll);
    return BELAY_STILL_WAITING;
}

/* Decides a wait that is in its queue, and unlocks. */
static inline int decide(struct belay__descriptor *descriptor, belay_wait *wait, bool cancelled)
{
    const struct belay__io_wait_type *type = (const void *)wait->type;
    belay_list *queue = &descriptor->queues[type->queue];
    int status = cancelled ? BELAY_CANCELLED : descriptor->error;

    if (status) {
        if (type->interrupt)
            status = type->interrupt(descriptor, wait, status);
    } else if (queue->first == &wait->link || type->queue == BELAY__HANGUP_WAITERS) {
        status = type->attempt(descriptor, wait);
    } else {
        status = BELAY_STILL_WAITING;
    }

    if (status != BELAY_STILL_WAITING) {
        belay_link *next = wait->link.next;
        bool passes_on = queue->first == &wait->link || descriptor->error ||
                         type->queue == BELAY__HANGUP_WAITERS;

        belay_list_remove(queue, &wait->link);
        if (next && passes_on)
            wake_waiter(descriptor, type->queue, next);
        else if (!queue->first && type->queue == BELAY__READERS)
            wake_selects(descriptor);
    }
    if (descriptor->connected && !descriptor->expedited)
        belay__descriptor_guard_connected(descriptor);
    if (BELAY__UNLIKELY(descriptor->unflushed))
        flush_unattended(descriptor);
    belay__descriptor_unlock(descriptor);
    return status;
}

/* The driver's events may be late, and the kernel announces room only when there is plenty. */
static void distrust_readiness_at_last_look(struct belay__descriptor *descriptor)
{
    if (BELAY__UNLIKELY(belay__is_last_look()))
        descriptor->ready |= 1U << BELAY__READERS | 1U << BELAY__WRITERS;
}

int belay__io_wait_resume(belay_wait *wait, bool cancelled)
{
    belay__descriptor_lock(wait->object);
    distrust_readiness_at_last_look(wait->object);
    return decide(wait->object, wait, cancelled);
}

belay_op belay__io_wait_enqueue(belay_wait *wait)
{
    const struct belay__io_wait_type *type = (const void *)wait->type;
    struct belay__descriptor *descriptor = wait->object;

    belay__descriptor_lock(descriptor);
    belay_list_append(&descriptor->queues[type->queue], &wait->link);

    int status = decide(descriptor, wait, false);
    return status == BELAY_STILL_WAITING ? belay_park() : belay_ready(status);
}

belay_op belay__io_wait(belay_await *await, const struct belay__io_wait_type *type,
                        struct belay__descriptor *descriptor, void *argument)
{
    belay_wait *wait;
    int status = belay__io_wait_begin(await, type, descriptor, &wait);

    if (status < 0)
        return belay_ready(status);
    *BELAY_WAIT_DATA(wait, void *) = argument;
    return belay__io_wait_enqueue(wait);
}

int belay__case_attempt(const belay_case *what)
{
    const struct belay__io_case_type *type = (const void *)what->type;
    struct belay__descriptor *descriptor = what->object;

    belay__descriptor_lock(descriptor);
    distrust_readiness_at_last_look(descriptor);
    int status = descriptor->error ?: type->attempt(descriptor, what);
    belay__descriptor_unlock(descriptor);
    return status;
}

void belay__case_watch(belay_watch *watch)
{
    const struct belay__io_case_type *type = (const void *)watch->what.type;
    struct belay__descriptor *descriptor = watch->what.object;

    belay__descriptor_lock(descriptor);
    belay_list_append(&descriptor->selects, &watch->link); /* first, since a check may unlock */
    if (descriptor->error || type->check(descriptor, &watch->what) != BELAY_STILL_WAITING)
        belay_watch_wake(watch);
    belay__descriptor_unlock(descriptor);
}

int belay__case_unwatch(belay_watch *watch, bool take)
{
    struct belay__descriptor *descriptor = watch->what.object;

    belay__descriptor_lock(descriptor);
    belay_list_remove(&descriptor->selects, &watch->link);
    /* A closed descriptor may not outlast this call, so the select must not come back to it. */
    int status = take && descriptor->error ? descriptor->error : BELAY_STILL_WAITING;
    belay__descriptor_unlock(descriptor);
    return status;
}

void belay__descriptor_cancel(struct belay__descriptor *descriptor)
{
    if (descriptor->type->stop)
        descriptor->type->stop(descriptor);
    for (int queue = 0; queue < BELAY__IO_QUEUES; queue++)
        belay__operation_cancel(&descriptor->polls[queue]);
}

void belay__descriptor_fail(struct belay__descriptor *descriptor, int error)
{
    if (descriptor->error)
        return;
    descriptor->error = (int16_t)error;
    belay__descriptor_cancel(descriptor);
    disconnect(descriptor, error);
    for (int queue = 0; queue < BELAY__IO_QUEUES; queue++)
        wake_batch(descriptor, queue);
    wake_selects(descriptor);
}

static bool is_in_use(const struct belay__descriptor *descriptor)
{
    for (int queue = 0; queue < BELAY__IO_QUEUES; queue++) {
        if (descriptor->queues[queue].first)
            return true;
    }
    return descriptor->in_flight > 0;
}

static void unlock_closed(struct belay__descriptor *descriptor)
{
    if (is_in_use(descriptor)) {
        belay__spin_unlock(&descriptor->lock);
        return;
    }

    int fd = descriptor->fd;
    bool forgotten = descriptor->references == 0 && !descriptor->selects.first;

    descriptor->fd = -1;
    if (fd >= 0 && descriptor->type->unlock_and_close) {
        descriptor->type->unlock_and_close(descriptor, fd);
    } else {
        belay__spin_unlock(&descriptor->lock);
        if (fd >= 0)
            close(fd);
    }
    if (forgotten)
        descriptor->type->destroy(descriptor);
}

/* The cancel takes as long as its scope is large, so it comes after the unlock. */
void belay__descriptor_unlock_slowly(struct belay__descriptor *descriptor)
{
    int disconnection = descriptor->disconnection;
    belay_scope *connected = descriptor->connected;

    descriptor->connected = NULL;
    descriptor->disconnection = 0;
    if (descriptor->error)
        unlock_closed(descriptor);
    else
        belay__spin_unlock(&descriptor->lock);
    if (connected) {
        belay__cancel(&connected->linked.scope,
                      belay__cancelled_state(BELAY_BY_HANGUP, disconnection));
        belay_scope_release(connected);
    }
}

void belay__descriptor_retain(struct belay__descriptor *descriptor)
{
    belay__descriptor_lock(descriptor);
    descriptor->references++;
    belay__descriptor_unlock(descriptor);
}

void belay__descriptor_release(struct belay__descriptor *descriptor)
{
    belay__descriptor_lock(descriptor);
    if (--descriptor->references == 0)
        belay__descriptor_fail(descriptor, -EBADF);
    belay__descriptor_unlock(descriptor);
}

void belay__descriptor_close(struct belay__descriptor *descriptor)
{
    belay__descriptor_lock(descriptor);
    descriptor->references--;
    belay__descriptor_fail(descriptor, -EBADF);
    belay__descriptor_unlock(descriptor);
}
