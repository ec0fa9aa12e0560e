/* Host names. The getaddrinfo() below sees to it that no query reaches a name server. */
#include "tests/sched/compose/common.h"

#include <dlfcn.h>
#include <netdb.h>
#include <sys/resource.h>

static struct gate slow_lookup;
static atomic_int lookups;

static int ask_system(const char *host, const char *port, struct addrinfo hints,
                      struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");

    hints.ai_flags |= AI_NUMERICHOST;
    return real(host, port, &hints, found);
}

/* A name such as `::1+127.0.0.1` has those addresses. */
static int answer(const char *host, const char *port, const struct addrinfo *hints,
                  struct addrinfo **found)
{
    char copy[256], *rest = copy;

    snprintf(copy, sizeof copy, "%s", host);
    for (const char *part; (part = strsep(&rest, "+")); found = &(*found)->ai_next)
        EXPECT_EQ(ask_system(part, port, *hints, found), 0);
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                struct addrinfo **found)
{
    if (hints->ai_flags & AI_NUMERICHOST)
        return ask_system(host, port, *hints, found);
    EXPECT_EQ(belay_worker_index(), -1);
    lookups++;
    if (strcmp(host, "busy.test") == 0)
        return EAI_AGAIN;
    if (strcmp(host, "broken.test") == 0)
        return EAI_FAIL;
    if (strcmp(host, "large.test") == 0)
        return EAI_MEMORY;
    if (strcasestr(host, "slow.test"))
        return pass_gate(&slow_lookup) ?: answer("127.0.0.1", port, hints, found);
    if (strcmp(host, "starved.test") == 0) {
        errno = ENFILE;
        return EAI_NONAME;
    }
    if (strchr(host, '+'))
        return answer(host, port, hints, found);
    return ask_system(host, port, *hints, found);
}

static void expect_address(const belay_address *address, const char *wanted)
{
    char text[BELAY_ADDRESS_TEXT_BYTES];

    EXPECT_STR_EQ(belay_address_format(address, text), wanted);
}

struct look_up {
    belay_address found[8];
    char long_name[256];
};

BELAY_STATIC_TASK(look_up)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_resolve(self->found, 8, " [::1]\r\n", 80), 1);
    expect_address(self->found, "[::1]:80");
    memset(self->long_name, 'a', 255);
    EXPECT_AWAIT(belay_resolve(self->found, 8, self->long_name, 80), -ENAMETOOLONG);
    EXPECT_AWAIT(belay_resolve(self->found, 8, " ", 80), -EINVAL);
    EXPECT_AWAIT(belay_resolve(self->found, 8, NULL, 80), -EINVAL);
    EXPECT_AWAIT(belay_resolve(self->found, 8, "localhost", 65536), -EINVAL);
    EXPECT_AWAIT(belay_resolve(self->found, 0, "localhost", 80), -EINVAL);
    EXPECT_AWAIT(belay_timeout(0, belay_resolve(self->found, 8, "localhost", 80)), -ETIMEDOUT);
    EXPECT_AWAIT(belay_resolve(self->found, 1, "localhost", 443), 1);
    EXPECT_AWAIT(belay_resolve(self->found, 8, " LocalHost\n", 443), 2);
    expect_address(&self->found[0], "127.0.0.1:443");
    expect_address(&self->found[1], "[::1]:443");
    EXPECT_EQ(lookups, 0);

    EXPECT_AWAIT(belay_resolve(self->found, 8, "missing.test", 80), -ENXIO);
    EXPECT_AWAIT(belay_resolve(self->found, 8, "busy.test", 80), -EAGAIN);
    EXPECT_AWAIT(belay_resolve(self->found, 8, "broken.test", 80), -EIO);
    EXPECT_AWAIT(belay_resolve(self->found, 8, "large.test", 80), -ENOMEM);
    EXPECT_AWAIT(belay_resolve(self->found, 8, "starved.test", 80), -ENFILE);

    EXPECT_AWAIT(belay_resolve(self->found, 8, "127.0.0.1+127.0.0.2+127.0.0.3+::1", 1), 4);
    expect_address(&self->found[0], "127.0.0.1:1");
    expect_address(&self->found[1], "[::1]:1");
    expect_address(&self->found[2], "127.0.0.2:1");
    expect_address(&self->found[3], "127.0.0.3:1");
    EXPECT_AWAIT(belay_resolve(self->found, 2, "::1+::1+127.0.0.2", 2), 2);
    expect_address(&self->found[1], "127.0.0.2:2");
    expect_address(&self->found[2], "127.0.0.2:1");
    BELAY_END;
}

