/* Choosing a driver where io_uring is refused, and streams that outlast their driver. */
#include "io/driver/uring.h"
#include "tests/deploy/filter.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <dlfcn.h>
#include <liburing.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* These stand in for kernels that charge rings to RLIMIT_MEMLOCK, or lack a feature. */
static atomic_int rings_allowed = INT32_MAX;
static atomic_int passing_refusals;
static atomic_long lockable_bytes = INT64_MAX;
static unsigned largest_ring = UINT32_MAX;
static unsigned hidden_features;

static long in_whole_pages(size_t bytes)
{
    long page_bytes = sysconf(_SC_PAGESIZE);

    return ((long)bytes + page_bytes - 1) / page_bytes * page_bytes;
}

static bool charge(long bytes)
{
    long left = lockable_bytes;

    while (left >= bytes && !atomic_compare_exchange_weak(&lockable_bytes, &left, left - bytes))
        ;
    return left >= bytes;
}

int io_uring_queue_init_params(unsigned entries, struct io_uring *ring, struct io_uring_params *p)
{
    __typeof__(io_uring_queue_init_params) *real = dlsym(RTLD_NEXT, __func__);
    size_t queue_bytes = 320 + p->cq_entries * sizeof(struct io_uring_cqe) + entries * sizeof(int);

    if (p->cq_entries > largest_ring || passing_refusals-- > 0 || rings_allowed-- <= 0 ||
        !charge(in_whole_pages(queue_bytes) +
                in_whole_pages(entries * sizeof(struct io_uring_sqe))))
        return -ENOMEM;
    int error = real(entries, ring, p);
    if (!error)
        ring->features &= ~hidden_features;
    return error;
}

int io_uring_register_buf_ring(struct io_uring *ring, struct io_uring_buf_reg *reg, unsigned flags)
{
    __typeof__(io_uring_register_buf_ring) *real = dlsym(RTLD_NEXT, __func__);

    if (!charge(in_whole_pages(reg->ring_entries * sizeof(struct io_uring_buf))))
        return -ENOMEM;
    return real(ring, reg, flags);
}

static void limit_lockable_memory(long pages)
{
    struct rlimit limit;

    EXPECT_EQ(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
    lockable_bytes = pages * sysconf(_SC_PAGESIZE);
    limit.rlim_cur = lockable_bytes;
    if (setrlimit(RLIMIT_MEMLOCK, &limit) < 0)
        test_skip("this machine allows too little lockable memory");
}

static void need_io_uring(void)
{
    struct io_uring ring;

    if (io_uring_queue_init(1, &ring, 0) < 0)
        test_skip("this machine does not allow io_uring");
    io_uring_queue_exit(&ring);
}

struct on_driver {
    const char *name;
    struct link link;
    char data[4];
};

BELAY_STATIC_TASK(on_driver)
{
    BELAY_BEGIN;
    for (unsigned worker = 0; worker < belay_worker_count(); worker++)
        EXPECT_STR_EQ(belay__driver_of(worker)->type->name, self->name);
    self->link = link_over_tcp();
    BELAY_DEFER(link_close(&self->link));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(self->link.stream, self->data, 4)),
                 -ETIMEDOUT);
    send_text(self->link.peer, "ping");
    EXPECT_AWAIT(belay_read(self->link.stream, self->data, 4), 4);
    BELAY_END;
}

/* Runs on `driver`, with one report that has `cause` in it, and leaves nothing behind. */
static void expect_run(belay_driver driver, int status, const char *cause)
{
    belay_config config = {.workers = 4, .driver = driver, .on_error = test_hook};
    belay_report_kind kind = status ? BELAY_REPORT_STARTUP : BELAY_REPORT_NOTICE;
    int descriptors = count_descriptors();
    size_t threads = count_threads();

    test_forget_reports();
    EXPECT_EQ(belay_run(&config, on_driver, .name = "epoll"), status);
    EXPECT_EQ(test_reports(BELAY_REPORT_STARTUP) + test_reports(BELAY_REPORT_NOTICE), 1);
    EXPECT_CONTAINS(test_last_report(kind).message, cause);
    EXPECT_EQ(count_descriptors(), descriptors);
    BLOCK_UNTIL(count_threads() <= threads); /* a joined thread stays listed for a moment */
}

TEST(a_filter_on_making_rings_means_epoll_unless_io_uring_was_asked_for)
{
    refuse_call(SYS_io_uring_setup);
    expect_run(BELAY_DRIVER_AUTO, 0, "seccomp");
    expect_run(BELAY_DRIVER_IO_URING, -EPERM, "seccomp");
}

