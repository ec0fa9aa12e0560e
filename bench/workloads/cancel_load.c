/*
 * Cancellation latency under load.
 *
 * Groups of victims park ahead of time, a wave of them at once, and are then cancelled one by one.
 * The defaults fit in one wave, which parks before the load starts.
 */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/load.h"
#include "bench/workloads/victims.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    CLOSED_WAVE_GROUPS = DEFAULT_SAMPLES + 1, /* With the warm-up. They live in one frame. */
    WAVE_TASKS = 500000,
    WAVE_SOCKETS = 4000,
};

/* What lasts through all the waves. */
struct series {
    struct trial *trial;
    struct victims victims;
    struct load load;
    size_t group_size;
    size_t wave_groups;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static uint8_t *slots_of(const struct series *series, size_t group)
{
    return series->victims.slots + group * series->group_size;
}

static void spawn_group(struct series *series, belay_group *group, size_t index)
{
    victims_spawn(&series->victims, group, index * series->group_size, series->group_size);
}

/* A fixed gap would lock onto one phase of a scheduler's cycle. */
static int64_t gap_before(int64_t cancel)
{
    return BELAY_US(200 + cancel * 1607 % 2600);
}

/* Each cancel comes a gap after the previous one has been joined. */
struct closed_wave {
    struct series *series;
    size_t left;
    int64_t began_ns;
    belay_group groups[CLOSED_WAVE_GROUPS];
};

BELAY_STATIC_TASK(closed_wave)
{
    BELAY_BEGIN;
    for (size_t i = 0; i < self->left; i++)
        spawn_group(self->series, &self->groups[i], i);
    BELAY_AWAIT(belay_call(until_parked));
    load_start(&self->series->load, self->series->trial);

    while (self->left > 0 && samples_left(self->series->trial)) {
        self->left--;
        BELAY_AWAIT(belay_sleep(gap_before(self->series->trial->rounds)));
        slots_check_untouched(slots_of(self->series, self->left), self->series->group_size);
        self->began_ns = belay_now();
        belay_group_cancel(&self->groups[self->left]);
        BELAY_AWAIT(belay_join(&self->groups[self->left]));
        record_sample(self->series->trial, belay_now() - self->began_ns);
        slots_check_and_clear(slots_of(self->series, self->left), self->series->group_size);
    }
    for (size_t i = 0; i < self->left; i++)
        belay_group_cancel(&self->groups[i]);
    BELAY_END;
}

/* One cancel of an open loop. The wave writes `due_ns` before it sets the scope's deadline. */
struct appointment {
    belay_scope *scope;
    _Atomic int64_t due_ns;
    int64_t took_ns; /* Written by the owner, if the deadline was what ended it. */
};

/* Owns one group of victims, and so sees for itself when they have all ended. */
struct owner {
    struct series *series;
    struct appointment *appointment;
    size_t index;
    int status;
    belay_group victims;
};

BELAY_STATIC_TASK(owner)
{
    BELAY_BEGIN;
    spawn_group(self->series, &self->victims, self->index);
    note_start();
    BELAY_CATCH(self->status, belay_within(self->appointment->scope, belay_join(&self->victims)));
    self->appointment->took_ns = belay_now() - self->appointment->due_ns;
    check(self->status == -ETIMEDOUT && self->appointment->took_ns >= 0,
          "a group ended before its cancel was due");
    slots_check_and_clear(slots_of(self->series, self->index), self->series->group_size);
    BELAY_END;
}

/*
 * Cancels fall due at a fixed rate, as deadlines, whether or not earlier ones have finished. Each
 * is timed from when it was due, so a runtime that falls behind is charged for the whole delay.
 */
struct open_wave {
    struct series *series;
    size_t count;
    struct appointment *appointments;
    int64_t last_ns;
    belay_group owners;
};

/* Returns the time at which the last is due. */
static int64_t schedule_cancels(const struct open_wave *wave)
{
    double period_ns = 1e9 / (double)wave->series->trial->parameters.rate;
    int64_t first_ns = belay_now() + BELAY_MS(1) + BELAY_US(wave->count); /* After this loop. */

    for (size_t i = 0; i < wave->count; i++) {
        wave->appointments[i].due_ns = first_ns + (int64_t)((double)i * period_ns);
        belay_scope_set_deadline(wave->appointments[i].scope, wave->appointments[i].due_ns);
    }
    return wave->appointments[wave->count - 1].due_ns;
}

static size_t count_due(const struct open_wave *wave)
{
    double seconds = (double)(belay_now() - wave->appointments[0].due_ns) / 1e9;

    return seconds > 0 ? (size_t)(seconds * (double)wave->series->trial->parameters.rate) : 0;
}

static void close_appointments(struct open_wave *wave)
{
    for (size_t i = 0; i < wave->count; i++) {
        if (wave->appointments[i].took_ns >= 0)
            record_sample(wave->series->trial, wave->appointments[i].took_ns);
        belay_scope_release(wave->appointments[i].scope);
    }
    free(wave->appointments);
}

BELAY_STATIC_TASK(open_wave)
{
    BELAY_BEGIN;
    self->appointments = allocated(calloc(self->count, sizeof *self->appointments));
    expect_starts(self->count);
    for (size_t i = 0; i < self->count; i++) {
        struct appointment *appointment = &self->appointments[i];

        appointment->scope = allocated(belay_scope_new());
        appointment->took_ns = -1;
        must(belay_spawn(&self->owners, owner, .series = self->series, .appointment = appointment,
                         .index = i),
             "spawn");
    }
    BELAY_DEFER(close_appointments(self));
    BELAY_AWAIT(belay_call(until_parked));
    load_start(&self->series->load, self->series->trial);

    self->last_ns = schedule_cancels(self);
    while (belay_now() < self->last_ns && !interrupted()) {
        show_progress(self->series->trial, count_due(self));
        BELAY_AWAIT(belay_sleep(BELAY_MS(20)));
    }
    if (interrupted())
        belay_group_cancel(&self->owners);
    BELAY_END;
}

struct cancel_load {
    struct trial *trial;
    struct series series;
    size_t groups; /* In this wave. */
};

/* An open wave runs to its end, which must be near the time limit, and long before victims wake. */
static size_t open_wave_groups(const struct parameters *parameters)
{
    int64_t seconds = parameters->samples ? 600 : 5;

    return (size_t)(seconds * parameters->rate + 1);
}

static void plan_series(struct series *series, struct trial *trial)
{
    const struct parameters *parameters = &trial->parameters;
    size_t groups = WAVE_TASKS / (size_t)(parameters->victims * parameters->depth);

    groups = smaller(groups, parameters->rate ? open_wave_groups(parameters) : CLOSED_WAVE_GROUPS);
    if (parameters->wait == WAIT_SOCKET)
        groups = smaller(groups, WAVE_SOCKETS / (size_t)parameters->victims);
    series->trial = trial;
    series->group_size = (size_t)parameters->victims;
    series->wave_groups = smaller(groups > 0 ? groups : 1, samples_left(trial));
    series->victims = victims_new(parameters, series->wave_groups * series->group_size);
}

static size_t next_wave_groups(const struct series *series)
{
    return smaller(series->wave_groups, samples_left(series->trial));
}

BELAY_STATIC_TASK(cancel_load)
{
    BELAY_BEGIN;
    plan_series(&self->series, self->trial);
    BELAY_DEFER(victims_free(&self->series.victims));
    BELAY_CHECK(belay_group_open(&self->series.load.tasks));
    while ((self->groups = next_wave_groups(&self->series)) > 0) {
        if (self->trial->parameters.rate)
            BELAY_AWAIT(belay_call(open_wave, .series = &self->series, .count = self->groups));
        else
            BELAY_AWAIT(belay_call(closed_wave, .series = &self->series, .left = self->groups));
    }
    load_stop(&self->series.load);
    BELAY_AWAIT(belay_join(&self->series.load.tasks));
    load_report(&self->series.load);
    BELAY_END;
}

static const char *object_to_load(const struct parameters *parameters)
{
    return victims_objection(parameters, parameters->victims);
}

const struct workload cancel_load_workloads[] = {
    {"cancel-load", "Cancel and join 100 sleepers, while N tasks keep the workers busy", LATENCY,
     .task = BELAY_TASK_TYPE(cancel_load), .n = 1000, .objection = object_to_load,
     .takes = TAKES_SAMPLES | TAKES_LOAD | TAKES_SCHEDULE | TAKES_VICTIMS | TAKES_WAIT},
    {0},
};
