/* Listening, accepting and connecting. */
#include "tests/support/network.h"
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/resource.h>

static belay_listener *listen_on_loopback(const belay_listen_options *options)
{
    belay_listener *listener;
    belay_address address;

    EXPECT_EQ(belay_address_parse(&address, "127.0.0.1", 0), 0);
    EXPECT_EQ(belay_listen_at(&listener, &address, options), 0);
    return listener;
}

static int option_of(belay_stream *stream, int level, int name)
{
    int value;

    EXPECT_EQ(belay_stream_get_option(stream, level, name, &value), 0);
    return value;
}

static void expect_tcp_defaults(belay_stream *stream)
{
    EXPECT(option_of(stream, IPPROTO_TCP, TCP_NODELAY));
    EXPECT(option_of(stream, SOL_SOCKET, SO_KEEPALIVE));
    EXPECT_EQ(option_of(stream, IPPROTO_TCP, TCP_KEEPIDLE), 15);
    EXPECT_EQ(option_of(stream, IPPROTO_TCP, TCP_KEEPINTVL), 15);
    EXPECT_EQ(option_of(stream, IPPROTO_TCP, TCP_KEEPCNT), 9);
}

struct converse {
    belay_listener *listener;
    const char *host, *path;
    belay_stream *client, *server;
    belay_address near, far;
    char data[8];
};

BELAY_STATIC_TASK(converse)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_listener_close(self->listener));
    if (self->path)
        BELAY_AWAIT(belay_connect_unix(&self->client, self->path));
    else
        BELAY_AWAIT(belay_connect(&self->client, self->host, belay_listener_port(self->listener)));
    BELAY_DEFER(belay_stream_close(self->client));
    BELAY_AWAIT(belay_accept(self->listener, &self->server));
    BELAY_DEFER(belay_stream_close(self->server));

    BELAY_AWAIT(belay_write(self->client, "ping", 4));
    EXPECT_AWAIT(belay_read_exactly(self->server, self->data, 4), 4);
    BELAY_AWAIT(belay_write(self->server, self->data, 4));
    EXPECT_AWAIT(belay_read_exactly(self->client, self->data + 4, 4), 4);
    EXPECT_EQ(memcmp(self->data, "pingping", 8), 0);

    BELAY_CHECK(belay_stream_peer_address(self->client, &self->far));
    expect_same_address(&self->far, belay_listener_address(self->listener));
    BELAY_CHECK(belay_stream_local_address(self->client, &self->near));
    BELAY_CHECK(belay_stream_peer_address(self->server, &self->far));
    expect_same_address(&self->near, &self->far);
    for (int side = 0; side < 2; side++) {
        belay_stream *stream = side ? self->server : self->client;

        EXPECT(fcntl(belay_stream_fd(stream), F_GETFD) & FD_CLOEXEC);
        if (!self->path)
            expect_tcp_defaults(stream);
    }
    BELAY_END;
}

static void converse_over(int workers, const char *host)
{
    belay_config config = {.workers = workers};
    belay_listener *listener;
    int status = belay_listen(&listener, host, 0);

    if (status == -EADDRNOTAVAIL || status == -EAFNOSUPPORT)
        test_skip("this machine has no such loopback address");
    EXPECT_EQ(status, 0);
    EXPECT_EQ(belay_run(&config, converse, .listener = listener, .host = host), 0);
}

TEST_ON_WORKERS(a_connection_works_over_ipv4)
{
    converse_over(workers, "127.0.0.1");
}

TEST_ON_WORKERS(a_connection_works_over_ipv6)
{
    converse_over(workers, "::1");
}

