/*
 * The life of a stream: making, sharing, closing and giving back.
 */
#include "io/stream.h"
#include "io/socket.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void stop(struct belay__descriptor *descriptor)
{
    belay__operation_cancel(&belay__stream_of(descriptor)->receive);
}

static void destroy(struct belay__descriptor *descriptor)
{
    belay_stream *stream = belay__stream_of(descriptor);

    belay__inbox_take(&stream->inbox, NULL, stream->inbox.size);
    free(stream);
}

belay_stream *belay__stream_new(int fd, enum belay__stream_kind kind)
{
    static const struct belay__descriptor_type type = {stop, destroy};
    belay_stream *stream = malloc(sizeof *stream);

    if (!stream)
        return NULL;
    *stream = (belay_stream){
        .receive.complete = belay__stream_received,
        .send.complete = belay__stream_sent,
        .kind = kind,
    };
    belay__descriptor_init(&stream->descriptor, &type, fd);
    return stream;
}

void belay_stream_close(belay_stream *stream)
{
    if (stream)
        belay__descriptor_close(&stream->descriptor);
}

void belay__stream_abort(belay_stream *stream)
{
    stream->descriptor.reset = true;
    belay__descriptor_fail(&stream->descriptor, -ECONNABORTED);
}

void belay_stream_abort(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    belay__stream_abort(stream);
    belay__descriptor_unlock(&stream->descriptor);
}

belay_stream *belay_stream_retain(belay_stream *stream)
{
    belay__descriptor_retain(&stream->descriptor);
    return stream;
}

void belay_stream_release(belay_stream *stream)
{
    if (stream)
        belay__descriptor_release(&stream->descriptor);
}

int belay_stream_fd(belay_stream *stream)
{
    return belay__descriptor_fd(&stream->descriptor);
}

int belay__set_blocking(int fd, bool blocking)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || fcntl(fd, F_SETFL, blocking ? flags & ~O_NONBLOCK : flags | O_NONBLOCK) < 0)
        return -errno;
    return !(flags & O_NONBLOCK);
}

/* Gives an enum belay__stream_kind, or an error. */
static int classify(int fd)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    if (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode))
        return BELAY__STREAM_PIPE;
    if (!S_ISSOCK(status.st_mode))
        return -EINVAL;

    int family = belay__socket_adopt(fd, false);
    return family < 0 ? family : (int)belay__stream_kind_of(family);
}

int belay_stream_adopt(belay_stream **stream, int fd)
{
    int kind = classify(fd);

    if (kind < 0)
        return kind;
    belay_stream *made = belay__stream_new(fd, kind);
    int was_blocking = made ? belay__set_blocking(fd, false) : -ENOMEM;
    if (was_blocking < 0) {
        free(made);
        return was_blocking;
    }
    made->was_blocking = was_blocking;
    *stream = made;
    return 0;
}

static int wrap_pair(const int fds[2], enum belay__stream_kind kind, belay_stream **one,
                     belay_stream **other)
{
    belay_stream *first = belay__stream_new(fds[0], kind);
    belay_stream *second = first ? belay__stream_new(fds[1], kind) : NULL;

    if (!second) {
        free(first);
        close(fds[0]);
        close(fds[1]);
        return -ENOMEM;
    }
    *one = first;
    *other = second;
    return 0;
}

int belay_pipe(belay_stream **reader, belay_stream **writer)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    return wrap_pair(fds, BELAY__STREAM_PIPE, reader, writer);
}

int belay_stream_pair(belay_stream **one, belay_stream **other)
{
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) < 0)
        return -errno;
    return wrap_pair(fds, BELAY__STREAM_SOCKET, one, other);
}

/* The descriptor leaves only once nothing is in flight, since a receive might still take bytes. */
static int attempt_detach(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_stream *stream = belay__stream_of(descriptor);
    const belay_list *lines = descriptor->lines;

    if (stream->inbox.size || lines[BELAY__READERS].first || lines[BELAY__WRITERS].first ||
        descriptor->selects.first || wait->link.previous || wait->link.next)
        return -EBUSY;
    if (descriptor->in_flight) {
        belay__descriptor_cancel(descriptor);
        return BELAY_STILL_WAITING;
    }

    int fd = descriptor->fd;
    int status = stream->was_blocking ? belay__set_blocking(fd, true) : 0;
    if (status < 0)
        return status;
    descriptor->fd = -1;
    belay__descriptor_fail(descriptor, -EBADF);
    return fd;
}

belay_op belay_stream_detach_op(belay_await *await, belay_stream *stream)
{
    static const struct belay__turn_type type =
        BELAY__TURN_TYPE("detach", BELAY__ONLOOKERS, attempt_detach, NULL);

    return belay__turn(await, &type, &stream->descriptor, NULL);
}
