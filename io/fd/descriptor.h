/*
 * A non-blocking descriptor that tasks wait on: the base of streams, listeners and the like.
 *
 * Only the first task in a queue acts, by a system call that never waits; when that would block, a
 * poll on the driver says when to try again. The poll belongs to the descriptor and stays on, so
 * leaving a queue takes no system call and loses nothing. A plain list is all that a queue needs,
 * since nothing is ever handed to a waiter: it is only woken, and tries for itself.
 *
 * The kernel looks a descriptor's number up only when a request is submitted, and the first in a
 * queue makes its call unlocked. So closing only sets `error`: the number is given back when the
 * queues are empty and nothing is in flight, and the memory when the references and selects have
 * gone too.
 */
#ifndef BELAY_IO_FD_DESCRIPTOR_H
#define BELAY_IO_FD_DESCRIPTOR_H

#include "io/driver/operation.h"
#include "sched/base/spin.h"

#include <belay/scope.h>
#include <belay/select.h>

enum belay__io_queue {
    BELAY__READERS,
    BELAY__WRITERS,
    BELAY__HANGUP_WAITERS, /* they take nothing, so each acts, wherever it stands */
    BELAY__IO_QUEUES,
};

struct belay__descriptor;

struct belay__descriptor_type {
    /* Called locked, as it is closed or detached, to end what the owner has begun. May be NULL. */
    void (*stop)(struct belay__descriptor *descriptor);
    /* Frees the owner. */
    void (*destroy)(struct belay__descriptor *descriptor);
    /* Called locked, once nothing uses `fd`, to unlock and close it. NULL for a plain close. */
    void (*unlock_and_close)(struct belay__descriptor *descriptor, int fd);
    /* Called locked while `unflushed` is set and no task is writing. It starts no operation. */
    int (*flush)(struct belay__descriptor *descriptor);
};

/* The lock guards every field, and those of the owner. What a cancel touches comes first. */
struct belay__descriptor {
    belay__spinlock lock;
    int16_t error;         /* 0 while open; then what every operation gives */
    int16_t disconnection; /* if not 0, the next unlock cancels `connected` with this error */
    belay_list queues[BELAY__IO_QUEUES];
    belay_list selects; /* of belay_watch; they wait for what readers and hang-up waiters do */
    int fd;             /* -1 once given back; those in a queue may read it unlocked */
    int16_t home;       /* the worker for its first operation, or -1 for the caller's */

    uint8_t ready : 7;        /* a bit for each queue that need not wait for the poll */
    bool expedited : 1;       /* the driver knows that the poll for the hang-up is urgent */
    uint8_t remote_waits : 5; /* waits in a row on another worker than the one with the operation */
    bool is_epoll_set : 1;    /* it reports every event as input, so each one is for writers too */
    bool unflushed : 1;       /* the owner has output that waits for room */
    bool saw_boundary : 1; /* an end, error or urgent byte has come: a short read proves nothing */

    /* What each belay_while_connected() is within, or NULL. A poll for the hang-up goes with it. */
    belay_scope *connected;
    uint8_t in_flight;                /* operations, the owner's too */
    uint8_t covers[BELAY__IO_QUEUES]; /* for each poll in flight, the queues that it serves */
    unsigned references;
    const struct belay__descriptor_type *type;
    struct belay__operation polls[BELAY__IO_QUEUES];
};

/* A kind of wait in a queue. */
struct belay__io_wait_type {
    belay_wait_type wait;
    enum belay__io_queue queue;
    /* Called locked, for the first in the queue. Returns a status, or BELAY_STILL_WAITING. */
    int (*attempt)(struct belay__descriptor *descriptor, belay_wait *wait);
    /*
     * Called locked, in place of `attempt` and anywhere in the queue, with BELAY_CANCELLED or the
     * descriptor's error. It returns what `attempt` would. NULL if there is never anything to undo.
     */
    int (*interrupt)(struct belay__descriptor *descriptor, belay_wait *wait, int status);
};

#define BELAY__DEFINE_IO_WAIT(variable, name, queue, attempt, interrupt) \
    static const struct belay__io_wait_type variable = {                 \
        {(name), belay__io_wait_resume}, queue, attempt, interrupt}

int belay__io_wait_resume(belay_wait *wait, bool cancelled);

/* The checkpoint, then the task's wait. Returns 0, BELAY_CANCELLED or -ENOMEM. */
static inline int belay__io_wait_begin(belay_await *await, const struct belay__io_wait_type *type,
                                       struct belay__descriptor *descriptor, belay_wait **wait)
{
    if (belay_await_cancelled(await))
        return BELAY_CANCELLED;
    *wait = belay_wait_begin(await, &type->wait, descriptor);
    return *wait ? 0 : -ENOMEM;
}

/* Joins the queue, and makes the first attempt if nobody is ahead. */
belay_op belay__io_wait_enqueue(belay_wait *wait) BELAY_MUST_USE;

/* Both of those, for a wait whose state is one pointer. */
belay_op belay__io_wait(belay_await *await, const struct belay__io_wait_type *type,
                        struct belay__descriptor *descriptor, void *argument) BELAY_MUST_USE;

static inline void *belay__io_wait_argument(belay_wait *wait)
{
    return *BELAY_WAIT_DATA(wait, void *);
}

/* What an attempt returns to keep its place, and go on after the worker's other tasks. */
static inline int belay__io_wait_yield(belay_wait *wait)
{
    belay_wake(wait);
    return BELAY_STILL_WAITING;
}

