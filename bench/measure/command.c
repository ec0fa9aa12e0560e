/*
 * belay-bench run: turns the command line into trials, and shows their reports. The folder has
 * another name because bench/run is a script.
 */
#include "bench/commands.h"
#include "bench/common/chart.h"
#include "bench/common/grid.h"
#include "bench/common/options.h"
#include "bench/common/plot.h"
#include "bench/common/report.h"
#include "bench/workloads/catalogue.h"
#include "bench/workloads/loopback.h"
#include "bench/workloads/matrix/matrix.h"
#include "bench/workloads/victims.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_POINTS = 64 };

static struct parameters chosen = {.time_ns = BELAY_MS(800),
                                   .turn_ns = BELAY_US(10),
                                   .victims = 100,
                                   .depth = 1,
                                   .server = "belay",
                                   .cause = MATRIX_ALL,
                                   .load = MATRIX_ALL};
static const char *sweep_text;
static const char *plot_path;
static const char *trace_path;
static bool as_json;

/* An option that sets a parameter is tagged with the set that a workload must take. */
static const struct option_spec options[] = {
    {"workers", "W", "Worker threads (one for each core)", COUNT(&chosen.workers), .min = 1,
     .max = 1024, .tag = TAKES_WORKERS},
    {"n", "N", "The workload's size, such as 10k", COUNT(&chosen.n), .max = 100000000,
     .tag = TAKES_N},
    {"time", "TIME", "How long to measure (800ms of rounds, 1s of deadlines, 5s of HTTP)",
     DURATION(&chosen.time_ns), .max = BELAY_SEC(86400), .tag = TAKES_TIME},
    {"samples", "K", "How many cancels to time (200: in each cell, or as many as fit in 5s)",
     COUNT(&chosen.samples), .min = 1, .max = 100000000, .tag = TAKES_SAMPLES},
    {"turn", "TIME", "The length of a busy task's turn (10us)", DURATION(&chosen.turn_ns),
     .max = BELAY_SEC(1), .tag = TAKES_LOAD},
    {"traffic", "C", "Loopback connections that echo beside the busy tasks (0)",
     COUNT(&chosen.traffic), .max = 10000, .tag = TAKES_LOAD},
    {"victims", "V", "The tasks that each cancel hits (100)", COUNT(&chosen.victims), .min = 1,
     .max = 1000000, .tag = TAKES_SCHEDULE},
    {"rate", "R", "Cancels a second, in an open loop (0: one after another)", COUNT(&chosen.rate),
     .max = 1000000, .tag = TAKES_SCHEDULE},
    {"depth", "D", "Each victim is a chain of this many nested tasks (1)", COUNT(&chosen.depth),
     .min = 1, .max = 1000000, .tag = TAKES_VICTIMS},
    {"cleanup", "TIME", "How long each victim's cleanup computes (0)", DURATION(&chosen.cleanup_ns),
     .max = BELAY_SEC(1), .tag = TAKES_VICTIMS},
    {"wait", "KIND", "What victims wait on: sleep, timeout, yield, channel, event or socket",
     CHOICE(&chosen.wait, victim_waits), .tag = TAKES_WAIT},
    {"bytes", "B", "The size of each transfer", COUNT(&chosen.bytes), .min = 8, .max = 1 << 28,
     .tag = TAKES_BYTES},
    {"tasks", "T", "How many tasks share the work", COUNT(&chosen.tasks), .min = 1, .max = 1000000,
     .tag = TAKES_TASKS},
    {"server", "PROGRAM", "The HTTP server: belay, bare (io_uring alone) or a peer program",
     .text = &chosen.server, .tag = TAKES_SERVER},
    {"cause", "NAME", "One column of cancel-matrix (all)", .text = &chosen.cause,
     .tag = TAKES_CELL},
    {"load", "NAME", "One row of cancel-matrix (all)", .text = &chosen.load, .tag = TAKES_CELL},
    {"sweep", "NAME=A,B", "Repeat with each value of one option above", .text = &sweep_text},
    {"plot", "FILE", "Draw the result as .svg or .png", .text = &plot_path},
    {"trace", "FILE", "Write the last turns, steals and cancels in Chrome's trace format",
     .text = &trace_path},
    {"json", NULL, "Print one line of JSON for each result", .flag = &as_json},
    {0},
};

/* Every workload is measured at every point. */
struct plan {
    char **workloads;
    size_t workload_count;
    const struct option_spec *swept; /* NULL if there is one point, which has no value. */
    const char *values[MOST_POINTS];
    size_t point_count;
    unsigned given; /* The tags of the options that the user has set. */
    json_t *grid;   /* The reports so far, if they are the rows of a matrix; else NULL. */
};

static const struct option_spec *parameter_named(const char *name)
{
    name += strspn(name, "-");
    for (const struct option_spec *option = options; option->tag; option++)
        if (strcasecmp(name, option->name) == 0)
            return option;
    die_of_usage("--sweep takes the name of a parameter, as in n=100,1k, not \"%s\"", name);
}

