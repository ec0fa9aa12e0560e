#include "sched/crew.h"

#include <stdio.h>
#include <string.h>

#include "sched/clock.h"
#include "sched/group.h"
#include "sched/log.h"

struct hand {
    belay_runtime *runtime;
    unsigned index;
    pthread_t thread;
};

enum stage { SET_UP, STOPPED, STAGES };

struct belay__crew {
    const struct belay__driver_type *driver; /* constant */
    pthread_mutex_t lock;                    /* for the rest */
    pthread_cond_t changed;
    unsigned threads;
    bool complete; /* no more threads will be started */
    unsigned reached[STAGES];
    int error; /* the first in setting up */
    struct belay__crew_failure failure;
    struct hand hands[];
};

static void fail(struct belay__crew *crew, int error, const struct belay__crew_failure *failure)
{
    pthread_mutex_lock(&crew->lock);
    if (!crew->error) {
        crew->error = error;
        crew->failure = *failure;
    }
    pthread_mutex_unlock(&crew->lock);
}

static void fail_to(struct belay__crew *crew, int error, const char *what, unsigned index)
{
    struct belay__crew_failure failure = {0};

    (void)snprintf(failure.why, sizeof failure.why, "cannot %s worker %u", what, index);
    fail(crew, error, &failure);
}

static bool all_reached(const struct belay__crew *crew, enum stage stage)
{
    return crew->complete && crew->reached[stage] == crew->threads;
}

static void reach(struct belay__crew *crew, enum stage stage)
{
    pthread_mutex_lock(&crew->lock);
    crew->reached[stage]++;
    if (all_reached(crew, stage))
        pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

/* Gives whether all the threads got there before the deadline. */
static bool await_stage(struct belay__crew *crew, enum stage stage, int64_t deadline_ns)
{
    struct timespec until = belay__timespec(deadline_ns);

    pthread_mutex_lock(&crew->lock);
    while (!all_reached(crew, stage) &&
           !pthread_cond_timedwait(&crew->changed, &crew->lock, &until))
        ;
    bool reached = all_reached(crew, stage);
    pthread_mutex_unlock(&crew->lock);
    return reached;
}

static struct belay__worker *set_up(belay_runtime *runtime, unsigned index)
{
    struct belay__crew *crew = runtime->crew;
    struct belay__crew_failure failure = {.in_driver = true};
    char name[16];

    (void)snprintf(name, sizeof name, "belay-%u", index);
    pthread_setname_np(pthread_self(), name);
    int error = belay__plan_bind_worker(&runtime->plan, index);
    if (error) {
        fail_to(crew, error, "apply the pinning or cpus setting to", index);
        return NULL;
    }

    struct belay__worker *worker = runtime->workers[index] = belay__worker_new(runtime, index);
    if (!worker || belay__runtime_open_root(worker)) {
        fail_to(crew, -ENOMEM, "allocate", index);
        return NULL;
    }
    belay__this_worker = worker;
    error = crew->driver->open(&runtime->settings, &runtime->plan, index, &worker->driver,
                               failure.why, sizeof failure.why);
    if (error)
        fail(crew, error, &failure);
    return error ? NULL : worker;
}

static void *run_hand(void *argument)
{
    struct hand *hand = argument;
    belay_runtime *runtime = hand->runtime;
    struct belay__crew *crew = runtime->crew;
    struct belay__worker *worker = set_up(runtime, hand->index);

    reach(crew, SET_UP);
    await_stage(crew, SET_UP, BELAY_FOREVER);
    if (!crew->error)
        belay__worker_run(worker);

    /* Until all have stopped, one may be serving another's driver, or freeing into its pool. */
    reach(crew, STOPPED);
    await_stage(crew, STOPPED, BELAY_FOREVER);
    if (worker) {
        worker->driver->type->close(worker->driver);
        belay__pool_destroy(&worker->pool);
    }
    belay__this_worker = NULL;
    belay__runtime_release(runtime);
    return NULL;
}

static int start_thread(struct hand *hand)
{
    size_t stack_bytes = hand->runtime->settings.stack_bytes;
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return -error;

    if (stack_bytes)
        error = pthread_attr_setstacksize(&attributes, stack_bytes);
    belay__runtime_retain(hand->runtime);
    if (!error)
        error = pthread_create(&hand->thread, &attributes, run_hand, hand);
    if (error)
        belay__runtime_release(hand->runtime);
    pthread_attr_destroy(&attributes);
    return -error;
}

static void start_threads(belay_runtime *runtime)
{
    struct belay__crew *crew = runtime->crew;
    unsigned started = 0;

    for (; started < runtime->plan.workers; started++) {
        crew->hands[started] = (struct hand){.runtime = runtime, .index = started};
        int error = start_thread(&crew->hands[started]);
        if (error) {
            fail_to(crew, error, "start a thread for", started);
            break;
        }
    }
    pthread_mutex_lock(&crew->lock);
    crew->threads = started;
    crew->complete = true;
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

static struct belay__crew *crew_new(unsigned workers, const struct belay__driver_type *driver)
{
    struct belay__crew *crew = calloc(1, sizeof *crew + workers * sizeof *crew->hands);
    pthread_condattr_t attributes;

    if (!crew)
        return NULL;
    crew->driver = driver;
    pthread_mutex_init(&crew->lock, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&crew->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return crew;
}

int belay__crew_start(belay_runtime *runtime, const struct belay__driver_type *driver,
                      struct belay__crew_failure *failure)
{
    int error = -ENOMEM;

    *failure = (struct belay__crew_failure){.why = "cannot allocate the workers"};
    runtime->crew = crew_new(runtime->plan.workers, driver);
    runtime->workers = calloc(runtime->plan.workers, sizeof(struct belay__worker *));
    if (runtime->crew && runtime->workers) {
        start_threads(runtime);
        await_stage(runtime->crew, SET_UP, BELAY_FOREVER);
        error = runtime->crew->error;
        if (!error)
            return 0;
        *failure = runtime->crew->failure;
        belay__crew_join(runtime, BELAY_FOREVER);
    }
    belay__crew_free(runtime);
    return error;
}

bool belay__crew_join(belay_runtime *runtime, int64_t deadline_ns)
{
    struct belay__crew *crew = runtime->crew;
    bool ended = await_stage(crew, STOPPED, deadline_ns);

    for (unsigned i = 0; i < crew->threads; i++) {
        if (ended)
            pthread_join(crew->hands[i].thread, NULL);
        else
            pthread_detach(crew->hands[i].thread);
    }
    belay__log_flush(); /* the workers did not wait for their own reports */
    return ended;
}

void belay__crew_free(belay_runtime *runtime)
{
    for (unsigned i = 0; runtime->workers && i < runtime->plan.workers; i++) {
        if (runtime->workers[i]) {
            free(runtime->workers[i]->root);
            belay__tally_free(&runtime->workers[i]->tally);
        }
        free(runtime->workers[i]);
    }
    free(runtime->workers);
    runtime->workers = NULL;
    if (runtime->crew) {
        pthread_mutex_destroy(&runtime->crew->lock);
        pthread_cond_destroy(&runtime->crew->changed);
    }
    free(runtime->crew);
    runtime->crew = NULL;
}
