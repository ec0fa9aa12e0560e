#include "io/net/port.h"
#include "io/fd/address.h"
#include "io/fd/socket.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    /* How many free ports of 127.0.0.1 are tried, to find one that ::1 has free too. */
    MOST_PICKS = 100,
    /* A busy socket lets the other go first after this many reads. */
    READS_IN_A_ROW = 16,
};

static int control(int set, int operation, int fd, unsigned events)
{
    return belay__status_of(epoll_ctl(set, operation, fd, &(struct epoll_event){.events = events}));
}

static int open_set(const struct belay__port *port)
{
    int set = belay__status_of(epoll_create1(EPOLL_CLOEXEC));

    for (unsigned i = 0; set >= 0 && i < port->count; i++) {
        int error = control(set, EPOLL_CTL_ADD, port->sockets[i], EPOLLIN);

        if (error) {
            close(set);
            return error;
        }
    }
    return set;
}

/* Does the rest, once the port has its sockets. */
static int set_up(struct belay__port *port, const struct belay__descriptor_type *type)
{
    int set = belay__socket_address(port->sockets[0], false, &port->address) ?: open_set(port);

    if (set < 0)
        return set;
    belay__descriptor_init(&port->descriptor, type, set);
    port->descriptor.is_epoll_set = true;
    port->process = getpid();
    return 0;
}

/* Keeps a new socket, or passes on the error that came in its place. */
static int add_socket(struct belay__port *port, int fd)
{
    if (fd < 0)
        return fd;
    port->sockets[port->count++] = fd;
    return 0;
}

static void close_sockets(struct belay__port *port)
{
    while (port->count > 0)
        close(port->sockets[--port->count]);
}

static bool is_absent_family(int error)
{
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL;
}

/* Binds 127.0.0.1 and then ::1 at the same port, or just the one that the machine has. */
static int bind_loopbacks(struct belay__port *port, belay_address address,
                          belay__port_binder *binder, const void *context)
{
    int error = add_socket(port, binder(&address, context))
                    ?: belay__socket_address(port->sockets[0], false, &address);

    if (error && !is_absent_family(error))
        return error;
    error = belay_address_parse(&address, "::1", belay_address_port(&address))
                ?: add_socket(port, binder(&address, context));
    return port->count > 0 && is_absent_family(error) ? 0 : error;
}

static int bind_localhost(struct belay__port *port, const belay_address *address,
                          belay__port_binder *binder, const void *context)
{
    int error = -EADDRINUSE;

    for (int picks = belay_address_port(address) ? 1 : MOST_PICKS;
         picks > 0 && error == -EADDRINUSE; picks--) {
        close_sockets(port);
        error = bind_loopbacks(port, *address, binder, context);
    }
    return error;
}

int belay__port_bind(struct belay__port *port, const struct belay__descriptor_type *type,
                     const belay_address *address, belay__port_binder *binder, const void *context)
{
    *port = (struct belay__port){0};

    int error = belay__address_hint(address).kind == BELAY__HINT_LOCALHOST
                    ? bind_localhost(port, address, binder, context)
                    : add_socket(port, binder(address, context));
    if (!error)
        error = set_up(port, type);
    if (error)
        close_sockets(port);
    return error;
}

int belay__port_adopt(struct belay__port *port, const struct belay__descriptor_type *type, int fd)
{
    *port = (struct belay__port){.sockets = {fd}, .count = 1};
    return set_up(port, type);
}

int belay__port_fd(struct belay__port *port)
{
    belay__descriptor_lock(&port->descriptor);
    int fd = port->count > 0 ? port->sockets[0] : -EBADF;
    belay__descriptor_unlock(&port->descriptor);
    return fd;
}

