#include "io/fd/socket.h"
#include "io/fd/address.h"
#include "io/fd/descriptor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

/* A peer that has vanished is noticed after 150 s, and no NAT forgets an idle connection. */
enum { KEEP_ALIVE_IDLE_S = 15, KEEP_ALIVE_INTERVAL_S = 15, KEEP_ALIVE_PROBES = 9 };

/* Only another protocol over IP can refuse these, and it is none the worse for that. */
static void set_defaults(int fd, bool and_keep_alive)
{
    belay__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!and_keep_alive)
        return;
    belay__socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEP_ALIVE_IDLE_S);
    belay__socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEP_ALIVE_INTERVAL_S);
    belay__socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEP_ALIVE_PROBES);
    belay__socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void belay__socket_set_defaults(int fd, int family)
{
    int keeps_alive = 0;

    if (!belay__family_is_internet(family))
        return;
    /* Whoever turned it on has chosen the timings too. */
    belay__socket_get(fd, SOL_SOCKET, SO_KEEPALIVE, &keeps_alive);
    set_defaults(fd, !keeps_alive);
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

    if (fd >= 0 && belay__family_is_internet(family))
        set_defaults(fd, true);
    return fd;
}

int belay__socket_adopt(int fd, bool listening)
{
    int type = 0, family = 0, accepts = 0;
    int error = belay__socket_get(fd, SOL_SOCKET, SO_TYPE, &type) ?: belay__socket_get(fd, SOL_SOCKET, SO_DOMAIN, &family) ?: belay__socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN, &accepts);

    if (error)
        return error;
    if (type != SOCK_STREAM || (accepts != 0) != listening)
        return -EINVAL;
    belay__socket_set_defaults(fd, family);
    return family;
}

int belay__socket_bind(int fd, const belay_address *address)
{
    return belay__status_of(bind(fd, (const struct sockaddr *)&address->storage, address->size));
}

int belay__socket_connect(int fd, const belay_address *address)
{
    return belay__status_of(connect(fd, (const struct sockaddr *)&address->storage, address->size));
}

int belay__socket_address(int fd, bool of_peer, belay_address *address)
{
    struct sockaddr *storage = (struct sockaddr *)&address->storage;

    *address = (belay_address){.size = sizeof address->storage};
    int error = belay__status_of(of_peer ? getpeername(fd, storage, &address->size)
                                         : getsockname(fd, storage, &address->size));
    if (error != -ENOTCONN)
        return error;
    /* SO_PEERNAME still answers once a connection is over, but only if given the exact size. */
    if (getsockname(fd, storage, &address->size) < 0)
        return error;
    return belay__status_of(getsockopt(fd, SOL_SOCKET, SO_PEERNAME, storage, &address->size));
}

bool belay__socket_is_own_peer(int fd, const belay_address *peer)
{
    int port = belay_address_port(peer);
    belay_address near, far; /* `peer` may be a wildcard, which stands for loopback */

    return port && belay__socket_address(fd, false, &near) == 0 &&
           belay_address_port(&near) == port && belay__socket_address(fd, true, &far) == 0 &&
           memcmp(&near.storage, &far.storage, near.size) == 0;
}
