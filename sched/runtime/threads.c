#include "sched/runtime/threads.h"

#include <stdio.h>
#include <string.h>

#include "sched/balance/maintenance.h"
#include "sched/base/log.h"
#include "sched/ready/timers.h"
#include "sched/ready/unpark.h"
#include "sched/run/group.h"
#include "sched/run/turn.h"
#include "sched/runtime/standby.h"

struct worker_thread {
    belay_runtime *runtime;
    unsigned index;
    pthread_t thread;
};

enum stage { SET_UP, STOPPED, STAGES };

struct belay__threads {
    const struct belay__driver_type *driver; /* constant */
    pthread_mutex_t lock;                    /* for the rest */
    pthread_cond_t changed;
    unsigned count; /* one for each worker, or as many as could be started */
    unsigned reached[STAGES];
    atomic_int error;                    /* the first in setting up; it needs no lock */
    struct belay__start_failure failure; /* written by whoever set that, and read after SET_UP */
    struct worker_thread each[];
};

static void fail(struct belay__threads *threads, int error,
                 const struct belay__start_failure *failure)
{
    if (atomic_compare_exchange_strong(&threads->error, &(int){0}, error))
        threads->failure = *failure;
}

static void fail_to(struct belay__threads *threads, int error, const char *what, unsigned index)
{
    struct belay__start_failure failure = {0};

    (void)snprintf(failure.why, sizeof failure.why, "cannot %s worker %u", what, index);
    fail(threads, error, &failure);
}

/* Returns whether all the threads reached the stage before the deadline. */
static bool await_stage(struct belay__threads *threads, enum stage stage, int64_t deadline_ns)
{
    pthread_mutex_lock(&threads->lock);
    while (threads->reached[stage] < threads->count &&
           belay__cond_wait_until(&threads->changed, &threads->lock, deadline_ns))
        ;
    bool reached = threads->reached[stage] == threads->count;
    pthread_mutex_unlock(&threads->lock);
    return reached;
}

/* Unlike a pthread barrier, it can be waited for with a deadline, and its count can fall. */
static void barrier(struct belay__threads *threads, enum stage stage)
{
    pthread_mutex_lock(&threads->lock);
    if (++threads->reached[stage] == threads->count)
        pthread_cond_broadcast(&threads->changed);
    pthread_mutex_unlock(&threads->lock);
    await_stage(threads, stage, BELAY_FOREVER);
}

/* Returns a worker that has no driver yet, or NULL if memory has run out. */
static struct belay__worker *worker_new(belay_runtime *runtime, unsigned index)
{
    struct belay__worker *worker = aligned_alloc(_Alignof(struct belay__worker), sizeof *worker);
    if (!worker)
        return NULL;

    int64_t now_ns = runtime->simulation ? belay__simulation_now(runtime->simulation) : belay_now();
    memset(worker, 0, sizeof *worker);
    worker->simulation = runtime->simulation;
    worker->runtime = runtime;
    worker->index = (uint16_t)index;
    worker->place = &runtime->plan.places[index];
    worker->maintenance.budget = 1;
    belay__restart_maintenance(worker, now_ns);
    worker->maintenance.scanned = index;
    belay__timers_init(worker, now_ns);
    atomic_init(&worker->expected_ns, BELAY_FOREVER);
    belay__pool_init(&worker->pool);
    return worker;
}

struct root {
    struct belay__group group; /* first, so that freeing it frees the root */
    belay_group handle;
    struct belay__group_extension extension; /* so that a stop's grace period needs no memory */
};

static int open_root(struct belay__worker *worker)
{
    struct root *root = malloc(sizeof *root);

    if (!root)
        return -ENOMEM;
    belay__group_init_root(&root->group, &root->handle, worker);
    belay__group_extension_init(&root->extension, &root->group);
    atomic_init(&root->group.extension, &root->extension);
    worker->root = &root->group;
    return 0;
}

static struct belay__worker *set_up(belay_runtime *runtime, unsigned index)
{
    struct belay__threads *threads = runtime->threads;
    struct belay__start_failure failure = {.in_driver = true};
    char name[16];

    (void)snprintf(name, sizeof name, "belay-%u", index);
    pthread_setname_np(pthread_self(), name);
    int error = belay__plan_bind_worker(&runtime->plan, index);
    if (error) {
        fail_to(threads, error, "apply the pinning or cpus setting to", index);
        return NULL;
    }

