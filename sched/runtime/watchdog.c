#include "sched/runtime/watchdog.h"

#include "sched/base/clock.h"
#include "sched/ready/unpark.h"
#include "sched/state/report.h"

enum {
    LOOKS_PER_STALL = 4,
    SNAPSHOT_SHARE = 20, /* it spends at most one part in this many on surveys */
};

/* What the watchdog alone remembers. */
struct watch {
    belay_runtime *runtime;
    uint64_t awakenings;              /* at the last look */
    int64_t window;                   /* the oldest whose time has not run out */
    unsigned overdue[BELAY__WINDOWS]; /* each sum, when its time last ran out */
    bool owes_snapshot;
    int64_t may_snapshot_ns;
    int64_t in_snapshot_ns; /* cancels asked before this have been looked for */
};

static _Thread_local const belay_runtime *watched;

void belay__watchdog_init(belay_runtime *runtime)
{
    int64_t overdue_ns = runtime->settings.overdue_ns;

    /* A window is between an eighth and a quarter of the time, so that half the slots are spare. */
    if (overdue_ns != BELAY_OFF)
        runtime->watchdog.window_shift = 61U - (unsigned)__builtin_clzll((uint64_t)overdue_ns);
    sem_init(&runtime->watchdog.bell, 0, 0);
}

void belay__watchdog_dismiss(struct belay__watchdog *watchdog)
{
    /* Release pairs with belay__watchdog_watch(). */
    atomic_store_explicit(&watchdog->dismissed, true, memory_order_release);
    belay__watchdog_ring(watchdog);
}

static unsigned slot_of(const struct belay__watchdog *watchdog, int64_t time_ns)
{
    return (uint64_t)time_ns >> watchdog->window_shift & (BELAY__WINDOWS - 1);
}

void belay__watchdog_expect(belay_runtime *runtime, int64_t requested_ns)
{
    struct belay__watchdog *watchdog = &runtime->watchdog;
    struct belay__worker *worker = belay__worker_in(runtime);
    unsigned slot = slot_of(watchdog, requested_ns);

    if (!watchdog->window_shift)
        return;
    /* The watchdog does not rest while a worker is busy. */
    if (worker && belay__relaxed(worker->mode) == BELAY__BUSY) {
        belay__relaxed_add(worker->stats.unanswered[slot], 1);
        return;
    }
    /* Sequentially consistent, to pair with may_rest(): it sees the count, or we see it resting. */
    atomic_fetch_add(worker ? &worker->stats.unanswered[slot] : &watchdog->unanswered[slot], 1);
    if (atomic_load(&watchdog->resting))
        belay__watchdog_ring(watchdog);
}

void belay__watchdog_relieve(struct belay__worker *worker, int64_t requested_ns, int64_t now_ns)
{
    belay_runtime *runtime = worker->runtime;

    if (runtime->watchdog.window_shift && now_ns - requested_ns < runtime->settings.overdue_ns)
        belay__relaxed_add(worker->stats.unanswered[slot_of(&runtime->watchdog, requested_ns)], -1);
}

/* Sequentially consistent, to pair with belay__watchdog_expect(). */
static unsigned sum_of(belay_runtime *runtime, unsigned slot)
{
    unsigned sum = atomic_load(&runtime->watchdog.unanswered[slot]);

    for (unsigned i = 0; i < runtime->plan.workers; i++)
        sum += atomic_load(&runtime->workers[i]->stats.unanswered[slot]);
    return sum;
}

static bool expects_answers(const struct watch *watch)
{
    for (unsigned slot = 0; slot < BELAY__WINDOWS; slot++)
        if (sum_of(watch->runtime, slot) != watch->overdue[slot])
            return true;
    return watch->owes_snapshot;
}

static void close_windows(struct watch *watch, int64_t open_window)
{
    if (watch->window < open_window - BELAY__WINDOWS)
        watch->window = open_window - BELAY__WINDOWS;
    for (; watch->window < open_window; watch->window++) {
        unsigned slot = (uint64_t)watch->window % BELAY__WINDOWS;
        unsigned sum = sum_of(watch->runtime, slot);

        watch->owes_snapshot |= sum != watch->overdue[slot];
        watch->overdue[slot] = sum;
    }
}

static int64_t oldest_open_window(belay_runtime *runtime, int64_t now_ns)
{
    return (now_ns - runtime->settings.overdue_ns) >> runtime->watchdog.window_shift;
}

static void look_at_cancels(struct watch *watch, int64_t now_ns)
{
    belay_runtime *runtime = watch->runtime;
    int64_t until_ns = now_ns - runtime->settings.overdue_ns;

    close_windows(watch, oldest_open_window(runtime, now_ns));
    if (!watch->owes_snapshot || now_ns < watch->may_snapshot_ns)
        return;
    belay__report_overdue(runtime, watch->in_snapshot_ns, until_ns);
    watch->owes_snapshot = false;
    watch->in_snapshot_ns = until_ns;
    watch->may_snapshot_ns = now_ns + (belay_now() - now_ns) * SNAPSHOT_SHARE;
}

