/* Many streams, small queues, and workers that are asleep or stuck. */
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>

static struct link *links_new(int count)
{
    struct link *links = calloc(count, sizeof *links);

    need_descriptors(2 * count + 100);
    for (int i = 0; i < count; i++)
        links[i] = link_over_unix();
    return links;
}

static void links_free(struct link *links, int count)
{
    for (int i = 0; i < count; i++)
        link_close(&links[i]);
    free(links);
}

static bool all_wait(const struct link *links, int count, enum belay__io_queue queue)
{
    for (int i = count; i-- > 0;) {
        if (!count_waiting(links[i].stream, queue))
            return false;
    }
    return true;
}

static bool sees_hangup(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) == 1;
}

/* One read or write of a byte, which must give `status`. */
struct one_byte {
    belay_stream *stream;
    enum belay__io_queue queue;
    int status;
    belay_scope *scope;
    char byte;
};

BELAY_STATIC_TASK(one_byte)
{
    BELAY_BEGIN;
    if (self->queue == BELAY__READERS)
        EXPECT_AWAIT(belay_within(self->scope, belay_read(self->stream, &self->byte, 1)),
                     self->status);
    else
        EXPECT_AWAIT(belay_within(self->scope, belay_write(self->stream, "x", 1)), self->status);
    BELAY_END;
}

enum { MANY = 5000 };

struct expire_all {
    struct link *links;
    enum belay__io_queue queue;
    belay_scope *scope;
    belay_group group;
    int i;
};

BELAY_STATIC_TASK(expire_all)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    for (int i = 0; i < test_count(MANY); i++) {
        if (self->queue == BELAY__WRITERS)
            fill_socket(self->links[i].stream);
        BELAY_CHECK(belay_spawn(&self->group, one_byte, .stream = self->links[i].stream,
                                .queue = self->queue, .status = -ETIMEDOUT, .scope = self->scope));
    }
    AWAIT_UNTIL(all_wait(self->links, test_count(MANY), self->queue));
    belay_scope_set_deadline(self->scope, belay_now() + BELAY_MS(1));
    BELAY_AWAIT(belay_join(&self->group));

    for (int i = 0; i < test_count(MANY); i++) {
        belay_stream_close(self->links[i].stream);
        self->links[i].stream = NULL;
    }
    for (self->i = 0; self->i < test_count(MANY); self->i++)
        AWAIT_UNTIL(sees_hangup(self->links[self->i].peer));
    BELAY_END;
}

TEST_ON_WORKERS(more_cancels_than_the_ring_holds_all_get_through)
{
    belay_config config = {.workers = workers, .ring_entries = 64, .stall_ns = BELAY_OFF};

    for (enum belay__io_queue queue = BELAY__READERS; queue <= BELAY__WRITERS; queue++) {
        struct link *links = links_new(test_count(MANY));

        EXPECT_EQ(belay_run(&config, expire_all, .links = links, .queue = queue), 0);
        links_free(links, test_count(MANY));
    }
}

enum { ECHOES = 600, ROUNDS = 8 };

struct echo {
    belay_stream *stream;
    atomic_int *running;
    char data[256];
    int size;
};

BELAY_STATIC_TASK(echo)
{
    BELAY_BEGIN;
    BELAY_DEFER(--*self->running);
    for (;;) {
        BELAY_CATCH(self->size, belay_timeout(BELAY_SEC(3600), belay_read(self->stream, self->data,
                                                                          sizeof self->data)));
        if (self->size <= 0)
            break;
        BELAY_CATCH(self->size, belay_write(self->stream, self->data, self->size));
    }
    BELAY_END;
}

/* A runtime of its own threads with an echo on each link, so that the test plays the peers. */
struct server {
    belay_runtime *runtime;
    struct link *links;
    int count;
    atomic_int running;
};

static void server_open(struct server *server, const belay_config *config, int count)
{
    *server = (struct server){.links = links_new(count), .count = count};
    EXPECT_EQ(belay_runtime_start(&server->runtime, config), 0);
}