TEST_ON_WORKERS(a_unix_listener_works_and_removes_only_its_own_file)
{
    belay_config config = {.workers = workers};
    char directory[] = "/tmp/belay-XXXXXX", path[64];
    belay_listener *listener, *rival;

    EXPECT(mkdtemp(directory));
    for (int abstract = 0; abstract < 2; abstract++) {
        snprintf(path, sizeof path, "%s%s/socket", abstract ? "@" : "", directory);
        EXPECT_EQ(belay_listen_unix(&listener, path), 0);
        EXPECT_EQ(belay_listen_unix(&rival, path), -EADDRINUSE);
        EXPECT_EQ(belay_run(&config, converse, .listener = listener, .path = path), 0);
    }

    EXPECT_EQ(belay_listen_unix(&listener, path + 1), 0);
    EXPECT_EQ(unlink(path + 1), 0);
    EXPECT_EQ(belay_listen_unix(&rival, path + 1), 0);
    belay_listener_close(listener);
    EXPECT_EQ(access(path + 1, F_OK), 0);
    belay_listener_close(rival);
    EXPECT_EQ(rmdir(directory), 0);
}

TEST(an_adopted_listener_works_and_is_left_listening_for_its_other_owners)
{
    belay_listener *original = listen_on_loopback(NULL), *adopted;
    struct link link = link_over_unix();

    EXPECT_EQ(belay_listener_adopt(&adopted, link.peer), -EINVAL);
    link_close(&link);
    EXPECT_EQ(belay_listener_adopt(&adopted, dup(belay_listener_fd(original))), 0);
    EXPECT_EQ(belay_run(NULL, converse, .listener = adopted, .host = "localhost"), 0);
    EXPECT_EQ(belay_run(NULL, converse, .listener = original, .host = "localhost"), 0);
}

struct adopted_sockets_get_keep_alive_unless_they_have_it {
    belay_listener *listener;
    belay_stream *stream;
    int clients[2], round;
};

TEST_TASK(adopted_sockets_get_keep_alive_unless_they_have_it)
{
    BELAY_BEGIN;
    belay_address address = address_of("127.0.0.1", 0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(bind(fd, (struct sockaddr *)&address.storage, address.size) || listen(fd, 8), 0);
    EXPECT_EQ(getsockname(fd, (struct sockaddr *)&address.storage, &address.size), 0);
    /* As with socket activation, the first client is there before the server. */
    self->clients[0] = connect_blocking(&address);
    EXPECT_EQ(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1), 1);
    BELAY_CHECK(belay_listener_adopt(&self->listener, fd));
    BELAY_DEFER(belay_listener_close(self->listener));
    self->clients[1] = connect_blocking(belay_listener_address(self->listener));
    for (; self->round < 2; self->round++) {
        BELAY_AWAIT(belay_accept(self->listener, &self->stream));
        expect_tcp_defaults(self->stream);
        belay_stream_close(self->stream);
    }

    BELAY_CHECK(belay_stream_adopt(&self->stream, self->clients[0]));
    expect_tcp_defaults(self->stream);
    belay_stream_close(self->stream);
    EXPECT_EQ(setsockopt(self->clients[1], SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)), 0);
    EXPECT_EQ(setsockopt(self->clients[1], IPPROTO_TCP, TCP_KEEPIDLE, &(int){77}, sizeof(int)), 0);
    BELAY_CHECK(belay_stream_adopt(&self->stream, self->clients[1]));
    EXPECT_EQ(option_of(self->stream, IPPROTO_TCP, TCP_KEEPIDLE), 77);
    belay_stream_close(self->stream);
    BELAY_END;
}

struct outlive_peer {
    const char *host;
    bool before_accept;
    belay_listener *listener;
    belay_stream *stream;
    belay_address near, far;
    int client;
    char byte;
};

BELAY_STATIC_TASK(outlive_peer)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, self->host, 0));
    BELAY_DEFER(belay_listener_close(self->listener), belay_stream_close(self->stream));
    self->client = connect_blocking(belay_listener_address(self->listener));
    self->near.size = sizeof self->near.storage;
    EXPECT_EQ(getsockname(self->client, (struct sockaddr *)&self->near.storage, &self->near.size),
              0);
    if (self->before_accept)
        close_with_reset(self->client);
    BELAY_AWAIT(belay_accept(self->listener, &self->stream));
    if (!self->before_accept)
        close_with_reset(self->client);
    EXPECT_AWAIT(belay_read(self->stream, &self->byte, 1), -ECONNRESET);
    BELAY_CHECK(belay_stream_peer_address(self->stream, &self->far));
    expect_same_address(&self->far, &self->near);
    BELAY_END;
}