TEST_ON_WORKERS(names_give_addresses_of_alternating_families_or_a_clear_error)
{
    EXPECT_RUNS(listening(workers), look_up);
}

struct dial {
    const char *host;
    int port;
    belay_stream *stream;
};

BELAY_STATIC_TASK(dial)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_connect(&self->stream, self->host, self->port));
    BELAY_DEFER(belay_stream_close(self->stream));
    BELAY_AWAIT(belay_write(self->stream, "hi", 2));
    BELAY_END;
}

struct reach {
    belay_listener *listener;
    belay_stream *server;
    int port, index;
    char data[2];
};

BELAY_STATIC_TASK(reach)
{
    BELAY_BEGIN;
    static const char *const hosts[] = {"localhost", "127.0.0.1", "::1+127.0.0.2+127.0.0.1"};

    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    self->port = belay_listener_port(self->listener);
    for (; self->index < 3; self->index++) {
        BELAY_AWAIT(belay_call(dial, .host = hosts[self->index], .port = self->port));
        BELAY_AWAIT(belay_accept(self->listener, &self->server));
        EXPECT_AWAIT(belay_read_exactly(self->server, self->data, 2), 2);
        belay_stream_close(self->server);
    }
    EXPECT_AWAIT(belay_call(dial, .host = "127.0.0.2+127.0.0.3", .port = self->port),
                 -ECONNREFUSED);
    EXPECT_AWAIT(belay_call(dial, .host = "missing.test", .port = self->port), -ENXIO);
    BELAY_END;
}

TEST_ON_WORKERS(a_name_connects_by_whichever_address_accepts)
{
    EXPECT_RUNS(listening(workers), reach);
}

TEST_ON_WORKERS(a_cancel_does_not_wait_for_a_lookup)
{
    belay_runtime *runtime = start(listening(workers));
    belay_task *task;

    EXPECT_EQ(belay_submit(runtime, &task, dial, .host = "slow.test"), 0);
    BLOCK_UNTIL(slow_lookup.arrivals);
    belay_task_cancel(task);
    EXPECT_EQ(finish(task), -ECANCELED);
    slow_lookup.open = true;
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

struct ask {
    const char *host;
    int port;
    belay_address found;
};

BELAY_STATIC_TASK(ask)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_resolve(&self->found, 1, self->host, self->port));
    EXPECT_EQ(belay_address_port(&self->found), self->port);
    BELAY_END;
}

static belay_config four_threads(int workers)
{
    belay_config config = listening(workers);

    config.blocking_threads = 4;
    return config;
}

struct crowd_one_name {
    belay_group askers;
    belay_address found;
    struct stat info;
    int count;
};

BELAY_STATIC_TASK(crowd_one_name)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->askers, 0, ask, .host = "slow.test"));
    AWAIT_UNTIL(slow_lookup.arrivals);
    for (; self->count < 20; self->count++) {
        BELAY_CHECK(
            belay_spawn_on(&self->askers, 0, ask, .host = "Slow.Test", .port = self->count));
        EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_resolve(&self->found, 1, "slow.test", 1)),
                     -ETIMEDOUT);
    }
    EXPECT_AWAIT(belay_file_stat("/", &self->info), 0);
    EXPECT_AWAIT(belay_resolve(&self->found, 1, "missing.test", 1), -ENXIO);
    EXPECT_EQ(slow_lookup.arrivals, 1);

    slow_lookup.open = true;
    BELAY_AWAIT(belay_join(&self->askers));
    self->count = slow_lookup.arrivals;
    EXPECT_AWAIT(belay_resolve(&self->found, 1, "slow.test", 1), 1);
    EXPECT_EQ(slow_lookup.arrivals, self->count + 1); /* no answer is kept */
    BELAY_END;
}

TEST_ON_WORKERS(askers_of_a_dead_name_share_one_lookup_and_keep_their_own_ports)
{
    EXPECT_RUNS(four_threads(workers), crowd_one_name);
}

struct crowd_many_names {
    belay_group askers;
    belay_address found;
    struct stat info;
    char hosts[20][32];
};

BELAY_STATIC_TASK(crowd_many_names)
{
    BELAY_BEGIN;
    for (int i = 0; i < 20; i++) {
        snprintf(self->hosts[i], sizeof *self->hosts, "%d.slow.test", i);
        BELAY_CHECK(belay_spawn(&self->askers, ask, .host = self->hosts[i]));
    }
    AWAIT_UNTIL(slow_lookup.arrivals >= 2);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(5), belay_resolve(&self->found, 1, "withdrawn.test", 1)),
                 -ETIMEDOUT);
    EXPECT_AWAIT(belay_file_stat("/", &self->info), 0);
    EXPECT_EQ(lookups, 2);

    slow_lookup.open = true;
    BELAY_AWAIT(belay_join(&self->askers));
    BELAY_END;
}