void belay__port_stop(struct belay__descriptor *descriptor)
{
    struct belay__port *port = belay__port_of(descriptor);

    /* Whoever polls the set holds each member for a moment. Taking it out waits for that. */
    for (unsigned i = 0; i < port->count && port->process == getpid(); i++)
        control(descriptor->fd, EPOLL_CTL_DEL, port->sockets[i], 0);
    belay__spin_lock(&port->read_lock);
    belay__spin_lock(&port->write_lock);
    close_sockets(port);
    belay__spin_unlock(&port->write_lock);
    belay__spin_unlock(&port->read_lock);
}

/* A set that came through fork() is still the parent's, whose close would empty it. */
static int own_set(struct belay__port *port)
{
    if (port->descriptor.in_flight || port->process == getpid())
        return 0;

    int set = open_set(port);
    if (set < 0)
        return set;
    int status = belay__status_of(dup3(set, port->descriptor.fd, O_CLOEXEC));
    close(set);
    if (status < 0)
        return status;
    port->process = getpid();
    for (unsigned i = 0; i < port->count; i++)
        port->wants_room[i] = false;
    return 0;
}

/* Both queues rely on the readers' poll. */
static int start_poll(struct belay__port *port)
{
    int error = port->descriptor.error ?: own_set(port);

    return error ?: belay__descriptor_poll(&port->descriptor, BELAY__READERS);
}

struct attempt {
    struct belay__port *port;
    belay__port_call *call;
    void *context;
    unsigned socket; /* for a write */
};

static int call_read(int set, void *context)
{
    const struct attempt *attempt = context;
    struct belay__port *port = attempt->port;
    int result = -EAGAIN;

    (void)set;
    belay__spin_lock(&port->read_lock);
    for (unsigned tried = 0; tried < port->count && result == -EAGAIN; tried++) {
        unsigned run = port->reads / READS_IN_A_ROW;

        result = attempt->call(port->sockets[run % port->count], attempt->context);
        port->reads = result == -EAGAIN ? (run + 1) * READS_IN_A_ROW : port->reads + 1;
    }
    belay__spin_unlock(&port->read_lock);
    return result;
}

int belay__port_try_read(struct belay__port *port, belay__port_call *call, void *context)
{
    struct attempt attempt = {.port = port, .call = call, .context = context};
    int result = belay__descriptor_call(&port->descriptor, BELAY__READERS, call_read, &attempt, 0);

    return result == -EAGAIN ? start_poll(port) : result;
}

static int call_write(int set, void *context)
{
    const struct attempt *attempt = context;
    struct belay__port *port = attempt->port;

    (void)set;
    belay__spin_lock(&port->write_lock);
    int result =
        port->count > 0 ? attempt->call(port->sockets[attempt->socket], attempt->context) : -EBADF;
    belay__spin_unlock(&port->write_lock);
    return result;
}

/* EPOLLOUT is on only while a writer waits, or each datagram sent would wake the reader. */
static int want_room(struct belay__port *port, unsigned socket, bool wanted)
{
    int error = port->descriptor.error ?: own_set(port);

    if (!error)
        error = control(port->descriptor.fd, EPOLL_CTL_MOD, port->sockets[socket],
                        wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (!error)
        port->wants_room[socket] = wanted;
    return error;
}

static int write_once(struct attempt *attempt)
{
    struct belay__descriptor *descriptor = &attempt->port->descriptor;

    /* The last write may have been for the other socket, or come before EPOLLOUT was on. */
    belay__descriptor_set_ready(descriptor, BELAY__WRITERS, true);
    return belay__descriptor_call(descriptor, BELAY__WRITERS, call_write, attempt, 0);
}

int belay__port_try_write(struct belay__port *port, int family, belay__port_call *call,
                          void *context)
{
    unsigned socket = port->count > 1 && family == AF_INET6;
    struct attempt attempt = {port, call, context, socket};
    int result = write_once(&attempt);

    if (result == -EAGAIN)
        result = want_room(port, socket, true) ?: write_once(&attempt);
    if (result == -EAGAIN)
        return start_poll(port);
    if (BELAY__UNLIKELY(port->wants_room[socket]))
        want_room(port, socket, false);
    return result;
}
