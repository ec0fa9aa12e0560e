/*
 * Turning a callback API into an operation that can be awaited, timed out and cancelled.
 *
 *     $ callback_op
 *     7 squared is 49
 *     8 squared: Connection timed out
 */
#include <belay.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/*
 * The library to be wrapped. It calls back exactly once, on a thread of its own, with a result or
 * -ECANCELED. A request may be aborted until its callback has returned.
 */

struct request {
    int number, seconds;
    void (*callback)(void *context, int result);
    void *context;
    sem_t aborted;
};

static void *serve_request(void *argument)
{
    struct request *request = argument;
    struct timespec ready;

    clock_gettime(CLOCK_REALTIME, &ready);
    ready.tv_sec += request->seconds;
    bool aborted = sem_timedwait(&request->aborted, &ready) == 0;
    request->callback(request->context, aborted ? -ECANCELED : request->number * request->number);
    sem_destroy(&request->aborted);
    free(request);
    return NULL;
}

static struct request *request_start(int number, int seconds, void (*callback)(void *, int),
                                     void *context)
{
    struct request *request = malloc(sizeof *request);
    pthread_t thread;

    if (!request)
        return NULL;
    *request = (struct request){
        .number = number, .seconds = seconds, .callback = callback, .context = context};
    sem_init(&request->aborted, 0, 0);
    if (pthread_create(&thread, NULL, serve_request, request) != 0) {
        free(request);
        return NULL;
    }
    pthread_detach(thread);
    return request;
}

static void request_abort(struct request *request)
{
    sem_post(&request->aborted);
}

/* The operation. Its state lives in the task's wait, so it allocates nothing. */

struct square {
    struct request *request; /* the task's */
    pthread_mutex_t lock;    /* for the rest */
    bool done;
    int result;
};

/* Waking under the lock keeps the wait from ending while the callback still uses it. */
static void square_called_back(void *context, int result)
{
    belay_wait *wait = context;
    struct square *square = BELAY_WAIT_DATA(wait, struct square);

    pthread_mutex_lock(&square->lock);
    square->done = true;
    square->result = result;
    belay_wake(wait);
    pthread_mutex_unlock(&square->lock);
}

/* Called after a wake, after a cancel, and now and then for no reason. It alone decides. */
static int square_resume(belay_wait *wait, bool cancelled)
{
    struct square *square = BELAY_WAIT_DATA(wait, struct square);

    pthread_mutex_lock(&square->lock);
    bool done = square->done;
    if (cancelled && !done)
        request_abort(square->request);
    pthread_mutex_unlock(&square->lock);

    /* The library holds the wait until it calls back, so even a cancelled task stays parked. */
    if (!done)
        return BELAY_STILL_WAITING;
    pthread_mutex_destroy(&square->lock);
    /* A result that beat the abort is delivered. The cancel then comes at the next checkpoint. */
    return cancelled && square->result == -ECANCELED ? BELAY_CANCELLED : square->result;
}

#define square(number, seconds) square_op(BELAY_AWAITING, number, seconds)

BELAY_MUST_USE static belay_op square_op(belay_await *await, int number, int seconds)
{
    static const belay_wait_type type = {"square", square_resume};

    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);
    belay_wait *wait = belay_wait_begin(await, &type, NULL);
    if (!wait)
        return belay_ready(-ENOMEM);

    struct square *square = BELAY_WAIT_DATA(wait, struct square);
    *square = (struct square){.lock = PTHREAD_MUTEX_INITIALIZER};
    square->request = request_start(number, seconds, square_called_back, wait);
    return square->request ? belay_park() : belay_ready(-EAGAIN);
}

/* It now composes like any other. */

struct demonstrate {
    int result;
};

BELAY_STATIC_TASK(demonstrate)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->result, square(7, 0));
    printf("7 squared is %d\n", self->result);

    BELAY_CATCH(self->result, belay_timeout(BELAY_MS(10), square(8, 3600)));
    printf("8 squared: %s\n", belay_strerror(self->result));
    BELAY_END;
}

int main(void)
{
    int status = belay_run(NULL, demonstrate);

    if (status < 0)
        fprintf(stderr, "callback_op: %s\n", belay_strerror(status));
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
