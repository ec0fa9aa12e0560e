/* UDP sockets. */
#include "tests/compose/common.h"

#include <netinet/in.h>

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
    belay_udp *udp;

    if (belay_udp_bind(&udp, "::1", 0) < 0)
        test_skip("it needs IPv6 on the loopback interface");
    belay_udp_close(udp);
    EXPECT_RUNS(listening(2), exchange, .host = "::1");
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
