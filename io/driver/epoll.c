/*
 * The epoll driver. It knows only readiness: a poll is an edge-triggered registration.
 *
 * The kernel takes one registration for each descriptor. So the polls of one number form a
 * *chain*, newest first, and the registration bears the tag of the first. Changing that tag reports
 * afresh whatever is ready, so an event that still has the old one may be dropped.
 *
 * The kernel reports events in order of arrival. So a poll that waits for a hang-up is also in a
 * second set, for hang-ups alone, which is asked only while the first has a backlog.
 */
#include "io/driver/driver.h"
#include "sched/base/checks.h"

#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    EVERY_EVENT = EPOLLIN | EPOLLPRI | EPOLLOUT | EPOLLRDHUP | EPOLLRDNORM | EPOLLRDBAND |
                  EPOLLWRNORM | EPOLLWRBAND,
    EVENT_BATCH = 64,
    /* Only a system call can tell whether anything is ready, so a busy worker asks this often. */
    BUSY_INTERVAL_NS = 50000,
    HANGUP_INTERVAL_NS = 25000, /* instead, while anyone waits for a hang-up */
};

struct epoll {
    struct belay__io io;
    int fd;
    int hangups_fd; /* the second set; a slot that is in it has `events` */
    int64_t ask_ns; /* when a busy poll next asks the kernel; its worker only */
    void *chains;   /* a tsearch() tree of first slots, by descriptor; under the table lock */
    /* These three change under the table lock. Relaxed reads without it are only hints. */
    atomic_bool polling;   /* the table is not empty */
    atomic_uint ended;     /* cancelled slots, linked by `previous` */
    atomic_uint expedited; /* how many are in the second set */
};

static void unlock_table(struct epoll *epoll)
{
    atomic_store_explicit(&epoll->polling, epoll->io.table.count > 0, memory_order_relaxed);
    belay__spin_unlock(&epoll->io.table_lock);
}

static int control(struct epoll *epoll, int action, int fd, unsigned events, uint64_t tag)
{
    struct epoll_event event = {.events = events | EPOLLET, .data.u64 = tag};

    return epoll_ctl(epoll->fd, action, fd, &event) < 0 ? -errno : 0;
}

static int compare_descriptors(const void *a, const void *b)
{
    return ((const struct belay__slot *)a)->fd - ((const struct belay__slot *)b)->fd;
}

/* The table lock is held for this and the next three. */
static struct belay__slot *next_in_chain(struct epoll *epoll, const struct belay__slot *slot)
{
    return slot->next ? belay__table_follow(&epoll->io.table, slot->next) : NULL;
}

static int join_chain(struct epoll *epoll, struct belay__slot *slot)
{
    struct belay__slot **first = tsearch(slot, &epoll->chains, compare_descriptors);

    if (!first)
        return -ENOMEM;
    /* Only the kernel knows whether the number still names the file that the chain began with. */
    int error = control(epoll, EPOLL_CTL_ADD, slot->fd, EVERY_EVENT, slot->tag);
    if (error == -EEXIST)
        error = control(epoll, EPOLL_CTL_MOD, slot->fd, EVERY_EVENT, slot->tag);

    if (error && *first == slot) {
        tdelete(slot, &epoll->chains, compare_descriptors);
    } else if (!error && *first != slot) {
        slot->next = belay__slot_link(*first);
        (*first)->previous = belay__slot_link(slot);
        *first = slot;
    }
    return error;
}

/* It leaves `next` as it was, for a delivery that is on its way down the chain. */
static void leave_chain(struct epoll *epoll, struct belay__slot *slot)
{
    struct belay__slot *next = next_in_chain(epoll, slot);

    if (next)
        next->previous = slot->previous;
    if (slot->previous) {
        belay__table_follow(&epoll->io.table, slot->previous)->next = slot->next;
    } else if (next) {
        *(struct belay__slot **)tfind(slot, &epoll->chains, compare_descriptors) = next;
        control(epoll, EPOLL_CTL_MOD, slot->fd, EVERY_EVENT, next->tag);
    } else {
        tdelete(slot, &epoll->chains, compare_descriptors);
        /* Closing would not do: a duplicate keeps the registration alive. */
        epoll_ctl(epoll->fd, EPOLL_CTL_DEL, slot->fd, NULL);
    }
}

static void end_poll(struct epoll *epoll, struct belay__slot *slot)
{
    if (!slot || slot->cancelled)
        return;
    leave_chain(epoll, slot);
    if (slot->events) {
        epoll_ctl(epoll->hangups_fd, EPOLL_CTL_DEL, slot->fd, NULL);
        atomic_fetch_sub_explicit(&epoll->expedited, 1, memory_order_relaxed);
    }
    slot->cancelled = true;
    slot->previous = atomic_load_explicit(&epoll->ended, memory_order_relaxed);
    atomic_store_explicit(&epoll->ended, belay__slot_link(slot), memory_order_relaxed);
}

