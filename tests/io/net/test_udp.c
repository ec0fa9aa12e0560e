/* UDP sockets. */
#include "tests/sched/compose/common.h"
#include "tests/support/network.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

struct exchange {
    const char *host;
    belay_udp *server, *client;
    belay_address from;
    char data[65536 - 512];
};

BELAY_STATIC_TASK(exchange)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_udp_bind(&self->server, self->host, 0));
    BELAY_DEFER(belay_udp_close(self->server));
    BELAY_CHECK(belay_udp_connect(&self->client, belay_udp_address(self->server)));
    BELAY_DEFER(belay_udp_close(self->client));

    BELAY_AWAIT(belay_udp_send(self->client, "ping", 4, NULL));
    EXPECT_AWAIT(belay_timeout(0, belay_udp_receive(self->server, self->data, 4, NULL)),
                 -ETIMEDOUT);
    EXPECT_AWAIT(belay_udp_receive(self->server, self->data, 4, &self->from), 4);
    EXPECT_STR_EQ(self->data, "ping");
    EXPECT_EQ(belay_address_port(&self->from), belay_address_port(belay_udp_address(self->client)));

    EXPECT_AWAIT(belay_timeout(0, belay_udp_send(self->server, "no", 2, &self->from)), -ETIMEDOUT);
    BELAY_AWAIT(belay_udp_send(self->server, "", 0, &self->from));
    BELAY_AWAIT(belay_udp_send(self->server, "too long", 8, &self->from));
    pattern_fill(self->data, sizeof self->data, 0);
    BELAY_AWAIT(belay_udp_send(self->server, self->data, sizeof self->data, &self->from));
    memset(self->data, 0, sizeof self->data);
    EXPECT_AWAIT(belay_udp_receive(self->client, self->data, 4, NULL), 0);
    EXPECT_AWAIT(belay_udp_receive(self->client, self->data, 4, NULL), -EMSGSIZE);
    EXPECT_AWAIT(belay_udp_receive(self->client, self->data, sizeof self->data, NULL),
                 sizeof self->data);
    pattern_expect(self->data, sizeof self->data, 0);

    EXPECT_AWAIT(belay_udp_send(self->server, "x", 1, NULL), -EDESTADDRREQ);
    BELAY_CHECK(belay_address_unix(&self->from, "@none"));
    EXPECT_AWAIT(belay_udp_send(self->server, "x", 1, &self->from), -EAFNOSUPPORT);
    BELAY_END;
}

TEST_ON_WORKERS(datagrams_keep_their_bounds_and_their_sender)
{
    EXPECT_RUNS(listening(workers), exchange, .host = "127.0.0.1");
}

TEST(ipv6_is_the_same)
{
    need_ipv6();
    EXPECT_RUNS(listening(2), exchange, .host = "::1");
}

static int port_of(const belay_udp *udp)
{
    return belay_address_port(belay_udp_address(udp));
}

static belay_udp *bound_to(const char *host)
{
    belay_udp *udp;

    EXPECT_EQ(belay_udp_bind(&udp, host, 0), 0);
    return udp;
}

static belay_udp *adopted_at(const char *host)
{
    belay_address address = address_of(host, 0);
    int fd = socket(address.storage.ss_family, SOCK_DGRAM, 0);
    belay_udp *udp;

    EXPECT_EQ(bind(fd, (struct sockaddr *)&address.storage, address.size), 0);
    EXPECT_EQ(belay_udp_adopt(&udp, fd), 0);
    return udp;
}

/* One client asks at two addresses, and is answered in the other order. */
struct ask_twice {
    belay_udp *server;
    const char *client_host, *hosts[2];
    const char *answerer; /* if the first host is not one that can answer */
    belay_udp *client;
    belay_address senders[2], from;
    int index;
};

