/* The blocking pool. */
#include "tests/sched/compose/common.h"

#include "sched/runtime/blocking.h"

#include <sched.h>

static belay_config with_threads(int workers, unsigned threads)
{
    belay_config config = listening(workers);

    config.blocking_threads = threads;
    return config;
}

struct borrow {
    int (*function)(void *context);
    void *context;
    int status;
};

BELAY_STATIC_TASK(borrow)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->status, belay_blocking(self->function, self->context));
    BELAY_RETURN(self->status);
    BELAY_END;
}

static belay_task *submit(belay_runtime *runtime, int (*function)(void *), void *context)
{
    belay_task *task;

    EXPECT_EQ(belay_submit(runtime, &task, borrow, .function = function, .context = context), 0);
    return task;
}

static int count_queued(belay_runtime *runtime)
{
    int count = 0;

    pthread_mutex_lock(&runtime->blocking.lock);
    for (belay_link *link = runtime->blocking.queued.first; link; link = link->next)
        count++;
    pthread_mutex_unlock(&runtime->blocking.lock);
    return count;
}

static void stop_cleanly(belay_runtime *runtime)
{
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_STR_EQ(test_complaints(), "");
}

static int echo(void *status)
{
    EXPECT_EQ(belay_worker_index(), -1);
    EXPECT(!belay_job_is_cancelled());
    return *(int *)status;
}

static int must_not_run(void *context)
{
    (void)context;
    FAIL("a job ran that should not have");
}

TEST_ON_WORKERS(jobs_give_their_status_and_one_after_another_share_a_thread)
{
    belay_runtime *runtime = start(listening(workers));

    EXPECT_EQ(count_pool_threads(), 0);
    for (int status = -20; status < 20; status++)
        EXPECT_EQ(finish(submit(runtime, echo, &status)), status);
    EXPECT_EQ(count_pool_threads(), 1);
    EXPECT(belay__blocking_stop(runtime, 0)); /* an idle thread misses no limit */
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    BLOCK_UNTIL(count_pool_threads() == 0); /* a joined thread stays listed for a moment */
}

TEST_ON_WORKERS(the_pool_is_bounded_and_idle_threads_go_away)
{
    belay_runtime *runtime = start(with_threads(workers, 3));
    belay_task *tasks[10];

    runtime->blocking.linger_ns = BELAY_MS(1);
    for (int round = 0; round < 3; round++) {
        struct gate gate = {0};

        for (int i = 0; i < 10; i++)
            tasks[i] = submit(runtime, pass_gate, &gate);
        BLOCK_UNTIL(gate.arrivals == 3 && count_queued(runtime) == 7);
        BLOCK_UNTIL(count_pool_threads() == 3); /* a new supervisor has its starter's name */
        gate.open = true;
        for (int i = 0; i < 10; i++)
            EXPECT_EQ(finish(tasks[i]), 0);
        BLOCK_UNTIL(count_pool_threads() == 0);
    }
    stop_cleanly(runtime);
}

TEST_ON_WORKERS(a_burst_of_long_jobs_gets_a_thread_each_from_a_cold_pool_and_a_warm_one)
{
    enum { JOBS = 24 };
    belay_runtime *runtime = start(with_threads(workers, 2 * JOBS));
    belay_task *tasks[JOBS];

    for (int round = 0; round < 5; round++) {
        struct gate gate = {0};

        for (int i = 0; i < JOBS; i++)
            tasks[i] = submit(runtime, pass_gate, &gate);
        BLOCK_UNTIL(gate.arrivals == JOBS);
        gate.open = true;
        for (int i = 0; i < JOBS; i++)
            EXPECT_EQ(finish(tasks[i]), 0);
    }
    stop_cleanly(runtime);
}

TEST_ON_WORKERS(no_job_is_stranded_by_a_thread_that_is_leaving)
{
    belay_runtime *runtime = start(with_threads(workers, 1));

    runtime->blocking.linger_ns = BELAY_US(10);
    for (int round = 0; round < test_rounds(2000); round++) {
        EXPECT_EQ(finish(submit(runtime, echo, &round)), round);
        test_compute(a_moment_ns());
    }
    stop_cleanly(runtime);
}

static int take_number(void *next)
{
    return (*(int *)next)++;
}

