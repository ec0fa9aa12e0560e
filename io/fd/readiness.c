/*
 * Waiting on a descriptor that something else owns.
 *
 * The poll is on a duplicate, so that it does not matter what becomes of the owner's number. With
 * no descriptors left it is on that number itself. Either way the await ends at once, while the
 * driver is still cancelling: a poll that reaches the number's next file does that file no harm.
 * An event only prompts a new call of poll(), so what the await gives is never stale.
 */
#include "io/fd/descriptor.h"
#include "sched/base/heap.h"

#include <belay/readiness.h>

#include <fcntl.h>
#include <unistd.h>

enum {
    EVERY_EVENT = POLLIN | POLLPRI | POLLOUT | POLLERR | POLLHUP | POLLRDHUP | POLLRDNORM |
                  POLLRDBAND | POLLWRNORM | POLLWRBAND,
    ALWAYS_GIVEN = POLLERR | POLLHUP | POLLNVAL,
};

/* It lasts until the await and the poll have both ended. */
struct waiter {
    int fd; /* constant, like the next two */
    bool owns_fd;
    int events;
    belay__spinlock lock; /* for the rest */
    struct belay__operation poll;
    belay_wait *wait; /* NULL once the await has ended */
    int error;        /* of the poll */
};

/* Returns the events that hold now, or an error. */
static int events_now(int fd, int events)
{
    struct pollfd request = {.fd = fd, .events = (short)events};
    int count;

    do
        count = belay__status_of(poll(&request, 1, 0));
    while (count == -EINTR);
    if (count < 0)
        return count;
    return fd < 0 || request.revents & POLLNVAL ? -EBADF : request.revents;
}

static void unlock(struct waiter *waiter)
{
    bool unused = !waiter->wait && !waiter->poll.io;

    belay__spin_unlock(&waiter->lock);
    if (unused) {
        if (waiter->owns_fd)
            close(waiter->fd);
        belay__heap_free(waiter);
    }
}

static void poll_completed(struct belay__operation *operation, struct belay__completion completion)
{
    struct waiter *waiter = BELAY_CONTAINER_OF(operation, struct waiter, poll);

    belay__spin_lock(&waiter->lock);
    if (completion.last)
        operation->io = NULL;
    if (completion.result < 0 && completion.result != -ECANCELED)
        waiter->error = completion.result;
    if (waiter->wait && (completion.last || completion.result & (waiter->events | ALWAYS_GIVEN)))
        belay__wake_here(waiter->wait);
    unlock(waiter);
}

/* Ends the await with `status`, or keeps polling if that is 0. */
static int decide(struct waiter *waiter, int status)
{
    belay__spin_lock(&waiter->lock);
    if (!status)
        status = waiter->error;
    if (!status && !waiter->poll.io) {
        struct belay__io *io = belay__io_here();
        int covered =
            belay__io_type_of(io)->start_poll(io, &waiter->poll, waiter->fd, waiter->events);

        status = covered < 0 ? covered : 0;
    }
    if (status) {
        waiter->wait = NULL;
        belay__operation_cancel(&waiter->poll);
    }
    unlock(waiter);
    return status ?: BELAY_STILL_WAITING;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct waiter *waiter = wait->object;

    return decide(waiter, cancelled ? BELAY_CANCELLED : events_now(waiter->fd, waiter->events));
}

static int begin(belay_await *await, int fd, int events)
{
    static const belay_wait_type type = {"readiness", resume};
    struct waiter *waiter = belay__heap_alloc(sizeof *waiter);
    belay_wait *wait = waiter ? belay_wait_begin(await, &type, waiter) : NULL;

    if (!wait) {
        belay__heap_free(waiter);
        return -ENOMEM;
    }
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    *waiter = (struct waiter){
        .fd = duplicate < 0 ? fd : duplicate,
        .owns_fd = duplicate >= 0,
        .events = events,
        .poll.complete = poll_completed,
        .wait = wait,
    };
    return decide(waiter, 0);
}

belay_op belay_wait_fd_op(belay_await *await, int fd, int events)
{
    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);
    if (events & ~EVERY_EVENT)
        return belay_ready(-EINVAL);

    int status = events_now(fd, events) ?: begin(await, fd, events);
    return status == BELAY_STILL_WAITING ? belay_park() : belay_ready(status);
}