BELAY_STATIC_TASK(ask_twice)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_udp_bind(&self->client, self->client_host, 0));
    BELAY_DEFER(belay_udp_close(self->client), belay_udp_close(self->server));
    EXPECT_EQ(
        setsockopt(belay_udp_fd(self->client), SOL_SOCKET, SO_BROADCAST, &(int){1}, sizeof(int)),
        0);
    for (; self->index < 2; self->index++) {
        self->from = address_of(self->hosts[self->index], port_of(self->server));
        BELAY_AWAIT(belay_udp_send(self->client, "", 0, &self->from));
        EXPECT_AWAIT(belay_udp_receive(self->server, NULL, 0, &self->from), 0);
        self->senders[self->index] = self->from;
    }
    self->hosts[0] = self->answerer ?: self->hosts[0];
    while (self->index-- > 0) {
        BELAY_AWAIT(belay_udp_send(self->server, "", 0, &self->senders[self->index]));
        EXPECT_AWAIT(belay_udp_receive(self->client, NULL, 0, &self->from), 0);
        belay_address asked = address_of(self->hosts[self->index], port_of(self->server));
        expect_same_address(&self->from, &asked);
    }
    BELAY_END;
}

TEST_ON_WORKERS(a_reply_leaves_from_the_address_that_was_asked)
{
    need_own_network();
    TEST_RUN(ask_twice, .server = bound_to("0.0.0.0"), .client_host = "127.0.0.1",
             .hosts = {"127.0.0.2", "127.0.0.3"});
    TEST_RUN(ask_twice, .server = adopted_at("0.0.0.0"), .client_host = "127.0.0.1",
             .hosts = {"127.0.0.2", "127.0.0.3"});
    need_ipv6();
    TEST_RUN(ask_twice, .server = bound_to("::"), .client_host = "127.0.0.1",
             .hosts = {"127.0.0.2", "127.0.0.3"});
    TEST_RUN(ask_twice, .server = bound_to("::ffff:0.0.0.0"), .client_host = "127.0.0.1",
             .hosts = {"127.0.0.2", "127.0.0.3"});
    network_give_address("lo", "fd00::2");
    TEST_RUN(ask_twice, .server = bound_to("::"), .client_host = "::1",
             .hosts = {"fd00::2", "::1"});
    TEST_RUN(ask_twice, .server = adopted_at("::"), .client_host = "::1",
             .hosts = {"::1", "fd00::2"});
}

TEST(a_reply_to_a_broadcast_leaves_from_the_interface)
{
    int workers = 1;

    need_own_network();
    TEST_RUN(ask_twice, .server = bound_to("0.0.0.0"), .client_host = "127.0.0.1",
             .hosts = {"127.255.255.255", "127.0.0.2"}, .answerer = "127.0.0.1");
    need_ipv6();
    TEST_RUN(ask_twice, .server = bound_to("::"), .client_host = "127.0.0.1",
             .hosts = {"127.255.255.255", "127.0.0.2"}, .answerer = "127.0.0.1");
}

TEST_ON_WORKERS(localhost_answers_in_both_families)
{
    need_own_network();
    need_ipv6();
    TEST_RUN(ask_twice, .server = bound_to("localhost"), .client_host = "localhost",
             .hosts = {"::1", "127.0.0.1"});
}

struct reply_otherwise {
    belay_udp *server, *client, *bound, *third;
    belay_address sender, from;
};

/* Awaits a datagram from this host. */
#define EXPECT_SENDER(udp, host)                                                  \
    do {                                                                          \
        EXPECT_AWAIT(belay_udp_receive(udp, NULL, 0, &self->from), 0);            \
        belay_address wanted = address_of(host, belay_address_port(&self->from)); \
        expect_same_address(&self->from, &wanted);                                \
    } while (0)