TEST(a_filter_on_using_rings_means_epoll_too)
{
    need_io_uring();
    refuse_call(SYS_io_uring_enter);
    expect_run(BELAY_DRIVER_AUTO, 0, "seccomp");
}

TEST(no_lockable_memory_for_the_third_ring_means_epoll_for_all)
{
    need_io_uring();
    rings_allowed = 2;
    expect_run(BELAY_DRIVER_AUTO, 0, "ulimit -l");
    rings_allowed = 2;
    expect_run(BELAY_DRIVER_IO_URING, -ENOMEM, "ulimit -l");
}

static void expect_rings_for(unsigned workers)
{
    belay_config config = {
        .workers = workers, .driver = BELAY_DRIVER_IO_URING, .stall_ns = BELAY_OFF};

    EXPECT_EQ(belay_run(&config, on_driver, .name = "io_uring"), 0);
}

/* 2048 pages are the usual 8 MB. */
TEST(sixty_four_workers_leave_half_of_the_lockable_memory_to_a_successor)
{
    need_io_uring();
    limit_lockable_memory(2048);
    expect_rings_for(64);
    EXPECT_GE(lockable_bytes, 1024 * sysconf(_SC_PAGESIZE));
}

TEST(three_lockable_pages_are_enough_for_a_worker)
{
    need_io_uring();
    limit_lockable_memory(3L * 20);
    expect_rings_for(20);
}

TEST(with_less_than_that_all_the_workers_use_epoll)
{
    need_io_uring();
    limit_lockable_memory(3L * 4 - 1);
    expect_run(BELAY_DRIVER_AUTO, 0, "ulimit -l");
}

TEST(a_start_waits_for_the_memory_of_rings_that_have_just_been_closed)
{
    need_io_uring();
    limit_lockable_memory(6);
    passing_refusals = 3;
    expect_rings_for(1);
}

/* Over the whole machine. */
static int count_threads_in_iowait(void)
{
    FILE *file = fopen("/proc/stat", "re");
    char word[64] = "";

    EXPECT(file);
    while (strcmp(word, "procs_blocked") != 0)
        EXPECT_EQ(fscanf(file, "%63s", word), 1);
    EXPECT_EQ(fscanf(file, "%63s", word), 1);
    fclose(file);
    return (int)strtol(word, NULL, 10);
}

static void expect_no_iowait(void)
{
    enum { WORKERS = 16 };
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(WORKERS)), 0);
    do
        test_nap(BELAY_MS(100));
    while (count_threads_in_iowait() >= WORKERS / 2);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

TEST(sleeping_workers_are_not_counted_as_waiting_for_a_disk)
{
    expect_no_iowait();
}

TEST(nor_are_they_where_the_kernel_has_no_flag_for_that)
{
    need_io_uring();
    hidden_features = BELAY__FEATURE_NO_IOWAIT;
    expect_no_iowait();
    expect_rings_for(2);
}

TEST(a_smaller_ring_is_tried_before_giving_up)
{
    belay_config config = {.workers = 2, .driver = BELAY_DRIVER_AUTO};

    need_io_uring();
    largest_ring = 512;
    EXPECT_EQ(belay_run(&config, on_driver, .name = "io_uring"), 0);
}

TEST(a_refused_epoll_is_an_error_that_names_it)
{
    refuse_call(SYS_epoll_create1);
    expect_run(BELAY_DRIVER_EPOLL, -EPERM, "epoll");
}

TEST(a_sandbox_may_refuse_both_io_uring_and_epoll_pwait2)
{
    refuse_call(SYS_io_uring_setup);
    refuse_call(SYS_epoll_pwait2);
    expect_run(BELAY_DRIVER_AUTO, 0, "seccomp");
}

struct enter_sandbox {
    int call;
};

BELAY_STATIC_TASK(enter_sandbox)
{
    BELAY_BEGIN;
    refuse_call(self->call);
    BELAY_AWAIT(belay_call(on_driver, .name = belay__driver_here()->type->name));
    BELAY_END;
}

TEST_ON_WORKERS(a_later_sandbox_may_refuse_epoll_pwait2_or_the_setting_of_timers)
{
    hidden_features = BELAY__FEATURE_NO_IOWAIT;
    TEST_RUN(enter_sandbox, .call = SYS_epoll_pwait2);
    TEST_RUN(enter_sandbox, .call = SYS_timerfd_settime);
}

struct give_slack {
    int unused;
};

BELAY_STATIC_TASK(give_slack)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_US(100)));
    BELAY_RETURN(prctl(PR_GET_TIMERSLACK, 0, 0, 0, 0));
    BELAY_END;
}