    struct belay__worker *worker = runtime->workers[index] = worker_new(runtime, index);
    if (!worker || open_root(worker)) {
        fail_to(threads, -ENOMEM, "allocate", index);
        return NULL;
    }
    belay__this_worker = worker;
    error = threads->driver->open(&runtime->settings, &runtime->plan, index, &worker->driver,
                                  failure.why, sizeof failure.why);
    if (error)
        fail(threads, error, &failure);
    return error ? NULL : worker;
}

static void *run_worker_thread(void *argument)
{
    struct worker_thread *self = argument;
    belay_runtime *runtime = self->runtime;
    struct belay__threads *threads = runtime->threads;
    struct belay__worker *worker = set_up(runtime, self->index);

    barrier(threads, SET_UP);
    if (!threads->error)
        belay__worker_run(worker);

    /* Until all have stopped, one may be serving another's driver, or freeing into its pool. */
    barrier(threads, STOPPED);
    if (worker) {
        belay__await_wakers(worker);
        worker->driver->type->close(worker->driver);
        belay__pool_destroy(&worker->pool);
    }
    belay__this_worker = NULL;
    belay__runtime_release(runtime);
    return NULL;
}

static int start_thread(struct worker_thread *self)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;

    error = pthread_attr_setstacksize(&attributes, self->runtime->settings.stack_bytes);
    belay__runtime_retain(self->runtime);
    if (!error)
        error = pthread_create(&self->thread, &attributes, run_worker_thread, self);
    if (error)
        belay__runtime_release(self->runtime);
    pthread_attr_destroy(&attributes);
    return -error;
}

static void start_threads(belay_runtime *runtime)
{
    struct belay__threads *threads = runtime->threads;
    unsigned started = 0;

    for (; started < runtime->plan.workers; started++) {
        threads->each[started] = (struct worker_thread){.runtime = runtime, .index = started};
        int error = start_thread(&threads->each[started]);
        if (error) {
            fail_to(threads, error, "start a thread for", started);
            break;
        }
    }
    pthread_mutex_lock(&threads->lock);
    threads->count = started;
    pthread_cond_broadcast(&threads->changed);
    pthread_mutex_unlock(&threads->lock);
}

int belay__threads_start(belay_runtime *runtime, const struct belay__driver_type *driver,
                         struct belay__start_failure *failure)
{
    unsigned workers = runtime->plan.workers;
    struct belay__threads *threads = malloc(sizeof *threads + workers * sizeof *threads->each);
    int error = -ENOMEM;

    *failure = (struct belay__start_failure){.why = "cannot allocate the workers"};
    runtime->threads = threads;
    runtime->workers = calloc(workers, sizeof(struct belay__worker *));
    if (threads && runtime->workers) {
        *threads = (struct belay__threads){driver, PTHREAD_MUTEX_INITIALIZER,
                                           PTHREAD_COND_INITIALIZER, .count = workers};
        start_threads(runtime);
        await_stage(threads, SET_UP, BELAY_FOREVER);
        error = threads->error;
        if (!error) {
            belay__standby_start(runtime);
            return 0;
        }
        *failure = threads->failure;
        belay__threads_join(runtime, BELAY_FOREVER);
    }
    belay__threads_free(runtime);
    return error;
}

bool belay__threads_join(belay_runtime *runtime, int64_t deadline_ns)
{
    struct belay__threads *threads = runtime->threads;
    bool ended = await_stage(threads, STOPPED, deadline_ns);

    belay__standby_stop(runtime);
    for (unsigned i = 0; i < threads->count; i++) {
        if (ended)
            pthread_join(threads->each[i].thread, NULL);
        else
            pthread_detach(threads->each[i].thread);
    }
    belay__log_flush(); /* the workers did not wait for their own reports */
    return ended;
}

void belay__threads_free(belay_runtime *runtime)
{
    for (unsigned i = 0; runtime->workers && i < runtime->plan.workers; i++) {
        if (runtime->workers[i]) {
            free(runtime->workers[i]->root);
            belay__stats_free(&runtime->workers[i]->stats);
        }
        free(runtime->workers[i]);
    }
    free(runtime->workers);
    runtime->workers = NULL;
    free(runtime->threads);
    runtime->threads = NULL;
}

void belay__thread_become_helper(const belay_runtime *runtime, const char *name)
{
    (void)belay__plan_bind_helper(&runtime->plan); /* where that is forbidden, one CPU will do */
    pthread_setname_np(pthread_self(), name);
}
