/*
 * The io_uring driver.
 *
 * Starting an operation only queues a request. The worker enters the kernel when a batch is full,
 * when the oldest work has waited a little, or when it has nothing else to do. Any thread may queue
 * (under the table lock), enter (the kernel serialises that) and deliver (under the delivery lock),
 * which is how a stuck worker is rescued. What that cannot reach is left to uring_stall.c.
 *
 * Completions are delivered a batch at a time. Those of sends and hang-ups are *urgent*, since a
 * cancel may wait for them: they overtake a backlog.
 *
 * Cancels go by tag only: by descriptor, or all at once, they take quadratic time in the kernel.
 */
#include "io/driver/uring.h"
#include "sched/base/checks.h"

#include <belay/time.h>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum {
    /* Sends run inside the system call, a few microseconds each, and cancels wait meanwhile. */
    SUBMIT_BATCH = 16,
    DELIVERY_BATCH = 32,
    DEFERRED_SLOTS = 1024, /* searched in one poll */
    /* How long a busy worker lets a batch gather. */
    GATHER_NS = 20000,
};

_Static_assert((int)DELIVERY_BATCH >= BELAY__FIRST_BUFFERS, "a batch can show the pool's demand");

struct delivery {
    struct belay__operation *operation;
    int result;
    unsigned flags;
};

struct batch {
    unsigned count;
    unsigned endings; /* those among them that were cancelled */
    struct delivery deliveries[DELIVERY_BATCH];
};

/* In place of the tag of a completion that has been delivered ahead of its turn. */
#define TAG_TAKEN (BELAY__TAG_DOORBELL | BELAY__TAG_URGENT)

/* Counts requests that the kernel has not taken. Without the table lock it is only a hint. */
static unsigned queued(const struct belay__uring *uring)
{
    /* Acquire pairs with the kernel's release, so the tail that is read next is not behind it. */
    unsigned head = io_uring_smp_load_acquire(uring->ring.sq.khead);

    return IO_URING_READ_ONCE(*uring->ring.sq.ktail) - head;
}

