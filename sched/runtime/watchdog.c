#include "sched/runtime/watchdog.h"

#include "sched/runtime/quiet.h"
#include "sched/runtime/threads.h"
#include "sched/state/report.h"

enum {
    CHECKS_PER_STALL = 4,
    SNAPSHOT_SHARE = 20, /* snapshots take at most one part in this many of its time */
};

/* What the watchdog alone remembers. */
struct monitor {
    belay_runtime *runtime;
    uint64_t awakenings;              /* at the last check */
    int64_t window;                   /* the oldest whose time has not run out */
    unsigned overdue[BELAY__WINDOWS]; /* each sum, when its time last ran out */
    bool needs_snapshot;
    int64_t next_snapshot_ns;
    int64_t reported_ns; /* cancels noticed before this have been reported */
};

static _Thread_local const belay_runtime *monitored;

void belay__watchdog_init(belay_runtime *runtime)
{
    int64_t overdue_ns = runtime->settings.overdue_ns;

    /* A window is between an eighth and a quarter of the time, so that half the slots are spare. */
    if (overdue_ns != BELAY_OFF)
        runtime->watchdog.window_shift = 61U - (unsigned)__builtin_clzll((uint64_t)overdue_ns);
    sem_init(&runtime->watchdog.wakeup, 0, 0);
}

void belay__watchdog_dismiss(struct belay__watchdog *watchdog)
{
    /* Release pairs with belay__watchdog_run(). */
    atomic_store_explicit(&watchdog->dismissed, true, memory_order_release);
    belay__watchdog_wake(watchdog);
}

static unsigned slot_of(const struct belay__watchdog *watchdog, int64_t time_ns)
{
    return (uint64_t)time_ns >> watchdog->window_shift & (BELAY__WINDOWS - 1);
}

void belay__watchdog_count_request(belay_runtime *runtime, int64_t noticed_ns)
{
    struct belay__watchdog *watchdog = &runtime->watchdog;
    struct belay__worker *worker = belay__worker_in(runtime);
    unsigned slot = slot_of(watchdog, noticed_ns);

    if (!watchdog->window_shift)
        return;
    /* The watchdog does not sleep while a worker is busy. */
    if (worker && belay__relaxed(worker->mode) == BELAY__BUSY) {
        belay__relaxed_add(worker->stats.unanswered[slot], 1);
        return;
    }
    /* Pairs with belay__sleep_if_idle(): the watchdog sees the count, or we see it asleep. */
    atomic_fetch_add(worker ? &worker->stats.unanswered[slot] : &watchdog->unanswered[slot], 1);
    if (worker)
        worker->owes_watchdog = true;
    else if (atomic_load(&watchdog->asleep))
        belay__watchdog_wake(watchdog);
}

void belay__watchdog_count_answer(struct belay__worker *worker, int64_t noticed_ns, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    if (runtime->watchdog.window_shift && now_ns - noticed_ns < runtime->settings.overdue_ns)
        belay__relaxed_add(worker->stats.unanswered[slot_of(&runtime->watchdog, noticed_ns)], -1);
}

/* Sequentially consistent, to pair with belay__watchdog_count_request(). */
static unsigned sum_of(belay_runtime *runtime, unsigned slot)
{
    unsigned sum = atomic_load(&runtime->watchdog.unanswered[slot]);

    for (unsigned i = 0; i < runtime->plan.workers; i++)
        sum += atomic_load(&runtime->workers[i]->stats.unanswered[slot]);
    return sum;
}

static bool expects_answers(const struct monitor *monitor)
{
    for (unsigned slot = 0; slot < BELAY__WINDOWS; slot++)
        if (sum_of(monitor->runtime, slot) != monitor->overdue[slot])
            return true;
    return monitor->needs_snapshot;
}

static void close_windows(struct monitor *monitor, int64_t open_window)
{
    if (monitor->window < open_window - BELAY__WINDOWS)
        monitor->window = open_window - BELAY__WINDOWS;
    for (; monitor->window < open_window; monitor->window++) {
        unsigned slot = (uint64_t)monitor->window % BELAY__WINDOWS;
        unsigned sum = sum_of(monitor->runtime, slot);

        /* After a delay, the slot may be counting for a later window. It is judged with that. */
        if (belay_now() >> monitor->runtime->watchdog.window_shift >=
            monitor->window + BELAY__WINDOWS)
            continue;
        monitor->needs_snapshot |= sum != monitor->overdue[slot];
        monitor->overdue[slot] = sum;
    }
}

static int64_t oldest_open_window(belay_runtime *runtime, int64_t now_ns)
{
    return (now_ns - runtime->settings.overdue_ns) >> runtime->watchdog.window_shift;
}