TEST_ON_WORKERS(a_stream_knows_its_peer_after_a_reset)
{
    TEST_RUN(outlive_peer, .host = "127.0.0.1", .before_accept = false);
    TEST_RUN(outlive_peer, .host = "127.0.0.1", .before_accept = true);
    need_ipv6();
    TEST_RUN(outlive_peer, .host = "::1", .before_accept = false);
    TEST_RUN(outlive_peer, .host = "::ffff:127.0.0.1", .before_accept = true);
}

struct dial_nobody {
    belay_address address;
    belay_stream *stream;
    belay_listener *listener;
};

BELAY_STATIC_TASK(dial_nobody)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_connect_to(&self->stream, &self->address), -ECONNREFUSED);
    BELAY_CHECK(belay_listen_at(&self->listener, &self->address, NULL));
    belay_listener_close(self->listener);
    BELAY_END;
}

TEST_ON_WORKERS(a_connect_never_reaches_itself_nor_keeps_the_port)
{
    need_own_network();
    network_narrow_ports(40000, 40000);
    TEST_RUN(dial_nobody, .address = address_of("127.0.0.1", 40000));
    TEST_RUN(dial_nobody, .address = address_of("0.0.0.0", 40000));
    need_ipv6();
    TEST_RUN(dial_nobody, .address = address_of("::1", 40000));
    TEST_RUN(dial_nobody, .address = address_of("::ffff:127.0.0.1", 40000));
}

enum { BUSY_CLIENTS = 40 };

struct take_both {
    belay_listener *listener;
    belay_stream *stream;
    belay_address v6, peer;
    int accepted, over_v6;
};

BELAY_STATIC_TASK(take_both)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_listener_close(self->listener));
    self->v6 = address_of("::1", belay_listener_port(self->listener));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(2), belay_accept(self->listener, &self->stream)),
                 -ETIMEDOUT);
    close(connect_blocking(&self->v6));
    BELAY_AWAIT(belay_accept(self->listener, &self->stream));
    belay_stream_close(self->stream);

    /* Neither family has to wait until the other has no clients left. */
    for (int i = 0; i < BUSY_CLIENTS; i++) {
        close(connect_blocking(belay_listener_address(self->listener)));
        close(connect_blocking(&self->v6));
    }
    for (; self->accepted < BUSY_CLIENTS; self->accepted++) {
        BELAY_AWAIT(belay_accept(self->listener, &self->stream));
        BELAY_CHECK(belay_stream_peer_address(self->stream, &self->peer));
        self->over_v6 += self->peer.storage.ss_family == AF_INET6;
        belay_stream_close(self->stream);
    }
    EXPECT_GT(self->over_v6, 0);
    EXPECT_LT(self->over_v6, BUSY_CLIENTS);
    BELAY_END;
}

TEST_ON_WORKERS(localhost_takes_both_families_in_turn)
{
    belay_address address = address_of(" LocalHost ", 0);
    belay_listener *listener;

    need_ipv6();
    EXPECT_EQ(belay_listen(&listener, "localhost", 0), 0);
    TEST_RUN(take_both, .listener = listener);
    EXPECT_EQ(belay_listen_at(&listener, &address, &(belay_listen_options){.backlog = 64}), 0);
    TEST_RUN(take_both, .listener = listener);
}

TEST(localhost_needs_its_port_in_both_families)
{
    belay_listener *rival, *listener;

    need_own_network();
    need_ipv6();
    network_narrow_ports(40000, 40007);
    EXPECT_EQ(belay_listen(&rival, "::1", 0), 0);
    int taken = belay_listener_port(rival), descriptors = count_descriptors();

    EXPECT_EQ(belay_listen(&listener, "localhost", taken), -EADDRINUSE);
    for (int round = 0; round < 40; round++) {
        EXPECT_EQ(belay_listen(&listener, "localhost", 0), 0);
        EXPECT_NE(belay_listener_port(listener), taken);
        belay_listener_close(listener);
    }
    EXPECT_EQ(count_descriptors(), descriptors);
    belay_listener_close(rival);
}

