/*
 * The epoll driver. It knows only readiness: a watch is one edge-triggered registration.
 */
#include "io/doorbell.h"
#include "io/table.h"
#include "sched/clock.h"
#include "sched/spin.h"

#include <belay/time.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    EVERY_EVENT = EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP,
    EVENT_BATCH = 256,
    /* The end of a watch usually closes a socket, which takes several microseconds. */
    ENDING_BATCH = 16,
    /* Only a system call can tell whether anything is ready, so a busy worker asks this often. */
    BUSY_INTERVAL_NS = 50000,
};

struct epoll {
    struct belay__io io;
    int fd;
    int64_t asked_ns; /* when a busy poll last asked the kernel; its worker only */

    belay__spinlock table_lock;
    struct belay__table table;
    /* These two change under the table lock. Relaxed reads without it are only hints. */
    atomic_bool watching; /* the table is not empty */
    atomic_uint ended;    /* cancelled slots, chained as free ones are */

    belay__spinlock delivery_lock; /* keeps a watch's last completion behind its others */
    struct belay__doorbell doorbell;
};

static struct epoll *epoll_of(void *driver)
{
    return driver;
}

static void unlock_table(struct epoll *epoll)
{
    atomic_store_explicit(&epoll->watching, epoll->table.count > 0, memory_order_relaxed);
    belay__spin_unlock(&epoll->table_lock);
}

