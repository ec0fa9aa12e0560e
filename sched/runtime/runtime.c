#include "sched/runtime/runtime.h"

#include "sched/ready/unpark.h"
#include "sched/run/group.h"
#include "sched/run/spawn.h"
#include "sched/runtime/blocking.h"
#include "sched/runtime/threads.h"
#include "sched/runtime/watchdog.h"
#include "sched/scope/tree.h"
#include "sched/state/observer.h"
#include "sched/state/options.h"
#include "sched/state/report.h"
#include "sched/topology/settings.h"

#include <string.h>

/* How long a stop with a limit then waits for the tasks that it dropped. */
#define DROP_NS BELAY_MS(250)

/* How long belay_run() waits for blocking jobs that were left behind. */
#define LEFT_BEHIND_NS BELAY_MS(250)

BELAY__COLD void belay__runtime_free(belay_runtime *runtime)
{
    belay__threads_free(runtime);
    belay__closer_free(runtime->closer);
    belay__plan_free(&runtime->plan);
    free(runtime);
}

BELAY__COLD void belay__runtime_root_finished(struct belay__group *root)
{
    /* The caller may be any thread, and the runtime may end before it has unparked every worker. */
    belay_runtime *runtime = belay__runtime_retain(root->scope.runtime);

    belay__group_detach(root);
    belay__scope_await_walker(&root->scope);
    belay__shards_free(root);
    if (belay__release(&runtime->open_roots)) {
        for (unsigned i = 0; i < runtime->plan.workers; i++)
            belay__lock_and_unpark(runtime->workers[i]);
        belay__watchdog_wake(&runtime->watchdog);
    }
    belay__runtime_release(runtime);
}

/* Tries each driver that the settings allow. Returns 0, or an error with its cause in `failure`. */
static int start_threads(belay_runtime *runtime, struct belay__start_failure *failure)
{
    static atomic_bool told_of_fallback;
    const struct belay__driver_type *const *driver = belay__driver_choices(&runtime->settings);
    struct belay__start_failure earlier;
    int error = belay__threads_start(runtime, *driver, failure);

    while (error && failure->in_driver && *++driver) {
        earlier = *failure;
        error = belay__threads_start(runtime, *driver, failure);
        /* Relaxed: it only picks who tells. */
        if (!error && !atomic_exchange_explicit(&told_of_fallback, true, memory_order_relaxed))
            belay__report_to(&runtime->settings, NULL, BELAY_REPORT_NOTICE, 0, "using %s: %s",
                             (*driver)->name, earlier.why);
    }
    return error;
}

#ifndef BELAY__TSAN
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern void __tsan_init(void) __attribute__((weak));
#endif

/* It would not see the scheduler's atomics, and so would take each hand-over for a race. */
static void warn_of_blind_sanitizer(const belay_config *settings)
{
#ifndef BELAY__TSAN
    if (__tsan_init)
        belay__report_to(settings, NULL, BELAY_REPORT_NOTICE, 0,
                         "ThreadSanitizer will report false races: build belay with it too");
#endif
    (void)settings;
}

static int start(belay_runtime *runtime, const belay_config *config,
                 struct belay__start_failure *failure)
{
    char *why = failure->why;
    int error = belay__settings_resolve(config, &runtime->settings, why, sizeof failure->why);

    if (!error)
        error = belay__plan_make(&runtime->settings, &runtime->plan, why, sizeof failure->why);
    if (error)
        return error;
    runtime->settings.cpus = NULL; /* the caller's string, which only the plan needed */
    atomic_init(&runtime->open_roots, runtime->plan.workers);
    atomic_init(&runtime->tracing, runtime->settings.trace ? BELAY_TRACE_CANCELS : 0);
    belay__watchdog_init(runtime);
    belay__lock_prepare_process();
    warn_of_blind_sanitizer(&runtime->settings);
    return start_threads(runtime, failure);
}

int belay__runtime_start(const belay_config *config, struct belay__simulation *simulation,
                         belay_runtime **runtime)
{
    struct belay__start_failure failure = {.why = "cannot allocate the runtime"};
    belay_runtime *made = aligned_alloc(_Alignof(belay_runtime), sizeof *made);
    int error = -ENOMEM;

    if (made) {
        memset(made, 0, sizeof *made);
        atomic_init(&made->references, 1);
        made->simulation = simulation;
        made->snapshot_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        belay__blocking_init(&made->blocking);
        made->closer = belay__closer_new(made);
        error = made->closer ? start(made, config, &failure) : -ENOMEM;
    }
    *runtime = error ? NULL : made;
    if (error)
        belay__report_to(config, NULL, BELAY_REPORT_STARTUP, error, "%s", failure.why);
    if (error && made)
        belay__runtime_release(made);
    return error;
}

