#include "sched/base/log.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sched/base/condition.h"
#include "sched/base/libc.h"

#define STUCK_NS BELAY_MS(250) /* stderr has stopped moving if it takes nothing for this long */
#define LONGEST_WAIT_NS BELAY_SEC(1)

enum {
    LINES_PER_SECOND = 10,
    BACKLOG_BYTES = 256 * 1024,
    NOTE_BYTES = 64, /* room for a line of our own */
};

/* The lock guards it all, and is never held while waiting for stderr. */
static struct state {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* `size` has */
    bool has_writer;
    size_t size;      /* of the backlog */
    int64_t moved_ns; /* when the backlog last began or shrank */
    int64_t second;
    unsigned lines; /* in that second */
    unsigned long left_out;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* Others only append, so the writer reads the start of it without the lock. */
static char backlog[BACKLOG_BYTES];

static bool has_room(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, timeout_ms) > 0;
}

/* As write(), but fails with EAGAIN wherever it might wait for a reader. */
static ssize_t write_at_once(const char *text, size_t size)
{
    struct stat info;

    if (fstat(STDERR_FILENO, &info) < 0)
        return -1;
    if (S_ISREG(info.st_mode))
        return write(STDERR_FILENO, text, size);
    if (S_ISSOCK(info.st_mode))
        return send(STDERR_FILENO, text, size, MSG_DONTWAIT);

    /* Terminals refuse the flag, and so do some pipes. The writer finds any real error again. */
    ssize_t count = pwritev2(STDERR_FILENO, &(struct iovec){(char *)text, size}, 1, -1, RWF_NOWAIT);
    if (count < 0)
        errno = EAGAIN;
    return count;
}

/* For want of a thread. It can wait, if another writer takes the room first. */
static ssize_t write_if_room(const char *text, size_t size)
{
    errno = EAGAIN;
    return has_room(0) ? write(STDERR_FILENO, text, size) : -1;
}

/* The functions from here to run_writer() are called with the lock held. */

/* Whole lines where possible, in a size that a pipe does not mix with other writers' text. */
static size_t next_piece(void)
{
    if (state.size <= PIPE_BUF)
        return state.size;

    const char *end = memrchr(backlog, '\n', PIPE_BUF);
    return end ? (size_t)(end + 1 - backlog) : PIPE_BUF;
}

static void consume(size_t size)
{
    state.size -= size;
    memmove(backlog, backlog + size, state.size);
    state.moved_ns = belay__real_now();
    pthread_cond_broadcast(&state.changed);
}

/* Appends at most `most` bytes of a string, and returns whether that was all of it. */
static bool append(const char *text, size_t most)
{
    size_t size = strnlen(text, most);

    if (!state.size)
        state.moved_ns = belay__real_now();
    memcpy(backlog + state.size, text, size);
    state.size += size;
    pthread_cond_broadcast(&state.changed);
    return !text[size];
}

static void append_count(void)
{
    char note[NOTE_BYTES];

    if (!state.left_out || BACKLOG_BYTES - state.size < NOTE_BYTES)
        return;
    (void)snprintf(note, sizeof note, "belay: %lu reports were left out\n", state.left_out);
    append(note, NOTE_BYTES);
    state.left_out = 0;
}

static bool is_within_rate(void)
{
    int64_t second = belay__real_now() / BELAY_SEC(1);

    if (second != state.second)
        state.lines = 0;
    state.second = second;
    return state.lines < LINES_PER_SECOND;
}

/* Writes until stderr is full. What it refuses for good is discarded. */
static void drain(ssize_t (*write_some)(const char *text, size_t size))
{
    sigset_t before = belay__sigpipe_block();

    while (state.size) {
        size_t size = next_piece();
        ssize_t count = write_some(backlog, size);

        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        consume(count > 0 ? (size_t)count : size);
    }
    belay__sigpipe_restore(&before, !sigismember(&before, SIGPIPE));
}

static void write_piece_patiently(void)
{
    size_t size = next_piece();
    ssize_t count;

    pthread_mutex_unlock(&state.lock);
    /* Another process may have made stderr non-blocking. */
    while ((count = write(STDERR_FILENO, backlog, size)) < 0 && (errno == EAGAIN || errno == EINTR))
        (void)has_room(-1);
    pthread_mutex_lock(&state.lock);
    consume(count > 0 ? (size_t)count : size);
}

/* It runs none of the program's code, so it takes no signals, and SIGPIPE least of all. */
static void *run_writer(void *unused)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "belay-log");

    pthread_mutex_lock(&state.lock);
    while (state.size || state.left_out) {
        if (state.size)
            write_piece_patiently();
        else if (is_within_rate())
            append_count();
        else
            belay__cond_wait_until(&state.changed, &state.lock, (state.second + 1) * BELAY_SEC(1));
    }
    state.has_writer = false;
    pthread_mutex_unlock(&state.lock);
    return unused;
}

/* Has the backlog written, and then the count of what was left out. The lock is held. */
static void deliver(void)
{
    pthread_t writer;

    if (!state.has_writer && state.size)
        drain(write_at_once);
    if (state.has_writer || !(state.size || state.left_out))
        return;
    state.has_writer = pthread_create(&writer, NULL, run_writer, NULL) == 0;
    if (state.has_writer)
        pthread_detach(writer);
    else
        drain(write_if_room);
}

/* The child has no writer, and the backlog is its parent's to write. */
static void forget_in_child(void)
{
    state = (struct state){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

void belay__log(const char *line, const char *details, bool urgent)
{
    size_t needed = strlen(line) + 1 + 2 * (size_t)NOTE_BYTES; /* for the count, and for a cut */

    pthread_mutex_lock(&state.lock);
    if ((is_within_rate() || urgent) && needed <= BACKLOG_BYTES - state.size) {
        state.lines++;
        append_count();
        append(line, needed);
        append("\n", 1);
        if (details && !append(details, BACKLOG_BYTES - NOTE_BYTES - state.size))
            append("\nbelay: the rest was left out\n", NOTE_BYTES);
    } else {
        state.left_out++;
    }
    deliver();
    pthread_mutex_unlock(&state.lock);
}

void belay__log_wait(void)
{
    int64_t limit_ns = belay__real_now() + LONGEST_WAIT_NS;

    pthread_mutex_lock(&state.lock);
    while (state.has_writer && state.size) {
        int64_t stuck_ns = state.moved_ns + STUCK_NS;

        if (!belay__cond_wait_until(&state.changed, &state.lock,
                                    stuck_ns < limit_ns ? stuck_ns : limit_ns))
            break;
    }
    pthread_mutex_unlock(&state.lock);
}

__attribute__((destructor)) void belay__log_flush(void)
{
    pthread_mutex_lock(&state.lock);
    append_count();
    deliver();
    pthread_mutex_unlock(&state.lock);
    belay__log_wait();
}