/* Whether the kernel is keeping completions back until we enter it. */
static bool kernel_has_work(const struct belay__uring *uring)
{
    return belay__uring_flags(uring) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

/* What it fails to submit stays queued for the next time. */
static int enter(struct belay__uring *uring, unsigned count)
{
    return io_uring_enter(uring->ring.ring_fd, count, 0, IORING_ENTER_GETEVENTS, NULL);
}

/*
 * Returns the next request, zeroed, or NULL if the kernel will not make room. The table lock is
 * held. A thread that is no worker never enters: the kernel ties requests to the thread that
 * submits them.
 */
static struct io_uring_sqe *next_request(struct belay__uring *uring)
{
    struct io_uring_sq *queue = &uring->ring.sq;

    /* Acquire pairs with the kernel's release: it has finished reading the entry. */
    while (queue->sqe_tail - io_uring_smp_load_acquire(queue->khead) == queue->ring_entries) {
        if (!belay__io_here() || enter(uring, SUBMIT_BATCH) < 0)
            return NULL;
    }
    struct io_uring_sqe *request = &queue->sqes[queue->sqe_tail & queue->ring_mask];
    *request = (struct io_uring_sqe){0};
    return request;
}

static void queue_request(struct belay__uring *uring, struct io_uring_sqe *request, uint64_t tag)
{
    struct io_uring_sq *queue = &uring->ring.sq;

    request->user_data = tag;
    /* Release pairs with the kernel's acquire, whichever thread enters it. */
    io_uring_smp_store_release(queue->ktail, ++queue->sqe_tail);
}

/* Unlocks the table, and has the ring's own worker submit what the caller queued. */
static void finish_queueing(struct belay__uring *uring)
{
    belay__spin_unlock(&uring->io.table_lock);
    if (BELAY__UNLIKELY(belay__io_here() != &uring->io))
        belay__io_wake(&uring->io.driver);
}

/* `events` are those that it waits for, if any. `urgent` is BELAY__TAG_URGENT or 0. */
static inline int submit(struct belay__io *io, struct belay__operation *operation,
                         const struct io_uring_sqe *request, unsigned events, uint64_t urgent)
{
    struct belay__uring *uring = (struct belay__uring *)io;

    belay__spin_lock(&uring->io.table_lock);
    struct io_uring_sqe *place = next_request(uring);
    struct belay__slot *slot = place ? belay__table_add(&uring->io.table, io, operation) : NULL;
    if (BELAY__LIKELY(slot)) {
        slot->tag = operation->tag |= urgent;
        slot->fd = request->fd;
        slot->events = (uint16_t)events;
        *place = *request;
        queue_request(uring, place, operation->tag);
    }
    finish_queueing(uring);
    return slot ? 0 : -ENOMEM;
}

/*
 * Multishot, and so edge-triggered. A one-shot poll always reports POLLRDHUP, so one for room to
 * write would spin once the peer had shut down its side.
 */
static int start_poll(struct belay__io *io, struct belay__operation *operation, int fd,
                      unsigned events)
{
    struct io_uring_sqe request = {0};

    io_uring_prep_poll_multishot(&request, fd, events);
    uint64_t urgent = events == POLLRDHUP ? BELAY__TAG_URGENT : 0;
    int error = io->closing ? -ESHUTDOWN : submit(io, operation, &request, events, urgent);
    return error < 0 ? error : (int)events;
}

static int receive(struct belay__io *io, struct belay__operation *operation, int fd, bool once)
{
    struct io_uring_sqe request = {0};

    io_uring_prep_recv(&request, fd, NULL, 0, 0);
    request.flags = IOSQE_BUFFER_SELECT;
    request.buf_group = belay__buffers_group(&((struct belay__uring *)io)->pool);
    /* Polling first keeps an idle socket from failing just because the pool is empty. */
    request.ioprio = IORING_RECVSEND_POLL_FIRST | (once ? 0 : IORING_RECV_MULTISHOT);
    return submit(io, operation, &request, POLLIN, 0);
}

static int send_now(struct belay__io *io, struct belay__operation *operation, int fd,
                    const void *data, size_t size)
{
    struct io_uring_sqe request = {0};

    io_uring_prep_send(&request, fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return submit(io, operation, &request, 0, BELAY__TAG_URGENT);
}

static bool has_deferred_cancels(const struct belay__uring *uring)
{
    /* Relaxed: the table lock orders the slots, and whoever sets the flag rings the doorbell. */
    return atomic_load_explicit(&uring->deferred_cancels, memory_order_relaxed);
}

/* The table lock is held. */
static void defer_cancel(struct belay__uring *uring, struct belay__slot *slot)
{
    if (!slot)
        return;
    slot->cancel_deferred = true;
    if (!has_deferred_cancels(uring) || (uint32_t)slot->tag < uring->deferred_from)
        uring->deferred_from = (uint32_t)slot->tag;
    atomic_store_explicit(&uring->deferred_cancels, true, memory_order_relaxed);
}

void belay__uring_queue_cancel(struct belay__uring *uring, uint64_t tag)
{
    struct io_uring_sqe *request = next_request(uring);

    if (!request) {
        defer_cancel(uring, belay__table_find(&uring->io.table, tag));
        return;
    }
    io_uring_prep_cancel64(request, tag, 0);
    request->flags = IOSQE_CQE_SKIP_SUCCESS;
    queue_request(uring, request, tag | BELAY__TAG_CANCEL);
}

static void cancel(struct belay__operation *operation)
{
    struct belay__uring *uring = (struct belay__uring *)operation->io;

    belay__spin_lock(&uring->io.table_lock);
    struct belay__slot *slot = belay__table_find(&uring->io.table, operation->tag);
    if (slot && !slot->cancelled) {
        slot->cancelled = true;
        belay__uring_queue_cancel(uring, operation->tag);
    }
    finish_queueing(uring);
}

/* Queues the next few of the cancels that found no room. */
BELAY__COLD static void queue_deferred_cancels(struct belay__uring *uring)
{
    struct belay__table *table = &uring->io.table;

    belay__spin_lock(&uring->io.table_lock);
    uint32_t end = MIN(uring->deferred_from + DEFERRED_SLOTS, belay__table_end(table));
    for (int count = 0; uring->deferred_from < end && count < SUBMIT_BATCH;) {
        struct belay__slot *slot = belay__table_at(table, uring->deferred_from++);

        if (slot && slot->cancel_deferred) {
            slot->cancel_deferred = false;
            belay__uring_queue_cancel(uring, slot->tag);
            count++;
        }
    }
    atomic_store_explicit(&uring->deferred_cancels, uring->deferred_from < belay__table_end(table),
                          memory_order_relaxed);
    belay__spin_unlock(&uring->io.table_lock);
}

/* An overflow of the completion queue ends a multishot request. */
static bool ends_doorbell(const struct io_uring_cqe *event)
{
    return event->user_data == BELAY__TAG_DOORBELL && !(event->flags & IORING_CQE_F_MORE);
}

/* Deals with a completion that has no operation. Both locks are held. */
static void handle_own_completion(struct belay__uring *uring, const struct io_uring_cqe *event)
{
    uint64_t target = event->user_data & ~BELAY__TAG_CANCEL;

    if (event->user_data == BELAY__TAG_DOORBELL) {
        if (ends_doorbell(event))
            uring->doorbell_polled = false;
    } else if (event->flags & IORING_CQE_F_MORE ||
               (event->res == -ENOENT && belay__table_find(&uring->io.table, target))) {
        /* Its cancel missed: the kernel cannot find a request that is between two attempts. */
        belay__uring_queue_cancel(uring, target);
    }
}

static bool is_full(const struct batch *batch)
{
    return batch->count == DELIVERY_BATCH || batch->endings == BELAY__ENDING_BATCH;
}

/* Both locks are held for this and the next. */
static inline void take(struct belay__uring *uring, const struct io_uring_cqe *event,
                        struct batch *batch)
{
    struct belay__slot *slot = belay__table_find(&uring->io.table, event->user_data);

    if (BELAY__UNLIKELY(!slot)) {
        handle_own_completion(uring, event);
        return;
    }
    batch->deliveries[batch->count++] =
        (struct delivery){slot->operation, event->res, event->flags};
    batch->endings += slot->cancelled && !(event->flags & IORING_CQE_F_MORE);
    if (!(event->flags & IORING_CQE_F_MORE))
        belay__table_remove(&uring->io.table, slot);
}

/*
 * Takes urgent completions out of the middle of the queue. It looks at each entry once, and in
 * order, so those of one operation stay in order. Nobody waits for the end of a cancelled poll.
 */
static void take_urgent(struct belay__uring *uring, unsigned tail, struct batch *batch)
{
    struct io_uring_cq *queue = &uring->ring.cq;

    for (; uring->searched != tail && !is_full(batch); uring->searched++) {
        struct io_uring_cqe *event = &queue->cqes[uring->searched & queue->ring_mask];
        uint64_t marks = event->user_data & (BELAY__TAG_URGENT | BELAY__TAG_CANCEL);

        if (marks == BELAY__TAG_URGENT && event->res != -ECANCELED) {
            take(uring, event, batch);
            *event = (struct io_uring_cqe){.user_data = TAG_TAKEN};
        }
    }
}

/* Takes up to a batch off the completion queue: the oldest, or else the urgent ones. */
static void collect(struct belay__uring *uring, struct batch *batch, bool urgent)
{
    struct io_uring_cq *queue = &uring->ring.cq;
    unsigned head = IO_URING_READ_ONCE(*queue->khead);
    /* Acquire pairs with the kernel's release: the entries and their buffers are written. */
    unsigned tail = io_uring_smp_load_acquire(queue->ktail);

    belay__spin_lock(&uring->io.table_lock);
    if (urgent) {
        take_urgent(uring, tail, batch);
    } else {
        unsigned searched = uring->searched - head, first = head;

        for (; head != tail && !is_full(batch); head++) {
            const struct io_uring_cqe *event = &queue->cqes[head & queue->ring_mask];

            /* After this one no ring would wake a sleeper, so it is left there to do that. */
            if (BELAY__UNLIKELY(ends_doorbell(event)) && belay__relaxed(uring->io.worker_sleeps))
                break;
            take(uring, event, batch);
        }
        uring->searched = first + MAX(searched, head - first);
    }
    belay__spin_unlock(&uring->io.table_lock);
    /* Release pairs with the kernel's read of the head: the entries may now be overwritten. */
    io_uring_smp_store_release(queue->khead, head);
}

/* The delivery lock is held for this and the next. */
static void deliver_batch(struct belay__uring *uring, bool urgent)
{
    struct batch batch;

    batch.count = batch.endings = 0;
    collect(uring, &batch, urgent);
    uring->pool.in_demand |= batch.count >= BELAY__FIRST_BUFFERS && !urgent;
    for (const struct delivery *next = batch.deliveries; next < batch.deliveries + batch.count;
         next++) {
        bool has_buffer = next->flags & IORING_CQE_F_BUFFER;
        unsigned buffer = next->flags >> IORING_CQE_BUFFER_SHIFT;
        struct belay__completion completion = {
            .data = has_buffer ? belay__buffers_at(&uring->pool, buffer) : NULL,
            .result = next->result,
            .last = !(next->flags & IORING_CQE_F_MORE),
            .filled_buffer = has_buffer && (unsigned)next->result == uring->pool.buffer_bytes,
        };

        next->operation->complete(next->operation, completion);
        if (has_buffer)
            belay__buffers_give(&uring->pool, buffer);
        else if (BELAY__UNLIKELY(next->result == -ENOBUFS))
            belay__buffers_note_shortage(&uring->pool);
    }
}

static void deliver(struct belay__uring *uring)
{
    if (belay__uring_has_completions(uring))
        deliver_batch(uring, false);
    if (belay__uring_has_completions(uring) && BELAY__RULE(urgent_completions))
        deliver_batch(uring, true);
}

static bool try_deliver(struct belay__uring *uring)
{
    if (!belay__uring_has_completions(uring) || !belay__spin_try_lock(&uring->io.delivery_lock))
        return false;
    deliver(uring);
    belay__io_unlock_after_poll(&uring->io);
    return true;
}

/*
 * The kernel finishes a request on the thread that submitted it. One that waits, if a rescuer
 * submitted it, would depend on two workers for good. So it is cancelled, and its task starts anew.
 */
static void evict_queued(struct belay__uring *uring)
{
    const struct io_uring_sq *queue = &uring->ring.sq;

    belay__spin_lock(&uring->io.table_lock);
    /* Each step adds one entry at most, so it overwrites none that is still to be read. */
    for (unsigned end = queue->sqe_tail, at = end - queued(uring); at != end; at++) {
        const struct io_uring_sqe *request = &queue->sqes[at & queue->ring_mask];

        if (request->opcode == IORING_OP_RECV || request->opcode == IORING_OP_POLL_ADD)
            belay__uring_queue_cancel(uring, request->user_data);
    }
    belay__spin_unlock(&uring->io.table_lock);
}

/* For another worker. The submission queue's size bounds it. */
static void flush(struct belay__io *io)
{
    struct belay__uring *uring = (struct belay__uring *)io;

    if (queued(uring))
        evict_queued(uring);
    unsigned count = queued(uring);
    if (count || kernel_has_work(uring))
        enter(uring, count);
    for (unsigned rounds = count / DELIVERY_BATCH + 1; rounds && try_deliver(uring);)
        rounds--;
}

/* Returns whether there is more to do. */
static bool rescue(struct belay__uring *uring, int64_t now_ns)
{
    flush(&uring->io);
    if (!belay__spin_try_lock(&uring->io.delivery_lock))
        return false;
    bool more = belay__uring_relieve(uring, now_ns);
    belay__spin_unlock(&uring->io.delivery_lock);
    return more || belay__uring_has_completions(uring) || has_deferred_cancels(uring) ||
           belay__uring_flags(uring) & IORING_SQ_CQ_OVERFLOW;
}

static bool was_stalled(const struct belay__uring *uring)
{
    return BELAY__UNLIKELY(atomic_load_explicit(&uring->stall.suspected, memory_order_relaxed));
}

static bool batch_is_due(struct belay__uring *uring, unsigned count, int64_t now_ns)
{
    if (!uring->due_since_ns)
        uring->due_since_ns = now_ns;
    return count >= SUBMIT_BATCH || now_ns - uring->due_since_ns >= GATHER_NS;
}

static void poll_ring(struct belay__driver *driver, enum belay__poll why, int64_t now_ns)
{
    struct belay__uring *uring = (struct belay__uring *)driver;

    if (has_deferred_cancels(uring))
        queue_deferred_cancels(uring);
    if (why == BELAY__POLL_RESCUE) {
        belay__io_end_rescue(&uring->io, rescue(uring, now_ns));
        return;
    }
    if (was_stalled(uring) && belay__spin_try_lock(&uring->io.delivery_lock)) {
        belay__uring_recover(uring);
        belay__spin_unlock(&uring->io.delivery_lock);
    }

    unsigned count = queued(uring);
    bool has_work = count || kernel_has_work(uring);
    /* Completions that are already here give an idle worker more to add to the batch. */
    bool idle = why == BELAY__POLL_IDLE && !belay__uring_has_completions(uring);

    if (has_work && (idle || batch_is_due(uring, count, now_ns))) {
        enter(uring, count < SUBMIT_BATCH ? count : SUBMIT_BATCH);
        has_work = count > SUBMIT_BATCH;
    }
    if (!has_work)
        uring->due_since_ns = 0;
    try_deliver(uring);
}

/* The delivery lock is held. */
static void poll_doorbell(struct belay__uring *uring)
{
    belay__spin_lock(&uring->io.table_lock);
    struct io_uring_sqe *request = next_request(uring);
    if (request) {
        io_uring_prep_poll_multishot(request, uring->io.doorbell.fd, POLLIN);
        queue_request(uring, request, BELAY__TAG_DOORBELL);
        uring->doorbell_polled = true;
    }
    belay__spin_unlock(&uring->io.table_lock);
}

static void sleep_in_ring(struct belay__uring *uring, unsigned count, int64_t timeout_ns)
{
    unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG | BELAY__ENTER_NO_IOWAIT;
    struct __kernel_timespec timeout = {timeout_ns / BELAY_SEC(1), timeout_ns % BELAY_SEC(1)};
    struct io_uring_getevents_arg argument = {
        .ts = timeout_ns == BELAY_FOREVER ? 0 : (uintptr_t)&timeout,
    };

    io_uring_enter2(uring->ring.ring_fd, count, 1, flags, (sigset_t *)&argument, sizeof argument);
}

/* For a kernel that would count a sleep in the ring as a wait for a disk. */
static void sleep_in_poll(struct belay__uring *uring, unsigned count, int64_t timeout_ns)
{
    struct pollfd sources[] = {
        {.fd = uring->ring.ring_fd, .events = POLLIN},
        {.fd = timeout_ns == BELAY_FOREVER ? -1 : uring->io.timer.fd, .events = POLLIN},
    };

    if (count || kernel_has_work(uring))
        enter(uring, count);
    if (!queued(uring) && !belay__uring_has_completions(uring))
        poll(sources, 2, belay__timerfd_set(&uring->io.timer, timeout_ns));
}

static void recall_completed(struct belay__operation *recall, struct belay__completion completion)
{
    (void)completion;
    recall->io = NULL;
}

/*
 * Has the kernel hand over its next buffer, with the doorbell's count in it. If that swallows a
 * ring, the read's own completion ends the sleep. The delivery lock is held.
 */
static void recall_buffer(struct belay__uring *uring)
{
    struct io_uring_sqe request = {0};

    if (uring->recall.io || eventfd_write(uring->io.doorbell.fd, 1) < 0)
        return;
    io_uring_prep_read(&request, uring->io.doorbell.fd, NULL, sizeof(eventfd_t), 0);
    request.flags = IOSQE_BUFFER_SELECT;
    request.buf_group = belay__buffers_group(&uring->pool);
    uring->recall.complete = recall_completed;
    submit(&uring->io, &uring->recall, &request, 0, 0);
}

/* Returns how much of `timeout_ns` the worker may sleep. The delivery lock is held. */
static int64_t tidy_pool(struct belay__uring *uring, int64_t timeout_ns)
{
    int64_t due_in_ns = belay__buffers_review(&uring->pool);

    if (due_in_ns == 0)
        recall_buffer(uring);
    return due_in_ns < timeout_ns ? due_in_ns : timeout_ns;
}

static void wait_on_ring(struct belay__driver *driver, int64_t timeout_ns)
{
    struct belay__uring *uring = (struct belay__uring *)driver;

    belay__spin_lock(&uring->io.delivery_lock);
    if (BELAY__UNLIKELY(!uring->doorbell_polled))
        poll_doorbell(uring);
    timeout_ns = tidy_pool(uring, timeout_ns);

    bool may_sleep = belay__doorbell_begin_sleep(&uring->io.doorbell) && uring->doorbell_polled;
    if (has_deferred_cancels(uring))
        queue_deferred_cancels(uring);
    unsigned count = queued(uring);
    may_sleep = may_sleep && !has_deferred_cancels(uring) && timeout_ns > 0 &&
                count <= SUBMIT_BATCH && !belay__uring_has_completions(uring);
    belay__io_unlock_to_sleep(&uring->io);
    if (may_sleep && uring->ring.features & BELAY__FEATURE_NO_IOWAIT)
        sleep_in_ring(uring, count, timeout_ns);
    else if (may_sleep)
        sleep_in_poll(uring, count, timeout_ns);
    else if (count || kernel_has_work(uring))
        enter(uring, count < SUBMIT_BATCH ? count : SUBMIT_BATCH);
    belay__io_lock_after_sleep(&uring->io);
    belay__doorbell_end_sleep(&uring->io.doorbell);

    uring->due_since_ns = 0;
    deliver(uring);
    belay__spin_unlock(&uring->io.delivery_lock);
}

static bool ring_has_completions(struct belay__driver *driver)
{
    const struct belay__uring *uring = (struct belay__uring *)driver;

    return belay__uring_has_completions(uring) || kernel_has_work(uring);
}

/* The kernel tears a ring down lazily, and meanwhile keeps its sockets and fills its buffers. */
static void close_ring(struct belay__driver *driver)
{
    struct belay__uring *uring = (struct belay__uring *)driver;

    uring->io.closing = true;
    belay__spin_lock(&uring->io.table_lock);
    for (struct belay__slot *slot = NULL; (slot = belay__table_next(&uring->io.table, slot));) {
        slot->cancelled = true;
        belay__uring_queue_cancel(uring, slot->tag);
    }
    belay__spin_unlock(&uring->io.table_lock);
    while (belay__io_in_flight(driver))
        wait_on_ring(driver, BELAY_MS(1));
    belay__uring_free(uring);
}

const struct belay__io_type belay__uring_type = {
    .driver =
        {
            .name = "io_uring",
            .open = belay__uring_open,
            .poll = poll_ring,
            .wait = wait_on_ring,
            .wake = belay__io_wake,
            .has_completions = ring_has_completions,
            .in_flight = belay__io_in_flight,
            .close = close_ring,
        },
    .start_poll = start_poll,
    .cancel = cancel,
    .receive = receive,
    .send = send_now,
    .flush = flush,
};
