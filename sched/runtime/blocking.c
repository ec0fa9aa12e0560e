#include "sched/runtime/blocking.h"

#include <belay/blocking.h>

#include <string.h>

#include "sched/base/clock.h"
#include "sched/base/heap.h"
#include "sched/runtime/crowding.h"
#include "sched/runtime/threads.h"
#include "sched/state/report.h"
#include "sched/state/worker.h"

#define LINGER_NS BELAY_SEC(10)

enum { CALM_REVIEWS = 25 }; /* in a row, after which the supervisor ends */
enum { MOST_NAMED = 8 };    /* with the stop's own report, within the default hook's ten a second */

struct job {
    /* Constant. */
    const char *name;
    belay__frame origin; /* a copy, for reports; its type is NULL if no task began the job */
    belay_runtime *runtime;
    int (*function)(void *context);
    void *context;
    void *owner; /* the frame's pointer to `context`; NULL if the job borrows the frame */
    void (*dispose)(void *context, int status);
    bool is_cleanup; /* it is never withdrawn, and has no `dispose` */

    /* Under the pool's lock. */
    belay_link link;
    belay_wait *wait; /* NULL if it is detached, or once it is left behind */
    enum { QUEUED, RUNNING, DONE } state;
    int status;
    struct belay__usage *usage; /* its helper's, while its function runs */

    atomic_bool cancelled; /* a hint to the running job */
};

/* On its own thread's stack. */
struct helper {
    belay_runtime *runtime;
    struct job *job; /* own */
    belay_link link; /* under the pool's lock, like the rest */
    pthread_cond_t woken;
    bool idle;
    struct belay__usage usage;
};

static _Thread_local struct helper *this_helper;

static struct job *job_of(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct job, link);
}

static const belay__frame *frame_or_null(const belay__frame *origin)
{
    return origin->type ? origin : NULL;
}

/* For a job that nobody waits for. No lock is held. */
static void dispose_of(struct job *job, int status)
{
    belay__assert_no_worker_locked();
    if (!job->is_cleanup)
        job->dispose(job->context, status);
    else if (status < 0)
        belay__report_to(&job->runtime->settings, frame_or_null(&job->origin), BELAY_REPORT_ERROR,
                         status, "%s failed after a cancel", job->name);
}

void belay__blocking_init(struct belay__blocking *pool)
{
    *pool = (struct belay__blocking){.lock = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER,
                                     .linger_ns = LINGER_NS};
}

bool belay__blocking_is_helper(const belay_runtime *runtime)
{
    return this_helper && this_helper->runtime == runtime;
}

bool belay_job_is_cancelled(void)
{
    return this_helper && this_helper->job && belay__relaxed(this_helper->job->cancelled);
}

static void start_helper(belay_runtime *runtime);
static void *run_supervisor(void *argument);

/* It cannot tell by whom. */
#define assert_pool_locked(pool) assert(pthread_mutex_trylock(&(pool)->lock) == EBUSY)

/* The functions from here to unlock_and_join() are called with the pool's lock held. */

static void finish(struct job *job, int status)
{
    job->state = DONE;
    job->status = status;
    belay_wake(job->wait);
}

static void dequeue(struct belay__blocking *pool, struct job *job)
{
    assert_pool_locked(pool);
    belay_list_remove(&pool->queued, &job->link);
    pool->waiting--;
}

static bool is_supervised(const struct belay__blocking *pool)
{
    return pool->supervised && !pool->stopping;
}

/* Whether there is a job that may start now. */
static bool has_next(struct belay__blocking *pool)
{
    return pool->queued.first &&
           !(is_supervised(pool) &&
             belay__crowding_holds_back(&pool->crowding, job_of(pool->queued.first)->function));
}

/* Whether the caller is a demoted helper, which leaves all new work to others. */
static bool is_retiring(belay_runtime *runtime)
{
    return belay__blocking_is_helper(runtime) && this_helper->usage.demoted &&
           is_supervised(&runtime->blocking);
}

/* Returns false if none is idle. */
static bool wake_idle_helper(struct belay__blocking *pool)
{
    assert_pool_locked(pool);
    if (!pool->idle.first)
        return false;

    struct helper *helper = BELAY_CONTAINER_OF(pool->idle.first, struct helper, link);
    belay_list_remove(&pool->idle, &helper->link);
    helper->idle = false;
    pool->waking++;
    pthread_cond_signal(&helper->woken);
    return true;
}

/*
 * Unlocks, and wakes or starts helpers for the queued jobs. One for each job would cost more than
 * a short job does, so only as many are woken as are busy already, and each wakes more as it
 * takes a job. Short jobs then share one thread, and long ones double the threads at each step.
 */
