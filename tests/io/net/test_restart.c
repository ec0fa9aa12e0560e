/* Giving up an address, handing it over, and binding it again. */
#include "tests/support/network.h"
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

/* Somewhere to serve. It has a port once it has been opened. */
struct place {
    const char *host; /* NULL for a Unix socket */
    bool datagrams;
    bool abstract;
    int port;
};

static struct place places[] = {
    {.host = "127.0.0.1"},
    {.host = "localhost"},
    {.abstract = false},
    {.abstract = true},
    {.host = "127.0.0.1", .datagrams = true},
    {.host = "localhost", .datagrams = true},
};

static const struct place *const places_end = places + sizeof places / sizeof *places;

static char directory[] = "/tmp/belay-XXXXXX";

/* Socket files go in a directory of the test's own. */
static void enter_directory(void)
{
    EXPECT(mkdtemp(directory));
    EXPECT_EQ(chdir(directory), 0);
}

static void expect_no_file_left(void)
{
    EXPECT_EQ(chdir("/"), 0);
    EXPECT_EQ(rmdir(directory), 0);
}

/* It has one of the two. */
struct server {
    belay_listener *listener;
    belay_udp *udp;
};

static const belay_address *address_of_server(struct server server)
{
    return server.udp ? belay_udp_address(server.udp) : belay_listener_address(server.listener);
}

static struct server open_server(struct place *place)
{
    struct server server = {0};
    char name[64];

    snprintf(name, sizeof name, "@%s", directory);
    if (place->datagrams)
        EXPECT_EQ(belay_udp_bind(&server.udp, place->host, place->port), 0);
    else if (place->host)
        EXPECT_EQ(belay_listen(&server.listener, place->host, place->port), 0);
    else
        EXPECT_EQ(belay_listen_unix(&server.listener, place->abstract ? name : "socket"), 0);
    place->port = belay_address_port(address_of_server(server));
    return server;
}

static struct server share_server(struct server server)
{
    return server.udp ? (struct server){.udp = belay_udp_retain(server.udp)}
                      : (struct server){.listener = belay_listener_retain(server.listener)};
}

static struct server adopt_duplicate(struct server server)
{
    struct server copy = {0};

    if (server.udp)
        EXPECT_EQ(belay_udp_adopt(&copy.udp, dup(belay_udp_fd(server.udp))), 0);
    else
        EXPECT_EQ(belay_listener_adopt(&copy.listener, dup(belay_listener_fd(server.listener))), 0);
    return copy;
}

static void close_server(struct server server)
{
    belay_listener_close(server.listener);
    belay_udp_close(server.udp);
}

/* A client that has sent one byte. */
static int knock(struct server server)
{
    const belay_address *to = address_of_server(server);
    int fd = socket(to->storage.ss_family, server.udp ? SOCK_DGRAM : SOCK_STREAM, 0);

    EXPECT_EQ(connect(fd, (const struct sockaddr *)&to->storage, to->size), 0);
    send_text(fd, "x");
    return fd;
}

/* Gives the size of what the next client has sent. */
struct serve_one {
    struct server server;
    belay_stream *stream;
    char byte;
    int size;
};

BELAY_STATIC_TASK(serve_one)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream));
    if (self->server.udp) {
        BELAY_AWAIT_INTO(self->size, belay_udp_receive(self->server.udp, &self->byte, 1, NULL));
    } else {
        BELAY_AWAIT(belay_accept(self->server.listener, &self->stream));
        BELAY_AWAIT_INTO(self->size, belay_read(self->stream, &self->byte, 1));
    }
    BELAY_RETURN(self->size);
    BELAY_END;
}

/* The driver goes on watching after this. */
#define wait_in_vain(at) belay_timeout(BELAY_MS(2), belay_call(serve_one, .server = (at)))

struct hand_over {
    struct server old, successor;
    int early, late;
};

BELAY_STATIC_TASK(hand_over)
{
    BELAY_BEGIN;
    self->successor = adopt_duplicate(self->old);
    EXPECT_AWAIT(wait_in_vain(self->old), -ETIMEDOUT);
    self->early = knock(self->old);
    close_server(self->old);
    EXPECT_AWAIT(belay_call(serve_one, .server = self->successor), 1);

    EXPECT_AWAIT(wait_in_vain(self->successor), -ETIMEDOUT);
    self->late = knock(self->successor);
    EXPECT_AWAIT(belay_call(serve_one, .server = self->successor), 1);
    close(self->early);
    close(self->late);
    close_server(self->successor);
    BELAY_END;
}

TEST_ON_WORKERS(a_successor_keeps_the_address_and_the_clients_that_were_waiting)
{
    enter_directory();
    for (struct place *place = places; place < places_end; place++) {
        TEST_RUN(hand_over, .old = open_server(place));
        close_server(open_server(place));
    }
    expect_no_file_left();
}

struct wait_for_client {
    struct server server;
    int tell;
};

BELAY_STATIC_TASK(wait_for_client)
{
    BELAY_BEGIN;
    BELAY_DEFER(close_server(self->server));
    EXPECT_AWAIT(wait_in_vain(self->server), -ETIMEDOUT);
    EXPECT_EQ(write(self->tell, "", 1), 1);
    EXPECT_AWAIT(belay_call(serve_one, .server = self->server), 1);
    BELAY_END;
}