static void converse_over_localhost(const char *host)
{
    belay_listener *listener;

    EXPECT_EQ(belay_listen(&listener, "localhost", 0), 0);
    EXPECT_EQ(belay_run(test_config(1), converse, .listener = listener, .host = host), 0);
}

TEST(localhost_does_without_ipv6)
{
    need_own_network();
    network_set("ipv6/conf/lo/disable_ipv6", "1");
    converse_over_localhost("127.0.0.1");
}

TEST(localhost_does_without_ipv4)
{
    need_own_network();
    need_ipv6();
    network_give_address("lo", "10.0.0.1");
    converse_over_localhost("::1");
}

TEST(a_listen_that_fails_names_the_cause_and_leaves_nothing)
{
    belay_listener *first = listen_on_loopback(NULL), *second = NULL;
    int descriptors = count_descriptors();

    EXPECT_EQ(belay_listen(&second, "127.0.0.1", belay_listener_port(first)), -EADDRINUSE);
    EXPECT_EQ(belay_listen(&second, "not an address", 0), -EINVAL);
    EXPECT_EQ(belay_listen_unix(&second, "/nonexistent/directory/socket"), -ENOENT);
    EXPECT_EQ(second, NULL);
    EXPECT_EQ(count_descriptors(), descriptors);
    belay_listener_close(first);
}

TEST(a_listen_that_runs_out_of_descriptors_leaves_no_file)
{
    char directory[] = "/tmp/belay-XXXXXX", path[64];
    struct rlimit limit;
    belay_listener *listener;
    int lowest_free = open("/", O_PATH);

    close(lowest_free);
    EXPECT(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/socket", directory);
    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){lowest_free + 1, limit.rlim_max}), 0);
    int status = belay_listen_unix(&listener, path);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    EXPECT_EQ(status, -EMFILE);
    EXPECT_EQ(rmdir(directory), 0);
}

TEST(listeners_share_a_port_when_both_ask)
{
    belay_listen_options options = {.reuse_port = true};
    belay_listener *first = listen_on_loopback(&options), *second;

    EXPECT_EQ(belay_listen_at(&second, belay_listener_address(first), &options), 0);
    belay_listener_close(first);
    belay_listener_close(second);
}

struct acceptor {
    belay_listener *listener;
    int status;
    belay_stream *stream;
};

BELAY_STATIC_TASK(acceptor)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_listener_release(self->listener));
    EXPECT_AWAIT(belay_accept(self->listener, &self->stream), self->status);
    belay_stream_close(self->stream);
    BELAY_END;
}

struct reopen {
    belay_listener *listener;
    belay_address address;
    belay_group group;
    belay_stream *stream;
};

BELAY_STATIC_TASK(reopen)
{
    BELAY_BEGIN;
    self->address = *belay_listener_address(self->listener);
    BELAY_CHECK(belay_spawn(&self->group, acceptor,
                            .listener = belay_listener_retain(self->listener), .status = -EBADF));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(2), belay_accept(self->listener, &self->stream)),
                 -ETIMEDOUT);
    belay_listener_close(self->listener);
    BELAY_CHECK(belay_listen_at(&self->listener, &self->address, NULL));
    belay_listener_close(self->listener);

    EXPECT_AWAIT(belay_connect_to(&self->stream, &self->address), -ECONNREFUSED);
    EXPECT_AWAIT(belay_connect(&self->stream, "127.0.0.1", 65536), -EINVAL);
    EXPECT_AWAIT(belay_connect_unix(&self->stream, "/nonexistent/socket"), -ENOENT);
    EXPECT_EQ(self->stream, NULL);
    BELAY_END;
}

TEST_ON_WORKERS(closing_a_listener_ends_its_accepts_and_frees_its_port_at_once)
{
    belay_config config = {.workers = workers};
    int descriptors = count_descriptors();

    EXPECT_EQ(belay_run(&config, reopen, .listener = listen_on_loopback(NULL)), 0);
    EXPECT_EQ(count_descriptors(), descriptors);
}