static void check_cancels(struct monitor *monitor, int64_t now_ns)
{
    belay_runtime *runtime = monitor->runtime;
    int64_t until_ns = now_ns - runtime->settings.overdue_ns;

    close_windows(monitor, oldest_open_window(runtime, now_ns));
    if (!monitor->needs_snapshot || now_ns < monitor->next_snapshot_ns)
        return;
    belay__report_overdue(runtime, monitor->reported_ns, until_ns);
    monitor->needs_snapshot = false;
    monitor->reported_ns = until_ns;
    monitor->next_snapshot_ns = now_ns + (belay_now() - now_ns) * SNAPSHOT_SHARE;
}

/* It counts checks rather than time, so that a process that was stopped does not blame its tasks.
 */
static void check_worker(struct belay__worker *worker, int64_t now_ns)
{
    struct belay__progress *seen = &worker->progress;
    uint64_t turns = belay__relaxed(worker->turns);
    int64_t maintained_ns = belay__relaxed(worker->maintained_ns);

    if (belay__relaxed(worker->mode) != BELAY__BUSY || turns != seen->turns ||
        maintained_ns != seen->maintained_ns)
        *seen = (struct belay__progress){turns, maintained_ns, .since_ns = now_ns};
    else if (seen->checks < CHECKS_PER_STALL && ++seen->checks == CHECKS_PER_STALL)
        belay__report_long_turn(worker, turns, now_ns - seen->since_ns);
}

/* Returns whether no worker has been busy since the last check. */
static bool check(struct monitor *monitor)
{
    belay_runtime *runtime = monitor->runtime;
    int64_t now_ns = belay_now();
    bool quiet = belay__stayed_idle(runtime, &monitor->awakenings);

    for (unsigned i = 0; runtime->settings.stall_ns != BELAY_OFF && i < runtime->plan.workers; i++)
        check_worker(runtime->workers[i], now_ns);
    if (runtime->watchdog.window_shift)
        check_cancels(monitor, now_ns);
    return quiet;
}

static int64_t pause_ns(struct monitor *monitor, bool quiet)
{
    belay_runtime *runtime = monitor->runtime;
    unsigned shift = runtime->watchdog.window_shift;
    int64_t window_ns = shift ? INT64_C(1) << shift : BELAY_FOREVER;
    int64_t check_ns = runtime->settings.stall_ns / CHECKS_PER_STALL;

    if (quiet && belay__sleep_if_idle(runtime, &runtime->watchdog.asleep))
        return expects_answers(monitor) ? window_ns : BELAY_FOREVER;
    return runtime->settings.stall_ns != BELAY_OFF && check_ns < window_ns ? check_ns : window_ns;
}

/* Returns whether the time ran out. */
static bool sleep_for(struct monitor *monitor, int64_t ns)
{
    belay_runtime *runtime = monitor->runtime;
    bool woken = belay__sem_wait_until(&runtime->watchdog.wakeup, belay_time_add(belay_now(), ns));

    /* The windows that passed while it slept were empty, and their slots may be in use again. */
    if (ns == BELAY_FOREVER && runtime->watchdog.window_shift)
        monitor->window = oldest_open_window(runtime, belay_now());
    return !woken;
}

void belay__watchdog_run(belay_runtime *runtime, void (*dismissed)(belay_runtime *runtime))
{
    const belay_runtime *outer = monitored;
    struct monitor monitor = {.runtime = runtime};

    monitored = runtime;
    monitor.window = oldest_open_window(runtime, belay_now());
    for (bool quiet = false; !belay__runtime_finished(runtime);) {
        /* Acquire pairs with belay__watchdog_dismiss(). */
        if (!atomic_exchange_explicit(&runtime->watchdog.dismissed, false, memory_order_acquire))
            quiet = sleep_for(&monitor, pause_ns(&monitor, quiet)) && check(&monitor);
        else if (dismissed)
            dismissed(runtime);
        else
            break;
    }
    monitored = outer;
}

bool belay__watchdog_is_caller(const belay_runtime *runtime)
{
    return monitored == runtime;
}

static void *run_watchdog(void *runtime)
{
    belay__thread_become_helper(runtime, "belay-watchdog");
    belay__watchdog_run(runtime, NULL);
    return NULL;
}

void belay__watchdog_start(belay_runtime *runtime)
{
    if (runtime->settings.stall_ns == BELAY_OFF && !runtime->watchdog.window_shift)
        return;

    int error = -pthread_create(&runtime->watchdog.thread, NULL, run_watchdog, runtime);
    runtime->watchdog.has_thread = !error;
    if (error)
        belay__report_to(&runtime->settings, NULL, BELAY_REPORT_NOTICE, error,
                         "stalls will go unreported: cannot start a thread");
}

void belay__watchdog_stop(belay_runtime *runtime)
{
    if (!runtime->watchdog.has_thread)
        return;
    belay__watchdog_dismiss(&runtime->watchdog);
    pthread_join(runtime->watchdog.thread, NULL);
}