static void unlock_and_add_helpers(belay_runtime *runtime)
{
    struct belay__blocking *pool = &runtime->blocking;
    unsigned to_start = 0;

    assert_pool_locked(pool);
    while (pool->waking < pool->waiting && pool->waking < (pool->busy ?: 1) && has_next(pool)) {
        if (wake_idle_helper(pool))
            continue;
        if (pool->helpers >= runtime->settings.blocking_threads || is_retiring(runtime))
            break;
        pool->helpers++;
        pool->waking++;
        to_start++;
    }
    pthread_mutex_unlock(&pool->lock);
    while (to_start--)
        start_helper(runtime);
}

/* If it cannot start, jobs run unchecked. */
static void start_supervisor(belay_runtime *runtime)
{
    struct belay__blocking *pool = &runtime->blocking;
    pthread_t thread;

    if (pthread_create(&thread, NULL, run_supervisor, belay__runtime_retain(runtime)) == 0)
        return;
    belay__runtime_release(runtime);
    pthread_mutex_lock(&pool->lock);
    pool->supervised = false;
    pthread_cond_signal(&pool->changed);
    unlock_and_add_helpers(runtime);
}

/* Calls the job's function, without the lock meanwhile, and returns its status. */
static int call(struct belay__blocking *pool, struct helper *helper, struct job *job)
{
    bool needs_supervisor =
        pool->busy > pool->crowding.cpus && !pool->supervised && !pool->stopping;
    bool measured = pool->supervised |= needs_supervisor;

    job->usage = &helper->usage;
    belay__crowding_begin_job(&pool->crowding, job->usage, job->function);
    bool metered = job->usage->metered;
    unlock_and_add_helpers(helper->runtime);
    if (needs_supervisor)
        start_supervisor(helper->runtime);
    belay__usage_set_slice(&helper->usage, metered);

    struct belay__usage_mark mark = measured ? belay__usage_mark() : (struct belay__usage_mark){0};
    helper->job = job;
    int status = job->function(job->context);
    helper->job = NULL;
    bool computed = measured && belay__computed_since(mark);

    pthread_mutex_lock(&pool->lock);
    belay__crowding_end_job(&pool->crowding, job->usage);
    job->usage = NULL;
    if (measured)
        belay__crowding_learn(&pool->crowding, job->function, computed);
    return status;
}

static void run_next(struct belay__blocking *pool, struct helper *helper)
{
    struct job *job = job_of(pool->queued.first);

    dequeue(pool, job);
    belay_list_append(&pool->running, &job->link);
    job->state = RUNNING;
    pool->busy++;
    pthread_cond_signal(&pool->changed);

    int status = call(pool, helper, job);
    if (!job->wait) {
        pthread_mutex_unlock(&pool->lock);
        dispose_of(job, status);
        pthread_mutex_lock(&pool->lock);
    }
    belay_list_remove(&pool->running, &job->link);
    pool->busy--;
    if (job->wait)
        finish(job, status);
    else
        belay__heap_free(job);
}

/* Returns false if nobody woke the helper in time. */
static bool linger(struct belay__blocking *pool, struct helper *helper)
{
    int64_t deadline_ns = belay_time_add(belay_now(), pool->linger_ns);

    helper->idle = true;
    belay_list_prepend(&pool->idle, &helper->link);
    while (helper->idle && belay__cond_wait_until(&helper->woken, &pool->lock, deadline_ns))
        ;
    if (helper->idle)
        belay_list_remove(&pool->idle, &helper->link);
    else
        pool->waking--;
    return !helper->idle;
}

/* Unlocks, and joins the helper that ended last. The caller takes its place if `is_helper`. */
static void unlock_and_join(struct belay__blocking *pool, bool is_helper)
{
    pthread_t earlier = pool->last_ended;
    bool has_earlier = pool->has_last_ended;

    pool->last_ended = pthread_self();
    pool->has_last_ended = is_helper;
    pthread_mutex_unlock(&pool->lock);
    if (has_earlier)
        pthread_join(earlier, NULL);
}

/* The end of a helper or the supervisor. It unlocks. */
static void end_thread(struct belay__blocking *pool)
{
    pthread_cond_signal(&pool->changed);
    if (pool->stopped)
        pthread_detach(pthread_self());
    unlock_and_join(pool, !pool->stopped);
}