TEST_ON_WORKERS(a_cancel_withdraws_a_queued_job_and_the_others_keep_their_order)
{
    belay_runtime *runtime = start(with_threads(workers, 1));
    struct gate gate = {0};
    belay_task *blocker = submit(runtime, pass_gate, &gate), *tasks[3];
    int next = 0;

    BLOCK_UNTIL(gate.arrivals);
    for (int i = 0; i < 3; i++) {
        tasks[i] = submit(runtime, i == 1 ? must_not_run : take_number, &next);
        BLOCK_UNTIL(count_queued(runtime) == i + 1);
    }
    belay_task_cancel(tasks[1]);
    EXPECT_EQ(finish(tasks[1]), -ECANCELED);
    gate.open = true;
    EXPECT_EQ(finish(blocker), 0);
    EXPECT_EQ(finish(tasks[0]), 0);
    EXPECT_EQ(finish(tasks[2]), 1);
    stop_cleanly(runtime);
}

static int poll_for_cancel(void *context)
{
    struct gate *gate = context;

    gate->arrivals++;
    BLOCK_UNTIL(belay_job_is_cancelled());
    pass_gate(gate);
    return BELAY_CANCELLED;
}

TEST_ON_WORKERS(a_running_job_sees_the_cancel_and_is_waited_for_even_by_a_drop)
{
    belay_runtime *runtime = start(listening(workers));
    struct gate gate = {0};
    belay_task *task = submit(runtime, poll_for_cancel, &gate);

    BLOCK_UNTIL(gate.arrivals == 1);
    belay_scope_cancel_with(belay_task_scope(task), .grace_ns = 1);
    BLOCK_UNTIL(gate.arrivals == 2);
    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_MS(20), NULL), -ETIMEDOUT);
    BLOCK_UNTIL(test_reports(BELAY_REPORT_DROPPED));
    EXPECT_STR_EQ(test_last_report(BELAY_REPORT_DROPPED).task, "borrow");
    gate.open = true;
    EXPECT_EQ(finish(task), -ECANCELED);
    stop_cleanly(runtime);
}

TEST_ON_WORKERS(a_job_that_finishes_despite_a_cancel_gives_its_result)
{
    belay_runtime *runtime = start(listening(workers));
    struct gate gate = {0};
    belay_task *task = submit(runtime, pass_gate, &gate);

    BLOCK_UNTIL(gate.arrivals);
    belay_task_cancel(task);
    gate.open = true;
    EXPECT_EQ(finish(task), 0);
    stop_cleanly(runtime);
}

/* Every parcel is made once, and then either kept by its task or disposed of by the pool. */
static atomic_int ran, delivered, kept, disposed;

struct parcel {
    struct gate *gate;
    int value;
};

static int fill_parcel(void *context)
{
    struct parcel *parcel = context;

    ran++;
    if (parcel->gate)
        pass_gate(parcel->gate);
    else
        test_compute(a_moment_ns());
    return parcel->value = 9;
}

static void dispose_of_parcel(void *parcel, int status)
{
    EXPECT_EQ(status, 9);
    free(parcel);
    disposed++;
}

struct own {
    struct gate *gate;
    struct parcel *parcel;
};

BELAY_STATIC_TASK(own)
{
    BELAY_BEGIN;
    self->parcel = malloc(sizeof *self->parcel);
    *self->parcel = (struct parcel){.gate = self->gate};
    BELAY_DEFER(kept += self->parcel != NULL; free(self->parcel));
    BELAY_AWAIT(belay_blocking_owned(fill_parcel, &self->parcel, dispose_of_parcel));
    EXPECT_EQ(self->parcel->value, 9);
    delivered++;
    BELAY_END;
}

static void leave_behind(belay_runtime *runtime, struct gate *gate)
{
    belay_task *task;

    EXPECT_EQ(belay_submit(runtime, &task, own, .gate = gate), 0);
    BLOCK_UNTIL(gate->arrivals);
    belay_task_cancel(task);
    EXPECT_EQ(finish(task), -ECANCELED);
    EXPECT_EQ(kept + disposed, 0);
}

TEST_ON_WORKERS(a_job_that_owns_its_memory_is_left_behind_and_a_stop_waits_for_it)
{
    belay_runtime *runtime = start(listening(workers));
    struct gate gate = {0};

    leave_behind(runtime, &gate);
    gate.open = true;
    stop_cleanly(runtime);
    EXPECT_EQ(disposed, 1);
}

struct hurry {
    int round, status;
};

BELAY_STATIC_TASK(hurry)
{
    BELAY_BEGIN;
    for (; self->round < test_rounds(2000); self->round++) {
        BELAY_CATCH(self->status, belay_timeout(2 * a_moment_ns(), belay_call(own)));
        EXPECT(self->status == 0 || self->status == -ETIMEDOUT);
    }
    BELAY_END;
}

