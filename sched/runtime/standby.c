#include "sched/runtime/standby.h"

#include <sys/param.h>
#include <sys/prctl.h>

#include "sched/ready/budget.h"
#include "sched/runtime/quiet.h"
#include "sched/runtime/threads.h"
#include "sched/state/report.h"

enum {
    OVERDUE_NS = 30000,  /* since a worker's last maintenance: three times what it aims for */
    PERIOD_NS = 1000000, /* a check may take ten microseconds from a worker, or 1% of this */
};

bool belay__standby_off;

int64_t belay__standby_check(belay_runtime *runtime, int64_t now_ns)
{
    int64_t next_ns = BELAY_FOREVER;

    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        struct belay__worker *worker = runtime->workers[i];
        bool busy = belay__relaxed(worker->mode) == BELAY__BUSY;
        int64_t check_ns = belay_time_add(belay__relaxed(worker->deadlines_due_ns), OVERDUE_NS);

        if (busy && now_ns - belay__relaxed(worker->maintained_ns) >= OVERDUE_NS &&
            BELAY__RULE(standby_ends_budget))
            belay__floor_set(worker, BELAY__FLOOR_OVERDUE);
        if (busy && check_ns > now_ns)
            next_ns = MIN(next_ns, check_ns);
    }
    return next_ns;
}

/* What the standby alone remembers. */
struct schedule {
    uint64_t awakenings; /* at the last check */
    int64_t gap_ends_ns; /* a period after the last check that a deadline called for */
};

/* Checks the workers, and returns when to do so again. */
static int64_t check_and_plan(belay_runtime *runtime, struct schedule *schedule)
{
    int64_t now_ns = belay_now();
    int64_t deadline_ns = belay__standby_check(runtime, now_ns);

    if (belay__stayed_idle(runtime, &schedule->awakenings) &&
        belay__sleep_if_idle(runtime, &runtime->standby.asleep))
        return BELAY_FOREVER;
    deadline_ns = MAX(deadline_ns, schedule->gap_ends_ns);
    if (deadline_ns > now_ns + PERIOD_NS)
        return now_ns + PERIOD_NS;
    schedule->gap_ends_ns = deadline_ns + PERIOD_NS;
    return deadline_ns;
}

static void *run_standby(void *argument)
{
    belay_runtime *runtime = argument;
    struct belay__standby *standby = &runtime->standby;
    struct schedule schedule = {0};

    belay__thread_become_helper(runtime, "belay-standby");
    /* It starts no process to inherit this. Where it is refused, checks come 50 us later. */
    (void)prctl(PR_SET_TIMERSLACK, 1UL, 0UL, 0UL, 0UL);
    /* Relaxed: the post that follows the store orders it. */
    while (!belay__relaxed(standby->dismissed))
        belay__sem_wait_until(&standby->wakeup, check_and_plan(runtime, &schedule));
    return NULL;
}

void belay__standby_start(belay_runtime *runtime)
{
    struct belay__standby *standby = &runtime->standby;

    if (runtime->simulation || belay__standby_off)
        return;
    sem_init(&standby->wakeup, 0, 0);

    int error = -pthread_create(&standby->thread, NULL, run_standby, runtime);
    standby->has_thread = !error;
    if (error)
        belay__report_to(&runtime->settings, NULL, BELAY_REPORT_NOTICE, error,
                         "long turns may delay deadlines: cannot start a thread");
}

void belay__standby_stop(belay_runtime *runtime)
{
    struct belay__standby *standby = &runtime->standby;

    if (!standby->has_thread)
        return;
    belay__relaxed_set(standby->dismissed, true);
    sem_post(&standby->wakeup);
    pthread_join(standby->thread, NULL);
}