/* Returns whether the supervisor is still needed. */
static bool review_jobs(struct belay__blocking *pool)
{
    bool needed = pool->busy > pool->crowding.cpus || pool->waiting;

    for (belay_link *link = pool->running.first; link; link = link->next) {
        struct belay__usage *usage = job_of(link)->usage;

        if (usage)
            belay__crowding_review(&pool->crowding, usage);
        needed |= !usage || usage->demoted;
    }
    return needed;
}

static void *run_supervisor(void *argument)
{
    belay_runtime *runtime = argument;
    struct belay__blocking *pool = &runtime->blocking;
    const struct timespec pause = belay__timespec(BELAY__REVIEW_NS);

    belay__thread_become_helper(runtime, "belay-crowding");
    pthread_mutex_lock(&pool->lock);
    for (unsigned calm = 0; !pool->stopping || (pool->waiting && !pool->helpers);) {
        calm = review_jobs(pool) ? 0 : calm + 1;
        if (calm > CALM_REVIEWS)
            break;
        unlock_and_add_helpers(runtime);
        nanosleep(&pause, NULL);
        pthread_mutex_lock(&pool->lock);
    }
    pool->supervised = false;
    end_thread(pool);
    belay__runtime_release(runtime);
    return NULL;
}

static void *run_helper(void *argument)
{
    belay_runtime *runtime = argument;
    struct belay__blocking *pool = &runtime->blocking;
    struct helper helper = {.runtime = runtime, .woken = PTHREAD_COND_INITIALIZER};

    belay__thread_become_helper(runtime, "belay-blocking");
    this_helper = &helper;
    unsigned cpus = belay__usage_init(&helper.usage);

    pthread_mutex_lock(&pool->lock);
    pool->crowding.cpus = cpus;
    pool->waking--;
    while (!is_retiring(runtime)) {
        if (has_next(pool))
            run_next(pool, &helper);
        else if (pool->stopping || (!linger(pool, &helper) && !has_next(pool)))
            break;
    }
    pool->helpers--;
    end_thread(pool);

    this_helper = NULL;
    pthread_cond_destroy(&helper.woken);
    belay__runtime_release(runtime);
    return NULL;
}

/* Ends the oldest job, for want of a thread. It may release the pool's lock meanwhile. */
static void refuse_next(struct belay__blocking *pool, int status)
{
    struct job *job = job_of(pool->queued.first);

    dequeue(pool, job);
    if (job->is_cleanup) {
        job->state = RUNNING;
        pthread_mutex_unlock(&pool->lock);
        status = job->function(job->context);
        pthread_mutex_lock(&pool->lock);
    }
    if (job->wait) {
        finish(job, status);
        return;
    }
    pthread_mutex_unlock(&pool->lock);
    dispose_of(job, status);
    belay__heap_free(job);
    pthread_mutex_lock(&pool->lock);
}

/* The helper has been counted. If it cannot start, the queue is left to the others, if any. */
static void start_helper(belay_runtime *runtime)
{
    struct belay__blocking *pool = &runtime->blocking;
    pthread_t thread;
    int error = -pthread_create(&thread, NULL, run_helper, belay__runtime_retain(runtime));

    if (!error)
        return;
    belay__runtime_release(runtime);
    belay__report_to(&runtime->settings, belay__frame_here(), BELAY_REPORT_NOTICE, error,
                     "cannot start a thread for the blocking pool");

    pthread_mutex_lock(&pool->lock);
    pool->helpers--;
    pool->waking--;
    /* A job that was queued meanwhile counted on this helper, and so woke no idle one. */
    if (pool->waiting)
        wake_idle_helper(pool);
    while (!pool->helpers && pool->queued.first)
        refuse_next(pool, error);
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

/* Returns what the await gives. A job that is left behind loses its wait. */
static int cancel(struct belay__blocking *pool, struct job *job)
{
    assert_pool_locked(pool);
    if (job->is_cleanup) {
        /* While there is a thread for every job, this one is about to begin. */
        if (job->state == RUNNING ||
            (has_next(pool) &&
             pool->busy + pool->waiting <= job->runtime->settings.blocking_threads))
            return BELAY_STILL_WAITING;
        job->wait = NULL;
        return 0;
    }
    if (job->state == QUEUED) {
        dequeue(pool, job);
        return BELAY_CANCELLED;
    }
    belay__relaxed_set(job->cancelled, true);
    if (!job->owner)
        return BELAY_STILL_WAITING;
    memcpy(job->owner, &(void *){NULL}, sizeof(void *));
    job->wait = NULL;
    return BELAY_CANCELLED;
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct job *job = wait->object;
    struct belay__blocking *pool = &job->runtime->blocking;
    int status = BELAY_STILL_WAITING;

    pthread_mutex_lock(&pool->lock);
    bool done = job->state == DONE;
    if (done)
        status = job->status;
    else if (cancelled)
        status = cancel(pool, job);
    bool is_ours = (done || status != BELAY_STILL_WAITING) && job->wait;
    pthread_mutex_unlock(&pool->lock);

    if (is_ours)
        belay__heap_free(job);
    return done ? belay__signed_status(status) : status;
}

/* Queues a copy of `wanted`, for `wait` if there is one. Returns false if memory has run out. */
static bool enqueue(belay_runtime *runtime, const struct job *wanted, belay_wait *wait)
{
    struct belay__blocking *pool = &runtime->blocking;
    const belay__frame *origin = belay__frame_here();
    struct job *job = belay__heap_alloc(sizeof *job);

    belay__assert_no_worker_locked();
    if (!job)
        return false;
    *job = *wanted;
    job->runtime = runtime;
    job->wait = wait;
    if (origin)
        job->origin = *origin;
    if (wait)
        wait->object = job;

    pthread_mutex_lock(&pool->lock);
    belay_list_append(&pool->queued, &job->link);
    pool->waiting++;
    unlock_and_add_helpers(runtime);
    return true;
}

/* Returns the task's wait for the job, or NULL if memory has run out. */
static belay_wait *await_job(belay_await *await, const struct job *wanted)
{
    static const belay_wait_type type = {"blocking job", resume};
    belay_wait *wait = belay_wait_begin(await, &type, NULL);

    return wait && enqueue(belay__worker_of(await)->runtime, wanted, wait) ? wait : NULL;
}

static belay_op submit(belay_await *await, const struct job *wanted)
{
    belay_await_check_pointer(await, wanted->context);
    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);
    return await_job(await, wanted) ? belay_park() : belay_ready(-ENOMEM);
}