BELAY_STATIC_TASK(reply_otherwise)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_udp_close(self->server), belay_udp_close(self->client),
                belay_udp_close(self->bound), belay_udp_close(self->third));
    self->from = address_of("10.0.0.1", port_of(self->server));
    BELAY_AWAIT(belay_udp_send(self->client, "", 0, &self->from));
    EXPECT_AWAIT(belay_udp_receive(self->server, NULL, 0, &self->sender), 0);

    BELAY_AWAIT(belay_udp_send(self->bound, "", 0, &self->sender));
    EXPECT_SENDER(self->client, "127.0.0.5");

    self->from = self->sender;
    memcpy(&self->from.storage, &belay_udp_address(self->third)->storage, self->from.size);
    BELAY_AWAIT(belay_udp_send(self->server, "", 0, &self->from));
    EXPECT_SENDER(self->third, "127.0.0.1");

    network_give_address("lo:1", "192.168.0.1");
    BELAY_AWAIT(belay_udp_send(self->server, "", 0, &self->sender));
    EXPECT_SENDER(self->client, "127.0.0.1");
    BELAY_END;
}

TEST(the_asked_address_is_not_forced_on_another_socket_or_peer_nor_once_it_has_gone)
{
    need_own_network();
    network_give_address("lo:1", "10.0.0.1");
    EXPECT_RUNS(listening(1), reply_otherwise, .server = bound_to("0.0.0.0"),
                .client = bound_to("127.0.0.1"), .bound = bound_to("127.0.0.5"),
                .third = bound_to("127.0.0.1"));
}

TEST(a_connected_socket_never_reaches_itself)
{
    belay_address peer = address_of("127.0.0.1", 40000);
    belay_udp *udp;

    need_own_network();
    network_narrow_ports(40000, 40001);
    for (int round = 0; round < 40; round++) {
        EXPECT_EQ(belay_udp_connect(&udp, &peer), 0);
        EXPECT_EQ(port_of(udp), 40001);
        belay_udp_close(udp);
    }
    network_narrow_ports(40000, 40000);
    EXPECT_EQ(belay_udp_connect(&udp, &peer), -EADDRNOTAVAIL);
}

/* Fills the socket with datagrams that wait for a neighbour, until what it gives is closed. */
static int fill_up(belay_udp *udp)
{
    struct ifreq request = {.ifr_name = "tap0", .ifr_flags = IFF_TAP};
    belay_address nobody = address_of("10.0.0.2", 9);
    int tap = open("/dev/net/tun", O_RDWR), fd = belay_udp_fd(udp);

    if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0)
        test_skip("it needs a tap device");
    network_set("ipv4/neigh/tap0/retrans_time_ms", "100000");
    network_bring_up("tap0");
    network_give_address("tap0", "10.0.0.1");
    EXPECT_EQ(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), 0);
    for (int sent = 0; sendto(fd, "", 0, 0, (void *)&nobody.storage, nobody.size) == 0; sent++)
        EXPECT_LT(sent, 100);
    EXPECT_EQ(errno, EAGAIN);
    return tap;
}

struct send_to_self {
    belay_udp *udp;
    belay_address to;
};

BELAY_STATIC_TASK(send_to_self)
{
    BELAY_BEGIN;
    self->to = address_of("127.0.0.1", port_of(self->udp));
    BELAY_AWAIT(belay_udp_send(self->udp, "", 0, &self->to));
    BELAY_END;
}

struct wait_for_room {
    belay_udp *udp;
    int tap;
    belay_group group;
};

BELAY_STATIC_TASK(wait_for_room)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_udp_close(self->udp));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(2), belay_call(send_to_self, .udp = self->udp)),
                 -ETIMEDOUT);
    BELAY_CHECK(belay_spawn(&self->group, send_to_self, .udp = self->udp));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(5), belay_udp_receive(self->udp, NULL, 0, NULL)),
                 -ETIMEDOUT);
    close(self->tap);
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_AWAIT(belay_udp_receive(self->udp, NULL, 0, NULL), 0);
    BELAY_END;
}

TEST_ON_WORKERS(a_send_waits_for_room)
{
    need_own_network();
    belay_udp *udp = bound_to("0.0.0.0");
    TEST_RUN(wait_for_room, .udp = udp, .tap = fill_up(udp));
}

