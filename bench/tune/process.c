/*
 * Runs the command once, in a process group of its own, so that a server which it started in the
 * background cannot linger into the next trial.
 */
#include "bench/tune/tune.h"

#include "bench/common/child.h"
#include "bench/common/terminal.h"

#include <belay.h>
#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OUT, ERR, STREAMS, POLL_MS = 5, TAIL_BYTES = sizeof((struct outcome){0}.last_line) };

struct child {
    pid_t pid;
    struct pollfd pipes[STREAMS];
    struct tail {
        char text[2 * TAIL_BYTES];
        size_t length;
    } tails[STREAMS];
};

static volatile sig_atomic_t running_group;

/* The terminal's signals do not reach another process group. */
static void take_group_along(int number)
{
    if (running_group)
        kill(-running_group, SIGKILL);
    raise(number);
}

static void prepare_process(void)
{
    struct sigaction action = {.sa_handler = take_group_along, .sa_flags = SA_RESETHAND};
    const int fatal[] = {SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction before;
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* nohup */
            sigaction(fatal[i], &action, NULL);
    }
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* so that we can wait for the command's orphans */
}

static void start(struct child *child, char *const *command)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int ends[STREAMS][2];
    for (int i = 0; i < STREAMS; i++) {
        if (pipe2(ends[i], O_CLOEXEC) != 0)
            die("cannot make a pipe: %m");
        posix_spawn_file_actions_adddup2(&actions, ends[i][1], STDOUT_FILENO + i);
        child->pipes[i] = (struct pollfd){.fd = ends[i][0], .events = POLLIN};
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error = posix_spawnp(&child->pid, command[0], &actions, &attributes, command, environ);
    if (error)
        die("cannot run \"%s\": %s", command[0], strerror(error));
    running_group = child->pid;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < STREAMS; i++)
        close(ends[i][1]);
}

static void read_into_tail(struct pollfd *pipe, struct tail *tail)
{
    if (tail->length >= TAIL_BYTES) {
        memmove(tail->text, tail->text + tail->length - (TAIL_BYTES - 1), TAIL_BYTES - 1);
        tail->length = TAIL_BYTES - 1;
    }
    ssize_t count = read(pipe->fd, tail->text + tail->length, TAIL_BYTES);
    if (count > 0) {
        tail->length += (size_t)count;
    } else {
        close(pipe->fd);
        pipe->fd = -1;
    }
}

/* Returns false if there was nothing to read. */
static bool read_output(struct child *child, int timeout_ms)
{
    if (poll(child->pipes, STREAMS, timeout_ms) <= 0)
        return false;
    for (int i = 0; i < STREAMS; i++)
        if (child->pipes[i].revents)
            read_into_tail(&child->pipes[i], &child->tails[i]);
    return true;
}

/* Returns the command's wait status. It is reaped last, so its group's number is still ours. */
static int end_group(struct child *child)
{
    /* A moment for a script's own cleanup. */
    if (child_is_running(child->pid))
        kill(-child->pid, SIGTERM);
    for (int64_t until_ns = belay_now() + BELAY_SEC(1);
         child_is_running(child->pid) && belay_now() < until_ns;)
        read_output(child, POLL_MS);
    kill(-child->pid, SIGKILL);
    kill(child->pid, SIGKILL); /* in case it has left its group */
    running_group = 0;
    int status = 0;
    waitpid(child->pid, &status, 0);
    while (waitpid(-child->pid, NULL, 0) > 0)
        continue;
    /* Bounded, since a daemon that left the group may still be writing. */
    for (int reads = 0; reads < 256 && read_output(child, 0); reads++)
        continue;
    for (int i = 0; i < STREAMS; i++)
        if (child->pipes[i].fd >= 0)
            close(child->pipes[i].fd);
    return status;
}

/* The last few lines, joined into one. Blank ones at the end do not count. */
static const char *last_lines(struct tail *tail, int count)
{
    char *at = tail->text + tail->length;
    while (at > tail->text && isspace((unsigned char)at[-1]))
        at--;
    for (*at = '\0'; at > tail->text; at--) {
        if (at[-1] != '\n' && at[-1] != '\r')
            continue;
        if (--count == 0)
            break;
        at[-1] = ' ';
    }
    return at;
}

/* The kernel takes a dead process's rings apart later, and until then they keep its port bound. */
static void let_kernel_clean_up(int64_t took_ns)
{
    int64_t pause_ns = took_ns / 4 < BELAY_MS(100) ? took_ns / 4 : BELAY_MS(100);
    usleep((useconds_t)(pause_ns / 1000));
}

struct outcome command_run(char *const *command, int64_t deadline_ns)
{
    struct child child = {0};
    int64_t start_ns = belay_now();
    prepare_process();
    start(&child, command);
    while (child_is_running(child.pid) && belay_now() < deadline_ns && !interrupted())
        read_output(&child, POLL_MS);
    struct outcome outcome = {.end = child_is_running(child.pid) ? COMMAND_STOPPED : COMMAND_DONE};
    int status = end_group(&child);
    let_kernel_clean_up(belay_now() - start_ns);
    snprintf(outcome.last_line, sizeof outcome.last_line, "%.*s", TAIL_BYTES - 1,
             last_lines(&child.tails[OUT], 1));
    if (outcome.end == COMMAND_STOPPED || status == 0)
        return outcome;

    outcome.end = COMMAND_FAILED;
    struct label how = WIFSIGNALED(status) ? label("%s", strsignal(WTERMSIG(status)))
                                           : label("exit status %d", WEXITSTATUS(status));
    const char *last_words = last_lines(&child.tails[ERR], 2);
    snprintf(outcome.failure, sizeof outcome.failure, "%s%s%.180s", how.text,
             *last_words ? ": " : "", last_words);
    return outcome;
}
