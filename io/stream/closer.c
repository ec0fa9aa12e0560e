#include "io/stream/closer.h"
#include "io/fd/socket.h"
#include "io/stream/stream.h"
#include "sched/base/backoff.h"
#include "sched/base/clock.h"
#include "sched/base/heap.h"
#include "sched/runtime/threads.h"
#include "sched/state/report.h"
#include "sched/state/runtime.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_PAUSE_NS BELAY_MS(1) /* between two checks of a socket */
#define LONGEST_PAUSE_NS BELAY_MS(64)
#define STALL_LIMIT_NS BELAY_SEC(30) /* with a peer that takes nothing */
#define STOPPING_STALL_LIMIT_NS BELAY_SEC(1)
#define LONGEST_LINGER_NS BELAY_SEC(300)

enum {
    MOST_LINGERING = 16384,
    DESCRIPTORS_PER_LINGERING = 4, /* they leave the rest of the process's limit to the program */
    DISCARDED_BY_WORKER = 256 * 1024,
    DISCARDED_BY_THREAD = 16 * 1024 * 1024,
};

/* The closer's thread only, once it is in a list. */
struct lingering {
    belay_link link;
    struct belay__closing closing;
    unsigned owed; /* at the last check */
    int64_t began_ns, progress_ns, pause_ns, check_ns;
};

struct belay__closer {
    belay_runtime *runtime; /* constant, like `most` */
    size_t most;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    belay_list incoming;
    size_t count;     /* with those that the thread has taken */
    int64_t wake_ns;  /* when the thread next checks `incoming` unsignalled */
    int64_t stop_ns;  /* when the stop began to wait, or BELAY_FOREVER */
    int64_t limit_ns; /* when it must end, likewise */
    pthread_t thread;
    bool has_thread;
    bool stopped; /* the runtime's error hook may be gone */
};

static _Thread_local struct belay__closer *this_closer;

bool belay__discard_input(int fd, size_t size)
{
    /* With MSG_TRUNC, TCP copies nothing. The sanitizers' recv() would take it for a write. */
    return syscall(SYS_recvfrom, fd, NULL, size, MSG_DONTWAIT | MSG_TRUNC, NULL, NULL) > 0;
}

static struct linger linger_of(int fd)
{
    struct linger linger = {0};

    getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger});
    return linger;
}

bool belay__set_reset_on_close(int fd, bool reset)
{
    struct linger before = linger_of(fd), wanted = {.l_onoff = reset};

    setsockopt(fd, SOL_SOCKET, SO_LINGER, &wanted, sizeof wanted);
    return before.l_onoff && !before.l_linger;
}

/* Counts what must still arrive, of bytes unacknowledged (SIOCOUTQ) or unsent (SIOCOUTQNSD). */
static unsigned bytes_owed(const struct belay__closing *closing, unsigned long queue)
{
    bool fin_queued = closing->shut_down && closing->acknowledges && !closing->output.last;
    uint64_t expendable = (uint64_t)closing->expendable + fin_queued;
    int queued = 0;

    if (closing->acknowledges)
        ioctl(closing->fd, queue, &queued);
    uint64_t total = belay__chunks_size(&closing->output) + MAX(queued, 0);
    return total - MIN(total, expendable);
}

/* Sends as much of the output buffer as fits. Returns false if the peer has gone. */
static bool send_output(struct belay__closing *closing)
{
    while (closing->output.last) {
        size_t size;
        const char *data = belay__chunks_front(&closing->output, &size);
        ssize_t sent = send(closing->fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent < 0)
            return errno != EPIPE && errno != ECONNRESET;
        belay__chunks_take(&closing->output, NULL, (size_t)sent);
        if (!closing->output.last && closing->shut_down)
            shutdown(closing->fd, SHUT_WR);
    }
    return true;
}

static bool is_disconnected(int fd)
{
    struct tcp_info info = {0};

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_state == TCP_CLOSE;
}

static bool discard(const struct belay__closing *closing, size_t size)
{
    return closing->may_discard && belay__discard_input(closing->fd, size);
}

static const belay_config *settings_for_report(belay_runtime *runtime)
{
    pthread_mutex_lock(&runtime->closer->lock);
    bool stopped = runtime->closer->stopped;
    pthread_mutex_unlock(&runtime->closer->lock);
    return stopped ? belay__settings_here() : &runtime->settings;
}

static void report_loss(const struct belay__closing *closing, unsigned bytes, int error)
{
    char text[BELAY_ADDRESS_TEXT_BYTES];
    belay_address peer = {0};

    (void)belay__socket_address(closing->fd, true, &peer);
    belay__report_to(settings_for_report(closing->runtime), belay__frame_here(), BELAY_REPORT_ERROR,
                     error, "%u bytes that were written to %s may not arrive", bytes,
                     belay_address_format(&peer, text));
}

