/* A trial of cancel-matrix: runs its waves, and turns their requests into one row's report. */
#include "bench/common/report.h"
#include "bench/workloads/catalogue.h"
#include "bench/workloads/matrix/matrix.h"

#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_CAUSES = 8, WAVE_SAMPLES = 200, MOST_TASKS = 10000000 };

/* Each cause comes this often. */
#define PERIOD_NS BELAY_MS(10)
#define LONGEST_WAVE_NS BELAY_SEC(20)

struct cell {
    const struct cause *cause;
    struct samples took;
    struct samples late; /* From when the cause was due until it happened. */
};

struct row {
    struct trial *trial;
    const struct matrix_load *load;
    struct neighbour *neighbour;
    struct cell cells[MOST_CAUSES];
    size_t cell_count;
    int64_t work, lasted_ns;
    size_t samples, samples_amid_work;
};

const struct matrix_load *matrix_load_named(const char *name)
{
    for (const struct matrix_load *load = matrix_loads; load->name; load++)
        if (strcasecmp(name, load->name) == 0)
            return load;
    return NULL;
}

static size_t choose_cells(struct cell *cells, const char *name)
{
    size_t count = 0;

    for (const struct cause *cause = causes; cause->name; cause++)
        if (strcasecmp(name, MATRIX_ALL) == 0 || strcasecmp(name, cause->name) == 0)
            cells[count++].cause = cause;
    return count;
}

static int64_t size_of_load(const struct row *row)
{
    int64_t usual = row->load->copies + row->load->crowd;

    return usual && row->trial->parameters.n ? row->trial->parameters.n : usual;
}

/* Growing the table of descriptors stalls a threaded process for milliseconds, so do it first. */
static void grow_descriptor_table(void)
{
    long limit = sysconf(_SC_OPEN_MAX);
    int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)(limit < 32768 ? limit : 32768) - 1);

    if (fd >= 0)
        close(fd);
}

static void open_requests(struct wave *wave, const struct row *row)
{
    struct open_port listener = port_open();

    wave->requests = allocated(calloc(wave->count, sizeof *wave->requests));
    for (size_t i = 0; i < wave->count; i++) {
        request_open(&wave->requests[i], wave, row->cells[i % row->cell_count].cause);
        if (wave->requests[i].cause->has_client)
            wave->requests[i].client = connection_open(&listener);
    }
    close(listener.fd);
}

static void collect(struct row *row, const struct wave *wave)
{
    int64_t work = wave->work_at_start, most_work = work, last_ns = wave->began_ns;

    for (size_t i = 0; i < wave->count; i++) {
        const struct request *request = &wave->requests[i];
        struct cell *cell = &row->cells[i % row->cell_count];

        if (!request->ended_ns) {
            check(interrupted(), "a request was not timed");
            continue;
        }
        samples_add(&cell->took,
                    (double)(request->ended_ns - request->caused_ns + request->held_up_ns));
        samples_add(&cell->late, (double)(request->caused_ns - request->due_ns));
        row->samples++;
        row->samples_amid_work += request->work != work;
        work = request->work;
        most_work = work > most_work ? work : most_work;
        last_ns = request->ended_ns > last_ns ? request->ended_ns : last_ns;
    }
    row->work += most_work - wave->work_at_start;
    row->lasted_ns += last_ns - wave->began_ns;
}

static void measure_wave(struct row *row, size_t samples, int64_t period_ns)
{
    struct wave wave = {.load = row->load,
                        .size = size_of_load(row),
                        .count = samples * row->cell_count,
                        .gap_ns = period_ns / (int64_t)row->cell_count,
                        .neighbour = row->neighbour};

    open_requests(&wave, row);
    wave_run(&wave, row->trial);
    collect(row, &wave);
    for (size_t i = 0; i < wave.count; i++)
        request_close(&wave.requests[i]);
    free(wave.requests);
}

static size_t at_most_a_wave(size_t samples)
{
    return samples < WAVE_SAMPLES ? samples : WAVE_SAMPLES;
}

/* A short run can fall between two steps of its load. Slower waves are then added to it. */
static void measure_waves(struct row *row, size_t samples)
{
    for (size_t left = samples; left > 0 && !interrupted(); left -= at_most_a_wave(left))
        measure_wave(row, at_most_a_wave(left), PERIOD_NS);

    samples = at_most_a_wave(samples);
    for (int64_t period_ns = 2 * PERIOD_NS;
         !row->work && !load_is_idle(row->load) && !interrupted(); period_ns *= 2) {
        check(period_ns * (int64_t)samples <= LONGEST_WAVE_NS,
              "the load made no progress during the samples");
        measure_wave(row, samples, period_ns);
    }
}

