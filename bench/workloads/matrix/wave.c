/* One wave: the task that sets it up, and the pacer. */
#include "bench/workloads/matrix/matrix.h"
#include "bench/workloads/victims.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <time.h>

#define PATIENCE_NS BELAY_SEC(60)
#define POLL_NS BELAY_MS(5)
/* For the load to settle, and for the deadlines to be set before the first is due. */
#define LEAD_IN_NS BELAY_MS(50)

/* A fixed gap would lock onto one phase of a scheduler's cycle. */
int64_t schedule_offset(size_t index, int64_t gap_ns)
{
    return (int64_t)index * gap_ns + (int64_t)(index * 1607 % 1000) * gap_ns / 2000;
}

static struct timespec to_timespec(int64_t ns)
{
    return (struct timespec){ns / BELAY_SEC(1), ns % BELAY_SEC(1)};
}

void sleep_precisely_until(int64_t due_ns)
{
    struct timespec due = to_timespec(due_ns);

    prctl(PR_SET_TIMERSLACK, 1);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
    prctl(PR_SET_TIMERSLACK, 0); /* The default, or later threads would inherit the change. */
}

static bool load_has_begun(struct wave *wave)
{
    return wave->loaded && (load_is_idle(wave->load) || wave_work(wave) > 0);
}

static void wait_for_load(struct wave *wave)
{
    for (int64_t end_ns = belay_now() + PATIENCE_NS; !load_has_begun(wave) && !interrupted();) {
        check(belay_now() < end_ns, "the load did not start");
        sleep_precisely_until(belay_now() + POLL_NS);
    }
}

static void schedule(struct wave *wave)
{
    wave->began_ns = belay_now() + LEAD_IN_NS;
    for (size_t i = 0; i < wave->count; i++) {
        struct request *request = &wave->requests[i];

        request->due_ns = wave->began_ns + schedule_offset(i + 1, wave->gap_ns);
        if (!request->cause->set_off) {
            request->caused_ns = request->due_ns;
            belay_scope_set_deadline(request->scope, request->due_ns);
        }
    }
    sleep_precisely_until(wave->began_ns);
    wave->work_at_start = wave_work(wave);
}

/*
 * The pacer's own late wake-up is no delay of the runtime's. A call that keeps it past later due
 * times is one, so `free_ns` tracks when a pacer that always woke on time would be free again.
 */
static void set_off_causes(struct wave *wave)
{
    int64_t free_ns = 0;

    for (size_t i = 0; i < wave->count && !interrupted(); i++) {
        struct request *request = &wave->requests[i];

        if (!request->cause->set_off)
            continue;
        sleep_precisely_until(request->due_ns);
        request->held_up_ns = free_ns > request->due_ns ? free_ns - request->due_ns : 0;
        int64_t began_ns = belay_now();
        request->cause->set_off(request);
        free_ns = request->due_ns + request->held_up_ns + (belay_now() - began_ns);
    }
}

/* The load goes on until the last request has ended, however late that is. */
static void wait_for_requests(struct wave *wave)
{
    int64_t end_ns = wave->requests[wave->count - 1].due_ns + PATIENCE_NS;

    while (wave->unended > 0 && !interrupted()) {
        check(belay_now() < end_ns, "a request had not ended a minute after its cause");
        sleep_precisely_until(belay_now() + 4 * POLL_NS);
    }
}

static void *pace(void *wave)
{
    wait_for_load(wave);
    if (!interrupted()) {
        schedule(wave);
        set_off_causes(wave);
        wait_for_requests(wave);
    }
    belay_scope_cancel(((struct wave *)wave)->running);
    return NULL;
}

struct stage {
    struct trial *trial;
    struct wave *wave;
    belay_group tasks;
    int status;
};

static void spawn_requests(struct wave *wave)
{
    expect_starts(wave->count * REQUEST_CHILDREN);
    for (size_t i = 0; i < wave->count; i++) {
        struct request *request = &wave->requests[i];

        must(belay_spawn_type(wave->tasks, request->cause->owner, &request,
                              sizeof(struct request *)),
             "spawn");
    }
}

BELAY_STATIC_TASK(stage)
{
    BELAY_BEGIN;
    self->wave = self->trial->context;
    self->wave->tasks = &self->tasks;
    must(belay_group_open(&self->tasks, .serial = self->wave->load->serial), "open a group");
    spawn_requests(self->wave);
    BELAY_AWAIT(belay_call(until_parked));
    wave_start_load(self->wave);
    self->wave->loaded = true;
    BELAY_CATCH(self->status, belay_within(self->wave->running, belay_join(&self->tasks)));
    if (self->status != -ECANCELED)
        must(self->status, "keep up the load");
    BELAY_END;
}

void wave_run(struct wave *wave, struct trial *trial)
{
    pthread_t pacer;

    wave->unended = wave->count;
    wave->running = allocated(belay_scope_detached());
    trial->context = wave;
    must(-pthread_create(&pacer, NULL, pace, wave), "start a thread");
    trial_run_task(trial, BELAY_TASK_TYPE(stage));
    pthread_join(pacer, NULL);
    belay_scope_release(wave->running);
}
