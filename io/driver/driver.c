#include "io/driver/driver.h"
#include "sched/base/clock.h"
#include "sched/state/hooks.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { RESERVED_DESCRIPTORS = 65536 }; /* 8 bytes of kernel memory each */

/*
 * Once a process has threads, each doubling of its descriptor table stalls the call that causes it
 * for 10 ms or so. Taking one high number now, before the workers start, does all the growing. If
 * that fails, only the stalls remain.
 */
static void grow_descriptor_table(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    int low = eventfd(0, EFD_CLOEXEC);
    if (low < 0)
        return;
    rlim_t count = limit.rlim_cur < RESERVED_DESCRIPTORS ? limit.rlim_cur : RESERVED_DESCRIPTORS;
    int high = fcntl(low, F_DUPFD_CLOEXEC, (int)count - 1);
    if (high >= 0)
        close(high);
    close(low);
}

const struct belay__driver_type *const *belay__driver_choices(const belay_config *settings)
{
    static const struct belay__driver_type *const choices[][3] = {
        [BELAY_DRIVER_AUTO] = {&belay__uring_type.driver, &belay__epoll_type.driver},
        [BELAY_DRIVER_IO_URING] = {&belay__uring_type.driver},
        [BELAY_DRIVER_EPOLL] = {&belay__epoll_type.driver},
    };

    grow_descriptor_table();
    return choices[settings->driver];
}

int belay__io_new(struct belay__io **io, size_t size, const struct belay__io_type *type, char *why,
                  size_t why_size)
{
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    *io = NULL;
    if (bell < 0) {
        int error = -errno;
        snprintf(why, why_size,
                 "cannot create an eventfd; each worker needs up to four descriptors");
        return error;
    }
    *io = calloc(1, size);
    if (!*io) {
        close(bell);
        snprintf(why, why_size, "no memory for the %s driver", type->driver.name);
        return -ENOMEM;
    }
    **io = (struct belay__io){.driver.type = &type->driver, .timer.fd = -1, .doorbell.fd = bell};
    return 0;
}

void belay__io_free(struct belay__io *io)
{
    if (io->timer.fd >= 0)
        close(io->timer.fd);
    close(io->doorbell.fd);
    belay__table_free(&io->table);
    free(io);
}

size_t belay__io_in_flight(struct belay__driver *driver)
{
    struct belay__io *io = (struct belay__io *)driver;

    belay__spin_lock(&io->table_lock);
    size_t count = io->table.count;
    belay__spin_unlock(&io->table_lock);
    return count;
}

/* A doorbell changes by exchanges: a ring's release pairs with the worker's next acquire. */
enum { AWAKE, ASLEEP, RUNG };

void belay__io_wake(struct belay__driver *driver)
{
    struct belay__doorbell *doorbell = &((struct belay__io *)driver)->doorbell;

    if (atomic_exchange_explicit(&doorbell->state, RUNG, memory_order_acq_rel) == ASLEEP)
        eventfd_write(doorbell->fd, 1); /* fails only after 2^64 rings */
}

void belay__io_end_rescue(struct belay__io *io, bool more)
{
    atomic_store_explicit(&io->driver.rescue_unfinished, more, memory_order_relaxed);
    if (more)
        belay__io_wake(belay__driver_here());
}

bool belay__doorbell_begin_sleep(struct belay__doorbell *doorbell)
{
    return atomic_exchange_explicit(&doorbell->state, ASLEEP, memory_order_acq_rel) != RUNG;
}

void belay__doorbell_end_sleep(struct belay__doorbell *doorbell)
{
    atomic_exchange_explicit(&doorbell->state, AWAKE, memory_order_acq_rel);
}

void belay__io_unlock_to_sleep(struct belay__io *io)
{
    belay__relaxed_set(io->worker_sleeps, true);
    belay__spin_unlock(&io->delivery_lock);
}

void belay__io_lock_after_sleep(struct belay__io *io)
{
    belay__spin_lock(&io->delivery_lock);
    belay__relaxed_set(io->worker_sleeps, false);
}

int belay__timerfd_open(struct belay__timerfd *timer)
{
    *timer = (struct belay__timerfd){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    return timer->fd < 0 ? -errno : 0;
}

int belay__timerfd_set(struct belay__timerfd *timer, int64_t timeout_ns)
{
    if (timeout_ns == BELAY_FOREVER)
        return -1;

    int64_t now_ns = belay__real_now();
    int64_t deadline_ns = belay_time_add(now_ns, timeout_ns);

    /* One early wake costs less than setting it for every sleep while the deadline recedes. */
    if (now_ns < timer->deadline_ns && timer->deadline_ns <= deadline_ns)
        return -1;

    struct itimerspec setting = {.it_value = belay__timespec(deadline_ns)};
    if (timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &setting, NULL) < 0)
        return timeout_ns < BELAY_MS(INT_MAX) ? (int)(timeout_ns / BELAY_MS(1)) + 1 : INT_MAX;
    timer->deadline_ns = deadline_ns;
    return -1;
}