/* After a clean close the kernel goes on trying to send what is `lost`, but tells nobody. */
static void finish(struct belay__closing *closing, unsigned lost, int error)
{
    static const struct sockaddr nobody = {.sa_family = AF_UNSPEC};

    if (lost)
        report_loss(closing, lost, error);
    /* Disconnecting acts now. Closing would wait for every duplicate, even in another process. */
    if (closing->reset && closing->acknowledges && connect(closing->fd, &nobody, sizeof nobody) < 0)
        belay__set_reset_on_close(closing->fd, true);
    close(closing->fd);
    belay__chunks_clear(&closing->output);
    belay_stream_release(closing->stream);
    if (closing->runtime)
        belay__runtime_release(closing->runtime);
}

/* What has just been sent will arrive, unless a reset of our own rules out sending it again. */
static void finish_early(struct belay__closing *closing, int error)
{
    finish(closing, bytes_owed(closing, closing->reset ? SIOCOUTQ : SIOCOUTQNSD), error);
}

/*
 * A peer that had ended its side answers any further bytes with a reset. Those did reach it, as
 * much as any that it acknowledges and never reads.
 */
static void finish_disconnected(struct belay__closing *closing)
{
    unsigned lost = bytes_owed(closing, closing->input_ended ? SIOCOUTQNSD : SIOCOUTQ);

    finish(closing, closing->has_failed ? 0 : lost - MIN(lost, closing->end_mark), -ECONNRESET);
}

struct stop {
    int64_t began_ns, limit_ns;
};

static int64_t give_up_time(const struct lingering *socket, struct stop stop)
{
    int64_t ns = MIN(socket->progress_ns + STALL_LIMIT_NS, socket->began_ns + LONGEST_LINGER_NS);

    return MIN(ns,
               belay_time_add(MAX(socket->progress_ns, stop.began_ns), STOPPING_STALL_LIMIT_NS));
}

static bool is_aborted(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    bool aborted = stream->aborted;
    belay__descriptor_unlock(&stream->descriptor);
    return aborted;
}

