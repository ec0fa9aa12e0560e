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

void load_start(struct load *load, struct trial *trial)
{
    if (load->began_ns)
        return;
    load->trial = trial;
    load->turns = allocated(calloc((size_t)trial->parameters.n + 1, sizeof *load->turns));
    load->began_ns = belay_now();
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
    free(load->turns);
}
