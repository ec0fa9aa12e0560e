#include "tests/support/sockets.h"

#include <dirent.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>

static struct link link_of(int near, int far)
{
    struct link link = {.peer = far};

    EXPECT_EQ(belay_stream_adopt(&link.stream, near), 0);
    return link;
}

int connect_blocking(const belay_address *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM, 0);

    EXPECT_GE(fd, 0);
    if (address->storage.ss_family != AF_UNIX)
        EXPECT_EQ(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    EXPECT_EQ(connect(fd, (const struct sockaddr *)&address->storage, address->size), 0);
    return fd;
}

struct link link_over_tcp(void)
{
    belay_listener *listener;

    EXPECT_EQ(belay_listen(&listener, "127.0.0.1", 0), 0);
    struct pollfd pending = {.fd = belay_listener_fd(listener), .events = POLLIN};
    int far = connect_blocking(belay_listener_address(listener));
    EXPECT_EQ(poll(&pending, 1, -1), 1);
    int near = accept(pending.fd, NULL, NULL);
    belay_listener_close(listener);
    return link_of(near, far);
}

struct link link_over_unix(void)
{
    int fds[2];

    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    return link_of(fds[0], fds[1]);
}

struct link link_over_pipe(void)
{
    int fds[2];

    EXPECT_EQ(pipe(fds), 0);
    return link_of(fds[0], fds[1]);
}

void link_close_peer(struct link *link)
{
    if (link->peer >= 0)
        close(link->peer);
    link->peer = -1;
}

void link_close(struct link *link)
{
    belay_stream_close(link->stream);
    link->stream = NULL;
    link_close_peer(link);
}

void send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = write(fd, (const char *)data + done, size - done);

        EXPECT_GT(sent, 0);
        done += (size_t)sent;
    }
}

void send_text(int fd, const char *text)
{
    send_all(fd, text, strlen(text));
}

void expect_to_receive(int fd, const char *wanted)
{
    char got[256] = "";

    EXPECT_LT(strlen(wanted), sizeof got);
    EXPECT_EQ(recv(fd, got, strlen(wanted), MSG_WAITALL), strlen(wanted));
    EXPECT_STR_EQ(got, wanted);
}

void close_with_reset(int fd)
{
    struct linger at_once = {.l_onoff = 1};

    EXPECT_EQ(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
    close(fd);
}

/* Bytes in flight would make room again when they are acknowledged. */
static bool is_settled(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;

    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) < 0 || info.tcpi_unacked == 0;
}

size_t fill_socket(belay_stream *stream)
{
    int fd = belay_stream_fd(stream);
    char data[4096];
    size_t size = 0;

    EXPECT_EQ(belay_stream_set_option(stream, SOL_SOCKET, SO_SNDBUF, sizeof data), 0);
    for (;;) {
        bool settled = is_settled(fd);

        pattern_fill(data, sizeof data, size);
        ssize_t sent = send(fd, data, sizeof data, MSG_DONTWAIT);
        if (sent > 0) {
            size += (size_t)sent;
            continue;
        }
        EXPECT_EQ(errno, EAGAIN);
        if (settled)
            return size;
        usleep(200);
    }
}

/* A prime, so that no buffer's size is a multiple of it. The table holds two periods. */
enum { PERIOD = 65521 };
static char pattern[2 * PERIOD];

__attribute__((constructor)) static void make_pattern(void)
{
    for (uint32_t i = 0; i < PERIOD; i++)
        pattern[i] = pattern[i + PERIOD] = (char)(i * i * 2654435761U >> 24);
}

void pattern_fill(char *data, size_t size, size_t position)
{
    for (size_t done = 0; done < size; done += PERIOD)
        memcpy(data + done, pattern + position % PERIOD, MIN(size - done, PERIOD));
}

void pattern_expect(const char *data, size_t size, size_t position)
{
    for (size_t done = 0; done < size; done += PERIOD) {
        if (memcmp(data + done, pattern + position % PERIOD, MIN(size - done, PERIOD)) != 0)
            FAIL("the %zu bytes from %zu of the stream are wrong", size, position);
    }
}

char *pattern_new(size_t size)
{
    char *data = malloc(size);

    EXPECT(data);
    pattern_fill(data, size, 0);
    return data;
}

static void *run_sink(void *argument)
{
    struct sink *sink = argument;
    char data[65536];
    ssize_t size;

    while ((size = read(sink->fd, data, sizeof data)) > 0) {
        pattern_expect(data, (size_t)size, sink->size);
        sink->size += (size_t)size;
    }
    sink->error = size < 0 ? -errno : 0;
    sink->done = true;
    return NULL;
}

void sink_start(struct sink *sink, int fd)
{
    *sink = (struct sink){.fd = fd};
    EXPECT_EQ(pthread_create(&sink->thread, NULL, run_sink, sink), 0);
}

void sink_join(struct sink *sink)
{
    EXPECT_EQ(pthread_join(sink->thread, NULL), 0);
}

int count_waiting(belay_stream *stream, enum belay__io_queue queue)
{
    int count = 0;

    belay__descriptor_lock(&stream->descriptor);
    for (belay_link *link = stream->descriptor.queues[queue].first; link; link = link->next)
        count++;
    belay__descriptor_unlock(&stream->descriptor);
    return count;
}

int count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    EXPECT(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

void need_descriptors(int count)
{
    struct rlimit limit;

    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    if (limit.rlim_max < (rlim_t)count)
        test_skip("the hard limit on descriptors is too low");
    if (limit.rlim_cur < (rlim_t)count)
        limit.rlim_cur = (rlim_t)count;
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int64_t cpu_time_ns(void)
{
    struct timespec time;

    EXPECT_EQ(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time), 0);
    return time.tv_sec * BELAY_SEC(1) + time.tv_nsec;
}

belay_config cramped_config(int workers)
{
    return (belay_config){
        .workers = workers, .ring_entries = 8, .buffer_bytes = 64, .buffer_count = 2};
}