/* Looks are counted, and not time, so that a process that was stopped does not blame its tasks. */
static void look_at_worker(struct belay__worker *worker, int64_t now_ns)
{
    struct belay__sighting *seen = &worker->sighting;
    uint64_t turns = belay__relaxed(worker->turns);
    int64_t maintained_ns = belay__relaxed(worker->maintained_ns);

    if (belay__relaxed(worker->mode) != BELAY__BUSY || turns != seen->turns ||
        maintained_ns != seen->maintained_ns)
        *seen = (struct belay__sighting){turns, maintained_ns, .since_ns = now_ns};
    else if (seen->looks < LOOKS_PER_STALL && ++seen->looks == LOOKS_PER_STALL)
        belay__report_long_turn(worker, turns, now_ns - seen->since_ns);
}

/* Returns whether no worker has been busy since the last look. */
static bool look(struct watch *watch)
{
    belay_runtime *runtime = watch->runtime;
    int64_t now_ns = belay_now();
    uint64_t awakenings = belay__idle_awakenings(belay__relaxed(runtime->idle_counts));
    bool quiet = awakenings == watch->awakenings;

    watch->awakenings = awakenings;
    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        quiet &= belay__relaxed(runtime->workers[i]->mode) != BELAY__BUSY;
        if (runtime->settings.stall_ns != BELAY_OFF)
            look_at_worker(runtime->workers[i], now_ns);
    }
    if (runtime->watchdog.window_shift)
        look_at_cancels(watch, now_ns);
    return quiet;
}

static bool is_busy(struct belay__worker *worker)
{
    belay__worker_lock(worker);
    bool busy = belay__relaxed(worker->mode) == BELAY__BUSY;
    belay__worker_unlock(worker);
    return busy;
}

/* It says that it rests and looks afterwards, so that whoever comes later rings. */
static bool may_rest(belay_runtime *runtime)
{
    /* Pairs with belay__watchdog_expect(), and through the locks with become_busy(). */
    atomic_store(&runtime->watchdog.resting, true);
    for (unsigned i = 0; i < runtime->plan.workers; i++) {
        if (is_busy(runtime->workers[i])) {
            belay__relaxed_set(runtime->watchdog.resting, false);
            return false;
        }
    }
    return true;
}

static bool has_duties(const belay_runtime *runtime)
{
    return runtime->settings.stall_ns != BELAY_OFF || runtime->watchdog.window_shift;
}

static int64_t pause_ns(struct watch *watch, bool quiet)
{
    belay_runtime *runtime = watch->runtime;
    unsigned shift = runtime->watchdog.window_shift;
    int64_t window_ns = shift ? INT64_C(1) << shift : BELAY_FOREVER;
    int64_t look_ns = runtime->settings.stall_ns / LOOKS_PER_STALL;

    if (quiet && may_rest(runtime))
        return expects_answers(watch) ? window_ns : BELAY_FOREVER;
    return runtime->settings.stall_ns != BELAY_OFF && look_ns < window_ns ? look_ns : window_ns;
}

/* Returns whether the time ran out. */
static bool await_bell(struct watch *watch, int64_t ns)
{
    belay_runtime *runtime = watch->runtime;
    bool rang = belay__sem_wait_until(&runtime->watchdog.bell, belay_time_add(belay_now(), ns));

    /* The windows that passed during a rest were empty, and their slots may be in use again. */
    if (ns == BELAY_FOREVER && runtime->watchdog.window_shift)
        watch->window = oldest_open_window(runtime, belay_now());
    return !rang;
}

void belay__watchdog_watch(belay_runtime *runtime, void (*dismissed)(belay_runtime *runtime))
{
    const belay_runtime *outer = watched;
    struct watch watch = {.runtime = runtime};

    watched = runtime;
    watch.window = oldest_open_window(runtime, belay_now());
    for (bool quiet = false; !belay__runtime_finished(runtime);) {
        /* Acquire pairs with belay__watchdog_dismiss(). */
        if (!atomic_exchange_explicit(&runtime->watchdog.dismissed, false, memory_order_acquire))
            quiet = await_bell(&watch, pause_ns(&watch, quiet)) && look(&watch);
        else if (dismissed)
            dismissed(runtime);
        else
            break;
    }
    watched = outer;
}

bool belay__watchdog_is_caller(const belay_runtime *runtime)
{
    return watched == runtime;
}

static void *run_watchdog(void *argument)
{
    belay_runtime *runtime = argument;

    (void)belay__plan_bind_helper(&runtime->plan);
    pthread_setname_np(pthread_self(), "belay-watchdog");
    belay__watchdog_watch(runtime, NULL);
    return NULL;
}

void belay__watchdog_start(belay_runtime *runtime)
{
    if (!has_duties(runtime))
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