/* Returns whether it has finished with the socket. */
static bool check(struct lingering *socket, struct stop stop, int64_t now_ns)
{
    struct belay__closing *closing = &socket->closing;
    /* In this order: a connection that ends well is disconnected too, but then owes nothing. */
    bool disconnected = !send_output(closing) || is_disconnected(closing->fd);
    unsigned owed = bytes_owed(closing, SIOCOUTQ);
    bool moving = discard(closing, DISCARDED_BY_THREAD) || owed < socket->owed;

    if (owed < socket->owed)
        socket->progress_ns = now_ns;
    socket->owed = owed;
    socket->pause_ns =
        belay__backoff(moving ? 0 : socket->pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
    socket->check_ns = MIN(now_ns + socket->pause_ns, stop.limit_ns);

    if (!owed || (closing->stream && is_aborted(closing->stream)))
        finish(closing, 0, 0);
    else if (disconnected)
        finish_disconnected(closing);
    else if (now_ns >= give_up_time(socket, stop))
        finish(closing, owed, -ETIMEDOUT);
    else if (now_ns >= stop.limit_ns)
        finish_early(closing, -ESHUTDOWN);
    else
        return false;
    return true;
}

/* Checks the sockets that are due. Returns how many it finished with. */
static size_t check_due(belay_list *sockets, struct stop stop, int64_t *next_ns)
{
    int64_t now_ns = belay__real_now();
    size_t finished = 0;

    *next_ns = BELAY_FOREVER;
    for (belay_link *link = sockets->first; link;) {
        struct lingering *socket = BELAY_CONTAINER_OF(link, struct lingering, link);

        link = link->next;
        if (now_ns >= MIN(socket->check_ns, stop.limit_ns) && check(socket, stop, now_ns)) {
            belay_list_remove(sockets, &socket->link);
            belay__heap_free(socket);
            finished++;
        } else {
            *next_ns = MIN(*next_ns, MAX(socket->check_ns, now_ns + FIRST_PAUSE_NS));
        }
    }
    return finished;
}

/* The lock is held. `stop` is what the last checks knew of it. */
static void sleep_until(struct belay__closer *closer, struct stop stop, int64_t wake_ns)
{
    struct timespec until = belay__timespec(wake_ns);

    if (closer->incoming.first || closer->stop_ns != stop.began_ns ||
        (!closer->count && closer->stop_ns != BELAY_FOREVER))
        return;
    closer->wake_ns = wake_ns;
    pthread_cond_timedwait(&closer->changed, &closer->lock, &until);
    closer->wake_ns = 0;
}

static void *run_closer(void *argument)
{
    struct belay__closer *closer = this_closer = argument;
    belay_list sockets = {0};

    belay__thread_become_helper(closer->runtime, "belay-closer");
    pthread_mutex_lock(&closer->lock);
    while (closer->count || closer->stop_ns == BELAY_FOREVER) {
        struct stop stop = {closer->stop_ns, closer->limit_ns};
        int64_t next_ns;

        for (belay_link *link; (link = closer->incoming.first);) {
            belay_list_remove(&closer->incoming, link);
            belay_list_append(&sockets, link);
        }
        pthread_mutex_unlock(&closer->lock);
        size_t finished = check_due(&sockets, stop, &next_ns);
        pthread_mutex_lock(&closer->lock);
        closer->count -= finished;
        sleep_until(closer, stop, next_ns);
    }
    pthread_mutex_unlock(&closer->lock);
    return NULL;
}

/* The lock is held. Returns 0, or why the socket cannot linger. */
static int admit(struct belay__closer *closer, struct lingering *socket)
{
    /* A simulation's clock would run away from the thread. */
    if (closer->stop_ns != BELAY_FOREVER || closer->runtime->simulation)
        return -ESHUTDOWN;
    if (closer->count == closer->most)
        return -EMFILE;
    int error = closer->has_thread ? 0 : pthread_create(&closer->thread, NULL, run_closer, closer);
    if (error)
        return -error;

    closer->has_thread = true;
    closer->count++;
    belay_list_append(&closer->incoming, &socket->link);
    if (socket->check_ns < closer->wake_ns) {
        closer->wake_ns = 0;
        pthread_cond_signal(&closer->changed);
    }
    return 0;
}

static void linger(struct belay__closing *closing, unsigned owed)
{
    struct belay__closer *closer = closing->runtime->closer;
    struct lingering *socket = belay__heap_alloc(sizeof *socket);
    int64_t now_ns = belay__real_now();
    int error = -ENOMEM;

    if (socket) {
        *socket = (struct lingering){.closing = *closing,
                                     .owed = owed,
                                     .began_ns = now_ns,
                                     .progress_ns = now_ns,
                                     .pause_ns = FIRST_PAUSE_NS,
                                     .check_ns = now_ns + FIRST_PAUSE_NS};
        pthread_mutex_lock(&closer->lock);
        error = admit(closer, socket);
        pthread_mutex_unlock(&closer->lock);
    }
    if (error) {
        belay__heap_free(socket);
        finish_early(closing, error);
    }
}

/* A close must not wait for SO_LINGER's time. With a time of zero, the program wants a reset. */
static void override_linger(struct belay__closing *closing)
{
    struct linger linger = linger_of(closing->fd);

    closing->reset |= linger.l_onoff && !linger.l_linger;
    if (linger.l_onoff && linger.l_linger)
        belay__set_reset_on_close(closing->fd, closing->reset);
}

void belay__close_connection(struct belay__closing closing)
{
    if (closing.acknowledges)
        override_linger(&closing);
    if (!closing.runtime || closing.at_once) {
        finish(&closing, 0, 0);
        return;
    }
    bool refused = !send_output(&closing);
    unsigned owed = bytes_owed(&closing, SIOCOUTQ);

    if (!closing.reset && !closing.input_ended)
        discard(&closing, DISCARDED_BY_WORKER);
    if (!owed) {
        finish(&closing, 0, 0);
    } else if (refused || is_disconnected(closing.fd)) {
        finish_disconnected(&closing);
    } else {
        /* The peer may be reading up to the end, which need not wait for its acknowledgement. */
        if (!closing.reset && !closing.adopted &&
            (belay__chunks_size(&closing.output) || shutdown(closing.fd, SHUT_WR) == 0))
            closing.shut_down = true;
        linger(&closing, owed);
    }
}

struct belay__closer *belay__closer_new(belay_runtime *runtime)
{
    struct belay__closer *closer = malloc(sizeof *closer);
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    pthread_condattr_t attributes;

    if (!closer)
        return NULL;
    getrlimit(RLIMIT_NOFILE, &limit);
    *closer = (struct belay__closer){
        .runtime = runtime,
        .most = MIN(limit.rlim_cur / DESCRIPTORS_PER_LINGERING, (rlim_t)MOST_LINGERING),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stop_ns = BELAY_FOREVER,
        .limit_ns = BELAY_FOREVER,
    };
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&closer->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return closer;
}

bool belay__closer_is_caller(const struct belay__closer *closer)
{
    return closer == this_closer;
}

void belay__closer_stop(struct belay__closer *closer, int64_t deadline_ns)
{
    pthread_mutex_lock(&closer->lock);
    closer->stop_ns = belay__real_now();
    closer->limit_ns = deadline_ns;
    pthread_cond_signal(&closer->changed);
    bool has_thread = closer->has_thread;
    pthread_mutex_unlock(&closer->lock);

    if (has_thread)
        pthread_join(closer->thread, NULL);
    pthread_mutex_lock(&closer->lock);
    closer->stopped = true;
    pthread_mutex_unlock(&closer->lock);
}

void belay__closer_free(struct belay__closer *closer)
{
    if (!closer)
        return;
    pthread_mutex_destroy(&closer->lock);
    pthread_cond_destroy(&closer->changed);
    free(closer);
}