/* Cuts `text` up in place. */
static void plan_sweep(struct plan *plan, char *text)
{
    char *name = strsep(&text, "=");

    if (!text)
        die_of_usage("--sweep takes a name and values, as in n=100,1k, not \"%s\"", name);
    plan->swept = parameter_named(list_next(&name));
    plan->point_count = 0;
    for (char *value; (value = list_next(&text));) {
        if (plan->point_count == MOST_POINTS)
            die_of_usage("--sweep takes at most %d values", MOST_POINTS);
        plan->values[plan->point_count++] = value;
    }
}

/* The whole matrix is a sweep over its loads. */
static void plan_matrix(struct plan *plan)
{
    const struct option_spec *load_option = parameter_named("load");

    if (plan->workload_count > 1 || !(workload_named(plan->workloads[0])->takes & TAKES_CELL) ||
        (plan->swept && plan->swept != load_option))
        return;
    plan->grid = allocated(json_array());
    if (plan->swept || strcasecmp(chosen.load, MATRIX_ALL) != 0)
        return;
    plan->swept = load_option;
    for (plan->point_count = 0; matrix_loads[plan->point_count].name; plan->point_count++)
        plan->values[plan->point_count] = matrix_loads[plan->point_count].name;
}

/* An option that no workload takes would be ignored, and the user misled. */
static void plan_options(struct plan *plan, uint64_t given)
{
    unsigned taken = 0;

    for (size_t i = 0; i < plan->workload_count; i++)
        taken |= workload_takes(workload_named(plan->workloads[i]));
    for (size_t i = 0; options[i].tag; i++) {
        if (!(given >> i & 1) && plan->swept != &options[i])
            continue;
        if (!(taken & options[i].tag))
            die_of_usage("--%s does not apply to %s", options[i].name, plan->workloads[0]);
        plan->given |= options[i].tag;
    }
}

/* The `index`-th trial of the plan. Exits if its parameters are bad. */
static struct trial plan_trial(const struct plan *plan, size_t index)
{
    const struct workload *workload = workload_named(plan->workloads[index / plan->point_count]);
    unsigned given = plan->given & workload_takes(workload);

    if (plan->swept)
        option_set(plan->swept, plan->values[index % plan->point_count]);
    struct parameters parameters = chosen;
    if (!(given & TAKES_N))
        parameters.n = workload->n;
    if (!(given & TAKES_BYTES))
        parameters.bytes = workload->bytes;
    if (!(given & TAKES_TASKS))
        parameters.tasks = workload->tasks;
    if (!(given & TAKES_TIME) && workload->time_ns)
        parameters.time_ns = workload->time_ns;

    const char *objection = workload->objection ? workload->objection(&parameters) : NULL;
    if (parameters.n == 0 && workload->n > 0 && !(workload->takes & TAKES_LOAD))
        objection = "--n must be positive";
    if (objection)
        die_of_usage("%s: %s", workload->name, objection);
    return (struct trial){.workload = workload, .parameters = parameters};
}

/* The values that the options have for this trial, so that a report says what it measured. */
static json_t *describe_parameters(const struct trial *trial)
{
    json_t *values = allocated(json_object());

    for (const struct option_spec *option = options; option->tag; option++) {
        struct label key =
            label("%s%s", option->name, option->parse == parse_duration ? "_ns" : "");

        if (!(option->tag & workload_takes(trial->workload) & ~(TAKES_WORKERS | TAKES_N)))
            continue;
        if (option->parse == parse_choice) {
            const char *const *names = option->context;

            json_object_set_new(values, key.text, json_string(names[*option->number]));
        } else if (option->text) {
            json_object_set_new(values, key.text, json_string(*option->text));
        } else {
            size_t offset = (size_t)((const char *)option->number - (const char *)&chosen);
            const int64_t *value = (const int64_t *)((const char *)&trial->parameters + offset);

            json_object_set_new(values, key.text, json_integer(*value));
        }
    }
    return values;
}

static struct label title_of(const struct plan *plan, size_t index)
{
    const char *name = workload_named(plan->workloads[index / plan->point_count])->name;

    if (!plan->swept)
        return label("%s", name);
    return label("%s %s=%s", name, plan->swept->name,
                 basename(plan->values[index % plan->point_count]));
}

static void print_report(const struct plan *plan, size_t index, struct trial *trial, json_t *report)
{
    static bool table_has_latencies;
    bool has_latencies = trial->workload->figure == LATENCY;

    if (has_latencies && plan->workload_count * plan->point_count == 1) {
        printf("%s: %s\nN = %jd, workers = %jd\n\n", trial->workload->name,
               trial->workload->summary, (intmax_t)trial->parameters.n,
               (intmax_t)trial->parameters.workers);
        print_latencies(report, &trial->samples);
        return;
    }
    if (index == 0 || has_latencies != table_has_latencies)
        print_table_head(report);
    table_has_latencies = has_latencies;
    print_table_row(title_of(plan, index).text, report);
    fflush(stdout);
}

