/* Scenes of connections, datagrams, plain descriptors and signals. */
#include "tests/faults/scene.h"

#include <netdb.h>
#include <stdio.h>

enum { CLIENTS = 3, DATAGRAMS = 3, DATAGRAM_BYTES = 100 };

#define HOST "belay.test"

int __real_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);
int __wrap_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);

/* No name server is asked. */
int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    EXPECT_STR_EQ(host, HOST);
    return __real_getaddrinfo("127.0.0.1", service, hints, found);
}

static struct lobby {
    belay_listener *listener;
    belay_stream *clients[CLIENTS];
    belay_stream *accepted[CLIENTS];
} lobby;
static int lobbies;

struct accept_all {
    int status;
    int count;
};

BELAY_STATIC_TASK(accept_all)
{
    BELAY_BEGIN;
    for (; self->count < CLIENTS; self->count++) {
        BELAY_CATCH(self->status, belay_accept(lobby.listener, &lobby.accepted[self->count]));
        /* It waits out every shortage, but for that of the memory to wait with. */
        EXPECT(self->status == 0 || (self->status == -ENOMEM && self->count == 0));
        BELAY_CHECK(self->status);
    }
    BELAY_END;
}

/* A connection that a client has was either accepted or is still in the listener. */
static void audit_lobby(int status)
{
    int unaccepted = 0;

    for (int i = 0; i < CLIENTS; i++) {
        EXPECT(status < 0 || (lobby.clients[i] && lobby.accepted[i]));
        unaccepted += !!lobby.clients[i] - !!lobby.accepted[i];
    }
    for (; unaccepted > 0; unaccepted--) {
        struct pollfd pending = {.fd = belay_listener_fd(lobby.listener), .events = POLLIN};

        BLOCK_UNTIL(poll(&pending, 1, 0) == 1);
        EXPECT_EQ(close(accept(pending.fd, NULL, NULL)), 0);
    }
    for (int i = 0; i < CLIENTS; i++) {
        belay_stream_close(lobby.clients[i]);
        belay_stream_close(lobby.accepted[i]);
    }
    belay_listener_close(lobby.listener);
    lobby = (struct lobby){0};
}

struct dial_unix {
    const char *path;
    belay_address addresses[2];
};

BELAY_STATIC_TASK(dial_unix)
{
    BELAY_BEGIN;
    self->addresses[0] = self->addresses[1] = *belay_listener_address(lobby.listener);
    self->addresses[1].size++; /* another name, at which nobody listens */
    BELAY_AWAIT(belay_connect_unix(&lobby.clients[0], self->path));
    BELAY_AWAIT(belay_connect_to(&lobby.clients[1], &self->addresses[0]));
    BELAY_AWAIT(belay_connect_any(&lobby.clients[2], self->addresses, 2));
    BELAY_END;
}

struct unix_connections {
    belay_group group;
    char path[48];
    int yields;
};

SCENE(unix_connections, audit_lobby)
{
    BELAY_BEGIN;
    snprintf(self->path, sizeof self->path, "@belay-test-%d-%d", getpid(), lobbies++);
    BELAY_CHECK(belay_listen_unix(&lobby.listener, self->path));
    /* With no backlog the second client has to wait. */
    EXPECT_EQ(listen(belay_listener_fd(lobby.listener), 0), 0);
    BELAY_CHECK(belay_spawn(&self->group, dial_unix, .path = self->path));
    for (; self->yields < 8; self->yields++)
        BELAY_AWAIT(belay_yield());
    BELAY_CHECK(belay_spawn(&self->group, accept_all));
    BELAY_END;
}

struct tcp_connections {
    belay_group group;
    belay_address address;
    int port;
};

SCENE(tcp_connections, audit_lobby)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&lobby.listener, "localhost", 0));
    self->port = belay_listener_port(lobby.listener);
    BELAY_CHECK(belay_spawn(&self->group, accept_all));
    BELAY_AWAIT(belay_connect(&lobby.clients[0], "127.0.0.1", self->port));
    BELAY_AWAIT(belay_connect(&lobby.clients[1], HOST, self->port));
    AWAIT_GIVING(belay_resolve(&self->address, 1, HOST, self->port), 1);
    BELAY_AWAIT(belay_connect_to(&lobby.clients[2], &self->address));
    BELAY_END;
}

