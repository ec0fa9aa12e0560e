/*
 * belay-bench compare: runs belay and the peer programs in turn, each in a process of its own.
 *
 * A round goes through the whole table, so a slow spell of the machine spoils one round of several
 * rows, not every round of one.
 */
#include "bench/compare/compare.h"

#include "bench/commands.h"
#include "bench/common/child.h"
#include "bench/common/options.h"
#include "bench/common/plot.h"
#include "bench/common/report.h"
#include "bench/workloads/catalogue.h"
#include "bench/workloads/matrix/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_WORKER_COUNTS = 16 };

/* Later rounds keep to a peer's idiom if it won the first by this much. */
static const double clear_win = 1.25;
/* They leave out a peer that another beat by this much, since it cannot be the one to beat. */
static const double out_of_reach = 3;

static const struct entry entries[] = {
    {"cancel-matrix", 0, {{"value", "worst p99", 0}}},
    {"cancel-load", 100, {{"value", "p99", 0}, {"bg_turns_per_s", "load", 1}}},
    {"cancel-load", 1000, {{"value", "p99", 30}, {"bg_turns_per_s", "load", 1}}},
    {"cancel-load", 10000, {{"value", "p99", 30}, {"bg_turns_per_s", "load", 1}}},
    {"cancel-flat", 1000, {{"value", "", 5}}},
    {"cancel-flat", 10000, {{"value", "", 5}}},
    {"cancel-flat", 100000, {{"value", "", 5}}},
    {"cancel-flat", 1000000, {{"value", "", 5}}},
    {"cancel-tree", 0, {{"value", "", 4}}},
    {"cancel-io", 0, {{"value", "", 3}}},
    {"cancel-runnable", 0, {{"value", "", 0}}},
    {"deadline-load", 0, {{"value", "p99", 10}}},
    {"deadline-idle", 0, {{"value", "p99", 10}}},
    {"spawn", 0, {{"value", "", 4}}},
    {"skynet", 0, {{"value", "", 6}}},
    {"fib", 0, {{"value", "", 5}}},
    {"yield", 0, {{"value", "", 2}}},
    {"pingpong", 0, {{"value", "", 2.5}}},
    {"channel", 0, {{"value", "", 2}}},
    {"timeout", 0, {{"value", "", 3}}},
    {"memory", 0, {{"value", "", 0}}},
    {"http", 0, {{"value", "CPU", 1}, {"user", "user", 2}}},
    {"http-wrk", 0, {{"value", "CPU", 1}, {"user", "user", 2}}},
};

static int64_t rounds = 3;
static int64_t chosen_n;
static int64_t time_ns = BELAY_MS(400);
static int64_t samples;
static const char *load_text = MATRIX_ALL;
static const char *workers_text = "1,2";
static const char *peers_text;
static const char *markdown_path;
static const char *plot_path;
static bool thorough;
static bool as_json;

static const struct option_spec options[] = {
    {"workers", "W,W", "The numbers of workers to try (1,2)", .text = &workers_text},
    {"rounds", "R", "How often to run each program (3)", COUNT(&rounds), .min = 1, .max = 1000},
    {"n", "N", "One size in place of the usual ones", COUNT(&chosen_n), .min = 1, .max = 100000000},
    {"time", "TIME", "How long a program repeats a workload (400ms; HTTP gets 4 times that)",
     DURATION(&time_ns), .max = BELAY_SEC(4)},
    {"load", "NAME", "One row of cancel-matrix (all)", .text = &load_text},
    {"samples", "K", "The samples in each cell of cancel-matrix (200)", COUNT(&samples), .min = 1,
     .max = DEFAULT_SAMPLES},
    {"peers", "A,B", "The peer programs (go and tokio, in peers/ beside this one)",
     .text = &peers_text},
    {"thorough", NULL, "Run every idiom of every peer in every round", .flag = &thorough},
    {"markdown", "FILE", "Write the table to a file too", .text = &markdown_path},
    {"plot", "FILE", "Draw cancel-matrix or cancel-load as .svg or .png", .text = &plot_path},
    {"json", NULL, "Print one line of JSON for each line of the table", .flag = &as_json},
    {0},
};

