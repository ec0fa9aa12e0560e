/* The default error hook and dumps, when their reader is slow or has gone. */
#include "sched/state/report.h"
#include "tests/sched/compose/common.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <termios.h>

enum { REPORTS = 100 };

static const belay_config unwatched = {.workers = 1, .stall_ns = BELAY_OFF};

/* Each of these makes `ends[1]` lead to `ends[0]`. */

static void open_pipe(int ends[2])
{
    EXPECT_EQ(pipe(ends), 0);
}

static void open_socket(int ends[2])
{
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
}

static void open_terminal(int ends[2])
{
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    if (ends[0] < 0 || unlockpt(ends[0]) < 0 ||
        (ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY)) < 0)
        test_skip("this machine has no pseudo-terminals");
}

/* A terminal is stopped as by Ctrl-S. */
static void fill(int fd)
{
    static const char newlines[] = {[0 ... 511] = '\n'};
    int flags = fcntl(fd, F_GETFL);

    EXPECT(!isatty(fd) || tcflow(fd, TCOOFF) == 0);
    EXPECT_EQ(fcntl(fd, F_SETFL, flags | O_NONBLOCK), 0);
    while (write(fd, newlines, sizeof newlines) > 0)
        ;
    EXPECT_EQ(errno, EAGAIN);
    EXPECT_EQ(fcntl(fd, F_SETFL, flags), 0);
}

/* Returns the descriptor to read it from. */
static int clog_stderr(void (*open_ends)(int ends[2]))
{
    int ends[2];

    open_ends(ends);
    fill(ends[1]);
    EXPECT_EQ(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    close(ends[1]);
    return ends[0];
}

/* Reads until that many reports have been shown or counted, and returns how many were counted. */
static int account_for(int reports, int reader)
{
    FILE *log = fdopen(reader, "r");
    int shown = 0, counted = 0;

    for (char line[2048]; shown + counted < reports;) {
        EXPECT(fgets(line, sizeof line, log));
        if (strstr(line, "reports were left out"))
            counted += (int)strtol(line + strlen("belay: "), NULL, 10);
        else
            shown += strncmp(line, "belay: ", strlen("belay: ")) == 0;
    }
    EXPECT_EQ(shown + counted, reports);
    EXPECT_GT(shown, 0);
    return counted;
}

struct complain {
    int times;
};

BELAY_STATIC_TASK(complain)
{
    BELAY_BEGIN;
    for (int i = 0; i < self->times; i++)
        belay_report_error(-EIO);
    BELAY_END;
}

static void survive_full(void (*open_ends)(int ends[2]), int flags)
{
    belay_runtime *runtime = start(unwatched);
    int reader = clog_stderr(open_ends);
    belay_task *task;

    EXPECT_EQ(fcntl(STDERR_FILENO, F_SETFL, flags), 0);
    EXPECT_EQ(belay_submit(runtime, &task, complain, .times = REPORTS), 0);
    EXPECT_EQ(finish(task), 0);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    EXPECT_EQ(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK, flags);

    EXPECT(!isatty(STDERR_FILENO) || tcflow(STDERR_FILENO, TCOON) == 0);
    account_for(REPORTS, reader);
}

TEST(a_full_pipe_holds_up_nothing_and_hears_of_every_report_later)
{
    survive_full(open_pipe, 0);
}

TEST(so_does_one_that_was_made_non_blocking)
{
    survive_full(open_pipe, O_NONBLOCK);
}

TEST(so_does_a_full_socket)
{
    survive_full(open_socket, 0);
}

TEST(so_does_a_stopped_terminal)
{
    survive_full(open_terminal, 0);
}

/* A failed start has no rate limit. */
TEST(what_overflows_the_backlog_is_counted_once_there_is_room)
{
    enum { STARTS = 5000 };
    int reader = clog_stderr(open_pipe);
    belay_runtime *runtime;

    setenv("BELAY_PLACEMENT", "a long way from any placement that there is", 1);
    for (int i = 0; i < STARTS; i++)
        EXPECT_EQ(belay_runtime_start(&runtime, NULL), -EINVAL);
    EXPECT_GT(account_for(STARTS, reader), 0);
}

/* Runs `body` and then exit() in a child process, and returns its wait status. */
static int in_child(void (*body)(void))
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        body();
        exit(0);
    }
    EXPECT_EQ(waitpid(child, &status, 0), child);
    return status;
}

static void complain_often(void)
{
    for (int i = 0; i < REPORTS; i++)
        belay_report_error(-EIO);
}

static void misbehave(void)
{
    belay__program_bug(__FILE__, __LINE__, "a bug");
}

TEST(a_full_stderr_hangs_neither_an_exit_nor_an_abort)
{
    clog_stderr(open_pipe);
    EXPECT_EQ(in_child(complain_often), 0);
    EXPECT_EQ(WTERMSIG(in_child(misbehave)), SIGABRT);
}

TEST(an_exit_gives_the_count_of_what_was_left_out)
{
    int ends[2];

    open_terminal(ends);
    EXPECT_EQ(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    EXPECT_EQ(in_child(complain_often), 0);
    account_for(REPORTS, ends[0]);
}

static int open_broken(void (*open_ends)(int ends[2]))
{
    int ends[2];

    EXPECT(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    open_ends(ends);
    close(ends[0]);
    return ends[1];
}

TEST(a_report_to_a_reader_that_has_gone_does_not_kill_the_program)
{
    sigset_t blocked;

    for (int i = 0; i < 2; i++) {
        EXPECT_EQ(dup2(open_broken(i ? open_socket : open_pipe), STDERR_FILENO), STDERR_FILENO);
        EXPECT_EQ(belay_run(&unwatched, complain, .times = 2), 0);
        belay_report_error(-EIO);
    }
    EXPECT_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    EXPECT(!sigismember(&blocked, SIGPIPE));
}

TEST(nor_does_a_dump)
{
    belay_runtime *runtime = start(unwatched);
    FILE *out = fdopen(open_broken(open_pipe), "w");
    sigset_t blocked;

    EXPECT_EQ(setvbuf(out, NULL, _IONBF, 0), 0);
    EXPECT_EQ(belay_dump_tasks(runtime, out, BELAY_TEXT), -EPIPE);
    EXPECT_EQ(belay_dump_cancels(runtime, out, BELAY_JSON), -EPIPE);
    EXPECT_EQ(belay_dump_timeline(runtime, out), -EPIPE);
    EXPECT_EQ(belay_dump_metrics(runtime, out), -EPIPE);
    EXPECT_EQ(belay_dump_metrics(NULL, out), -EINVAL);
    EXPECT_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    EXPECT(!sigismember(&blocked, SIGPIPE));
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    fclose(out);
}