/*
 * A kind of select case whose object is a descriptor. Both functions are called locked, while it is
 * open, and return what an `attempt` does. `check` takes nothing.
 */
struct belay__io_case_type {
    belay_case_type base;
    int (*attempt)(struct belay__descriptor *descriptor, const belay_case *what);
    int (*check)(struct belay__descriptor *descriptor, const belay_case *what);
};

#define BELAY__IO_CASE_TYPE(name, attempt, check)                                             \
    {                                                                                         \
        {(name), belay__case_attempt, belay__case_watch, belay__case_unwatch, NULL}, attempt, \
            check                                                                             \
    }

int belay__case_attempt(const belay_case *what);
void belay__case_watch(belay_watch *watch);
int belay__case_unwatch(belay_watch *watch, bool take);

/* Takes over `fd`, with one reference. Readers and writers start by trying their call. */
void belay__descriptor_init(struct belay__descriptor *descriptor,
                            const struct belay__descriptor_type *type, int fd);

/* These three take the lock, and suit any thread. The last two give up a reference. */
void belay__descriptor_retain(struct belay__descriptor *descriptor);
void belay__descriptor_release(struct belay__descriptor *descriptor);
void belay__descriptor_close(struct belay__descriptor *descriptor);

static inline void belay__descriptor_lock(struct belay__descriptor *descriptor)
{
    belay__spin_lock(&descriptor->lock);
}

void belay__descriptor_unlock_slowly(struct belay__descriptor *descriptor);

/* It may free the descriptor, unless the caller has a reference or is in a queue. */
static inline void belay__descriptor_unlock(struct belay__descriptor *descriptor)
{
    if (BELAY__UNLIKELY(descriptor->error | descriptor->disconnection))
        belay__descriptor_unlock_slowly(descriptor);
    else
        belay__spin_unlock(&descriptor->lock);
}

/* The rest need the lock. */

static inline bool belay__descriptor_is_ready(const struct belay__descriptor *descriptor,
                                              enum belay__io_queue queue)
{
    return descriptor->ready & 1U << queue;
}

static inline void belay__descriptor_set_ready(struct belay__descriptor *descriptor,
                                               enum belay__io_queue queue, bool ready)
{
    descriptor->ready = (descriptor->ready & ~(1U << queue)) | (unsigned)ready << queue;
}

/* Cancels everything in flight. The first hang-up waiter is woken when the last of it has ended. */
void belay__descriptor_cancel(struct belay__descriptor *descriptor);

/* Makes every operation give `error` from now on, unless it already has one. */
void belay__descriptor_fail(struct belay__descriptor *descriptor, int error);

/* Notes that the peer has hung up, and tells whoever waits for that, urgently. */
void belay__descriptor_hang_up(struct belay__descriptor *descriptor);

/* For a worker: sees that `connected` is cancelled at the hang-up, or now if that has come. */
void belay__descriptor_guard_connected(struct belay__descriptor *descriptor);

/* Wakes the first in a queue, and brings it to the calling worker. */
void belay__descriptor_wake(struct belay__descriptor *descriptor, enum belay__io_queue queue);

/* Sees that the queue is woken when it may be ready. Returns BELAY_STILL_WAITING, or an error. */
int belay__descriptor_poll(struct belay__descriptor *descriptor, enum belay__io_queue queue);

/*
 * Makes `call`, unless it is known that it would block: unlocked for the first in the queue, or
 * locked for a select when the queue is empty. Returns a result or a negative errno value; -EINTR
 * is retried. A positive result below `enough` shows that the next call would block; if nothing
 * does, pass 0.
 */
static inline int belay__descriptor_call(struct belay__descriptor *descriptor,
                                         enum belay__io_queue queue,
                                         int (*call)(int fd, void *context), void *context,
                                         int enough)
{
    bool queued = descriptor->queues[queue].first;

    while (belay__descriptor_is_ready(descriptor, queue) && !descriptor->error) {
        /* Cleared first, so that an event during the call is not lost. */
        belay__descriptor_set_ready(descriptor, queue, false);
        if (queued)
            belay__spin_unlock(&descriptor->lock);
        int result = call(descriptor->fd, context);
        if (queued)
            belay__descriptor_lock(descriptor);

        bool drained = result > 0 && result < enough && !descriptor->saw_boundary;
        if (result != -EAGAIN && !drained)
            belay__descriptor_set_ready(descriptor, queue, true);
        if (result != -EAGAIN && result != -EINTR)
            return result;
    }
    return -EAGAIN;
}

/* Returns the driver on which to start an operation that waits. */
struct belay__io *belay__descriptor_driver(struct belay__descriptor *descriptor);

/* For a task about to wait for `operation`: ends that if the task keeps waiting elsewhere. */
void belay__descriptor_follow(struct belay__descriptor *descriptor,
                              struct belay__operation *operation);

/* At the last completion of an operation that was counted in `in_flight`. */
static inline void belay__descriptor_finished(struct belay__descriptor *descriptor,
                                              struct belay__operation *operation)
{
    operation->io = NULL;
    if (--descriptor->in_flight == 0 && descriptor->queues[BELAY__HANGUP_WAITERS].first)
        belay__descriptor_wake(descriptor, BELAY__HANGUP_WAITERS);
}

/* Any thread. Sets O_NONBLOCK until the file's last user has ended. Returns 0 or an error. */
int belay__nonblocking_begin(int fd);
void belay__nonblocking_end(int fd);

/* A system call's result as a status. */
static inline int belay__status_of(long result)
{
    return result < 0 ? -errno : (int)result;
}

#endif