static bool is_http(const struct workload *workload)
{
    return workload->takes & TAKES_SERVER;
}

static bool is_matrix(const struct entry *entry)
{
    return workload_named(entry->workload)->takes & TAKES_CELL;
}

static void add_peer(struct comparison *comparison, const char *path)
{
    if (comparison->peers_end == FIRST_PEER + MOST_PEERS)
        die_of_usage("--peers takes at most %d programs", MOST_PEERS);
    char *program = realpath(path, NULL);
    if (!program || access(program, X_OK) != 0)
        die("cannot run the peer \"%s\": %m", path);
    comparison->programs[comparison->peers_end++] = program;
}

static void find_peers(struct comparison *comparison)
{
    char *list = allocated(strdup(peers_text ? peers_text : "tokio,go"));
    int directory_length = (int)(strrchr(own_path(), '/') - own_path());

    for (char *rest = list, *name; (name = list_next(&rest));) {
        char *beside;

        if (asprintf(&beside, "%.*s/peers/%s", directory_length, own_path(), name) < 0)
            die("out of memory");
        if (access(beside, X_OK) == 0)
            add_peer(comparison, beside);
        else if (peers_text)
            add_peer(comparison, name);
        else
            complain("comparing without %s: there is no %s", name, beside);
        free(beside);
    }
    free(list);
    if (comparison->peers_end == FIRST_PEER)
        die("there are no peers: build them with \"bench/run compare\", or give --peers");
}

static bool is_chosen(const struct entry *entry, char **names)
{
    for (char **name = names; *name; name++)
        if (workload_named(*name) == workload_named(entry->workload))
            return true;
    return !*names && !is_matrix(entry); /* It would take longer than all the others. */
}

static void check_names(char **names)
{
    for (; *names; names++) {
        bool found = false;

        for (size_t i = 0; i < COUNT_OF(entries); i++)
            found |= is_chosen(&entries[i], (char *[]){*names, NULL});
        if (!found)
            die_of_usage("the peers have no workload \"%s\"", *names);
    }
}

static void add_rows(struct comparison *comparison, const struct entry *entry, const char *load,
                     const int64_t *worker_counts)
{
    const struct workload *workload = workload_named(entry->workload);
    int64_t n = chosen_n ? chosen_n : entry->n ? entry->n : workload->n;
    struct parameters parameters = {.n = n, .depth = 1, .cause = MATRIX_ALL, .load = load};
    const char *objection = workload->objection ? workload->objection(&parameters) : NULL;

    if (objection)
        die_of_usage("%s: %s", workload->name, objection);
    /* An HTTP server is measured on the first count only, since its client needs a CPU too. */
    for (size_t i = 0; worker_counts[i] && !(i > 0 && is_http(workload)); i++) {
        comparison->rows = allocated(
            reallocarray(comparison->rows, comparison->row_count + 1, sizeof(struct row)));
        struct row *row = &comparison->rows[comparison->row_count++];

        *row = (struct row){.entry = entry,
                            .load = load,
                            .n = workload->n || load ? n : 0,
                            .workers = worker_counts[i]};
        for (int runner = 0; runner < MOST_RUNNERS; runner++)
            row->reports[runner] = allocated(json_array());
    }
}

static void add_matrix_rows(struct comparison *comparison, const struct entry *entry,
                            const int64_t *worker_counts)
{
    const struct matrix_load *only = matrix_load_named(load_text);

    if (!only && strcasecmp(load_text, MATRIX_ALL) != 0)
        die_of_usage("unknown --load; \"belay-bench run --help\" lists them");
    for (const struct matrix_load *load = matrix_loads; load->name; load++)
        if (!only || load == only)
            add_rows(comparison, entry, load->name, worker_counts);
}