int belay_runtime_start_sized(belay_runtime **runtime, const belay_config *config,
                              size_t config_size)
{
    belay_config known;

    *runtime = NULL;
    int error = BELAY__OPTIONS_READ_FOR(&known, &known, config, config_size)
                    ?: belay__runtime_start(&known, NULL, runtime);
    if (!error)
        belay__watchdog_start(*runtime);
    return error;
}

static void let_go_of_root(struct belay__worker *worker)
{
    belay__worker_lock(worker);
    if (belay__shard_disown(&worker->root->first))
        belay__group_finish(worker, worker->root);
    belay__worker_unlock(worker);
}

void belay__runtime_wind_down(belay_runtime *runtime, int64_t grace_ns)
{
    belay_cancel_options options = {.grace_ns = grace_ns};

    belay__relaxed_set(runtime->stopping, true);
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        belay__group_cancel(runtime->workers[i]->root, BELAY_BY_SHUTDOWN, &options);
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        let_go_of_root(runtime->workers[i]);
}

void belay__runtime_await_end(belay_runtime *runtime)
{
    belay__threads_join(runtime, BELAY_FOREVER);
    belay__blocking_stop(runtime, belay_now() + LEFT_BEHIND_NS);
    belay__closer_stop(runtime->closer, BELAY_FOREVER);
    belay__runtime_release(runtime);
}

/* Returns whether they all ended in time. */
static bool stop_workers(belay_runtime *runtime, int64_t limit_ns)
{
    int64_t grace_ns = limit_ns > 0 ? limit_ns : 1;
    int64_t deadline_ns = belay_time_add(belay_now(), belay_time_add(grace_ns, DROP_NS));

    belay__runtime_wind_down(runtime, grace_ns);
    bool ended = belay__threads_join(runtime, deadline_ns);
    belay__watchdog_stop(runtime);
    if (!ended)
        belay__report_to(&runtime->settings, NULL, BELAY_REPORT_STALL, -ETIMEDOUT,
                         "shutdown is leaving behind tasks that are running or have lent memory");
    return ended;
}

int belay_runtime_stop(belay_runtime *runtime, int64_t limit_ns)
{
    if (belay__worker_in(runtime) || belay__blocking_is_helper(runtime) ||
        belay__watchdog_is_caller(runtime) || belay__closer_is_caller(runtime->closer))
        return -EDEADLK;

    int64_t deadline_ns = belay_time_add(belay_now(), limit_ns > 0 ? limit_ns : 0);
    bool workers_ended = stop_workers(runtime, limit_ns);
    bool jobs_ended = belay__blocking_stop(runtime, deadline_ns);
    belay__closer_stop(runtime->closer, deadline_ns);
    belay__runtime_release(runtime);
    return workers_ended && jobs_ended ? 0 : -ETIMEDOUT;
}

struct main_observer {
    struct belay__observer observer;
    int status; /* written before the watchdog is dismissed */
};

static void main_ended(struct belay__observer *observer, int status)
{
    struct main_observer *first = (struct main_observer *)observer;

    first->status = status;
    belay__watchdog_dismiss(&belay__this_worker->runtime->watchdog);
}

static void wind_down_patiently(belay_runtime *runtime)
{
    belay__runtime_wind_down(runtime, BELAY_FOREVER);
}

int belay_run_frame(void *frame, const belay_config *config, size_t config_size)
{
    struct main_observer first = {.observer = {.takes_errors = true, .ended = main_ended}};
    belay_config known;
    belay_runtime *runtime;

    if (!frame)
        return -ENOMEM;
    int error = BELAY__OPTIONS_READ_FOR(&known, &known, config, config_size)
                    ?: belay__runtime_start(&known, NULL, &runtime);
    if (error) {
        belay__task_free(belay__this_worker, belay__task_of(frame));
        return error;
    }
    error =
        belay__spawn_observed(frame, &(belay_spawn_options){.runtime = runtime}, &first.observer);
    if (error)
        belay__watchdog_dismiss(&runtime->watchdog);
    belay__watchdog_run(runtime, wind_down_patiently);
    belay__runtime_await_end(runtime);
    return error ? error : first.status;
}