TEST_ON_WORKERS(a_cancel_that_races_with_a_job_leaves_its_memory_one_owner)
{
    belay_runtime *runtime = start(with_threads(workers, 2));
    belay_task *tasks[4];

    for (int i = 0; i < 4; i++)
        EXPECT_EQ(belay_submit(runtime, &tasks[i], hurry), 0);
    for (int i = 0; i < 4; i++)
        EXPECT_EQ(finish(tasks[i]), 0);
    stop_cleanly(runtime);
    EXPECT_EQ(kept + disposed, 4 * test_rounds(2000));
    EXPECT_EQ(delivered + disposed, ran);
}

struct read_for_ever {
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(read_for_ever)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream));
    BELAY_AWAIT(belay_read(self->stream, &self->byte, 1));
    BELAY_END;
}

/* The gate opens only afterwards, so returning at all shows that the stop did not wait for it. */
static void expect_stop_to_name(belay_runtime *runtime, struct gate *gate, const char *job)
{
    static struct test_tally tally;
    struct link link = link_over_unix();
    char byte;

    EXPECT_EQ(belay_runtime_spawn(runtime, test_park, .tally = &tally), 0);
    EXPECT_EQ(belay_runtime_spawn(runtime, read_for_ever, .stream = link.stream), 0);
    BLOCK_UNTIL(tally.parked && count_waiting(link.stream, BELAY__READERS));

    int64_t start_ns = belay_now();
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_MS(50)), -ETIMEDOUT);
    EXPECT_GE(belay_now() - start_ns, BELAY_MS(50));
    EXPECT_CONTAINS(test_complaints(), job);
    EXPECT_CONTAINS(test_complaints(), __FILE__);
    BLOCK_UNTIL(tally.ended);
    EXPECT_EQ(read(link.peer, &byte, 1), 0);
    link_close_peer(&link);
    gate->open = true;
    BLOCK_UNTIL(count_pool_threads() == 0);
}

TEST_ON_WORKERS(a_stop_names_a_stuck_job_that_was_left_behind)
{
    static struct gate gate;
    belay_runtime *runtime = start(listening(workers));

    leave_behind(runtime, &gate);
    expect_stop_to_name(runtime, &gate, "blocking job fill_parcel (1 of 1)");
    BLOCK_UNTIL(disposed == 1);
}

TEST_ON_WORKERS(a_stop_names_a_stuck_job_whose_task_ends_later)
{
    static struct gate gate;
    belay_runtime *runtime = start(listening(workers));
    int descriptors = count_descriptors();
    belay_task *task = submit(runtime, pass_gate, &gate);

    BLOCK_UNTIL(gate.arrivals);
    expect_stop_to_name(runtime, &gate, "task borrow");
    EXPECT_EQ(finish(task), 0);
    BLOCK_UNTIL(count_descriptors() < descriptors); /* the runtime is taking itself down */
}

struct give_up {
    struct gate *gate;
    belay_group group;
};

BELAY_STATIC_TASK(give_up)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, own, .gate = self->gate));
    AWAIT_UNTIL(self->gate->arrivals);
    belay_group_cancel(&self->group);
    BELAY_RETURN(3);
    BELAY_END;
}

TEST_ON_WORKERS(a_run_does_not_hang_for_a_job_that_was_left_behind)
{
    static struct gate gate;
    belay_config config = listening(workers);

    EXPECT_EQ(belay_run(&config, give_up, .gate = &gate), 3);
    EXPECT_CONTAINS(test_complaints(), "blocking job fill_parcel");
    gate.open = true;
    BLOCK_UNTIL(disposed == 1 && count_pool_threads() == 0);
}

static int stop_own_runtime(void *runtime)
{
    return belay_runtime_stop(runtime, BELAY_FOREVER);
}

TEST(a_job_cannot_stop_its_own_runtime)
{
    belay_runtime *runtime = start(listening(1));

    EXPECT_EQ(finish(submit(runtime, stop_own_runtime, runtime)), -EDEADLK);
    stop_cleanly(runtime);
}

static int count_cpus(void *context)
{
    cpu_set_t cpus;

    (void)context;
    EXPECT_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    return CPU_COUNT(&cpus);
}