/* Gives a process that inherited the server, once it is waiting for one client. */
static pid_t fork_server(struct server server)
{
    int ready[2];
    char byte;

    EXPECT_EQ(pipe(ready), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(belay_run(test_config(1), wait_for_client, .server = server, .tell = ready[1]) != 0);
    close(ready[1]);
    EXPECT_EQ(read(ready[0], &byte, 1), 1);
    close(ready[0]);
    return child;
}

TEST(a_forked_server_goes_on_when_its_parent_closes)
{
    enter_directory();
    for (struct place *place = places; place < places_end; place++) {
        struct server server = open_server(place), kept = share_server(server);
        pid_t child = fork_server(server);
        int status;

        close_server(server);
        int client = knock(kept);
        EXPECT_EQ(waitpid(child, &status, 0), child);
        EXPECT_EQ(status, 0);
        close(client);
        close_server(kept);
    }
    expect_no_file_left();
}

TEST(the_address_of_a_killed_process_is_free_once_it_is_reaped)
{
    enter_directory();
    for (struct place *place = places; place < places_end; place++) {
        struct server server = open_server(place);
        pid_t child = fork_server(server);

        close_server(server);
        EXPECT_EQ(kill(child, SIGKILL), 0);
        EXPECT_EQ(waitpid(child, NULL, 0), child);
        close_server(open_server(place));
    }
    expect_no_file_left();
}

struct rebind {
    struct place *place;
    struct server server;
};

BELAY_STATIC_TASK(rebind)
{
    BELAY_BEGIN;
    self->server = open_server(self->place);
    EXPECT_AWAIT(wait_in_vain(self->server), -ETIMEDOUT);
    close_server(self->server);
    close_server(open_server(self->place));
    BELAY_END;
}

TEST_ON_WORKERS(a_task_binds_again_what_it_has_just_closed)
{
    enter_directory();
    for (struct place *place = places; place < places_end; place++)
        TEST_RUN(rebind, .place = place);
    expect_no_file_left();
}

struct serve_until_closed {
    struct server server;
    int status;
};

BELAY_STATIC_TASK(serve_until_closed)
{
    BELAY_BEGIN;
    BELAY_DEFER(close_server(self->server));
    do
        BELAY_CATCH(self->status, belay_call(serve_one, .server = self->server));
    while (self->status == 1);
    EXPECT_EQ(self->status, -EBADF);
    BELAY_END;
}

TEST_ON_WORKERS(a_thread_binds_again_what_it_has_closed_under_a_busy_task)
{
    belay_runtime *runtime;

    /* Elsewhere, another program might pick the port in between. */
    need_own_network();
    enter_directory();
    EXPECT_EQ(belay_runtime_start(&runtime, test_config(workers)), 0);
    for (struct place *place = places; place < places_end; place++) {
        for (int round = test_rounds(50); round > 0; round--) {
            struct server server = open_server(place);

            EXPECT_EQ(
                belay_runtime_spawn(runtime, serve_until_closed, .server = share_server(server)),
                0);
            test_nap(BELAY_US(test_random_below(100)));
            close(knock(server));
            test_compute(BELAY_US(test_random_below(40)));
            close_server(server);
        }
    }
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
    expect_no_file_left();
}

static int bind_plainly(const char *path, int type)
{
    belay_address address;
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK, 0);

    EXPECT_EQ(belay_address_unix(&address, path), 0);
    EXPECT_EQ(bind(fd, (struct sockaddr *)&address.storage, address.size), 0);
    return fd;
}

/* Expects a listen to fail and leave the file alone, and then removes it. */
static void expect_kept(const char *path)
{
    belay_listener *listener;
    int descriptors = count_descriptors();

    EXPECT_EQ(belay_listen_unix(&listener, path), -EADDRINUSE);
    EXPECT_EQ(count_descriptors(), descriptors);
    EXPECT_EQ(remove(path), 0);
}

TEST(a_listen_replaces_no_file_but_a_dead_sockets)
{
    belay_listener *listener;
    belay_address full;

    enter_directory();
    int live = bind_plainly("live", SOCK_STREAM);
    EXPECT_EQ(listen(live, 8), 0);
    expect_kept("live");
    EXPECT_EQ(accept(live, NULL, NULL), -1); /* its owner saw no client */

    EXPECT_EQ(listen(bind_plainly("full", SOCK_STREAM), 0), 0);
    EXPECT_EQ(belay_address_unix(&full, "full"), 0);
    connect_blocking(&full);
    expect_kept("full");
    bind_plainly("starting", SOCK_STREAM);
    expect_kept("starting");
    bind_plainly("datagrams", SOCK_DGRAM);
    expect_kept("datagrams");
    close(creat("regular", 0600));
    expect_kept("regular");
    EXPECT_EQ(mkdir("directory", 0700), 0);
    expect_kept("directory");

    close(bind_plainly("dead", SOCK_STREAM));
    EXPECT_EQ(symlink("dead", "link"), 0);
    expect_kept("link");
    EXPECT_EQ(belay_listen_unix(&listener, "dead"), 0);
    close(knock((struct server){.listener = listener}));
    belay_listener_close(listener);
    expect_no_file_left();
}

enum { RIVALS = 2 };

static atomic_int rivals_ready;

static void *listen_with_rival(void *listener)
{
    for (rivals_ready++; rivals_ready % RIVALS;)
        sched_yield();

    int status = belay_listen_unix(listener, "socket");
    EXPECT(status == 0 || status == -EADDRINUSE);
    return NULL;
}

TEST(one_of_two_servers_that_start_over_a_dead_file_gets_it)
{
    enter_directory();
    for (int round = test_rounds(500); round > 0; round--) {
        belay_listener *mine = NULL, *theirs = NULL;

        close(bind_plainly("socket", SOCK_STREAM));
        pthread_t rival = test_start_thread(listen_with_rival, &theirs);
        listen_with_rival(&mine);
        test_join_thread(rival);
        EXPECT_EQ(!!mine + !!theirs, 1);
        close(knock((struct server){.listener = mine ?: theirs}));
        belay_listener_close(mine ?: theirs);
    }
    expect_no_file_left();
}
