/*
 * UDP sockets.
 *
 * On both drivers a datagram leaves the kernel only by a direct call, made by the task that is
 * about to receive it. So a cancelled receive has nothing to put back.
 */
#include "io/descriptor.h"
#include "io/socket.h"

#include <belay/udp.h>

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct belay_udp {
    struct belay__descriptor descriptor;
    belay_address address; /* constant */
};

static void destroy(struct belay__descriptor *descriptor)
{
    free(BELAY_CONTAINER_OF(descriptor, belay_udp, descriptor));
}

static bool is_internet(const belay_address *address)
{
    int family = address->storage.ss_family;

    return (family == AF_INET || family == AF_INET6) &&
           address->size <= sizeof(struct sockaddr_in6);
}

/* Every call has MSG_DONTWAIT, so the descriptor's own flags do not matter. */
int belay_udp_adopt(belay_udp **udp, int fd)
{
    static const struct belay__descriptor_type type = {.destroy = destroy};
    belay_address address;
    int kind = 0;
    int error = belay__socket_get(fd, SOL_SOCKET, SO_TYPE, &kind)
                    ?: belay__socket_address(fd, false, &address);

    if (error)
        return error;
    if (kind != SOCK_DGRAM || !is_internet(&address))
        return -EINVAL;
    belay_udp *made = malloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    belay__descriptor_init(&made->descriptor, &type, fd);
    made->address = address;
    *udp = made;
    return 0;
}

static int open_socket(belay_udp **udp, const belay_address *address, bool of_peer)
{
    const struct sockaddr *storage = (const struct sockaddr *)&address->storage;
    int family = address->storage.ss_family;

    if (!is_internet(address))
        return -EAFNOSUPPORT;
    int fd = belay__status_of(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return fd;

    int error = family == AF_INET6 ? belay__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) : 0;
    if (!error)
        error = belay__status_of(of_peer ? connect(fd, storage, address->size)
                                         : bind(fd, storage, address->size));
    if (!error)
        error = belay_udp_adopt(udp, fd);
    if (error)
        close(fd);
    return error;
}

int belay_udp_bind(belay_udp **udp, const char *host, int port)
{
    belay_address address;

    return belay_address_parse(&address, host, port) ?: open_socket(udp, &address, false);
}

int belay_udp_connect(belay_udp **udp, const belay_address *peer)
{
    return open_socket(udp, peer, true);
}

struct receive {
    void *buffer;
    size_t size;
    belay_address *from;
};

static int call_receive(int fd, void *context)
{
    const struct receive *receive = context;
    belay_address from = {.size = sizeof from.storage};
    ssize_t size = recvfrom(fd, receive->buffer, receive->size, MSG_DONTWAIT | MSG_TRUNC,
                            (struct sockaddr *)&from.storage, &from.size);

    if (size < 0)
        return -errno;
    if (receive->from)
        *receive->from = from;
    return (size_t)size > receive->size ? -EMSGSIZE : (int)size;
}

static int attempt_receive(struct belay__descriptor *descriptor, belay_wait *wait)
{
    return belay__descriptor_try(descriptor, BELAY__READERS, call_receive, wait->data, 0);
}

belay_op belay_udp_receive_op(belay_await *await, belay_udp *udp, void *buffer, size_t size,
                              belay_address *from)
{
    static const struct belay__turn_type type =
        BELAY__TURN_TYPE("receive a datagram", BELAY__READERS, attempt_receive, NULL);
    belay_wait *wait;

    belay_await_check_pointer(await, buffer);
    belay_await_check_pointer(await, from);
    int status = belay__turn_begin(await, &type, &udp->descriptor, &wait);
    if (status < 0)
        return belay_ready(status);
    *BELAY_WAIT_DATA(wait, struct receive) = (struct receive){buffer, size, from};
    return belay__turn_take(wait);
}

struct send {
    const void *data;
    size_t size;
    socklen_t to_size;      /* 0 for the socket's peer */
    struct sockaddr_in6 to; /* or the smaller sockaddr_in */
};

static int call_send(int fd, void *context)
{
    const struct send *send = context;
    const struct sockaddr *to = send->to_size ? (const struct sockaddr *)&send->to : NULL;
    ssize_t sent =
        sendto(fd, send->data, send->size, MSG_DONTWAIT | MSG_NOSIGNAL, to, send->to_size);

    return sent < 0 ? -errno : 0;
}

static int attempt_send(struct belay__descriptor *descriptor, belay_wait *wait)
{
    return belay__descriptor_try(descriptor, BELAY__WRITERS, call_send, wait->data, 0);
}

belay_op belay_udp_send_op(belay_await *await, belay_udp *udp, const void *data, size_t size,
                           const belay_address *to)
{
    static const struct belay__turn_type type =
        BELAY__TURN_TYPE("send a datagram", BELAY__WRITERS, attempt_send, NULL);
    belay_wait *wait;

    belay_await_check_pointer(await, data);
    int status = belay__turn_begin(await, &type, &udp->descriptor, &wait);
    if (status < 0)
        return belay_ready(status);
    if (to && !is_internet(to))
        return belay_ready(-EAFNOSUPPORT);

    struct send *send = BELAY_WAIT_DATA(wait, struct send);
    *send = (struct send){.data = data, .size = size, .to_size = to ? to->size : 0};
    if (to)
        memcpy(&send->to, &to->storage, to->size);
    return belay__turn_take(wait);
}

const belay_address *belay_udp_address(const belay_udp *udp)
{
    return &udp->address;
}

int belay_udp_fd(belay_udp *udp)
{
    return belay__descriptor_fd(&udp->descriptor);
}

void belay_udp_close(belay_udp *udp)
{
    if (udp)
        belay__descriptor_close(&udp->descriptor);
}

belay_udp *belay_udp_retain(belay_udp *udp)
{
    belay__descriptor_retain(&udp->descriptor);
    return udp;
}

void belay_udp_release(belay_udp *udp)
{
    if (udp)
        belay__descriptor_release(&udp->descriptor);
}