static void server_start(struct server *server)
{
    server->running = server->count;
    for (int i = 0; i < server->count; i++)
        EXPECT_EQ(belay_runtime_spawn(server->runtime, echo, .stream = server->links[i].stream,
                                      .running = &server->running),
                  0);
}

static void server_await_idle(struct server *server)
{
    while (!all_wait(server->links, server->count, BELAY__READERS))
        usleep(200);
}

/* Every peer speaks before any listens, so that all the completions come at once. */
static void server_echo_round(struct server *server, int round)
{
    char text[32];

    for (int listening = 0; listening < 2; listening++) {
        for (int i = 0; i < server->count; i++) {
            snprintf(text, sizeof text, "%d in round %d", i, round);
            (listening ? expect_to_receive : send_text)(server->links[i].peer, text);
        }
    }
}

static void server_stop(struct server *server)
{
    EXPECT_EQ(belay_runtime_stop(server->runtime, BELAY_FOREVER), 0);
    links_free(server->links, server->count);
}

struct hog {
    atomic_int *state;
};

/* Keeps its worker, without an await, from state 1 until state 2. */
BELAY_STATIC_TASK(hog)
{
    BELAY_BEGIN;
    ++*self->state;
    while (*self->state < 2)
        usleep(100);
    ++*self->state;
    BELAY_END;
}

TEST_ON_WORKERS(nothing_is_lost_when_every_queue_and_the_pool_overflow)
{
    belay_config config = cramped_config(workers);
    struct server server;

    config.stall_ns = BELAY_OFF;
    server_open(&server, &config, ECHOES);
    server_start(&server);
    for (int round = 0; round < ROUNDS; round++) {
        atomic_int state = 0;

        /* A worker that is not looking lets its completions pile up. */
        server_await_idle(&server);
        EXPECT_EQ(belay_runtime_spawn(server.runtime, hog, .state = &state), 0);
        while (state < 1)
            usleep(100);
        for (int i = 0; i < ECHOES; i++)
            send_text(server.links[i].peer, "piled");
        state = 2;
        while (state < 3)
            usleep(100);
        for (int i = 0; i < ECHOES; i++)
            expect_to_receive(server.links[i].peer, "piled");
        server_echo_round(&server, round);
    }
    server_stop(&server);
}

TEST_ON_WORKERS(a_plain_thread_can_close_more_streams_than_the_ring_holds)
{
    belay_config config = cramped_config(workers);
    struct server server;

    server_open(&server, &config, ECHOES);
    server_start(&server);
    server_echo_round(&server, 0);
    server_await_idle(&server);
    for (int i = 0; i < ECHOES; i++)
        belay_stream_close(belay_stream_retain(server.links[i].stream));
    for (int i = 0; i < ECHOES; i++)
        EXPECT_EQ(read(server.links[i].peer, &(char){0}, 1), 0);
    while (server.running)
        usleep(200);
    server_stop(&server);
}

struct idler {
    belay_stream *stream;
    const char *data;
    int size;
};

BELAY_STATIC_TASK(idler)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT_INTO(self->size,
                         belay_timeout(BELAY_SEC(3600), belay_peek(self->stream, 1, &self->data)));
        BELAY_AWAIT(belay_write(self->stream, self->data, self->size));
        belay_stream_consume(self->stream, self->size);
    }
    BELAY_END;
}

TEST_ON_WORKERS(an_idle_connection_and_its_task_cost_under_a_kilobyte)
{
    enum { IDLE = 8000 };
    /* A ring and a pool are fixed costs of each worker, which eight would blur the result with. */
    belay_config config =
        workers > 2 ? cramped_config(workers) : (belay_config){.workers = workers};
    struct server server = {.count = IDLE};

    need_exact_memory();
    EXPECT_EQ(belay_runtime_start(&server.runtime, &config), 0);
    size_t before = resident_bytes(getpid());
    server.links = links_new(IDLE);
    for (int i = 0; i < IDLE; i++)
        EXPECT_EQ(belay_runtime_spawn(server.runtime, idler, .stream = server.links[i].stream), 0);
    for (int i = 0; i < IDLE; i++) {
        send_text(server.links[i].peer, "hello");
        expect_to_receive(server.links[i].peer, "hello");
    }
    server_await_idle(&server);
    EXPECT_LT((resident_bytes(getpid()) - before) / IDLE - sizeof(struct link), 1024);
    server_stop(&server);
}