static void chart_report(struct chart *chart, const struct plan *plan, size_t index,
                         const json_t *report)
{
    const char *name = report_text(report, "workload");
    size_t position = plan->swept ? index % plan->point_count : index;
    const char *load = plan->swept ? plan->values[position] : name;

    chart_add_percentiles(chart, title_of(plan, index).text, report);
    if (!json_object_get(report, "samples")) {
        chart_add_point(chart, plan->swept ? name : "median", position, load,
                        report_number(report, "value"));
    } else if (plan->swept) {
        static const char *const keys[] = {"p50", "p99", "max"};

        for (size_t i = 0; i < COUNT_OF(keys); i++)
            chart_add_point(chart, label("%s %s", name, keys[i]).text, position, load,
                            report_number(report, keys[i]));
    }
}

static void run_trial(const struct plan *plan, size_t index, json_t *machine, struct chart *chart)
{
    struct trial trial = plan_trial(plan, index);

    progress("%s (%zu of %zu)", title_of(plan, index).text, index + 1,
             plan->workload_count * plan->point_count);
    if (trace_path && !(trial.timeline = fopen(trace_path, "we")))
        die("cannot write %s: %m", trace_path);
    json_t *report = trial_run(&trial);
    if (trial.timeline && fclose(trial.timeline))
        die("cannot write %s: %m", trace_path);
    progress_clear();
    if (!report)
        return;
    json_object_set_new(report, "parameters", describe_parameters(&trial));
    json_object_set(report, "machine", machine);
    if (as_json)
        print_json(report);
    else if (plan->grid)
        grid_print_row(stdout, report, index == 0);
    else
        print_report(plan, index, &trial, report);
    if (plan->grid)
        json_array_append(plan->grid, report);
    else if (plot_path)
        chart_report(chart, plan, index, report);
    json_decref(report);
    samples_free(&trial.samples);
}

static void check_trace(const struct plan *plan)
{
    if (plan->workload_count * plan->point_count > 1)
        die_of_usage("--trace takes one workload, and no sweep");
    if (workload_named(plan->workloads[0])->starts_runtimes)
        die_of_usage("--trace does not apply to %s", plan->workloads[0]);
}

/* Checks the whole plan first, so that no mistake shows only after a long wait. */
static void check_plan(const struct plan *plan, struct chart *chart)
{
    size_t in_bytes = 0;

    for (size_t i = 0; i < plan->workload_count * plan->point_count; i++)
        in_bytes += plan_trial(plan, i).workload->figure == BYTES;
    if (trace_path)
        check_trace(plan);
    chart->unit = in_bytes ? "bytes" : "ns";
    if (!plot_path)
        return;
    if (in_bytes && in_bytes < plan->workload_count * plan->point_count)
        die_of_usage("--plot cannot draw bytes and times on one axis");
    plot_check(plot_path);
}

static bool draw(const struct plan *plan, struct chart *chart)
{
    return plan->grid ? grid_draw(&plan->grid, 1, plot_path) : chart_draw(chart, plot_path);
}

static int run_plan(const struct plan *plan)
{
    struct chart chart = {.percentile_title = "Latency by percentile",
                          .load_title = plan->swept ? "By load" : "By workload",
                          .load_axis = plan->swept ? plan->swept->name : ""};

    check_plan(plan, &chart);
    json_t *machine = describe_machine();
    if (!as_json)
        print_machine(stdout, machine);
    allow_all_descriptors();
    catch_interrupt();
    for (size_t i = 0; i < plan->workload_count * plan->point_count && !interrupted(); i++)
        run_trial(plan, i, machine, &chart);
    json_decref(machine);
    if (interrupted())
        complain("interrupted: the figures are those measured so far");
    if (plan->grid && !as_json)
        grid_print_summary(stdout, plan->grid);
    return !plot_path || draw(plan, &chart) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_names(void)
{
    print_matrix_help();
    print_workloads();
}

int run_command(int argc, char **argv)
{
    uint64_t given = 0;
    const struct usage usage = {
        .synopsis = "run WORKLOAD... [OPTION]...",
        .summary = "Measures each workload, and checks its result. Ctrl-C keeps what was measured.",
        .options = options,
        .takes_operands = true,
        .print_more = print_names,
        .given = &given,
    };
    int first = parse_command_line(&usage, argc, argv);
    struct plan plan = {
        .workloads = argv + first, .workload_count = (size_t)(argc - first), .point_count = 1};

    if (plan.workload_count == 0)
        die_of_usage("name a workload; \"belay-bench run --help\" lists them");
    char *sweep = sweep_text ? allocated(strdup(sweep_text)) : NULL;
    if (sweep)
        plan_sweep(&plan, sweep);
    plan_options(&plan, given);
    plan_matrix(&plan);
    int status = run_plan(&plan);
    json_decref(plan.grid);
    free(sweep);
    return status;
}