TEST_ON_WORKERS(dead_names_get_half_of_the_pool_and_the_others_queue)
{
    EXPECT_RUNS(four_threads(workers), crowd_many_names);
    EXPECT_EQ(lookups, 20);
}

struct starve {
    struct rlimit before;
    belay_address found;
};

BELAY_STATIC_TASK(starve)
{
    BELAY_BEGIN;
    EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &self->before), 0);
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, self->before.rlim_max}), 0);
    BELAY_DEFER(setrlimit(RLIMIT_NOFILE, &self->before));
    EXPECT_AWAIT(belay_resolve(&self->found, 1, "missing.test", 1), -EMFILE);
    BELAY_END;
}

TEST(with_no_descriptors_left_a_name_is_not_called_unknown)
{
    EXPECT_RUNS(listening(1), starve);
}

/* Connecting to a Unix listener whose backlog is full waits for ever. */
static belay_listener *listen_and_fill(belay_address *address, int fillers[static 2])
{
    belay_listener *listener;
    char name[64];

    snprintf(name, sizeof name, "@belay-test-resolve-%d", getpid());
    EXPECT_EQ(belay_address_unix(address, name), 0);
    EXPECT_EQ(belay_listen_at(&listener, address, &(belay_listen_options){.backlog = 1}), 0);
    fillers[0] = connect_blocking(address);
    fillers[1] = connect_blocking(address);
    return listener;
}

struct overtake {
    belay_listener *full, *free;
    int fillers[2];
    belay_address addresses[2], peer;
    belay_stream *stream;
    int64_t start_ns;
};

BELAY_STATIC_TASK(overtake)
{
    BELAY_BEGIN;
    self->full = listen_and_fill(&self->addresses[0], self->fillers);
    BELAY_DEFER(belay_listener_close(self->full); close(self->fillers[0]); close(self->fillers[1]));
    BELAY_CHECK(belay_listen(&self->free, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->free));
    self->addresses[1] = *belay_listener_address(self->free);

    self->start_ns = belay_now();
    BELAY_AWAIT(belay_connect_any(&self->stream, self->addresses, 2));
    BELAY_DEFER(belay_stream_close(self->stream));
    EXPECT_GE(belay_now() - self->start_ns, BELAY_MS(250));
    BELAY_CHECK(belay_stream_peer_address(self->stream, &self->peer));
    EXPECT_EQ(belay_address_port(&self->peer), belay_listener_port(self->free));

    /* A family that the kernel lacks says less than a refusal does. */
    self->addresses[0].storage.ss_family = AF_MAX;
    BELAY_CHECK(
        belay_address_parse(&self->addresses[1], "127.0.0.2", belay_listener_port(self->free)));
    EXPECT_AWAIT(belay_connect_any(&self->stream, self->addresses, 1), -EAFNOSUPPORT);
    EXPECT_AWAIT(belay_connect_any(&self->stream, self->addresses, 2), -ECONNREFUSED);
    EXPECT_AWAIT(belay_connect_any(&self->stream, self->addresses, 0), -EINVAL);
    BELAY_END;
}

TEST_ON_WORKERS(the_next_address_overtakes_one_that_hangs)
{
    EXPECT_RUNS(listening(workers), overtake);
}

struct hurry {
    belay_listener *listener;
    int round, status;
    belay_stream *stream;
    belay_group acceptor;
};

struct drain {
    belay_listener *listener;
    belay_stream *stream;
};

BELAY_STATIC_TASK(drain)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(belay_accept(self->listener, &self->stream));
        belay_stream_close(self->stream);
    }
    BELAY_END;
}

BELAY_STATIC_TASK(hurry)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    BELAY_CHECK(belay_group_open(&self->acceptor, .cancel_on_exit = true));
    BELAY_CHECK(belay_spawn(&self->acceptor, drain, .listener = self->listener));
    for (; self->round < test_rounds(2000); self->round++) {
        self->stream = NULL;
        BELAY_CATCH(
            self->status,
            belay_timeout(5 * a_moment_ns(), belay_connect(&self->stream, "127.0.0.2+127.0.0.1",
                                                           belay_listener_port(self->listener))));
        EXPECT_EQ(self->status, self->stream ? 0 : -ETIMEDOUT);
        belay_stream_close(self->stream);
    }
    BELAY_END;
}

TEST_ON_WORKERS(a_timeout_at_any_moment_leaks_no_descriptor)
{
    EXPECT_RUNS(listening(workers), hurry);
}
