/*
 * UDP sockets.
 *
 * On both drivers a datagram leaves the kernel only by a direct call, made by the task that is
 * about to receive it. So a cancelled receive has nothing to put back.
 *
 * A socket at a wildcard would reply from whichever address the route prefers, and a connected
 * client or a NAT would drop that. So a sender's address carries the one that it asked, as a hint.
 */
#include "io/fd/address.h"
#include "io/fd/socket.h"
#include "io/net/port.h"
#include "sched/base/heap.h"

#include <belay/udp.h>

#include <string.h>
#include <unistd.h>

struct belay_udp {
    struct belay__port port;
    bool wildcard; /* constant */
};

/* Room for both kinds of packet information, and for what else a program may have turned on. */
union control {
    char bytes[512];
    size_t alignment;
};

static void destroy(struct belay__descriptor *descriptor)
{
    belay__heap_free(BELAY_CONTAINER_OF(descriptor, belay_udp, port.descriptor));
}

static const struct belay__descriptor_type udp_type = {.stop = belay__port_stop,
                                                       .destroy = destroy};

/* Has a socket at a wildcard tell where each datagram was sent. An IPv6 one gets IPv4 too. */
static int ask_for_destinations(int fd, const belay_address *address)
{
    if (!belay__address_is_wildcard(address))
        return 0;

    int error = belay__socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1);
    if (!error && address->storage.ss_family == AF_INET6)
        error = belay__socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    return error;
}

/* Hands over a handle whose port was made with this status, or frees it. */
static int finish(belay_udp **udp, belay_udp *made, int status)
{
    if (status < 0) {
        belay__heap_free(made);
        return status;
    }
    made->wildcard = belay__address_is_wildcard(&made->port.address);
    *udp = made;
    return 0;
}

/* Every call has MSG_DONTWAIT, so the descriptor's own flags do not matter. */
int belay_udp_adopt(belay_udp **udp, int fd)
{
    belay_address address;
    int kind = 0;
    int error = belay__socket_get(fd, SOL_SOCKET, SO_TYPE, &kind)
                    ?: belay__socket_address(fd, false, &address);

    if (error)
        return error;
    if (kind != SOCK_DGRAM || !belay__address_is_internet(&address))
        return -EINVAL;
    belay_udp *made = belay__heap_alloc(sizeof *made);
    error = made ? ask_for_destinations(fd, &address) : -ENOMEM;
    return finish(udp, made, error ?: belay__port_adopt(&made->port, &udp_type, fd));
}

static int open_socket(const belay_address *address, bool of_peer)
{
    int family = address->storage.ss_family;
    int fd = belay__status_of(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (fd < 0)
        return fd;

    int error = family == AF_INET6 ? belay__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) : 0;
    if (!error && of_peer)
        error = belay__socket_connect(fd, address);
    else if (!error)
        error = ask_for_destinations(fd, address) ?: belay__socket_bind(fd, address);
    if (error)
        close(fd);
    return error ?: fd;
}

static int open_bound(const belay_address *address, const void *context)
{
    (void)context;
    return open_socket(address, false);
}

int belay_udp_bind(belay_udp **udp, const char *host, int port)
{
    belay_address address;
    int error = belay_address_parse(&address, host, port);

    if (error)
        return error;
    belay_udp *made = belay__heap_alloc(sizeof *made);
    if (!made)
        return -ENOMEM;
    return finish(udp, made, belay__port_bind(&made->port, &udp_type, &address, open_bound, NULL));
}

static int open_connected(const belay_address *peer)
{
    int fd = open_socket(peer, true);

    if (fd < 0 || !belay__socket_is_own_peer(fd, peer))
        return fd;
    /* While the first has the peer's port, a second cannot be given it. */
    int second = open_socket(peer, true);
    close(fd);
    return second == -EAGAIN ? -EADDRNOTAVAIL : second;
}

int belay_udp_connect(belay_udp **udp, const belay_address *peer)
{
    int fd = belay__address_is_internet(peer) ? open_connected(peer) : -EAFNOSUPPORT;
    int error = fd < 0 ? fd : belay_udp_adopt(udp, fd);

    if (error && fd >= 0)
        close(fd);
    return error;
}

/* Where a reply to this message must leave from. The route still chooses the interface. */
static struct belay__hint source_for_reply(struct msghdr *message)
{
    struct belay__hint hint = {0};

    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level == IPPROTO_IP && part->cmsg_type == IP_PKTINFO &&
            part->cmsg_len == CMSG_LEN(sizeof hint.source.v4)) {
            struct in_pktinfo asked;

            /* For a broadcast it is the interface's own. It is 0 for one queued before adoption. */
            memcpy(&asked, CMSG_DATA(part), sizeof asked);
            hint = (struct belay__hint){.kind = BELAY__HINT_SOURCE_V4};
            hint.source.v4.ipi_spec_dst.s_addr = asked.ipi_spec_dst.s_addr ?: asked.ipi_addr.s_addr;
            break;
        }
        if (part->cmsg_level == IPPROTO_IPV6 && part->cmsg_type == IPV6_PKTINFO &&
            part->cmsg_len == CMSG_LEN(sizeof hint.source.v6)) {
            struct in6_pktinfo *asked = memcpy(&hint.source.v6, CMSG_DATA(part), sizeof *asked);

            if (!IN6_IS_ADDR_LINKLOCAL(&asked->ipi6_addr))
                asked->ipi6_ifindex = 0;
            if (!IN6_IS_ADDR_MULTICAST(&asked->ipi6_addr))
                hint.kind = BELAY__HINT_SOURCE_V6;
        }
    }
    return hint;
}

struct receive {
    void *buffer;
    size_t size;
    belay_address *from;
    bool with_hint;
};

