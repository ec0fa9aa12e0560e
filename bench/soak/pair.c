/* A pair of the soak: connects to itself, runs rounds, and checks how each connection ends. */
#include "bench/common/terminal.h"
#include "bench/soak/soak.h"
#include "bench/workloads/loopback.h"

#define LONGEST_CONNECTION_NS BELAY_MS(400)

struct dial {
    struct soak_pair *pair;
};

BELAY_STATIC_TASK(dial)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(soak_moment_ns(self->pair)));
    BELAY_AWAIT(
        belay_connect_to(&self->pair->flows[0].from, belay_listener_address(self->pair->listener)));
    BELAY_END;
}

/* Times out of the accept until the connection has come. */
struct open_flows {
    struct soak_pair *pair;
    belay_group dialling;
    int status;
};

BELAY_STATIC_TASK(open_flows)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->dialling, dial, .pair = self->pair));
    do {
        BELAY_CATCH(self->status,
                    belay_timeout(soak_moment_ns(self->pair),
                                  belay_accept(self->pair->listener, &self->pair->flows[0].to)));
        self->pair->counts[SOAK_CANCELS] += self->status == -ETIMEDOUT;
    } while (self->status == -ETIMEDOUT);
    BELAY_CHECK(self->status);
    BELAY_AWAIT(belay_join(&self->dialling));

    self->pair->flows[1].from = self->pair->flows[0].to;
    self->pair->flows[1].to = self->pair->flows[0].from;
    self->pair->counts[SOAK_CONNECTIONS]++;
    /* A small buffer makes writes wait, and so be cancelled. */
    if (soak_random_below(self->pair, 2))
        BELAY_CHECK(belay_stream_set_option(self->pair->flows[0].from, SOL_SOCKET, SO_SNDBUF, 1));
    BELAY_END;
}

/* Reads a flow to its end, which must be a reset if there was one, and otherwise every byte. */
struct drain_flow {
    struct soak_pair *pair;
    struct soak_flow *flow;
    bool was_reset;
    char buffer[16384];
    int size;
};

BELAY_STATIC_TASK(drain_flow)
{
    BELAY_BEGIN;
    do {
        BELAY_CATCH(self->size, belay_read(self->flow->to, self->buffer, sizeof self->buffer));
        if (self->size > 0)
            soak_note_received(self->pair, self->flow, self->buffer, self->size);
    } while (self->size > 0);

    if (self->size != (self->was_reset ? -ECONNRESET : 0))
        die("soak: a stream that was %s ended with: %s", self->was_reset ? "reset" : "shut down",
            belay_strerror(self->size));
    int64_t missing = (int64_t)(self->flow->sent - self->flow->received);
    if (missing < 0 || (missing > 0 && !self->was_reset))
        die("soak: a stream ended after %ju of %ju bytes", (uintmax_t)self->flow->received,
            (uintmax_t)self->flow->sent);
    self->pair->counts[SOAK_BYTES_RESET] += missing;
    self->pair->counts[SOAK_RESETS] += self->was_reset;
    BELAY_END;
}

/* Ends the flow from the dialling end: cleanly, with an abort, or in the middle of a message. */
struct hang_up {
    struct soak_pair *pair;
    struct soak_flow *flow;
    int status;
};

BELAY_STATIC_TASK(hang_up)
{
    BELAY_BEGIN;
    switch (soak_random_below(self->pair, 4)) {
    case 0:
        belay_stream_abort(self->flow->from);
        self->status = -ECONNABORTED;
        break;
    case 1:
        BELAY_CATCH(self->status,
                    belay_timeout(soak_moment_ns(self->pair),
                                  belay_write(self->flow->from, soak_unsent(self->pair, self->flow),
                                              SOAK_LARGEST_WRITE)));
        if (self->status != -ETIMEDOUT)
            BELAY_CHECK(self->status);
        self->pair->counts[SOAK_CANCELS] += self->status == -ETIMEDOUT;
        soak_note_sent(self->pair, self->flow, SOAK_LARGEST_WRITE);
        break;
    default:
        break;
    }
    belay_stream_close(self->flow->from);
    self->flow->from = NULL;
    BELAY_AWAIT(belay_call(drain_flow, .pair = self->pair, .flow = self->flow,
                           .was_reset = self->status < 0));
    BELAY_END;
}

static void close_all(struct soak_pair *pair)
{
    int64_t item;

    belay_stream_close(pair->flows[0].from);
    belay_stream_close(pair->flows[0].to);
    pair->flows[0] = pair->flows[1] = (struct soak_flow){0};
    while (belay_channel_try_receive(pair->channel, &item) == 1)
        soak_note_item(pair, item);
    belay_channel_release(pair->channel);
}

struct run_connection {
    struct soak_pair *pair;
    int64_t end_ns;
};

BELAY_STATIC_TASK(run_connection)
{
    BELAY_BEGIN;
    self->pair->channel =
        allocated(belay_channel_new(sizeof(int64_t), soak_random_below(self->pair, 3)));
    BELAY_DEFER(close_all(self->pair));
    BELAY_AWAIT(belay_call(open_flows, .pair = self->pair));

    self->end_ns = belay_now() + (int64_t)soak_random_below(self->pair, LONGEST_CONNECTION_NS);
    do
        BELAY_AWAIT(belay_call(soak_round, .pair = self->pair));
    while (belay_now() < self->end_ns && !self->pair->soak->stopping);

    BELAY_AWAIT(belay_stream_shutdown(self->pair->flows[1].from));
    BELAY_AWAIT(belay_call(drain_flow, .pair = self->pair, .flow = &self->pair->flows[1]));
    BELAY_AWAIT(belay_call(hang_up, .pair = self->pair, .flow = &self->pair->flows[0]));
    BELAY_END;
}

BELAY_TASK(soak_run_pair)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->pair->listener, LOOPBACK, 0));
    BELAY_DEFER(belay_listener_close(self->pair->listener));
    do
        BELAY_AWAIT(belay_call(run_connection, .pair = self->pair));
    while (!self->pair->soak->stopping);
    BELAY_END;
}
