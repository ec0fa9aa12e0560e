/* Choosing a driver where io_uring is refused, and streams that outlast their driver. */
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <dlfcn.h>
#include <liburing.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Stands in for RLIMIT_MEMLOCK, which only some kernels charge rings to. */
static atomic_int rings_allowed = INT32_MAX;
static unsigned largest_ring = UINT32_MAX;

int io_uring_queue_init_params(unsigned entries, struct io_uring *ring, struct io_uring_params *p)
{
    __typeof__(io_uring_queue_init_params) *real = dlsym(RTLD_NEXT, __func__);

    if (p->cq_entries > largest_ring || rings_allowed-- <= 0)
        return -ENOMEM;
    return real(entries, ring, p);
}

/* As Docker's default profile does. */
static void forbid(int call)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        test_skip("this machine has no seccomp filters");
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
    forbid(SYS_io_uring_setup);
    expect_run(BELAY_DRIVER_AUTO, 0, "seccomp");
    expect_run(BELAY_DRIVER_IO_URING, -EPERM, "seccomp");
}

TEST(a_filter_on_using_rings_means_epoll_too)
{
    need_io_uring();
    forbid(SYS_io_uring_enter);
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

TEST(sleeping_workers_are_not_counted_as_waiting_for_a_disk)
{
    enum { WORKERS = 16, FEATURE_NO_IOWAIT = 1 << 17 };
    struct io_uring ring;
    belay_runtime *runtime;

    need_io_uring();
    EXPECT_EQ(io_uring_queue_init(1, &ring, 0), 0);
    io_uring_queue_exit(&ring);
    if (!(ring.features & FEATURE_NO_IOWAIT))
        test_skip("this kernel counts every wait on a ring as I/O wait");

    EXPECT_EQ(belay_runtime_start(&runtime, test_config(WORKERS)), 0);
    do
        test_nap(BELAY_MS(100));
    while (count_threads_in_iowait() >= WORKERS / 2);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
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
    forbid(SYS_epoll_pwait2);
    expect_run(BELAY_DRIVER_EPOLL, -EPERM, "epoll_pwait2");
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
