/* belay-bench tune: turns the command line into a search. */
#include "bench/tune/tune.h"

#include "bench/commands.h"
#include "bench/common/child.h"
#include "bench/common/options.h"
#include "bench/common/report.h"
#include "bench/workloads/catalogue.h"

#include <stdlib.h>
#include <string.h>

enum goal { GOAL_UNSET = -1, GOAL_THROUGHPUT, GOAL_P99 };
enum { MOST_WORDS = 64 };

static const char *const goal_names[] = {"throughput", "p99", NULL};

/* A built-in workload runs as a command too, so that no trial inherits another's memory. */
struct built_in {
    char *text; /* what `words` point into */
    char *words[MOST_WORDS];
};

static double read_report(const char *line, const char **unit)
{
    json_t *report = json_loads(line, 0, NULL);
    double figure = report_number(report, "value");
    *unit = strcmp(report_text(report, "unit"), "bytes") == 0 ? "bytes" : "ns";
    json_decref(report);
    return figure;
}

static void use_built_in(struct search *search, struct built_in *built_in, const char *text,
                         enum goal goal)
{
    if (!text)
        text = goal == GOAL_P99 ? "cancel-load" : "skynet";
    built_in->text = allocated(strdup(text));
    char *name = strtok(built_in->text, " \t");
    const struct workload *workload = workload_named(name ? name : "");
    if (goal != GOAL_UNSET && (goal == GOAL_P99) != (workload->figure == LATENCY))
        die_of_usage("%s does not measure %s; leave out --goal", workload->name, goal_names[goal]);

    char **word = built_in->words;
    *word++ = (char *)own_path();
    *word++ = "run";
    *word++ = name;
    *word++ = "--json";
    if (workload_takes(workload) & TAKES_TIME)
        *word++ = "--time=100ms";
    while ((*word = strtok(NULL, " \t")))
        if (++word == built_in->words + MOST_WORDS)
            die_of_usage("--workload has too many words");
    search->command = built_in->words;
    search->read_figure = read_report;
    search->lower_is_better = true; /* they all report a cost */
}

static void print_examples(void)
{
    puts("\nName settings to try only those; otherwise it tries all that the environment leaves.\n"
         "COMMAND gets each trial's settings in BELAY_* variables. Its figure is the last number "
         "on\n"
         "the last line of its output.\n\nExamples:\n"
         "  belay-bench tune --goal p99 --budget 30s\n"
         "  belay-bench tune --workload 'cancel-flat --n 100k'\n"
         "  belay-bench tune --budget 10min -- ./my-load-test\n"
         "  belay-bench tune workers=4,8,16 steal spin_ns=off,1ms -- ./my-load-test");
}

/* Cuts what follows "--" off the arguments and returns it, or NULL. */
static char **take_command(int *argc, char **argv)
{
    for (int i = 1; i < *argc; i++) {
        if (strcmp(argv[i], "--") != 0)
            continue;
        if (i + 1 == *argc)
            die_of_usage("a command must follow \"--\"");
        *argc = i;
        return argv + i + 1;
    }
    return NULL;
}

static int show_result(const struct search *search, bool as_json)
{
    if (search->verdict == VERDICT_NO_FIGURE) {
        complain(search->trials ? "no settings gave a figure without failing"
                                : "no trial had the time to finish; raise --budget");
        return interrupted() ? EXIT_INTERRUPTED : EXIT_FAILURE;
    }
    if (as_json) {
        json_t *ranking = ranking_json(search);
        print_json(ranking);
        json_decref(ranking);
    } else {
        ranking_print(search);
    }
    return EXIT_SUCCESS;
}

int tune_command(int argc, char **argv)
{
    struct space space;
    struct search search = {.space = &space,
                            .command = take_command(&argc, argv),
                            .read_figure = figure_parse,
                            .budget_ns = BELAY_SEC(60)};
    int64_t goal = GOAL_UNSET;
    const char *workload = NULL;
    bool as_json = false;
    const struct option_spec options[] = {
        {"goal", "GOAL", "Seek a high figure (throughput, the default) or a low one (p99)",
         CHOICE(&goal, goal_names)},
        {"budget", "TIME", "The most time to take (60s)", DURATION(&search.budget_ns),
         .min = BELAY_MS(1), .max = BELAY_SEC(7 * 86400)},
        {"timeout", "TIME", "When a trial has hung (five times the slowest so far, plus 2s)",
         DURATION(&search.timeout_ns), .min = BELAY_MS(1), .max = BELAY_SEC(86400)},
        {"workload", "NAME", "One of \"run\", with any options (skynet; for p99, cancel-load)",
         .text = &workload},
        {"json", NULL, "Print one line of JSON", .flag = &as_json},
        {0},
    };
    const struct usage usage = {
        .synopsis = "tune [OPTION]... [SETTING[=A,B...]]... [-- COMMAND...]",
        .summary = "Searches for the settings that suit a command, or a built-in workload.",
        .options = options,
        .takes_operands = true,
        .print_more = print_examples,
    };
    int first = parse_command_line(&usage, argc, argv);
    if (search.command && workload)
        die_of_usage("give --workload or a command, not both");
    search.lower_is_better = goal == GOAL_P99;
    struct built_in built_in = {0};
    if (!search.command)
        use_built_in(&search, &built_in, workload, (enum goal)goal);
    space_make(&space, argv + first, argc - first);

    catch_interrupt();
    search_run(&search);
    int status = show_result(&search, as_json);
    search_free(&search);
    space_free(&space);
    free(built_in.text);
    return status;
}