static int start_poll(struct belay__io *io, struct belay__operation *operation, int fd,
                      unsigned events)
{
    struct epoll *epoll = (struct epoll *)io;
    int error = -ENOMEM;

    (void)events;
    if (io->closing)
        return -ESHUTDOWN;
    belay__spin_lock(&epoll->io.table_lock);
    struct belay__slot *slot = belay__table_add(&epoll->io.table, io, operation);
    if (slot) {
        slot->fd = fd;
        error = join_chain(epoll, slot);
    }
    if (slot && error) {
        belay__table_remove(&epoll->io.table, slot);
        operation->io = NULL;
    }
    unlock_table(epoll);
    return error ?: EVERY_EVENT;
}

static void cancel(struct belay__operation *operation)
{
    struct epoll *epoll = (struct epoll *)operation->io;

    belay__spin_lock(&epoll->io.table_lock);
    end_poll(epoll, belay__table_find(&epoll->io.table, operation->tag));
    belay__spin_unlock(&epoll->io.table_lock);
    if (belay__io_here() != &epoll->io)
        belay__io_wake(&epoll->io.driver);
}

/* If the kernel refuses, the hang-up still comes through the first set. */
static void expedite_hangup(struct belay__operation *poll)
{
    struct epoll *epoll = (struct epoll *)poll->io;
    struct epoll_event event = {.events = EPOLLRDHUP | EPOLLET, .data.u64 = poll->tag};

    belay__spin_lock(&epoll->io.table_lock);
    struct belay__slot *slot = belay__table_find(&epoll->io.table, poll->tag);
    if (slot && !slot->cancelled && !slot->events &&
        epoll_ctl(epoll->hangups_fd, EPOLL_CTL_ADD, slot->fd, &event) == 0) {
        slot->events = EPOLLRDHUP;
        atomic_fetch_add_explicit(&epoll->expedited, 1, memory_order_relaxed);
    }
    belay__spin_unlock(&epoll->io.table_lock);
}

static bool awaits_hangups(struct epoll *epoll)
{
    return atomic_load_explicit(&epoll->expedited, memory_order_relaxed);
}

static bool has_ended_polls(struct epoll *epoll)
{
    return atomic_load_explicit(&epoll->ended, memory_order_relaxed);
}

/* The delivery lock is held, so nobody else takes from the list. */
static void deliver_endings(struct epoll *epoll)
{
    for (int count = 0; count < BELAY__ENDING_BATCH && has_ended_polls(epoll); count++) {
        belay__spin_lock(&epoll->io.table_lock);
        struct belay__slot *slot = belay__table_follow(
            &epoll->io.table, atomic_load_explicit(&epoll->ended, memory_order_relaxed));
        struct belay__operation *operation = slot->operation;

        atomic_store_explicit(&epoll->ended, slot->previous, memory_order_relaxed);
        belay__table_remove(&epoll->io.table, slot);
        unlock_table(epoll);
        operation->complete(operation,
                            (struct belay__completion){.result = -ECANCELED, .last = true});
    }
}

/* The delivery lock is held, so no slot is freed meanwhile. */
static void deliver_to_chain(struct epoll *epoll, struct belay__slot *slot, bool alone, int events)
{
    while (slot) {
        slot->operation->complete(slot->operation, (struct belay__completion){.result = events});
        if (BELAY__LIKELY(alone))
            return;
        belay__spin_lock(&epoll->io.table_lock);
        slot = next_in_chain(epoll, slot);
        belay__spin_unlock(&epoll->io.table_lock);
    }
}

/* The delivery lock is held. */
static void deliver_events(struct epoll *epoll, struct epoll_event *events, int count)
{
    bool alone[EVENT_BATCH];

    if (count <= 0)
        return;

    belay__spin_lock(&epoll->io.table_lock);
    for (int i = 0; i < count; i++) {
        struct belay__slot *slot = belay__table_find(&epoll->io.table, events[i].data.u64);

        events[i].data.ptr = slot && !slot->cancelled ? slot : NULL;
        alone[i] = slot && !slot->next;
    }
    belay__spin_unlock(&epoll->io.table_lock);

    for (int i = 0; i < count; i++)
        deliver_to_chain(epoll, events[i].data.ptr, alone[i], (int)events[i].events);
}

/*
 * Delivers an answer of the first set, and the hang-ups behind it. Returns whether the kernel may
 * have more. The delivery lock is held.
 */
BELAY__INLINE bool deliver_answer(struct epoll *epoll, struct epoll_event *events, int count)
{
    deliver_events(epoll, events, count);
    if (count < EVENT_BATCH)
        return false;
    if (awaits_hangups(epoll) && BELAY__RULE(urgent_completions))
        deliver_events(epoll, events, epoll_wait(epoll->hangups_fd, events, EVENT_BATCH, 0));
    return true;
}

