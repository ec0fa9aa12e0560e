#include "sched/simulation/simulation.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "sched/balance/maintenance.h"
#include "sched/ready/timers.h"
#include "sched/run/group.h"
#include "sched/run/spawn.h"
#include "sched/runtime/runtime.h"
#include "sched/scope/walk.h"
#include "sched/state/options.h"
#include "sched/state/report.h"

#define START_NS BELAY_SEC(1000)
#define SETTLE_NS BELAY_SEC(1)
#define REAL_WAIT_NS BELAY_MS(1) /* at a time, while a blocking job runs */

enum {
    READING_NS = 250,
    CHOICES_PER_LIST = 16,
    PREEMPT_ONE_IN = 4,
    SHORTEN_ONE_IN = 3,
    LATE_EVENT_WAITS = 100,
};

/* SplitMix64. */
static uint64_t random_below(struct belay__simulation *simulation, uint64_t bound)
{
    uint64_t bits = simulation->random += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) % bound;
}

BELAY__COLD int64_t belay__simulation_now(struct belay__simulation *simulation)
{
    return simulation->now_ns = belay_time_add(simulation->now_ns, READING_NS);
}

BELAY__COLD int64_t belay__simulation_peek(const struct belay__simulation *simulation)
{
    return simulation->now_ns;
}

/* Any of the oldest few tasks of any list, as though each were on a worker of its own. */
BELAY__COLD struct belay__tcb *belay__simulation_take(struct belay__worker *worker)
{
    struct belay__tcb *choices[BELAY__LISTS * CHOICES_PER_LIST];
    size_t count = 0;

    belay__sweep(worker, !belay__queue_has_small(&worker->queue));
    for (enum belay__task_state list = BELAY__URGENT; list < BELAY__LISTS; list++) {
        struct belay__tcb *task = belay__queue_oldest(&worker->queue, list);

        for (int i = 0; task && i < CHOICES_PER_LIST; i++, task = belay__queue_newer(task))
            choices[count++] = task;
    }
    if (!count)
        return NULL;

    struct belay__tcb *task = choices[random_below(worker->simulation, count)];
    belay__queue_remove(&worker->queue, task, task->state);
    belay__maintain_soon(worker);
    return task;
}

BELAY__COLD bool belay__simulation_preempts(struct belay__worker *worker)
{
    belay__maintain_soon(worker);
    return random_below(worker->simulation, PREEMPT_ONE_IN) == 0;
}

BELAY__COLD int belay__simulation_transfer(int fd, size_t *size)
{
    struct belay__simulation *simulation = belay__simulation_here();

    if (!simulation || !*size)
        return 0;

    unsigned reset_one_in = simulation->options.reset_one_in;
    if (reset_one_in && random_below(simulation, reset_one_in) == 0 && !shutdown(fd, SHUT_RDWR))
        return -ECONNRESET;
    if (random_below(simulation, SHORTEN_ONE_IN) == 0) {
        /* Small pieces find more mistakes than large ones, so each order of size is as likely. */
        size_t most = *size >> random_below(simulation, 64U - (unsigned)__builtin_clzll(*size));
        *size = 1 + random_below(simulation, most);
    }
    return 0;
}

void belay__simulation_fault(struct belay__simulation *simulation, int verdict, const char *format,
                             ...)
{
    va_list arguments;

    if (simulation->verdict)
        return;
    simulation->verdict = verdict;
    va_start(arguments, format);
    (void)vsnprintf(simulation->fault, sizeof simulation->fault, format, arguments);
    va_end(arguments);
}

static void wind_down(struct belay__worker *worker)
{
    worker->simulation->stage = BELAY__WINDING_DOWN;
    belay__runtime_wind_down(worker->runtime, BELAY_FOREVER);
}

static bool has_tasks(struct belay__worker *worker)
{
    return worker->root->first.members;
}

void belay__simulation_conclude(struct belay__worker *worker)
{
    if (has_tasks(worker))
        belay__simulation_fault(
            worker->simulation, -EPROTO, "the task %s was left running",
            belay__task_first_frame(belay__member_at(worker->root->first.members))->type->name);
    else if (belay__timers_armed(worker))
        belay__simulation_fault(worker->simulation, -EPROTO,
                                "a scope handle was left with a timer armed");
    wind_down(worker);
}

static void task_ended(struct belay__observer *observer, int status)
{
    struct belay__simulation *simulation = (struct belay__simulation *)observer;

    simulation->status = status;
    simulation->stage = BELAY__SETTLING;
    simulation->settled_ns = belay_time_add(simulation->now_ns, SETTLE_NS);
    if (!simulation->probing)
        wind_down(belay__this_worker);
}

static void start_task(struct belay__worker *worker)
{
    struct belay__simulation *simulation = worker->simulation;

    simulation->stage = BELAY__UNDER_WAY;
    if (simulation->probing)
        belay__relaxed_set(worker->root->scope.state, BELAY__PROBED);
    simulation->status =
        belay__spawn_observed(simulation->self, &(belay_spawn_options){.runtime = worker->runtime},
                              &simulation->observer);
    if (simulation->status)
        wind_down(worker);
}