/* Each count belongs to the task at that end. */
static struct mail {
    belay_udp *from, *to;
    size_t sent, received;
} mail;

static void take_datagram(const char *data, ssize_t size)
{
    EXPECT_EQ(size, DATAGRAM_BYTES);
    pattern_expect(data, DATAGRAM_BYTES, mail.received++);
}

struct receive_datagrams {
    char *loan;
    belay_address sender;
    int size;
};

BELAY_STATIC_TASK(receive_datagrams)
{
    BELAY_BEGIN;
    self->loan = loan_take(DATAGRAM_BYTES);
    BELAY_DEFER(loan_return(self->loan, DATAGRAM_BYTES));
    while (mail.received < DATAGRAMS) {
        BELAY_AWAIT_INTO(self->size,
                         belay_udp_receive(mail.to, self->loan, DATAGRAM_BYTES, &self->sender));
        take_datagram(self->loan, self->size);
    }
    BELAY_END;
}

static void audit_mail(int status)
{
    char data[DATAGRAM_BYTES];

    while (mail.received < mail.sent) {
        ssize_t size = recv(belay_udp_fd(mail.to), data, sizeof data, MSG_DONTWAIT);

        if (size >= 0 || errno != EAGAIN)
            take_datagram(data, size);
    }
    EXPECT(!mail.to || recv(belay_udp_fd(mail.to), data, sizeof data, MSG_DONTWAIT) < 0);
    EXPECT_EQ(mail.received, status < 0 ? mail.sent : DATAGRAMS);
    belay_udp_close(mail.from);
    belay_udp_close(mail.to);
    mail = (struct mail){0};
}

struct datagrams {
    belay_group group;
    char data[DATAGRAM_BYTES];
};

SCENE(datagrams, audit_mail)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_udp_bind(&mail.to, "127.0.0.1", 0));
    BELAY_CHECK(belay_udp_connect(&mail.from, belay_udp_address(mail.to)));
    BELAY_CHECK(belay_spawn(&self->group, receive_datagrams));
    for (; mail.sent < DATAGRAMS; mail.sent++) {
        pattern_fill(self->data, DATAGRAM_BYTES, mail.sent);
        BELAY_AWAIT(belay_sleep(MOMENT_NS));
        BELAY_AWAIT(belay_udp_send(mail.from, self->data, DATAGRAM_BYTES, NULL));
    }
    BELAY_END;
}

struct await_nudges {
    int fd;
    belay_signals *signals;
};

BELAY_STATIC_TASK(await_nudges)
{
    BELAY_BEGIN;
    AWAIT_GIVING(belay_wait_fd(self->fd, POLLIN), POLLIN);
    AWAIT_GIVING(belay_signals_wait(self->signals), SIGUSR2);
    BELAY_END;
}

struct descriptors {
    belay_group group;
    belay_signals *signals;
    belay_stream *near, *far, *again;
    int fd;
    char byte;
};

SCENE(descriptors, NULL)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_signals_open(&self->signals, SIGUSR2));
    BELAY_DEFER(belay_signals_close(self->signals));
    BELAY_CHECK(belay_stream_pair(&self->near, &self->far));
    BELAY_DEFER(belay_stream_close(self->near); belay_stream_close(self->far));

    /* This leaves an operation in flight, which the detach must wait out. */
    AWAIT_GIVING(belay_timeout(MOMENT_NS, belay_read(self->near, &self->byte, 1)), -ETIMEDOUT);
    BELAY_AWAIT_INTO(self->fd, belay_stream_detach(self->near));
    BELAY_DEFER(EXPECT(self->again || close(self->fd) == 0); belay_stream_close(self->again));

    BELAY_CHECK(belay_spawn(&self->group, await_nudges, .fd = self->fd, .signals = self->signals));
    BELAY_AWAIT(belay_sleep(MOMENT_NS));
    BELAY_AWAIT(belay_write(self->far, "!", 1));
    BELAY_AWAIT(belay_sleep(MOMENT_NS));
    raise(SIGUSR2);
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_CHECK(belay_stream_adopt(&self->again, self->fd));
    AWAIT_GIVING(belay_read(self->again, &self->byte, 1), 1);
    BELAY_END;
}
