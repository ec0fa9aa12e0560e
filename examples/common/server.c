#include "server.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define CLEANUP_NS BELAY_SEC(1) /* from cancelling the last requests to dropping them */
#define LINGER_NS BELAY_SEC(1)

static const char *host = "127.0.0.1";
static long long port;
static long long workers;
static long long grace_ms = 5000;

/* One scope for each worker, so that no two workers touch the same one between requests. */
static belay_scope **draining;

static bool take_host(const char *text)
{
    belay_address address;

    host = text;
    return belay_address_parse(&address, host, 0) == 0;
}

void server_configure(int argc, char **argv, const char *about, int default_port,
                      const struct setting *settings)
{
    static const struct setting shared[] = {
        {"host", "IP-ADDRESS", "Listen here (default 127.0.0.1)", .take = take_host},
        {"port", "N", "Listen on this port; 0 picks a free one", &port, .most = 65535},
        {"workers", "N", "Worker threads (default one for each core)", &workers, 1, .most = 1024},
        {"grace-ms", "N", "How long requests may run on after SIGTERM", &grace_ms, .most = MAX_MS},
        {0},
    };

    port = default_port;
    options_parse(argc, argv, about, shared, settings);
}

belay_scope *server_draining(void)
{
    return draining[belay_worker_index()];
}

bool server_is_draining(void)
{
    return belay_scope_is_cancelled(draining[0]); /* the first to be cancelled */
}

static void free_draining(void)
{
    for (unsigned i = 0; draining && i < belay_worker_count(); i++)
        belay_scope_release(draining[i]);
    free(draining);
}

static int make_draining(void)
{
    draining = calloc(belay_worker_count(), sizeof *draining);
    for (unsigned i = 0; i < belay_worker_count(); i++) {
        if (!draining || !(draining[i] = belay_scope_detached()))
            return -ENOMEM;
    }
    return 0;
}

bool socket_has(belay_stream *conn, short events)
{
    struct pollfd question = {.fd = belay_stream_fd(conn), .events = events};

    return question.fd < 0 || poll(&question, 1, 0) > 0;
}

BELAY_TASK(server_flush)
{
    BELAY_BEGIN;
    if (self->output->failed)
        BELAY_RETURN(-ENOMEM);
    if (self->output->size)
        BELAY_AWAIT(belay_write(self->conn, self->output->data, self->output->size));
    self->output->size = 0;
    BELAY_END;
}

struct discard_input {
    belay_stream *conn;
    const char *data;
    int size;
};

BELAY_STATIC_TASK(discard_input)
{
    BELAY_BEGIN;
    do {
        BELAY_AWAIT_INTO(self->size, belay_peek(self->conn, 1, &self->data));
        belay_stream_consume(self->conn, self->size);
    } while (self->size);
    BELAY_END;
}

BELAY_TASK(server_linger)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_stream_shutdown(self->conn));
    BELAY_AWAIT(belay_timeout(LINGER_NS, belay_call(discard_input, .conn = self->conn)));
    BELAY_END;
}

struct client {
    belay_stream *conn;
    const belay_task_type *serve;
};

BELAY_STATIC_TASK(client)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->conn));
    int status;
    BELAY_CATCH(status, belay_call_type(self->serve, &self->conn, sizeof self->conn));
    /* Resets and timeouts are the client's affair. Only our own trouble goes to the error hook. */
    BELAY_RETURN(status == -ENOMEM ? status : 0);
    BELAY_END;
}

struct acceptor {
    belay_listener *listener;
    belay_group *clients;
    const belay_task_type *serve;
    belay_stream *conn;
};

BELAY_STATIC_TASK(acceptor)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(belay_accept(self->listener, &self->conn));
        if (belay_spawn(self->clients, client, .conn = self->conn, .serve = self->serve) < 0)
            belay_stream_close(self->conn);
    }
    BELAY_END;
}

struct await_signal {
    belay_signals *signals;
};

BELAY_STATIC_TASK(await_signal)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_signals_wait(self->signals));
    BELAY_END;
}

/* Listens and accepts until a signal comes. */
struct open_for_clients {
    belay_group *clients;
    const belay_task_type *serve;
    belay_signals *signals;
    belay_listener *listener;
    belay_group race;
};

BELAY_STATIC_TASK(open_for_clients)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, host, (int)port));
    BELAY_DEFER(belay_listener_close(self->listener));

    char address[BELAY_ADDRESS_TEXT_BYTES];
    printf("%s listening on %s\n", program_invocation_short_name,
           belay_address_format(belay_listener_address(self->listener), address));
    fflush(stdout);

    BELAY_CHECK(belay_group_open(&self->race, .policy = BELAY_RACE));
    BELAY_CHECK(belay_spawn(&self->race, await_signal, .signals = self->signals));
    BELAY_CHECK(belay_spawn(&self->race, acceptor, .listener = self->listener,
                            .clients = self->clients, .serve = self->serve));
    BELAY_AWAIT(belay_join(&self->race));
    BELAY_END;
}

struct server {
    const belay_task_type *serve;
    belay_signals *signals;
    belay_group clients;
};

BELAY_STATIC_TASK(server)
{
    BELAY_BEGIN;
    BELAY_DEFER(free_draining());
    BELAY_CHECK(make_draining());
    BELAY_CHECK(belay_signals_open(&self->signals, SIGTERM, SIGINT));
    BELAY_DEFER(belay_signals_close(self->signals));

    BELAY_CHECK(belay_group_open(&self->clients, .policy = BELAY_SUPERVISE));
    BELAY_AWAIT(belay_call(open_for_clients, .clients = &self->clients, .serve = self->serve,
                           .signals = self->signals));

    /* Idle connections close now. The others may finish; then they are cancelled, then dropped. */
    for (unsigned i = 0; i < belay_worker_count(); i++)
        belay_scope_cancel(draining[i]);
    BELAY_CHECK(belay_group_cancel_with(&self->clients, .delay_ns = BELAY_MS(grace_ms),
                                        .grace_ns = CLEANUP_NS));
    BELAY_AWAIT(belay_join(&self->clients));
    BELAY_END;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int server_run(const belay_task_type *serve)
{
    belay_config config = {.workers = (unsigned)workers};

    raise_descriptor_limit();
    int status = belay_run(&config, server, .serve = serve);
    if (status >= 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s: cannot serve on %s port %lld: %s\n", program_invocation_short_name, host,
            port, belay_strerror(status));
    return EXIT_FAILURE;
}