struct connector {
    const belay_address *address;
    belay_stream *stream;
};

BELAY_STATIC_TASK(connector)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_connect_to(&self->stream, self->address));
    belay_stream_close(self->stream);
    BELAY_END;
}

struct crowd {
    belay_listener *listener;
    belay_group group;
    belay_stream *stream;
    int descriptors;
    int status;
};

BELAY_STATIC_TASK(crowd)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_listener_close(self->listener));
    self->descriptors = count_descriptors();
    /* A backlog of one holds two. */
    for (self->status = 0; self->status < 2; self->status++)
        BELAY_AWAIT(belay_call(connector, .address = belay_listener_address(self->listener)));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(5), belay_call(connector, .address = belay_listener_address(
                                                                      self->listener))),
                 -ETIMEDOUT);
    AWAIT_UNTIL(count_descriptors() == self->descriptors);

    /* TCP takes a second to try again, so that is tried only once. */
    if (belay_listener_port(self->listener) && belay_worker_count() != 2)
        BELAY_RETURN(0);
    BELAY_CHECK(
        belay_spawn(&self->group, connector, .address = belay_listener_address(self->listener)));
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_AWAIT(belay_accept(self->listener, &self->stream));
    belay_stream_close(self->stream);
    BELAY_END;
}

TEST_ON_WORKERS(a_connect_waits_on_a_full_backlog_and_a_cancel_closes_its_socket)
{
    belay_config config = {.workers = workers};
    belay_listen_options options = {.backlog = 1};
    belay_listener *listener;
    belay_address address;
    char name[64];

    EXPECT_EQ(belay_run(&config, crowd, .listener = listen_on_loopback(&options)), 0);
    snprintf(name, sizeof name, "@belay-test-%d", getpid());
    EXPECT_EQ(belay_address_unix(&address, name), 0);
    EXPECT_EQ(belay_listen_at(&listener, &address, &options), 0);
    EXPECT_EQ(belay_run(&config, crowd, .listener = listener), 0);
}

enum { CLIENTS = 10000, MOST_AHEAD = 100 };

static atomic_int served;

static void *connect_many(void *address)
{
    for (int number = 0; number < test_count(CLIENTS); number++) {
        /* A full backlog would cost a second. */
        while (number - served > MOST_AHEAD)
            usleep(100);
        int fd = connect_blocking(address);
        send_all(fd, &number, sizeof number);
        close(fd);
    }
    return NULL;
}

struct impatient {
    belay_listener *listener;
    bool *seen;
    belay_stream *stream;
    int number;
    int status;
};

BELAY_STATIC_TASK(impatient)
{
    BELAY_BEGIN;
    while (served < test_count(CLIENTS)) {
        BELAY_CATCH(self->status, belay_timeout(BELAY_US(test_random_below(40)),
                                                belay_accept(self->listener, &self->stream)));
        if (self->status == -ETIMEDOUT)
            continue;
        BELAY_CHECK(self->status);
        EXPECT_AWAIT(belay_read_exactly(self->stream, &self->number, sizeof(int)), sizeof(int));
        /* A reset leaves no port waiting, so the test can run again and again. */
        belay_stream_abort(self->stream);
        belay_stream_close(self->stream);
        EXPECT(!self->seen[self->number]);
        self->seen[self->number] = true;
        served++;
    }
    BELAY_END;
}

struct accept_all {
    belay_listener *listener;
    belay_group group;
    bool seen[CLIENTS];
    int descriptors;
};

BELAY_STATIC_TASK(accept_all)
{
    BELAY_BEGIN;
    for (int i = 0; i < 3; i++)
        BELAY_CHECK(
            belay_spawn(&self->group, impatient, .listener = self->listener, .seen = self->seen));
    BELAY_END;
}