static json_t *describe_samples(struct samples *samples)
{
    json_t *description = allocated(json_object());

    report_add_percentiles(description, samples);
    return description;
}

/* How late the kernel wakes a plain thread, with no runtime in the process. */
static void measure_floor(struct trial *trial, size_t count)
{
    struct samples late = {0};
    int64_t began_ns = belay_now();

    for (size_t i = 1; i <= count && !interrupted(); i++) {
        int64_t due_ns = began_ns + schedule_offset(i, PERIOD_NS);

        sleep_precisely_until(due_ns);
        samples_add(&late, (double)(belay_now() - due_ns));
    }
    if (late.count > 0)
        json_object_set_new(trial->details, "floor", describe_samples(&late));
    samples_free(&late);
}

/* The trial's own samples, and so its figure, are those of the worst cell. */
static void report_cells(struct row *row)
{
    struct trial *trial = row->trial;
    json_t *cells = allocated(json_object());

    for (struct cell *cell = row->cells; cell < row->cells + row->cell_count; cell++) {
        if (cell->took.count == 0)
            continue;
        json_t *description = describe_samples(&cell->took);
        json_object_set_new(description, "cause_late_p99",
                            json_integer((json_int_t)samples_quantile(&cell->late, 0.99)));
        json_object_set_new(cells, cell->cause->name, description);
        if (!(samples_quantile(&cell->took, 0.99) <= samples_quantile(&trial->samples, 0.99))) {
            struct samples better = trial->samples;

            trial->samples = cell->took;
            cell->took = better;
        }
        samples_free(&cell->took);
        samples_free(&cell->late);
    }
    json_object_set_new(trial->details, "cells", cells);
}

static void report_load(const struct row *row)
{
    json_object_set_new(row->trial->details, "load", json_string(row->load->name));
    if (load_is_idle(row->load) || row->samples == 0)
        return;
    trial_note(row->trial, "load_steps", (double)row->work);
    trial_note(row->trial, "load_steps_per_s", 1e9 * (double)row->work / (double)row->lasted_ns);
    trial_note(row->trial, "load_active_percent",
               100 * (double)row->samples_amid_work / (double)row->samples);
}

static void measure_row(struct trial *trial)
{
    struct row row = {.trial = trial, .load = matrix_load_named(trial->parameters.load)};
    size_t samples = samples_wanted(trial);

    row.cell_count = choose_cells(row.cells, trial->parameters.cause);
    trial->parameters.n = size_of_load(&row);
    grow_descriptor_table();
    if (row.load->neighbour)
        row.neighbour = neighbour_start();
    measure_waves(&row, samples);
    report_load(&row);
    report_cells(&row);
    if (row.neighbour) {
        measure_floor(trial, samples);
        neighbour_stop(row.neighbour);
    }
}

static const char *object_to_cell(const struct parameters *parameters)
{
    struct cell cells[MOST_CAUSES];

    if (strcasecmp(parameters->load, MATRIX_ALL) == 0)
        return "give a --load to run it with another workload, or with a sweep";
    if (!matrix_load_named(parameters->load))
        return "unknown --load; \"belay-bench run --help\" lists them";
    if (choose_cells(cells, parameters->cause) == 0)
        return "unknown --cause; \"belay-bench run --help\" lists them";
    return parameters->n > MOST_TASKS ? "--n is at most 10M" : NULL;
}

void print_matrix_help(void)
{
    puts("\nCauses, for cancel-matrix:");
    for (const struct cause *cause = causes; cause->name; cause++)
        printf("  %-12s %s\n", cause->name, cause->summary);
    puts("\nLoads, for cancel-matrix; --n replaces the count of tasks, pairs or connections:");
    for (const struct matrix_load *load = matrix_loads; load->name; load++)
        printf("  %-12s %s\n", load->name, load->summary);
}

const struct workload cancel_matrix_workloads[] = {
    {"cancel-matrix", "From each cause to the end of a request of 100 tasks, under each load",
     LATENCY, .function = measure_row, .takes = TAKES_N | TAKES_SAMPLES | TAKES_CELL,
     .starts_runtimes = true, .objection = object_to_cell},
    {0},
};