/* Delivers a batch of endings, and of events if it is to `ask`. Returns whether more is left. */
BELAY__INLINE bool poll_once(struct epoll *epoll, bool ask)
{
    struct epoll_event events[EVENT_BATCH];

    if (!belay__spin_try_lock(&epoll->io.delivery_lock))
        return false;
    bool more = ask && deliver_answer(epoll, events, epoll_wait(epoll->fd, events, EVENT_BATCH, 0));
    if (BELAY__UNLIKELY(has_ended_polls(epoll))) {
        deliver_endings(epoll);
        more |= has_ended_polls(epoll);
    }
    belay__io_unlock_after_poll(&epoll->io);
    return more;
}

static void poll_epoll(struct belay__driver *driver, enum belay__poll why, int64_t now_ns)
{
    struct epoll *epoll = (struct epoll *)driver;
    bool polling = atomic_load_explicit(&epoll->polling, memory_order_relaxed);

    if (BELAY__UNLIKELY(why == BELAY__POLL_RESCUE)) {
        belay__io_end_rescue(&epoll->io, polling && poll_once(epoll, true));
        return;
    }
    if (!polling)
        return;

    bool ask = why == BELAY__POLL_IDLE || now_ns >= epoll->ask_ns;
    if ((ask || has_ended_polls(epoll)) && !poll_once(epoll, ask) && ask)
        epoll->ask_ns = now_ns + (awaits_hangups(epoll) ? HANGUP_INTERVAL_NS : BUSY_INTERVAL_NS);
}

static bool has_events(struct belay__driver *driver)
{
    struct epoll *epoll = (struct epoll *)driver;

    return belay__relaxed(epoll->polling) &&
           (has_ended_polls(epoll) ||
            poll(&(struct pollfd){.fd = epoll->fd, .events = POLLIN}, 1, 0) > 0);
}

static void wait_on_epoll(struct belay__driver *driver, int64_t timeout_ns)
{
    struct epoll *epoll = (struct epoll *)driver;
    struct epoll_event events[EVENT_BATCH];

    belay__spin_lock(&epoll->io.delivery_lock);
    bool may_sleep = belay__doorbell_begin_sleep(&epoll->io.doorbell) && !has_ended_polls(epoll);
    int timeout_ms =
        may_sleep && timeout_ns > 0 ? belay__timerfd_set(&epoll->io.timer, timeout_ns) : 0;
    belay__io_unlock_to_sleep(&epoll->io);
    int count = epoll_wait(epoll->fd, events, EVENT_BATCH, timeout_ms);
    belay__io_lock_after_sleep(&epoll->io);
    belay__doorbell_end_sleep(&epoll->io.doorbell);

    deliver_answer(epoll, events, count);
    deliver_endings(epoll);
    belay__spin_unlock(&epoll->io.delivery_lock);
}

static void close_epoll(struct belay__driver *driver)
{
    struct epoll *epoll = (struct epoll *)driver;

    epoll->io.closing = true;
    belay__spin_lock(&epoll->io.table_lock);
    for (struct belay__slot *slot = NULL; (slot = belay__table_next(&epoll->io.table, slot));)
        end_poll(epoll, slot);
    belay__spin_unlock(&epoll->io.table_lock);
    while (has_ended_polls(epoll))
        deliver_endings(epoll);

    if (epoll->fd >= 0)
        close(epoll->fd);
    if (epoll->hangups_fd >= 0)
        close(epoll->hangups_fd);
    belay__io_free(&epoll->io);
}

static int set_up(struct epoll *epoll)
{
    struct epoll_event event;

    epoll->fd = epoll_create1(EPOLL_CLOEXEC);
    epoll->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll->fd < 0 || epoll->hangups_fd < 0 || epoll_wait(epoll->fd, &event, 1, 0) < 0)
        return -errno;

    int error = belay__timerfd_open(&epoll->io.timer);
    if (!error)
        error = control(epoll, EPOLL_CTL_ADD, epoll->io.doorbell.fd, EPOLLIN, BELAY__TAG_DOORBELL);
    return error ?: control(epoll, EPOLL_CTL_ADD, epoll->io.timer.fd, EPOLLIN, BELAY__TAG_DOORBELL);
}

static int open_epoll(const belay_config *settings, const struct belay__plan *plan, unsigned worker,
                      struct belay__driver **driver, char *why, size_t why_size)
{
    struct belay__io *io = NULL;
    int error = belay__io_new(&io, sizeof(struct epoll), &belay__epoll_type, why, why_size);

    (void)settings, (void)plan, (void)worker;
    if (error)
        return error;
    error = set_up((struct epoll *)io);
    if (error) {
        snprintf(why, why_size,
                 "cannot set up epoll, which needs timerfd_create and four descriptors a worker");
        close_epoll(&io->driver);
        return error;
    }
    *driver = &io->driver;
    return 0;
}

const struct belay__io_type belay__epoll_type = {
    .driver =
        {
            .name = "epoll",
            .open = open_epoll,
            .poll = poll_epoll,
            .wait = wait_on_epoll,
            .wake = belay__io_wake,
            .has_completions = has_events,
            .in_flight = belay__io_in_flight,
            .close = close_epoll,
        },
    .start_poll = start_poll,
    .cancel = cancel,
    .expedite_hangup = expedite_hangup,
};