static void plan_rows(struct comparison *comparison, char **names)
{
    int64_t worker_counts[MOST_WORKER_COUNTS + 1] = {0};
    char *list = allocated(strdup(workers_text));
    size_t count = 0;

    for (char *rest = list, *item; (item = list_next(&rest)); count++) {
        if (count == MOST_WORKER_COUNTS)
            die_of_usage("--workers takes at most %d numbers", MOST_WORKER_COUNTS);
        option_set(
            &(struct option_spec){"workers", COUNT(&worker_counts[count]), .min = 1, .max = 1024},
            item);
    }
    free(list);

    check_names(names);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        bool repeats = chosen_n && i > 0 && !strcmp(entries[i].workload, entries[i - 1].workload);

        if (!is_chosen(&entries[i], names) || repeats)
            continue;
        if (is_matrix(&entries[i]))
            add_matrix_rows(comparison, &entries[i], worker_counts);
        else
            add_rows(comparison, &entries[i], NULL, worker_counts);
    }
    if (!comparison->rows[0].load && (samples || strcasecmp(load_text, MATRIX_ALL) != 0))
        die_of_usage("--load and --samples apply only to cancel-matrix");
}

/* The idiom that clearly won a peer's first round, or NULL. */
static const char *proven_idiom(const struct row *row, int runner)
{
    const json_t *first = json_array_get(row->reports[runner], 0);
    json_t *idioms = json_object_get(first, "idioms");
    const char *winner = report_text(first, "idiom");
    const char *idiom;
    const json_t *figure;

    if (thorough || json_object_size(idioms) < 2)
        return NULL;
    json_object_foreach(idioms, idiom, figure)
        if (strcmp(idiom, winner) != 0 &&
            json_number_value(figure) < clear_win * report_number(first, "value"))
            return NULL;
    return winner;
}

static bool takes_part(const struct comparison *comparison, const struct row *row, int runner,
                       int64_t round)
{
    const struct workload *workload = workload_named(row->entry->workload);
    int better = better_peer(comparison, row, "value");

    if (runner == FLOOR)
        return is_http(workload) && row->workers == 1;
    if (runner >= comparison->peers_end)
        return false;
    if (round == 0 || thorough || row->load)
        return true;
    if (workload->figure == BYTES) /* It does not vary. */
        return false;
    /* A peer that is far behind on the first measure may lead on the second. */
    return runner == BELAY || better < 0 || row->entry->measures[1].key ||
           !(row_quantile(row, runner, "value", 0) >
             out_of_reach * row_quantile(row, better, "value", 1));
}

static bool is_unsupported(const json_t *report)
{
    return json_is_true(json_object_get(report, "unsupported"));
}

struct command_line {
    const char *words[16];
    size_t count;
};

static void add_words(struct command_line *command, const char *one, const char *other)
{
    command->words[command->count++] = one;
    if (other)
        command->words[command->count++] = other;
}

/* belay-bench starts its own neighbour, and a peer is given the same. */
static char *output_of(const struct command_line *command, const struct row *row, int runner)
{
    bool needs_neighbour = runner != BELAY && row->load && matrix_load_named(row->load)->neighbour;
    struct neighbour *neighbour = needs_neighbour ? neighbour_start() : NULL;
    char *output = child_output(command->words, NULL, BELAY_SEC(120));

    if (neighbour)
        neighbour_stop(neighbour);
    return output;
}