TEST(a_job_is_not_confined_to_the_core_of_its_worker)
{
    if (count_cpus(NULL) < 2)
        test_skip("it needs two CPUs");

    belay_config config = {.workers = 1, .pinning = BELAY_PINNING_ON};
    EXPECT_EQ(belay_run(&config, borrow, .function = count_cpus), count_cpus(NULL));
}

/* No thread can have a stack that is larger than the address space. */
static const size_t too_large = SIZE_MAX / 4 + 1;

/* Gives the size before. */
static size_t set_default_stack(size_t size)
{
    pthread_attr_t attributes;
    size_t before;

    EXPECT_EQ(pthread_getattr_default_np(&attributes), 0);
    EXPECT_EQ(pthread_attr_getstacksize(&attributes, &before), 0);
    EXPECT_EQ(pthread_attr_setstacksize(&attributes, size), 0);
    EXPECT_EQ(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
    return before;
}

TEST_ON_WORKERS(with_no_new_thread_a_job_fails_or_else_waits_for_an_old_one)
{
    belay_runtime *runtime = start(listening(workers));
    size_t usual = set_default_stack(too_large);
    struct gate gate = {0};
    belay_task *tasks[8];

    for (int i = 0; i < 8; i++)
        tasks[i] = submit(runtime, must_not_run, NULL);
    for (int i = 0; i < 8; i++)
        EXPECT_EQ(finish(tasks[i]), -EAGAIN);

    set_default_stack(usual);
    tasks[0] = submit(runtime, pass_gate, &gate);
    BLOCK_UNTIL(gate.arrivals);
    set_default_stack(too_large);
    tasks[1] = submit(runtime, pass_gate, &gate);
    BLOCK_UNTIL(count_queued(runtime) == 1);
    gate.open = true;
    EXPECT_EQ(finish(tasks[0]), 0);
    EXPECT_EQ(finish(tasks[1]), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_CONTAINS(test_complaints(), "cannot start a thread for the blocking pool");
    set_default_stack(usual);
}

/* The thread that failed to start still counts as coming while the hook is told. */
static void stop_at_notice(const belay_report *report, void *gate)
{
    if (report->status == -EAGAIN)
        pass_gate(gate);
}

static bool has_idle_thread(belay_runtime *runtime)
{
    pthread_mutex_lock(&runtime->blocking.lock);
    bool has = runtime->blocking.idle.first;
    pthread_mutex_unlock(&runtime->blocking.lock);
    return has;
}

TEST(a_job_that_counted_on_a_thread_that_could_not_start_goes_to_an_idle_one)
{
    struct gate job = {0}, hook = {0};
    belay_runtime *runtime =
        start((belay_config){.workers = 2, .on_error = stop_at_notice, .error_context = &hook});
    belay_task *tasks[3];

    runtime->blocking.linger_ns = TEST_HOUR;
    tasks[0] = submit(runtime, pass_gate, &job);
    BLOCK_UNTIL(job.arrivals);
    size_t usual = set_default_stack(too_large);
    tasks[1] = submit(runtime, pass_gate, &job);
    BLOCK_UNTIL(hook.arrivals);
    job.open = true;
    BLOCK_UNTIL(has_idle_thread(runtime));
    tasks[2] = submit(runtime, pass_gate, &job);
    BLOCK_UNTIL(count_queued(runtime) == 1);
    hook.open = true;
    for (int i = 0; i < 3; i++)
        EXPECT_EQ(finish(tasks[i]), 0);
    stop_cleanly(runtime);
    set_default_stack(usual);
}

TEST(the_hook_hears_of_a_thread_that_another_could_not_start)
{
    belay_runtime *runtime = start(listening(1));
    struct gate first = {0}, rest = {0};
    belay_task *tasks[3] = {submit(runtime, pass_gate, &first)}, *last;

    BLOCK_UNTIL(first.arrivals);
    size_t usual = set_default_stack(too_large);
    for (int i = 1; i < 3; i++)
        tasks[i] = submit(runtime, pass_gate, &rest);
    BLOCK_UNTIL(count_queued(runtime) == 2);
    EXPECT_EQ(belay_submit(runtime, &last, test_give), 0);
    EXPECT_EQ(finish(last), 0); /* so the worker's own attempts are over */
    test_forget_reports();
    first.open = true;
    BLOCK_UNTIL(rest.arrivals);
    EXPECT_CONTAINS(test_complaints(), "cannot start a thread for the blocking pool");
    rest.open = true;
    for (int i = 0; i < 3; i++)
        EXPECT_EQ(finish(tasks[i]), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    set_default_stack(usual);
}
