#include "io/driver/timerfd.h"

#include "sched/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <sys/timerfd.h>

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