/* Gives whether the socket took anything. */
static bool flood(int fd)
{
    static const char junk[3000];
    bool took = false;

    while (send(fd, junk, sizeof junk, MSG_DONTWAIT) > 0)
        took = true;
    return took;
}

TEST_ON_WORKERS(clients_that_send_and_never_read_hold_up_nobody)
{
    enum { FLOODERS = 300 };
    belay_config config = {.workers = workers, .buffer_count = 16};
    struct server server;

    server_open(&server, &config, FLOODERS + 1);
    server_start(&server);
    /* Small messages first, so that each stream starts a multishot receive. */
    for (int round = 0; round < 4; round++) {
        server_await_idle(&server);
        server_echo_round(&server, round);
    }
    for (int i = 0; i < FLOODERS; i++)
        EXPECT_EQ(belay_stream_set_option(server.links[i].stream, SOL_SOCKET, SO_SNDBUF, 4096), 0);

    /* It ends only if every flooder is held back in the end. */
    for (int quiet = 0; quiet < 3;) {
        bool took = false;

        for (int i = 0; i < FLOODERS; i++)
            took |= flood(server.links[i].peer);
        send_text(server.links[FLOODERS].peer, "still served");
        expect_to_receive(server.links[FLOODERS].peer, "still served");
        quiet = took ? 0 : quiet + 1;
    }
    for (int i = 0; i < FLOODERS; i++)
        EXPECT_LT(belay_stream_buffered(server.links[i].stream), 1 << 20);
    server_stop(&server);
}

struct cancel_elsewhere {
    struct link *link;
    enum belay__io_queue queue;
    belay_scope *scope;
    belay_group group;
};

BELAY_STATIC_TASK(cancel_elsewhere)
{
    BELAY_BEGIN;
    AWAIT_UNTIL(count_waiting(self->link->stream, self->queue));
    BELAY_AWAIT(belay_sleep(BELAY_MS(2))); /* so that the other worker is usually asleep */
    belay_scope_cancel(self->scope);
    BELAY_END;
}

struct across_workers {
    struct link *link;
    enum belay__io_queue queue;
    belay_scope *scope;
    belay_group group;
};

BELAY_STATIC_TASK(across_workers)
{
    BELAY_BEGIN;
    self->scope = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->scope));
    fill_socket(self->link->stream);
    BELAY_CHECK(belay_spawn_on(&self->group, 0, one_byte, .stream = self->link->stream,
                               .queue = self->queue, .status = -ECANCELED, .scope = self->scope));
    BELAY_CHECK(belay_spawn_on(&self->group, belay_worker_count() - 1, cancel_elsewhere,
                               .link = self->link, .queue = self->queue, .scope = self->scope));
    BELAY_END;
}

TEST_ON_WORKERS(a_cancel_from_another_worker_needs_no_other_traffic)
{
    belay_config config = {.workers = workers};

    for (enum belay__io_queue queue = BELAY__READERS; queue <= BELAY__WRITERS; queue++) {
        struct link link = link_over_unix();

        EXPECT_EQ(belay_run(&config, across_workers, .link = &link, .queue = queue), 0);
        link_close(&link);
    }
}

/* Leaves an operation of each stream on its worker's driver, and then spins until released. */
struct spinner {
    struct link *links;
    atomic_int *state;
    char byte;
};

BELAY_STATIC_TASK(spinner)
{
    BELAY_BEGIN;
    for (self->byte = 0; self->byte < 2; self->byte++)
        EXPECT_AWAIT(
            belay_timeout(BELAY_MS(20), belay_wait_hangup(self->links[(int)self->byte].stream)),
            -ETIMEDOUT);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(20), belay_read(self->links[0].stream, &self->byte, 1)),
                 -ETIMEDOUT);
    *self->state = 1;
    while (*self->state == 1)
        continue;
    BELAY_END;
}

