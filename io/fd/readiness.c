/*
 * Waiting on a descriptor that something else owns.
 *
 * The watch is on a duplicate, so that it does not matter what becomes of the owner's number. With
 * no descriptors left it is on that number itself. Either way the await ends at once, while the
 * driver is still letting go: a watch that lands on the number's next file does that file no harm.
 * An event only prompts a new look with poll(), so what the await gives is never stale.
 */
#include "io/fd/descriptor.h"
#include "sched/base/heap.h"

#include <belay/readiness.h>

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EVERY_EVENT = POLLIN | POLLPRI | POLLOUT | POLLERR | POLLHUP | POLLRDHUP | POLLRDNORM |
                  POLLRDBAND | POLLWRNORM | POLLWRBAND,
    ALWAYS_GIVEN = POLLERR | POLLHUP | POLLNVAL,
};

/* It lasts until the await and the watch have both ended. */
struct lookout {
    int fd; /* constant, like the next two */
    bool owns_fd;
    int events;
    belay__spinlock lock; /* for the rest */
    struct belay__operation watch;
    belay_wait *wait; /* NULL once the await has ended */
    int error;        /* of the watch */
};

/* Gives the events that hold now, or an error. */
static int look(int fd, int events)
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

static void unlock(struct lookout *lookout)
{
    bool unused = !lookout->wait && !lookout->watch.io;

    belay__spin_unlock(&lookout->lock);
    if (unused) {
        if (lookout->owns_fd)
            close(lookout->fd);
        belay__heap_free(lookout);
    }
}

static void watch_completed(struct belay__operation *watch, struct belay__completion completion)
{
    struct lookout *lookout = BELAY_CONTAINER_OF(watch, struct lookout, watch);

    belay__spin_lock(&lookout->lock);
    if (completion.last)
        watch->io = NULL;
    if (completion.result < 0 && completion.result != -ECANCELED)
        lookout->error = completion.result;
    if (lookout->wait && (completion.last || completion.result & (lookout->events | ALWAYS_GIVEN)))
        belay__wake_here(lookout->wait);
    unlock(lookout);
}

/* Ends the await with `status`, or keeps watching if that is 0. */
static int decide(struct lookout *lookout, int status)
{
    belay__spin_lock(&lookout->lock);
    if (!status)
        status = lookout->error;
    if (!status && !lookout->watch.io) {
        struct belay__io *io = belay__io_here();
        int covered =
            belay__io_type_of(io)->watch(io, &lookout->watch, lookout->fd, lookout->events);

        status = covered < 0 ? covered : 0;
    }
    if (status) {
        lookout->wait = NULL;
        belay__operation_cancel(&lookout->watch);
    }
    unlock(lookout);
    return status ?: BELAY_STILL_WAITING;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct lookout *lookout = wait->object;

    return decide(lookout, cancelled ? BELAY_CANCELLED : look(lookout->fd, lookout->events));
}

static int begin(belay_await *await, int fd, int events)
{
    static const belay_wait_type type = {"readiness", resume};
    struct lookout *lookout = belay__heap_alloc(sizeof *lookout);
    belay_wait *wait = lookout ? belay_wait_begin(await, &type, lookout) : NULL;

    if (!wait) {
        belay__heap_free(lookout);
        return -ENOMEM;
    }
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    *lookout = (struct lookout){
        .fd = duplicate < 0 ? fd : duplicate,
        .owns_fd = duplicate >= 0,
        .events = events,
        .watch.complete = watch_completed,
        .wait = wait,
    };
    return decide(lookout, 0);
}

belay_op belay_wait_fd_op(belay_await *await, int fd, int events)
{
    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);
    if (events & ~EVERY_EVENT)
        return belay_ready(-EINVAL);

    int status = look(fd, events) ?: begin(await, fd, events);
    return status == BELAY_STILL_WAITING ? belay_park() : belay_ready(status);
}
