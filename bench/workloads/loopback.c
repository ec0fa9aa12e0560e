#include "bench/workloads/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

void allow_all_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int opened(int fd)
{
    if (fd < 0)
        die("cannot open a socket: %m%s", errno == EMFILE ? " (see ulimit -n)" : "");
    return fd;
}

/* An accepted socket inherits TCP_NODELAY from its listener. */
static int new_socket(belay_address *address, int port)
{
    int fd = opened(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

    must(belay_address_parse(address, LOOPBACK, port), "make an address");
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0)
        die("cannot set TCP_NODELAY: %m");
    return fd;
}

int loopback_listen(int *port)
{
    belay_address address;
    struct sockaddr *raw = (struct sockaddr *)&address.storage;
    int fd = new_socket(&address, *port);

    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, raw, address.size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, raw, &address.size) != 0)
        die("cannot listen on " LOOPBACK ":%d: %m", *port);
    *port = belay_address_port(&address);
    return fd;
}

int loopback_connect(int port)
{
    belay_address address;
    int fd = new_socket(&address, port);

    if (connect(fd, (struct sockaddr *)&address.storage, address.size) == 0)
        return fd;
    if (errno != ECONNREFUSED)
        die("cannot connect to " LOOPBACK ":%d: %m", port);
    close(fd);
    return -1;
}

struct open_port port_open(void)
{
    struct open_port listener = {0};

    listener.fd = loopback_listen(&listener.port);
    return listener;
}

struct connection connection_open(const struct open_port *listener)
{
    struct connection connection;

    must(belay_stream_adopt(&connection.far, loopback_connect(listener->port)), "adopt a socket");
    must(belay_stream_adopt(&connection.near,
                            opened(accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC))),
         "adopt a socket");
    return connection;
}

void socket_pair_open(belay_stream **one, belay_stream **other)
{
    int status = belay_stream_pair(one, other);

    errno = -status;
    opened(status);
}

struct connection *connections_open(size_t count)
{
    struct connection *connections = allocated(calloc(count + 1, sizeof *connections));
    struct open_port listener = port_open();

    for (size_t i = 0; i < count; i++)
        connections[i] = connection_open(&listener);
    close(listener.fd);
    return connections;
}

void connections_close(struct connection *connections, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        belay_stream_close(connections[i].near);
        belay_stream_close(connections[i].far);
    }
    free(connections);
}

BELAY_TASK(echo_back)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT_INTO(self->length, belay_peek(self->stream, 1, &self->data));
        if (self->length == 0)
            break;
        BELAY_AWAIT(belay_write(self->stream, self->data, (size_t)self->length));
        belay_stream_consume(self->stream, (size_t)self->length);
    }
    BELAY_END;
}