struct beside_spinner {
    struct link *links;
    atomic_int state;
    belay_group group;
    char data[4];
    int round;
};

BELAY_STATIC_TASK(beside_spinner)
{
    BELAY_BEGIN;
    BELAY_CHECK(
        belay_spawn_on(&self->group, 0, spinner, .links = self->links, .state = &self->state));
    AWAIT_UNTIL(self->state == 1);
    for (self->round = 0; self->round < 10; self->round++) {
        send_text(self->links[0].peer, "ping");
        EXPECT_AWAIT(belay_read_exactly(self->links[0].stream, self->data, 4), 4);
    }
    /* The cancel that this close needs is queued on the spinner's driver. */
    belay_stream_close(self->links[1].stream);
    self->links[1].stream = NULL;
    AWAIT_UNTIL(sees_hangup(self->links[1].peer));
    self->state = 2;
    BELAY_END;
}

TEST(a_stuck_workers_streams_are_served_by_another)
{
    for (unsigned workers = 2; workers <= 8; workers *= 4) {
        belay_config config = {.workers = workers, .stall_ns = BELAY_OFF};
        struct link *links = links_new(2);

        EXPECT_EQ(belay_run(&config, beside_spinner, .links = links), 0);
        links_free(links, 2);
    }
}

/* Starts a write or a read, which its worker only queues, and then makes that worker stuck. */
struct strand {
    struct link *link;
    belay_scope *scope;
    atomic_int *state;
    belay_group group;
    char byte;
    int status;
};

BELAY_STATIC_TASK(strand)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, belay_worker_index(), hog, .state = self->state));
    if (self->scope) {
        BELAY_CATCH(self->status,
                    belay_within(self->scope, belay_write(self->link->stream, "x", 1)));
        EXPECT_EQ(recv(self->link->peer, &self->byte, 1, MSG_DONTWAIT), self->status == 0 ? 1 : -1);
    } else {
        EXPECT_AWAIT(belay_read(self->link->stream, &self->byte, 1), 1);
    }
    AWAIT_UNTIL(*self->state == 1);
    *self->state = 2;
    BELAY_END;
}

TEST(requests_that_a_stuck_worker_never_submitted_are_seen_through)
{
    belay_config config = {.workers = 2, .stall_ns = BELAY_OFF};
    struct link link = link_over_unix();
    belay_runtime *runtime;

    EXPECT_EQ(belay_runtime_start(&runtime, &config), 0);
    for (int round = 0; round < 12; round++) {
        belay_scope *scope = round % 2 ? belay_scope_detached() : NULL;
        atomic_int state = 0;

        EXPECT_EQ(
            belay_runtime_spawn(runtime, strand, .link = &link, .scope = scope, .state = &state),
            0);
        while (state < 1)
            usleep(50);
        if (scope)
            belay_scope_cancel(scope);
        else
            send_text(link.peer, "y");
        while (state < 3)
            usleep(50);
        belay_scope_release(scope);
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    link_close(&link);
}

static long count_sleeps(void)
{
    struct rusage usage;

    EXPECT_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_nvcsw;
}

struct idle {
    belay_listener *listener;
    belay_stream *stream;
    int64_t cpu_ns;
    long sleeps;
};

BELAY_STATIC_TASK(idle)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(50), belay_accept(self->listener, &self->stream)),
                 -ETIMEDOUT);
    self->cpu_ns = cpu_time_ns();
    self->sleeps = count_sleeps();
    EXPECT_AWAIT(belay_timeout(BELAY_MS(400), belay_accept(self->listener, &self->stream)),
                 -ETIMEDOUT);
    EXPECT_LT(cpu_time_ns() - self->cpu_ns, BELAY_MS(20));
    EXPECT_LT(count_sleeps() - self->sleeps, 40);
    BELAY_END;
}

TEST_ON_WORKERS(an_idle_server_uses_no_cpu_and_does_not_keep_waking)
{
    belay_config config = {.workers = workers};

    EXPECT_EQ(belay_run(&config, idle), 0);
}
