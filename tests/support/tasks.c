#include "tests/support/tasks.h"

#include <stdio.h>
#include <stdlib.h>

#include "sched/base/clock.h"

enum { LONG_FACTOR = 50, BRIEF_DIVISOR = 20, BRIEF_LEAST = 20 };
enum { REPORT_KINDS = 16, LOG_BYTES = 4096 };

int test_count(int most)
{
    if (most <= BRIEF_LEAST || !getenv("BELAY_TEST_BRIEF"))
        return most;
    return most / BRIEF_DIVISOR > BRIEF_LEAST ? most / BRIEF_DIVISOR : BRIEF_LEAST;
}

int test_rounds(int quick)
{
    return getenv("BELAY_TEST_LONG") ? quick * LONG_FACTOR : test_count(quick);
}

static pthread_mutex_t reports_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int count;
    belay_report last;
    char message[1024];
    char task[128];
    char details[LOG_BYTES];
} reports[REPORT_KINDS];
static char transcript[LOG_BYTES], complaints[LOG_BYTES];

static void add_line(char log[static LOG_BYTES], const char *line)
{
    size_t used = strlen(log);

    snprintf(log + used, LOG_BYTES - used, "%s\n", line);
}

void test_hook(const belay_report *report, void *context)
{
    __typeof__(*reports) *kept = &reports[report->kind];

    (void)context;
    pthread_mutex_lock(&reports_lock);
    add_line(transcript, report->message);
    if (report->status || report->kind == BELAY_REPORT_ERROR)
        add_line(complaints, report->message);
    kept->count++;
    snprintf(kept->message, sizeof kept->message, "%s", report->message);
    snprintf(kept->task, sizeof kept->task, "%s", report->task ? report->task : "");
    snprintf(kept->details, sizeof kept->details, "%s", report->details ? report->details : "");
    kept->last = (belay_report){.kind = report->kind,
                                .status = report->status,
                                .message = kept->message,
                                .task = kept->task,
                                .line = report->line,
                                .details = kept->details};
    pthread_mutex_unlock(&reports_lock);
}

static void record(const belay_report *report, void *context)
{
    EXPECT_EQ(context, reports);
    test_hook(report, NULL);
}

const belay_config *test_config(int workers)
{
    static _Thread_local belay_config config;

    config = (belay_config){.workers = workers, .on_error = record, .error_context = reports};
    return &config;
}

int test_reports(belay_report_kind kind)
{
    pthread_mutex_lock(&reports_lock);
    int count = reports[kind].count;
    pthread_mutex_unlock(&reports_lock);
    return count;
}

belay_report test_last_report(belay_report_kind kind)
{
    pthread_mutex_lock(&reports_lock);
    belay_report last = reports[kind].last;
    pthread_mutex_unlock(&reports_lock);
    EXPECT(last.message);
    return last;
}

static const char *copy_of(const char log[static LOG_BYTES])
{
    static _Thread_local char copy[LOG_BYTES];

    pthread_mutex_lock(&reports_lock);
    memcpy(copy, log, sizeof copy);
    pthread_mutex_unlock(&reports_lock);
    return copy;
}

const char *test_transcript(void)
{
    return copy_of(transcript);
}

const char *test_complaints(void)
{
    return copy_of(complaints);
}

void test_forget_reports(void)
{
    pthread_mutex_lock(&reports_lock);
    memset(reports, 0, sizeof reports);
    transcript[0] = complaints[0] = '\0';
    pthread_mutex_unlock(&reports_lock);
}

void test_nap(int64_t ns)
{
    struct timespec pause = belay__timespec(ns);

    nanosleep(&pause, NULL);
}

void test_compute(int64_t ns)
{
    for (int64_t until_ns = belay_now() + ns; belay_now() < until_ns;)
        ;
}

pthread_t test_start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    EXPECT_EQ(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

void test_join_thread(pthread_t thread)
{
    EXPECT_EQ(pthread_join(thread, NULL), 0);
}

BELAY_TASK(test_park)
{
    BELAY_BEGIN;
    BELAY_DEFER(self->tally->ended++);
    self->tally->parked++;
    EXPECT_AWAIT(belay_sleep(BELAY_FOREVER), BELAY_CANCELLED);
    self->tally->cause = belay_cancel_reason().cause;
    self->tally->code = belay_cancel_reason().code;
    self->tally->cancelled++;
    if (self->cleanup_ns)
        BELAY_AWAIT(belay_shield(belay_sleep(self->cleanup_ns)));
    BELAY_RETURN(self->error ? self->error : BELAY_CANCELLED);
    BELAY_END;
}

BELAY_TASK(test_give)
{
    BELAY_BEGIN;
    if (self->runs)
        ++*self->runs;
    BELAY_RETURN(self->status);
    BELAY_END;
}

/* Under the gate's lock. */
static void call_next(struct test_gate *gate)
{
    if (gate->passes && gate->line.first)
        belay_wake(BELAY_CONTAINER_OF(gate->line.first, belay_wait, link));
}

void test_gate_open(struct test_gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    gate->passes++;
    call_next(gate);
    pthread_mutex_unlock(&gate->lock);
}

static int resume_at_gate(belay_wait *wait, bool cancelled)
{
    struct test_gate *gate = wait->object;
    int64_t deadline_ns = *BELAY_WAIT_DATA(wait, int64_t);
    int status = BELAY_STILL_WAITING;

    pthread_mutex_lock(&gate->lock);
    if (cancelled)
        status = BELAY_CANCELLED;
    else if (gate->passes)
        status = 0;
    else if (deadline_ns <= belay_now())
        status = -EAGAIN;
    if (status != BELAY_STILL_WAITING) {
        gate->passes -= status == 0;
        belay_list_remove(&gate->line, &wait->link);
        call_next(gate);
    }
    pthread_mutex_unlock(&gate->lock);
    return status;
}

belay_op test_gate_op(belay_await *await, struct test_gate *gate, int64_t deadline_ns)
{
    static const belay_wait_type type = {"gate", resume_at_gate};

    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);
    belay_wait *wait = belay_wait_begin(await, &type, gate);
    EXPECT(wait);
    *BELAY_WAIT_DATA(wait, int64_t) = deadline_ns;

    pthread_mutex_lock(&gate->lock);
    bool open = gate->passes > 0;
    if (open)
        gate->passes--;
    else
        belay_list_append(&gate->line, &wait->link);
    pthread_mutex_unlock(&gate->lock);

    if (!open && deadline_ns != BELAY_FOREVER)
        belay_wake_at(wait, deadline_ns);
    return open ? belay_ready(0) : belay_park();
}