/* Returns the runner's report, which may say that it lacks the row; or NULL, having said why. */
static json_t *measure(const struct comparison *comparison, const struct row *row, int runner)
{
    const struct workload *workload = workload_named(row->entry->workload);
    struct label workers = label("%jd", (intmax_t)row->workers);
    struct label n = label("%jd", (intmax_t)row->n);
    struct label time = label("%jdms", (intmax_t)(time_ns * (is_http(workload) ? 4 : 1) / 1000000));
    struct label sample_count = label("%jd", (intmax_t)samples);
    struct command_line command = {0};

    if (runner == BELAY || is_http(workload)) {
        add_words(&command, own_path(), "run");
        add_words(&command, workload->name, "--json");
    } else {
        add_words(&command, comparison->programs[runner], workload->name);
    }
    add_words(&command, "--workers", workers.text);
    if (row->n)
        add_words(&command, "--n", n.text);
    if (row->load)
        add_words(&command, "--load", row->load);
    if (row->load && samples)
        add_words(&command, "--samples", sample_count.text);
    if (workload_takes(workload) & TAKES_TIME && workload->figure != LATENCY)
        add_words(&command, "--time", time.text);
    if (is_http(workload))
        add_words(&command, "--server", comparison->programs[runner]);
    else if (runner != BELAY && proven_idiom(row, runner))
        add_words(&command, "--idiom", proven_idiom(row, runner));

    char *output = output_of(&command, row, runner);
    json_t *report = output ? json_loads(output, 0, NULL) : NULL;
    free(output);
    if (report_number(report, "value") >= 0 || is_unsupported(report))
        return report;
    if (!interrupted())
        complain("%s gave no figure for %s", runner_name(comparison, runner), workload->name);
    json_decref(report);
    return NULL;
}

/* Returns false if a program failed. */
static bool run_round(struct comparison *comparison, int64_t round)
{
    bool complete = true;

    for (size_t i = 0; i < comparison->row_count; i++) {
        struct row *row = &comparison->rows[i];

        for (int turn = 0; turn < MOST_RUNNERS && !interrupted(); turn++) {
            int runner = (int)((turn + round) % MOST_RUNNERS); /* Each in turn goes first. */

            if (!takes_part(comparison, row, runner, round))
                continue;
            progress("round %jd of %jd, row %zu of %zu: %s on %s", (intmax_t)round + 1,
                     (intmax_t)rounds, i + 1, comparison->row_count, row->entry->workload,
                     runner_name(comparison, runner));
            json_t *report = measure(comparison, row, runner);
            complete &= report || interrupted();
            if (!is_unsupported(report))
                json_array_append(row->reports[runner], report);
            json_decref(report);
        }
    }
    progress_clear();
    return complete;
}

static bool write_markdown(const struct comparison *comparison)
{
    FILE *file = fopen(markdown_path, "we");

    if (file)
        print_comparison(file, comparison);
    if (file && fclose(file) == 0)
        return true;
    complain("cannot write \"%s\": %m", markdown_path);
    return false;
}

static void check_outputs(const struct comparison *comparison)
{
    if (markdown_path)
        check_writable(markdown_path);
    if (!plot_path)
        return;
    if (!comparison->rows[0].load &&
        strcmp(comparison->rows[0].entry->workload, "cancel-load") != 0)
        die_of_usage("--plot draws cancel-matrix or cancel-load, so name one of them too");
    plot_check(plot_path);
}

int compare_command(int argc, char **argv)
{
    static struct comparison comparison = {.programs = {[BELAY] = "belay", [FLOOR] = "bare"},
                                           .peers_end = FIRST_PEER};
    const struct usage usage = {
        .synopsis = "compare [WORKLOAD]... [OPTION]...",
        .summary = "Runs belay and its peers in turn, and prints medians, spread and ratios.\n"
                   "The whole table takes some minutes. Ctrl-C keeps what was measured.",
        .options = options,
        .takes_operands = true,
    };
    bool succeeded = true;

    plan_rows(&comparison, argv + parse_command_line(&usage, argc, argv));
    find_peers(&comparison);
    check_outputs(&comparison);
    catch_interrupt();
    for (int64_t round = 0; round < rounds; round++)
        succeeded &= run_round(&comparison, round);

    if (as_json)
        print_comparison_as_json(&comparison);
    else
        print_comparison(stdout, &comparison);
    if (markdown_path)
        succeeded &= write_markdown(&comparison);
    if (plot_path)
        succeeded &=
            (comparison.rows[0].load ? plot_grids : plot_comparison)(&comparison, plot_path);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