TEST(bad_sockets_are_refused_and_a_good_one_is_adopted)
{
    int descriptors = count_descriptors();
    int stream = socket(AF_INET, SOCK_STREAM, 0), datagram = socket(AF_INET, SOCK_DGRAM, 0);
    belay_udp *udp, *rival;

    EXPECT_EQ(belay_udp_bind(&udp, "nonsense", 0), -EINVAL);
    EXPECT_EQ(belay_udp_bind(&udp, "127.0.0.1", 0), 0);
    EXPECT_EQ(belay_udp_bind(&rival, "127.0.0.1", belay_address_port(belay_udp_address(udp))),
              -EADDRINUSE);
    belay_udp_release(udp);
    EXPECT_EQ(belay_udp_adopt(&udp, stream), -EINVAL);
    EXPECT_EQ(close(stream), 0);
    EXPECT_EQ(belay_udp_adopt(&udp, datagram), 0);
    EXPECT_EQ(belay_udp_fd(udp), datagram);
    belay_udp_close(udp);
    EXPECT_EQ(count_descriptors(), descriptors);
}

struct receive {
    belay_udp *udp;
    char byte;
};

BELAY_STATIC_TASK(receive)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_udp_release(self->udp));
    BELAY_AWAIT(belay_udp_receive(self->udp, &self->byte, 1, NULL));
    BELAY_END;
}

TEST_ON_WORKERS(a_close_ends_the_receive_of_a_sharer)
{
    belay_runtime *runtime = start(listening(workers));
    belay_task *task;
    belay_udp *udp;

    EXPECT_EQ(belay_udp_bind(&udp, "127.0.0.1", 0), 0);
    EXPECT_EQ(belay_submit(runtime, &task, receive, .udp = belay_udp_retain(udp)), 0);
    EXPECT_EQ(belay_task_wait_blocking(task, BELAY_MS(5), NULL), -ETIMEDOUT);
    belay_udp_close(udp);
    EXPECT_EQ(finish(task), -EBADF);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

enum { DATAGRAMS = 10000, WINDOW = 16 }; /* so few in flight that the kernel drops none */

static atomic_char arrivals[DATAGRAMS];
static atomic_int arrived;

struct gather {
    belay_udp *udp;
    int number, status;
};

BELAY_STATIC_TASK(gather)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_CATCH(self->status,
                    belay_timeout(test_random_below(8) ? 4 * a_moment_ns() : BELAY_FOREVER,
                                  belay_udp_receive(self->udp, &self->number, sizeof(int), NULL)));
        if (self->status == -ETIMEDOUT)
            continue;
        EXPECT_EQ(self->status, sizeof(int));
        EXPECT_EQ(arrivals[self->number]++, 0);
        arrived++;
    }
    BELAY_END;
}

TEST_ON_WORKERS(receives_that_time_out_lose_no_datagram)
{
    belay_runtime *runtime = start(listening(workers));
    int sender = socket(AF_INET, SOCK_DGRAM, 0);
    belay_udp *udp;

    EXPECT_EQ(belay_udp_bind(&udp, "127.0.0.1", 0), 0);
    const belay_address *to = belay_udp_address(udp);
    EXPECT_EQ(connect(sender, (const struct sockaddr *)&to->storage, to->size), 0);
    for (int i = 0; i < 3; i++)
        EXPECT_EQ(belay_runtime_spawn(runtime, gather, .udp = udp), 0);
    for (int number = 0; number < test_count(DATAGRAMS); number++) {
        BLOCK_UNTIL(number - arrived < WINDOW);
        send_all(sender, &number, sizeof number);
        test_compute(a_moment_ns() / 2);
    }
    BLOCK_UNTIL(arrived == test_count(DATAGRAMS));
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    belay_udp_close(udp);
    close(sender);
    EXPECT_STR_EQ(test_complaints(), "");
}