TEST_ON_WORKERS(accepts_that_time_out_lose_no_connection)
{
    belay_config config = {.workers = workers};
    belay_listener *listener = listen_on_loopback(NULL);
    int descriptors = count_descriptors();
    pthread_t client;

    EXPECT_EQ(pthread_create(&client, NULL, connect_many, (void *)belay_listener_address(listener)),
              0);
    EXPECT_EQ(belay_run(&config, accept_all, .listener = listener), 0);
    EXPECT_EQ(pthread_join(client, NULL), 0);
    EXPECT_EQ(count_descriptors(), descriptors);
    belay_listener_close(listener);
}

struct starve {
    belay_listener *listener;
    belay_group group;
    belay_stream *stream, *other;
    struct rlimit limit;
    int client, spare, rounds;
};

static uint64_t turns_so_far(void)
{
    belay_metrics metrics;

    EXPECT_EQ(belay_metrics_read(belay_runtime_current(), BELAY_ALL_WORKERS, &metrics), 0);
    return metrics.turns;
}

BELAY_STATIC_TASK(starve)
{
    BELAY_BEGIN;
    self->client = connect_blocking(belay_listener_address(self->listener));
    self->spare = dup(self->client);
    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &self->limit), 0);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){self->spare + 1, self->limit.rlim_max}), 0);

    EXPECT_EQ(belay_pipe(&self->stream, &self->other), -EMFILE);
    EXPECT_AWAIT(belay_connect_to(&self->stream, belay_listener_address(self->listener)), -EMFILE);
    for (; !test_reports(BELAY_REPORT_NOTICE); self->rounds++)
        EXPECT_AWAIT(belay_timeout(BELAY_MS(100), belay_accept(self->listener, &self->stream)),
                     -ETIMEDOUT);
    EXPECT_LT(turns_so_far(), 30 * self->rounds); /* pauses that double from 1 ms make seven */
    EXPECT_EQ(test_reports(BELAY_REPORT_NOTICE), 1);
    EXPECT_EQ(test_last_report(BELAY_REPORT_NOTICE).status, -EMFILE);
    EXPECT_CONTAINS(test_complaints(), "127.0.0.1:");

    BELAY_CHECK(belay_spawn(&self->group, acceptor, .listener = self->listener, .status = 0));
    BELAY_AWAIT(belay_sleep(BELAY_MS(5)));
    close(self->spare);
    BELAY_AWAIT(belay_join(&self->group));
    close(self->client);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &self->limit), 0);
    BELAY_END;
}

TEST_ON_WORKERS(an_accept_without_descriptors_says_so_rests_and_recovers)
{
    TEST_RUN(starve, .listener = listen_on_loopback(NULL));
}

struct tally {
    belay_listener *listener;
    int *per_worker;
    belay_stream *stream;
    int client, round;
    char byte;
};

BELAY_STATIC_TASK(tally)
{
    BELAY_BEGIN;
    for (self->round = 0; self->round < 4 * (int)belay_worker_count(); self->round++) {
        self->client = connect_blocking(belay_listener_address(self->listener));
        BELAY_AWAIT(belay_accept(self->listener, &self->stream));
        self->per_worker[self->stream->descriptor.home]++;
        send_text(self->client, "x");
        EXPECT_AWAIT(belay_read(self->stream, &self->byte, 1), 1);
        self->per_worker[8 + belay_worker_index()]++;
        belay_stream_close(self->stream);
        close(self->client);
    }
    BELAY_END;
}

TEST_ON_WORKERS(a_listener_deals_its_connections_to_every_worker)
{
    belay_config config = {.workers = workers};
    belay_listener *listener = listen_on_loopback(NULL);
    int per_worker[16] = {0};
    int used = 0;

    /* A thief or a rescuer may take any one of them, so go on until each worker has had some. */
    for (int run = 1; used < workers; run++) {
        EXPECT_LT(run, 20);
        EXPECT_EQ(belay_run(&config, tally, .listener = listener, .per_worker = per_worker), 0);
        used = 0;
        for (int worker = 0; worker < workers; worker++) {
            EXPECT_EQ(per_worker[worker], 4 * run);
            used += per_worker[8 + worker] > 0;
        }
    }
    belay_listener_close(listener);
}
