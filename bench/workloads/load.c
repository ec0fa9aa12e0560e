#include "bench/workloads/load.h"

#include <stdlib.h>

static bool is_stopping(struct load *load)
{
    return atomic_load_explicit(&load->stop, memory_order_relaxed);
}

struct busy {
    struct load *load;
    int64_t *total;
    int64_t turns;
};

BELAY_STATIC_TASK(busy)
{
    BELAY_BEGIN;
    for (; !is_stopping(self->load); self->turns++) {
        spin_for(self->load->trial->parameters.turn_ns);
        BELAY_AWAIT(belay_yield());
    }
    *self->total = self->turns;
    BELAY_END;
}

struct chatter {
    struct load *load;
    belay_stream *stream;
    int64_t round_trips;
    char message[64];
};

BELAY_STATIC_TASK(chatter)
{
    BELAY_BEGIN;
    for (; !is_stopping(self->load); self->round_trips++) {
        BELAY_AWAIT(belay_write(self->stream, self->message, sizeof self->message));
        BELAY_AWAIT(belay_read_exactly(self->stream, self->message, sizeof self->message));
    }
    self->load->round_trips += self->round_trips;
    BELAY_AWAIT(belay_stream_shutdown(self->stream));
    BELAY_END;
}

static void start_traffic(struct load *load, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct connection *connection = &load->connections[i];

        must(belay_spawn(&load->tasks, echo_back, .stream = connection->far), "spawn");
        must(belay_spawn(&load->tasks, chatter, .load = load, .stream = connection->near), "spawn");
    }
}

void load_start(struct load *load, struct trial *trial)
{
    if (load->began_ns)
        return;
    load->trial = trial;
    load->turns = allocated(calloc((size_t)trial->parameters.n + 1, sizeof *load->turns));
    load->connections = connections_open((size_t)trial->parameters.traffic);
    load->began_ns = belay_now();
    start_traffic(load, (size_t)trial->parameters.traffic);
    for (int64_t i = 0; i < trial->parameters.n; i++)
        must(belay_spawn(&load->tasks, busy, .load = load, .total = &load->turns[i]), "spawn");
}

void load_stop(struct load *load)
{
    atomic_store_explicit(&load->stop, true, memory_order_relaxed);
    load->lasted_ns = belay_now() - load->began_ns;
}

static double per_second(const struct load *load, int64_t count)
{
    return (double)count * 1e9 / (double)load->lasted_ns;
}

void load_report(struct load *load)
{
    struct trial *trial = load->trial;
    int64_t sum = 0, fewest = INT64_MAX, most = 0;

    if (!load->began_ns)
        return;
    for (int64_t i = 0; i < trial->parameters.n; i++) {
        sum += load->turns[i];
        fewest = load->turns[i] < fewest ? load->turns[i] : fewest;
        most = load->turns[i] > most ? load->turns[i] : most;
    }
    if (trial->parameters.n > 0) {
        trial_note(trial, "bg_turns_per_s", per_second(load, sum));
        trial_note(trial, "bg_turns_min", (double)fewest);
        trial_note(trial, "bg_turns_max", (double)most);
    }
    if (trial->parameters.traffic > 0)
        trial_note(trial, "traffic_per_s", per_second(load, load->round_trips));
    connections_close(load->connections, (size_t)trial->parameters.traffic);
    free(load->turns);
}