void belay__blocking_detach(belay_runtime *runtime, const char *name,
                            int (*function)(void *context), void *context,
                            void (*dispose)(void *context, int status))
{
    struct job job = {.name = name, .function = function, .context = context, .dispose = dispose};

    if (!enqueue(runtime, &job, NULL))
        dispose(context, -ENOMEM);
}

belay_op belay__blocking_cleanup_op(belay_await *await, const char *name,
                                    int (*function)(void *context), void *context)
{
    struct job job = {.name = name, .function = function, .context = context, .is_cleanup = true};
    belay_wait *wait = await_job(await, &job);

    if (!wait)
        return belay_ready(function(context));
    /* A cancel that came before the wait would not resume it. */
    if (belay_await_cancelled(await))
        belay_wake(wait);
    return belay_park();
}

belay_op belay_blocking_op(belay_await *await, const char *name, int (*function)(void *context),
                           void *context)
{
    return submit(await, &(struct job){.name = name, .function = function, .context = context});
}

belay_op belay_blocking_owned_op(belay_await *await, const char *name,
                                 int (*function)(void *context), void *owner,
                                 void (*dispose)(void *context, int status))
{
    struct job job = {.name = name, .function = function, .owner = owner, .dispose = dispose};

    belay_await_check_pointer(await, owner);
    memcpy(&job.context, owner, sizeof job.context);
    return submit(await, &job);
}

bool belay__blocking_stop(belay_runtime *runtime, int64_t deadline_ns)
{
    struct belay__blocking *pool = &runtime->blocking;
    struct {
        const char *name;
        belay__frame origin;
    } named[MOST_NAMED];
    unsigned count = 0;

    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    while (wake_idle_helper(pool))
        ;
    unlock_and_add_helpers(runtime); /* for the jobs that were being held back */
    pthread_mutex_lock(&pool->lock);
    while ((pool->helpers || pool->waiting) &&
           belay__cond_wait_until(&pool->changed, &pool->lock, deadline_ns))
        ;
    /* Those with no job are about to end, however short the limit was. */
    while (pool->helpers > pool->busy || pool->supervised)
        pthread_cond_wait(&pool->changed, &pool->lock);
    pool->stopped = true;
    unsigned stuck = pool->busy;
    for (belay_link *link = pool->running.first; link && count < MOST_NAMED; link = link->next) {
        named[count].name = job_of(link)->name;
        named[count++].origin = job_of(link)->origin;
    }
    unlock_and_join(pool, false);

    for (unsigned i = 0; i < count; i++)
        belay__report_to(&runtime->settings, frame_or_null(&named[i].origin), BELAY_REPORT_STALL,
                         -ETIMEDOUT, "shutdown is leaving behind the blocking job %s (%u of %u)",
                         named[i].name, i + 1, stuck);
    return stuck == 0;
}
