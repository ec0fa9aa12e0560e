/* TCP on loopback, with both ends in the runtime. Each message starts with its item's number. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/loopback.h"
#include "bench/workloads/share.h"

#include <stdlib.h>

/* A round with a connection for each task. */
struct connected {
    struct trial *trial;
    struct connection *connections;
};

BELAY_STATIC_TASK(connected)
{
    BELAY_BEGIN;
    self->connections = connections_open((size_t)self->trial->parameters.tasks);
    BELAY_DEFER(connections_close(self->connections, (size_t)self->trial->parameters.tasks));
    BELAY_AWAIT(belay_call(share_out, .trial = self->trial, .common = self->connections));
    BELAY_END;
}

static struct connection *connection_of(const struct share *share)
{
    return (struct connection *)share->common + share->index;
}

struct pinger {
    struct share share;
    int64_t *message;
    belay_group server;
};

BELAY_STATIC_TASK(pinger)
{
    BELAY_BEGIN;
    self->message = new_message(&self->share);
    BELAY_DEFER(free(self->message));
    BELAY_CHECK(belay_spawn(&self->server, echo_back, .stream = connection_of(&self->share)->near));
    while (next_item(&self->share)) {
        *self->message = self->share.item;
        BELAY_AWAIT(belay_write(connection_of(&self->share)->far, self->message,
                                message_size(&self->share)));
        *self->message = -1;
        BELAY_AWAIT(belay_read_exactly(connection_of(&self->share)->far, self->message,
                                       message_size(&self->share)));
        self->share.sum += *self->message;
    }
    belay_group_cancel(&self->server);
    BELAY_END;
}

/* It reads only after it has written, so a message must fit in the sockets' buffers. */
static const char *object_to_echo(const struct parameters *parameters)
{
    return parameters->bytes > 65536 ? "--bytes must be 65536 or less" : NULL;
}

struct pourer {
    struct share share;
    int64_t *message;
};

BELAY_STATIC_TASK(pourer)
{
    BELAY_BEGIN;
    self->message = new_message(&self->share);
    BELAY_DEFER(free(self->message));
    while (++self->share.item < self->share.end) {
        *self->message = self->share.item;
        BELAY_AWAIT(belay_write(connection_of(&self->share)->far, self->message,
                                message_size(&self->share)));
    }
    BELAY_END;
}

struct drinker {
    struct share share;
    int64_t *message;
    belay_group sender;
};

BELAY_STATIC_TASK(drinker)
{
    BELAY_BEGIN;
    self->message = new_message(&self->share);
    BELAY_DEFER(free(self->message));
    BELAY_CHECK(belay_spawn(&self->sender, pourer, .share = self->share));
    while (next_item(&self->share)) {
        BELAY_AWAIT(belay_read_exactly(connection_of(&self->share)->near, self->message,
                                       message_size(&self->share)));
        self->share.sum += *self->message;
    }
    BELAY_END;
}

struct greeter {
    belay_stream *stream;
    int64_t number;
};

/* It closes first, so that the sockets in TIME_WAIT are not the ones that use up ports. */
BELAY_STATIC_TASK(greeter)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream));
    BELAY_AWAIT(belay_read_exactly(self->stream, &self->number, sizeof self->number));
    BELAY_AWAIT(belay_write(self->stream, &self->number, sizeof self->number));
    BELAY_END;
}

struct acceptor {
    belay_listener *listener;
    belay_stream *stream;
    belay_group greeters;
};

BELAY_STATIC_TASK(acceptor)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(belay_accept(self->listener, &self->stream));
        must(belay_spawn(&self->greeters, greeter, .stream = self->stream), "spawn");
    }
    BELAY_END;
}

struct listening {
    struct trial *trial;
    belay_listener *listener;
    belay_group server;
};

BELAY_STATIC_TASK(listening)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, LOOPBACK, 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    BELAY_CHECK(belay_spawn(&self->server, acceptor, .listener = self->listener));
    BELAY_AWAIT(belay_call(share_out, .trial = self->trial, .common = self->listener));
    belay_group_cancel(&self->server);
    BELAY_END;
}

struct visitor {
    struct share share;
    belay_stream *stream;
    int64_t number;
};

BELAY_STATIC_TASK(visitor)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream));
    while (next_item(&self->share)) {
        BELAY_AWAIT(
            belay_connect(&self->stream, LOOPBACK, belay_listener_port(self->share.common)));
        BELAY_AWAIT(belay_write(self->stream, &self->share.item, sizeof self->share.item));
        BELAY_AWAIT(belay_read_exactly(self->stream, &self->number, sizeof self->number));
        self->share.sum += self->number;
        BELAY_AWAIT(belay_wait_hangup(self->stream));
        belay_stream_close(self->stream);
        self->stream = NULL;
    }
    BELAY_END;
}

const struct workload stream_workloads[] = {
    {"echo", "A round trip of 64 bytes, on one of 64 connections",
     SHARED(connected, pinger, 10000, 64), .bytes = 64, .objection = object_to_echo},
    {"bulk", "A message of 256 KB, one way on one connection", SHARED(connected, drinker, 500, 1),
     .bytes = 262144},
    {"churn", "Connect, exchange 8 bytes and close, by 16 tasks",
     SHARED(listening, visitor, 2000, 16)},
    {0},
};