static ssize_t receive_with_hint(int fd, const struct receive *receive, belay_address *from)
{
    union control control;
    struct msghdr message = {
        .msg_name = &from->storage,
        .msg_namelen = from->size,
        .msg_iov = &(struct iovec){receive->buffer, receive->size},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT | MSG_TRUNC);

    if (size >= 0) {
        struct belay__hint hint = source_for_reply(&message);

        from->size = message.msg_namelen;
        belay__address_set_hint(from, &hint);
    }
    return size;
}

static int call_receive(int fd, void *context)
{
    const struct receive *receive = context;
    belay_address from = {.size = sizeof from.storage};
    ssize_t size = receive->with_hint
                       ? receive_with_hint(fd, receive, &from)
                       : recvfrom(fd, receive->buffer, receive->size, MSG_DONTWAIT | MSG_TRUNC,
                                  (struct sockaddr *)&from.storage, &from.size);

    if (size < 0)
        return -errno;
    if (receive->from)
        *receive->from = from;
    return (size_t)size > receive->size ? -EMSGSIZE : (int)size;
}

static int attempt_receive(struct belay__descriptor *descriptor, belay_wait *wait)
{
    return belay__port_try_read(belay__port_of(descriptor), call_receive, wait->data);
}

belay_op belay_udp_receive_op(belay_await *await, belay_udp *udp, void *buffer, size_t size,
                              belay_address *from)
{
    BELAY__DEFINE_IO_WAIT(type, "receive a datagram", BELAY__READERS, attempt_receive, NULL);
    belay_wait *wait;

    belay_await_check_pointer(await, buffer);
    belay_await_check_pointer(await, from);
    int status = belay__io_wait_begin(await, &type, &udp->port.descriptor, &wait);
    if (status < 0)
        return belay_ready(status);
    *BELAY_WAIT_DATA(wait, struct receive) =
        (struct receive){buffer, size, from, from && udp->wildcard};
    return belay__io_wait_enqueue(wait);
}

struct send {
    const void *data;
    size_t size;
    socklen_t to_size;      /* 0 for the socket's peer */
    struct sockaddr_in6 to; /* or the smaller sockaddr_in */
    struct belay__hint hint;
};

static int send_from_source(int fd, struct send *send)
{
    bool v4 = send->hint.kind == BELAY__HINT_SOURCE_V4;
    size_t size = v4 ? sizeof send->hint.source.v4 : sizeof send->hint.source.v6;
    union control control;
    struct msghdr message = {
        .msg_name = &send->to,
        .msg_namelen = send->to_size,
        .msg_iov = &(struct iovec){(void *)send->data, send->size},
        .msg_iovlen = 1,
        .msg_control = memset(&control, 0, CMSG_SPACE(size)),
        .msg_controllen = CMSG_SPACE(size),
    };
    struct cmsghdr *part = CMSG_FIRSTHDR(&message);

    part->cmsg_level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    part->cmsg_type = v4 ? IP_PKTINFO : IPV6_PKTINFO;
    part->cmsg_len = CMSG_LEN(size);
    memcpy(CMSG_DATA(part), &send->hint.source, size);
    return sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static int call_send(int fd, void *context)
{
    struct send *send = context;
    const struct sockaddr *to = send->to_size ? (const struct sockaddr *)&send->to : NULL;

    if (send->hint.kind == BELAY__HINT_SOURCE_V4 || send->hint.kind == BELAY__HINT_SOURCE_V6) {
        int error = send_from_source(fd, send);

        /* These mean that the machine no longer has that address. Another is better than none. */
        if (error != -EINVAL && error != -ENETUNREACH)
            return error;
    }

    ssize_t sent =
        sendto(fd, send->data, send->size, MSG_DONTWAIT | MSG_NOSIGNAL, to, send->to_size);
    return sent < 0 ? -errno : 0;
}

static int attempt_send(struct belay__descriptor *descriptor, belay_wait *wait)
{
    struct send *send = BELAY_WAIT_DATA(wait, struct send);

    return belay__port_try_write(belay__port_of(descriptor), send->to.sin6_family, call_send, send);
}

belay_op belay_udp_send_op(belay_await *await, belay_udp *udp, const void *data, size_t size,
                           const belay_address *to)
{
    BELAY__DEFINE_IO_WAIT(type, "send a datagram", BELAY__WRITERS, attempt_send, NULL);
    belay_wait *wait;

    belay_await_check_pointer(await, data);
    int status = belay__io_wait_begin(await, &type, &udp->port.descriptor, &wait);
    if (status < 0)
        return belay_ready(status);
    if (to && !belay__address_is_internet(to))
        return belay_ready(-EAFNOSUPPORT);

    struct send *send = BELAY_WAIT_DATA(wait, struct send);
    *send = (struct send){.data = data, .size = size, .to_size = to ? to->size : 0};
    if (to)
        memcpy(&send->to, &to->storage, to->size);
    if (to && udp->wildcard)
        send->hint = belay__address_hint(to);
    return belay__io_wait_enqueue(wait);
}

const belay_address *belay_udp_address(const belay_udp *udp)
{
    return &udp->port.address;
}

int belay_udp_fd(belay_udp *udp)
{
    return belay__port_fd(&udp->port);
}

void belay_udp_close(belay_udp *udp)
{
    if (udp)
        belay__descriptor_close(&udp->port.descriptor);
}

belay_udp *belay_udp_retain(belay_udp *udp)
{
    belay__descriptor_retain(&udp->port.descriptor);
    return udp;
}

void belay_udp_release(belay_udp *udp)
{
    if (udp)
        belay__descriptor_release(&udp->port.descriptor);
}
