/*
 * Making stream sockets, and their options and addresses.
 */
#include "io/socket.h"
#include "io/stream.h"

#include <belay/net.h>

#include <netinet/in.h>
#include <netinet/tcp.h>

/* Only another protocol over IP can refuse, and that has no delay to remove. */
static void send_without_delay(int fd, int family)
{
    if (belay__stream_kind_of(family) == BELAY__STREAM_TCP)
        belay__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

int belay__socket_set(int fd, int level, int name, int value)
{
    return belay__status_of(setsockopt(fd, level, name, &value, sizeof value));
}

int belay__socket_get(int fd, int level, int name, int *value)
{
    socklen_t size = sizeof *value;

    return belay__status_of(getsockopt(fd, level, name, value, &size));
}

int belay__socket_new(int family)
{
    int fd = belay__status_of(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (fd >= 0)
        send_without_delay(fd, family);
    return fd;
}

int belay__socket_adopt(int fd, bool listening)
{
    int type = 0, family = 0, accepts = 0;
    int error = belay__socket_get(fd, SOL_SOCKET, SO_TYPE, &type);

    if (!error)
        error = belay__socket_get(fd, SOL_SOCKET, SO_DOMAIN, &family);
    if (!error)
        error = belay__socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN, &accepts);
    if (error)
        return error;
    if (type != SOCK_STREAM || (accepts != 0) != listening)
        return -EINVAL;
    send_without_delay(fd, family);
    return family;
}

int belay__socket_address(int fd, bool of_peer, belay_address *address)
{
    struct sockaddr *storage = (struct sockaddr *)&address->storage;

    *address = (belay_address){.size = sizeof address->storage};
    return belay__status_of(of_peer ? getpeername(fd, storage, &address->size)
                                    : getsockname(fd, storage, &address->size));
}

/* The lock keeps the descriptor's number from being reused until unlock(). Gives 0 or an error. */
static int lock(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    return stream->descriptor.error;
}

static int unlock(belay_stream *stream, int status)
{
    belay__descriptor_unlock(&stream->descriptor);
    return status;
}

int belay_stream_local_address(belay_stream *stream, belay_address *address)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_address(stream->descriptor.fd, false, address));
}

int belay_stream_peer_address(belay_stream *stream, belay_address *address)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_address(stream->descriptor.fd, true, address));
}

int belay_stream_set_option(belay_stream *stream, int level, int name, int value)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_set(stream->descriptor.fd, level, name, value));
}

int belay_stream_get_option(belay_stream *stream, int level, int name, int *value)
{
    return unlock(stream,
                  lock(stream) ?: belay__socket_get(stream->descriptor.fd, level, name, value));
}