TEST(workers_keep_the_timer_slack_that_their_child_processes_inherit)
{
    EXPECT_EQ(belay_run(NULL, give_slack), prctl(PR_GET_TIMERSLACK, 0, 0, 0, 0));
}

TEST(a_timerfd_is_set_anew_only_for_an_earlier_deadline_or_once_it_has_expired)
{
    struct belay__timerfd timer;

    EXPECT_EQ(belay__timerfd_open(&timer), 0);
    EXPECT_EQ(belay__timerfd_set(&timer, TEST_HOUR), -1);
    int64_t deadline_ns = timer.deadline_ns;
    EXPECT_EQ(belay__timerfd_set(&timer, TEST_HOUR), -1);
    EXPECT_EQ(timer.deadline_ns, deadline_ns);

    struct pollfd source = {.fd = timer.fd, .events = POLLIN};
    EXPECT_EQ(poll(&source, 1, belay__timerfd_set(&timer, BELAY_US(10))), 1);
    EXPECT_EQ(belay__timerfd_set(&timer, TEST_HOUR), -1);
    EXPECT_EQ(poll(&source, 1, 0), 0);
    close(timer.fd);
}

/* Reads `text`, and then leaves a receive or a watch in flight. */
struct visit {
    belay_stream *stream;
    const char *text;
    char data[16];
};

BELAY_STATIC_TASK(visit)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_read_exactly(self->stream, self->data, strlen(self->text)),
                 strlen(self->text));
    EXPECT_STR_EQ(self->data, self->text);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_read(self->stream, self->data, 1)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_wait_hangup(self->stream)), -ETIMEDOUT);
    BELAY_END;
}

TEST_ON_WORKERS(a_stream_outlives_a_runtime_and_works_in_the_next)
{
    belay_config config = {.workers = workers};
    int descriptors = count_descriptors();
    struct link link = link_over_tcp();

    for (int run = 0; run < 3; run++) {
        send_text(link.peer, "again");
        EXPECT_EQ(belay_run(&config, visit, .stream = link.stream, .text = "again"), 0);
        config.driver = BELAY_DRIVER_EPOLL;
    }
    belay_stream_close(link.stream);
    EXPECT_EQ(read(link.peer, &(char){0}, 1), 0);
    close(link.peer);
    EXPECT_EQ(count_descriptors(), descriptors);
}

enum { RACERS = 64 };

struct parked {
    belay_stream *stream;
    char byte;
    int status;
};

BELAY_STATIC_TASK(parked)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->status, belay_read(self->stream, &self->byte, 1));
    BELAY_END;
}

static void *close_all(void *argument)
{
    struct link *links = argument;

    for (int i = 0; i < RACERS; i++)
        link_close(&links[i]);
    return NULL;
}

TEST_ON_WORKERS(a_plain_thread_may_close_streams_while_the_runtime_stops)
{
    belay_config config = {.workers = workers};
    int descriptors = count_descriptors();

    for (int round = 0; round < 10; round++) {
        struct link links[RACERS];
        belay_runtime *runtime;
        pthread_t closer;

        EXPECT_EQ(belay_runtime_start(&runtime, &config), 0);
        for (int i = 0; i < RACERS; i++) {
            links[i] = link_over_unix();
            EXPECT_EQ(belay_runtime_spawn(runtime, parked, .stream = links[i].stream), 0);
        }
        for (int i = 0; i < RACERS; i++) {
            while (!count_waiting(links[i].stream, BELAY__READERS))
                usleep(100);
        }
        EXPECT_EQ(pthread_create(&closer, NULL, close_all, links), 0);
        EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
        EXPECT_EQ(pthread_join(closer, NULL), 0);
    }
    EXPECT_EQ(count_descriptors(), descriptors);
}

struct across_fork {
    struct link *link;
    pid_t child;
    int status;
};

BELAY_STATIC_TASK(across_fork)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(visit, .stream = self->link->stream, .text = ""));
    self->child = fork();
    if (self->child == 0) {
        execl("/bin/sh", "sh", "-c", "! ls -l /proc/$$/fd 2>&1 | grep -q anon_inode", NULL);
        _exit(EXIT_FAILURE);
    }
    send_text(self->link->peer, "after");
    BELAY_AWAIT(belay_call(visit, .stream = self->link->stream, .text = "after"));
    AWAIT_UNTIL(waitpid(self->child, &self->status, WNOHANG) == self->child);
    EXPECT_EQ(self->status, 0);
    BELAY_END;
}

TEST(a_child_process_inherits_no_driver_and_disturbs_nothing)
{
    struct link link = link_over_tcp();

    EXPECT_EQ(belay_run(NULL, across_fork, .link = &link), 0);
    link_close(&link);
}