/* With no memory for it, the report goes without. */
static void dump_tasks(struct belay__worker *worker)
{
    size_t size;
    FILE *out = open_memstream(&worker->simulation->dump, &size);

    if (out) {
        (void)belay_dump_tasks(worker->runtime, out, BELAY_TEXT);
        (void)fclose(out);
    }
}

/* Dropping the tasks names each of them, with its await, to the error hook. */
static void break_deadlock(struct belay__worker *worker)
{
    if (!worker->simulation->verdict)
        dump_tasks(worker);
    belay__simulation_fault(worker->simulation, -EDEADLK,
                            "every task waits for something that cannot come");
    belay__cancel(&worker->root->scope,
                  belay__cancelled_state(BELAY_BY_SHUTDOWN, 0) | BELAY__DROPPED);
}

static bool has_blocking_jobs(belay_runtime *runtime)
{
    pthread_mutex_lock(&runtime->blocking.lock);
    bool any = runtime->blocking.busy || runtime->blocking.queued.first;
    pthread_mutex_unlock(&runtime->blocking.lock);
    return any;
}

/* Returns whether everything is waiting for the clock, or for nothing at all. */
static bool is_idle(struct belay__worker *worker)
{
    bool has_jobs = has_blocking_jobs(worker->runtime);

    worker->driver->type->wait(worker->driver, has_jobs ? REAL_WAIT_NS : 0);
    if (belay__queue_length(&worker->queue))
        return false;
    if (has_jobs)
        worker->simulation->now_ns = belay_time_add(worker->simulation->now_ns, REAL_WAIT_NS);
    return !has_jobs;
}

/* A busy kernel may put off even a loopback packet, and that is no deadlock. */
static bool gets_late_event(struct belay__worker *worker)
{
    for (int i = 0; i < LATE_EVENT_WAITS && !belay__queue_length(&worker->queue); i++)
        worker->driver->type->wait(worker->driver, REAL_WAIT_NS);
    return belay__queue_length(&worker->queue);
}

BELAY__COLD void belay__simulation_wait(struct belay__worker *worker, int64_t until_ns)
{
    struct belay__simulation *simulation = worker->simulation;

    if (simulation->stage == BELAY__UNSTARTED)
        start_task(worker);
    else if (!is_idle(worker))
        return;
    else if (simulation->stage == BELAY__SETTLING &&
             (!has_tasks(worker) || until_ns > simulation->settled_ns))
        belay__simulation_conclude(worker);
    else if (until_ns == BELAY_FOREVER && !gets_late_event(worker))
        break_deadlock(worker);
    else if (until_ns != BELAY_FOREVER && until_ns > simulation->now_ns)
        simulation->now_ns = until_ns;
}

/* Each drop that the probe makes is expected, so only those that break a deadlock are reported. */
static void forward_report(const belay_report *report, void *context)
{
    struct belay__simulation *simulation = context;

    if (report->kind != BELAY_REPORT_DROPPED || !simulation->drops || simulation->verdict)
        belay__report_deliver(simulation->options.on_error, simulation->options.context, report);
}

int belay__simulation_run(struct belay__simulation *simulation)
{
    const belay_simulation *options = &simulation->options;
    belay_config config = {.workers = 1,
                           .pinning = BELAY_PINNING_OFF,
                           .driver = BELAY_DRIVER_EPOLL,
                           .tick_ns = 1024,
                           .stall_ns = BELAY_OFF,
                           .overdue_ns = BELAY_OFF,
                           .on_error = forward_report,
                           .error_context = simulation};
    belay_runtime *runtime;

    simulation->now_ns = START_NS;
    simulation->random = options->seed;
    simulation->observer.takes_errors = true;
    simulation->observer.ended = task_ended;
    if (options->set_up)
        options->set_up(options->context);

    int error = belay__runtime_start(&config, simulation, &runtime);
    if (error)
        belay__task_free(belay__this_worker, belay__task_of(simulation->self));
    else
        belay__runtime_await_end(runtime);
    if (options->check && !options->check(options->context, error ? error : simulation->status))
        belay__simulation_fault(simulation, -EPROTO, "the program's check failed");
    return error;
}

static void forward_verdict(const belay_report *report, void *context)
{
    belay_report detailed = *report;

    detailed.details = ((struct belay__simulation *)context)->dump;
    forward_report(&detailed, context);
}

int belay__simulation_report(struct belay__simulation *simulation, const char *when)
{
    belay_config config = {.on_error = forward_verdict, .error_context = simulation};

    belay__report_to(&config, simulation->victim.type ? &simulation->victim : NULL,
                     BELAY_REPORT_ERROR, 0, "%s%s (seed %" PRIu64 ")", when, simulation->fault,
                     simulation->options.seed);
    free(simulation->dump);
    return simulation->verdict;
}

int belay_simulate_frame(void *frame, const belay_simulation *simulation, size_t simulation_size)
{
    struct belay__simulation run = {0};

    if (!frame)
        return -ENOMEM;
    int error = BELAY__OPTIONS_READ(&run.options, simulation, simulation_size);
    run.self = error ? NULL : belay__task_copy(belay__frame_of(frame));
    belay__task_free(belay__this_worker, belay__task_of(frame));
    if (!error)
        error = run.self ? belay__simulation_run(&run) : -ENOMEM;
    if (error)
        return error;
    return run.verdict ? belay__simulation_report(&run, "") : run.status;
}
