#include "server.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#define CLEANUP_NS BELAY_SEC(1) /* from cancelling the last requests to dropping them */

/* Where the server listens, and how it serves those who come. */
struct endpoint {
    const char *label;
    const char *host;
    int64_t port;
    const belay_task_type *serve; /* NULL if it is not in use */
    belay_listener *listener;
};

static struct endpoint service = {.label = "listening", .host = "127.0.0.1"};
static struct endpoint debugging = {.label = "debug pages", .host = "127.0.0.1"};
static const struct endpoint *at_fault = &service; /* the one that an error message names */

static int64_t workers;
static int64_t grace_ms = 5000;

/* Each worker has its own, so that no two touch the same scope between requests. */
static struct scopes {
    belay_scope *draining;  /* constant */
    belay_scope *idling;    /* only its worker touches these two */
    int64_t idling_full_ns; /* from then on, newcomers need a scope that expires later */
} * scopes;

static bool take_host(const char *text)
{
    belay_address address;

    service.host = text;
    return belay_address_parse(&address, text, 0) == 0;
}

void server_configure(int argc, char **argv, const char *about, int default_port,
                      const struct option_spec *options)
{
    static const struct option_spec shared[] = {
        {"host", "IP-ADDRESS", "Listen here (default 127.0.0.1)", .take = take_host},
        {"port", "N", "Listen on this port; 0 picks a free one", &service.port, .max = 65535},
        {"workers", "N", "Worker threads (default one for each core)", &workers, 1, .max = 1024},
        {"grace-ms", "N", "How long requests may run on after SIGTERM", &grace_ms, .max = MAX_MS},
        {0},
    };

    service.port = default_port;
    options_parse(&(struct usage){"[OPTION]...", about, shared, .more_options = options}, argc,
                  argv);
}

void server_add_debug_port(int port, const belay_task_type *serve)
{
    debugging.port = port;
    debugging.serve = serve;
}

belay_scope *server_draining(void)
{
    return scopes[belay_worker_index()].draining;
}

bool server_is_draining(void)
{
    return belay_scope_is_cancelled(scopes[0].draining); /* the first to be cancelled */
}

struct expire {
    belay_scope *scope;
    int64_t due_ns;
};

/* Cancels a scope when it is due, or sooner if it is cancelled itself. */
BELAY_STATIC_TASK(expire)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_scope_cancel(self->scope), belay_scope_release(self->scope));
    BELAY_AWAIT(belay_sleep_until(self->due_ns));
    BELAY_END;
}

belay_scope *server_idling(int64_t limit_ns)
{
    struct scopes *own = &scopes[belay_worker_index()];
    int64_t now_ns = belay_now();

    if (now_ns < own->idling_full_ns)
        return own->idling;

    int64_t full_ns = now_ns + limit_ns / 8;
    belay_scope *fresh = belay_scope_detached();
    if (!fresh)
        return own->draining; /* with no memory, do without the limit */
    belay_scope_release(own->idling);
    own->idling = belay_scope_retain(fresh);
    if (belay_scope_spawn(own->draining, expire, .scope = fresh, .due_ns = full_ns + limit_ns) <
        0) {
        belay_scope_release(fresh);
        return own->draining;
    }
    own->idling_full_ns = full_ns;
    return fresh;
}

static void free_scopes(void)
{
    for (unsigned i = 0; scopes && i < belay_worker_count(); i++) {
        belay_scope_release(scopes[i].draining);
        belay_scope_release(scopes[i].idling);
    }
    free(scopes);
}

static int make_scopes(void)
{
    scopes = calloc(belay_worker_count(), sizeof *scopes);
    for (unsigned i = 0; i < belay_worker_count(); i++) {
        if (!scopes || !(scopes[i].draining = belay_scope_detached()))
            return -ENOMEM;
    }
    return 0;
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
    const struct endpoint *endpoint;
    belay_group *clients;
    belay_stream *conn;
};

BELAY_STATIC_TASK(acceptor)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(belay_accept(self->endpoint->listener, &self->conn));
        if (belay_spawn(self->clients, client, .conn = self->conn, .serve = self->endpoint->serve) <
            0)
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

static int open_endpoint(struct endpoint *endpoint)
{
    int status = belay_listen(&endpoint->listener, endpoint->host, (int)endpoint->port);

    if (status < 0)
        at_fault = endpoint;
    return status;
}

static int start_accepting(const struct endpoint *endpoint, belay_group *race, belay_group *clients)
{
    char address[BELAY_ADDRESS_TEXT_BYTES];

    printf("%s %s on %s\n", program_invocation_short_name, endpoint->label,
           belay_address_format(belay_listener_address(endpoint->listener), address));
    return belay_spawn(race, acceptor, .endpoint = endpoint, .clients = clients);
}

/* Listens and accepts until a signal comes. */
struct open_for_clients {
    belay_group *clients;
    belay_signals *signals;
    belay_group race;
};

BELAY_STATIC_TASK(open_for_clients)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_listener_close(service.listener), belay_listener_close(debugging.listener));
    BELAY_CHECK(open_endpoint(&service));
    if (debugging.serve)
        BELAY_CHECK(open_endpoint(&debugging));

    BELAY_CHECK(belay_group_open(&self->race, .policy = BELAY_RACE));
    BELAY_CHECK(belay_spawn(&self->race, await_signal, .signals = self->signals));
    BELAY_CHECK(start_accepting(&service, &self->race, self->clients));
    if (debugging.serve)
        BELAY_CHECK(start_accepting(&debugging, &self->race, self->clients));
    fflush(stdout);
    BELAY_AWAIT(belay_join(&self->race));
    BELAY_END;
}

struct server {
    belay_signals *signals;
    belay_group clients;
};

BELAY_STATIC_TASK(server)
{
    BELAY_BEGIN;
    BELAY_DEFER(free_scopes());
    BELAY_CHECK(make_scopes());
    BELAY_CHECK(belay_signals_open(&self->signals, SIGTERM, SIGINT));
    BELAY_DEFER(belay_signals_close(self->signals));

    BELAY_CHECK(belay_group_open(&self->clients, .policy = BELAY_SUPERVISE));
    BELAY_AWAIT(belay_call(open_for_clients, .clients = &self->clients, .signals = self->signals));

    /* Idle connections close now. The others may finish; then they are cancelled, then dropped. */
    for (unsigned i = 0; i < belay_worker_count(); i++)
        belay_scope_cancel(scopes[i].draining);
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
    service.serve = serve;
    int status = belay_run(&config, server);
    if (status >= 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s: cannot serve on %s port %" PRId64 ": %s\n", program_invocation_short_name,
            at_fault->host, at_fault->port, belay_strerror(status));
    return EXIT_FAILURE;
}