static int enrol(struct epoll *epoll, int fd, unsigned events, uint64_t tag)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.u64 = tag};

    return epoll_ctl(epoll->fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

static int watch(struct belay__io *io, struct belay__operation *operation, int fd, unsigned events)
{
    struct epoll *epoll = epoll_of(io);

    belay__spin_lock(&epoll->table_lock);
    struct belay__slot *slot = belay__table_add(&epoll->table, io, operation);
    if (slot)
        slot->fd = fd;
    unlock_table(epoll);
    if (!slot)
        return -ENOMEM;

    int error = enrol(epoll, fd, events | EVERY_EVENT, operation->tag);
    if (error == 0)
        return (int)(events | EVERY_EVENT);

    belay__spin_lock(&epoll->table_lock);
    belay__table_remove(&epoll->table, belay__table_find(&epoll->table, operation->tag));
    unlock_table(epoll);
    operation->io = NULL;
    return error;
}

/* The table lock is held. Closing would not do: a duplicate keeps the registration alive. */
static void end_watch(struct epoll *epoll, struct belay__slot *slot)
{
    if (!slot || !slot->operation || slot->cancelled)
        return;
    epoll_ctl(epoll->fd, EPOLL_CTL_DEL, slot->fd, NULL);
    slot->cancelled = true;
    slot->next = atomic_load_explicit(&epoll->ended, memory_order_relaxed);
    atomic_store_explicit(&epoll->ended, slot - epoll->table.slots + 1, memory_order_relaxed);
}

static void cancel(struct belay__operation *operation)
{
    struct epoll *epoll = epoll_of(operation->io);

    belay__spin_lock(&epoll->table_lock);
    end_watch(epoll, belay__table_find(&epoll->table, operation->tag));
    belay__spin_unlock(&epoll->table_lock);
    if (belay__io_here() != &epoll->io)
        belay__doorbell_ring(&epoll->doorbell);
}

static bool has_ended_watches(struct epoll *epoll)
{
    return atomic_load_explicit(&epoll->ended, memory_order_relaxed);
}

/* The delivery lock is held, so nobody else takes from the chain. */
static void deliver_endings(struct epoll *epoll)
{
    for (int count = 0; count < ENDING_BATCH && has_ended_watches(epoll); count++) {
        belay__spin_lock(&epoll->table_lock);
        struct belay__slot *slot =
            &epoll->table.slots[atomic_load_explicit(&epoll->ended, memory_order_relaxed) - 1];
        struct belay__operation *operation = slot->operation;

        atomic_store_explicit(&epoll->ended, slot->next, memory_order_relaxed);
        belay__table_remove(&epoll->table, slot);
        unlock_table(epoll);
        operation->complete(operation,
                            (struct belay__completion){.result = -ECANCELED, .last = true});
    }
}

/* The delivery lock is held. */
static void deliver_events(struct epoll *epoll, struct epoll_event *events, int count)
{
    if (count <= 0)
        return;

    belay__spin_lock(&epoll->table_lock);
    for (int i = 0; i < count; i++) {
        struct belay__slot *slot = belay__table_find(&epoll->table, events[i].data.u64);
        events[i].data.ptr = slot ? slot->operation : NULL;
    }
    belay__spin_unlock(&epoll->table_lock);

    for (int i = 0; i < count; i++) {
        struct belay__operation *operation = events[i].data.ptr;
        if (operation)
            operation->complete(operation,
                                (struct belay__completion){.result = (int)events[i].events});
    }
}

static int ask_kernel(struct epoll *epoll, struct epoll_event *events, int64_t timeout_ns)
{
    /* The kernel may add up to 0.5% to a timeout. Come back early, and sleep the rest afresh. */
    int64_t ns = timeout_ns > BELAY_MS(1) ? timeout_ns - timeout_ns / 128 : timeout_ns;
    struct timespec timeout = belay__timespec(ns);

    return (int)syscall(SYS_epoll_pwait2, epoll->fd, events, EVENT_BATCH,
                        timeout_ns == BELAY_FOREVER ? NULL : &timeout, NULL, (size_t)0);
}

static bool should_ask(struct epoll *epoll, enum belay__poll why, int64_t now_ns)
{
    if (why == BELAY__POLL_RESCUE)
        return true;
    if (why == BELAY__POLL_BUSY && now_ns - epoll->asked_ns < BUSY_INTERVAL_NS)
        return false;
    epoll->asked_ns = now_ns;
    return true;
}

static void poll_epoll(struct belay__driver *driver, enum belay__poll why, int64_t now_ns)
{
    struct epoll *epoll = epoll_of(driver);
    struct epoll_event events[EVENT_BATCH];

    if (!atomic_load_explicit(&epoll->watching, memory_order_relaxed))
        return;
    bool ask = should_ask(epoll, why, now_ns);
    if ((!ask && !has_ended_watches(epoll)) || !belay__spin_try_lock(&epoll->delivery_lock))
        return;

    if (ask)
        deliver_events(epoll, events, ask_kernel(epoll, events, 0));
    do
        deliver_endings(epoll);
    while (why == BELAY__POLL_RESCUE && has_ended_watches(epoll));
    belay__spin_unlock(&epoll->delivery_lock);
}

static void wait_on_epoll(struct belay__driver *driver, int64_t timeout_ns)
{
    struct epoll *epoll = epoll_of(driver);
    struct epoll_event events[EVENT_BATCH];

    belay__spin_lock(&epoll->delivery_lock);
    bool may_sleep = belay__doorbell_begin_sleep(&epoll->doorbell) && !has_ended_watches(epoll);
    int count = ask_kernel(epoll, events, may_sleep && timeout_ns > 0 ? timeout_ns : 0);
    belay__doorbell_end_sleep(&epoll->doorbell);

    deliver_events(epoll, events, count);
    deliver_endings(epoll);
    belay__spin_unlock(&epoll->delivery_lock);
}

static void wake_epoll(struct belay__driver *driver)
{
    belay__doorbell_ring(&epoll_of(driver)->doorbell);
}

static size_t count_in_flight(struct belay__driver *driver)
{
    struct epoll *epoll = epoll_of(driver);

    belay__spin_lock(&epoll->table_lock);
    size_t count = epoll->table.count;
    belay__spin_unlock(&epoll->table_lock);
    return count;
}

static void close_epoll(struct belay__driver *driver)
{
    struct epoll *epoll = epoll_of(driver);

    belay__spin_lock(&epoll->table_lock);
    for (uint32_t index = 0; index < epoll->table.capacity; index++)
        end_watch(epoll, &epoll->table.slots[index]);
    belay__spin_unlock(&epoll->table_lock);
    while (has_ended_watches(epoll))
        deliver_endings(epoll);

    if (epoll->fd >= 0)
        close(epoll->fd);
    belay__doorbell_close(&epoll->doorbell);
    belay__table_free(&epoll->table);
    free(epoll);
}

static int set_up(struct epoll *epoll, char *why, size_t why_size)
{
    struct epoll_event events[EVENT_BATCH];
    int error = belay__doorbell_open(&epoll->doorbell, why, why_size);

    if (error < 0)
        return error;
    epoll->fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll->fd < 0 || ask_kernel(epoll, events, 0) < 0)
        error = -errno;
    if (!error)
        error = enrol(epoll, epoll->doorbell.fd, EPOLLIN, BELAY__TAG_DOORBELL);
    if (!error)
        error = belay__io_prepare_thread();
    if (error)
        snprintf(why, why_size,
                 "cannot set up epoll, which needs epoll_pwait2 and two descriptors a worker");
    return error;
}

static int open_epoll(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size)
{
    struct epoll *epoll = calloc(1, sizeof *epoll);

    (void)settings, (void)plan, (void)worker;
    if (!epoll) {
        snprintf(why, why_size, "no memory for the epoll driver");
        return -ENOMEM;
    }
    epoll->io.driver.type = &belay__epoll_type.driver;
    epoll->fd = -1;

    int error = set_up(epoll, why, why_size);
    if (error < 0)
        close_epoll(&epoll->io.driver);
    else
        *driver = &epoll->io.driver;
    return error;
}

const struct belay__io_type belay__epoll_type = {
    .driver =
        {
            .name = "epoll",
            .open = open_epoll,
            .poll = poll_epoll,
            .wait = wait_on_epoll,
            .wake = wake_epoll,
            .in_flight = count_in_flight,
            .close = close_epoll,
        },
    .watch = watch,
    .cancel = cancel,
};
