/* The results of `compare`, as a table, as JSON and as a plot. */
#include "bench/compare/compare.h"

#include "bench/common/chart.h"
#include "bench/common/report.h"
#include "bench/common/terminal.h"

#include <math.h>
#include <string.h>

enum { TITLE_WIDTH = 26, CELL_WIDTH = 29 };

const char *runner_name(const struct comparison *comparison, int runner)
{
    return program_name(comparison->programs[runner]);
}

double row_quantile(const struct row *row, int runner, const char *key, double fraction)
{
    struct samples samples = {0};
    const json_t *report;
    size_t i;

    json_array_foreach(row->reports[runner], i, report)
        if (!isnan(report_number(report, key)))
            samples_add(&samples, report_number(report, key));
    double value = samples_quantile(&samples, fraction);
    samples_free(&samples);
    return value;
}

static double median(const struct row *row, int runner, const char *key)
{
    return row_quantile(row, runner, key, 0.5);
}

static bool is_rate(const char *key)
{
    return strstr(key, "_per_s") != NULL;
}

/* How many times better one runner did than another. */
static double advantage(const struct row *row, int runner, int other, const char *key)
{
    double ratio = median(row, other, key) / median(row, runner, key);

    return is_rate(key) ? 1 / ratio : ratio;
}

int better_peer(const struct comparison *comparison, const struct row *row, const char *key)
{
    int better = -1;

    for (int peer = FIRST_PEER; peer < comparison->peers_end; peer++)
        if (!isnan(median(row, peer, key)) && (better < 0 || advantage(row, peer, better, key) > 1))
            better = peer;
    return better;
}

static double ratio_of(const struct comparison *comparison, const struct row *row, const char *key)
{
    int peer = better_peer(comparison, row, key);

    return peer < 0 ? NAN : advantage(row, BELAY, peer, key);
}

static struct label short_count(int64_t n)
{
    if (n % 1000000 == 0)
        return label("%jdM", (intmax_t)n / 1000000);
    return n % 1000 == 0 ? label("%jdk", (intmax_t)n / 1000) : label("%jd", (intmax_t)n);
}

static struct label title_of(const struct row *row, const struct measure *measure)
{
    if (row->load)
        return label("%s, %s", row->load, measure->title);
    return label("%s%s%s%s%s", row->entry->workload, row->n ? " " : "",
                 row->n ? short_count(row->n).text : "", *measure->title ? ", " : "",
                 measure->title);
}

/* The median, then the least and the greatest in the median's own unit. */
static struct label cell_of(const struct row *row, int runner, const char *key)
{
    const char *unit = report_text(json_array_get(row->reports[runner], 0), "unit");
    double middle = median(row, runner, key);

    if (isnan(middle))
        return label("-");
    double scale = is_rate(key) ? 1e3 : 1;
    while (strcmp(unit, "ns") == 0 && !is_rate(key) && middle / scale >= 999.5 && scale < 1e9)
        scale *= 1e3;
    struct label figure =
        is_rate(key) ? format_figure(middle / scale, "k/s") : format_figure(middle, unit);
    if (json_array_size(row->reports[runner]) == 1)
        return figure;
    return label("%s (%s-%s)", figure.text,
                 format_figure(row_quantile(row, runner, key, 0) / scale, "").text,
                 format_figure(row_quantile(row, runner, key, 1) / scale, "").text);
}

/* Rounded down, so that a ratio which misses its target never reads as equal to it. */
static struct label ratio_text(double ratio)
{
    double digits = ratio < 10 ? 100 : ratio < 100 ? 10 : 1;

    return isfinite(ratio) ? label("%sx", format_figure(floor(ratio * digits) / digits, "").text)
                           : label("-");
}

static struct label verdict_of(double ratio, double target)
{
    if (target == 0 || isnan(ratio))
        return label("%s", "");
    return label("%gx %s", target, ratio >= target ? "met" : "MISSED");
}

static void print_line(FILE *stream, const struct comparison *comparison, const struct row *row,
                       const struct measure *measure)
{
    double ratio = ratio_of(comparison, row, measure->key);

    fprintf(stream, "| %-*s | %7jd |", TITLE_WIDTH, title_of(row, measure).text,
            (intmax_t)row->workers);
    for (int runner = 0; runner < comparison->peers_end; runner++)
        fprintf(stream, " %-*s |", CELL_WIDTH, cell_of(row, runner, measure->key).text);
    fprintf(stream, " %6s | %-11s |\n", ratio_text(ratio).text,
            verdict_of(ratio, measure->target).text);
}

static void print_head(FILE *stream, const struct comparison *comparison)
{
    static const char rule[] = "----------------------------------------";

    fprintf(stream, "\n| %-*s | Workers |", TITLE_WIDTH, "Workload");
    for (int runner = 0; runner < comparison->peers_end; runner++) {
        struct label name = label("%s", runner_name(comparison, runner));

        for (char *c = name.text; (c = strpbrk(c, "|\\`<[\r\n"));) /* It stays text in Markdown. */
            *c = '_';
        fprintf(stream, " %-*s |", CELL_WIDTH, name.text);
    }
    fprintf(stream, "  Ratio | Target      |\n| %.*s | ------: |", TITLE_WIDTH, rule);
    for (int runner = 0; runner < comparison->peers_end; runner++)
        fprintf(stream, " %.*s |", CELL_WIDTH, rule);
    fputs(" -----: | ----------- |\n", stream);
}

/* The first row of the same workload that has these, or NULL. */
static const struct row *row_like(const struct comparison *comparison, const struct row *like,
                                  int64_t n, int64_t workers)
{
    for (const struct row *row = comparison->rows; row < comparison->rows + comparison->row_count;
         row++)
        if (strcmp(row->entry->workload, like->entry->workload) == 0 && row->n == n &&
            row->workers == workers)
            return row;
    return NULL;
}

static void print_aim(FILE *stream, const struct row *row, struct label what, double value,
                      double least, double most)
{
    if (isnan(value))
        return;
    fprintf(stream, "- %s, workers %jd: %s %s; target %s %g, %s\n",
            title_of(row, &row->entry->measures[0]).text, (intmax_t)row->workers,
            format_figure(value, "").text, what.text, least > 0 ? "at least" : "at most",
            least > 0 ? least : most, value >= least && value <= most ? "met" : "MISSED");
}

/* The targets that are not ratios to a peer. */
static void print_other_aims(FILE *stream, const struct comparison *comparison,
                             const struct row *row)
{
    const char *name = row->entry->workload;
    const struct row *light = row_like(comparison, row, 100, row->workers);
    const struct row *alone = row_like(comparison, row, row->n, 1);
    double value = median(row, BELAY, "value");

    if (strcmp(name, "cancel-load") == 0 && light && light != row)
        print_aim(stream, row, label("times the p99 with 100 busy tasks"),
                  value / median(light, BELAY, "value"), 0, 2);
    if ((strcmp(name, "skynet") == 0 || strcmp(name, "fib") == 0) && alone && row->workers == 2)
        print_aim(stream, row, label("times as fast as on 1 worker"),
                  median(alone, BELAY, "value") / value, 1.8, INFINITY);
    if (strcmp(name, "memory") == 0)
        print_aim(stream, row, label("bytes for each task"), value, 0, 128);
    print_aim(stream, row,
              label("times a bare io_uring loop's %s", cell_of(row, FLOOR, "value").text),
              value / median(row, FLOOR, "value"), 0, 1.05);
}

static bool was_measured(const struct comparison *comparison, const struct row *row)
{
    return json_array_size(row->reports[BELAY]) > 0 || better_peer(comparison, row, "value") >= 0;
}

void print_comparison(FILE *stream, const struct comparison *comparison)
{
    json_t *machine = describe_machine();

    print_machine(stream, machine);
    json_decref(machine);
    print_head(stream, comparison);
    for (size_t k = 0; k < 2 * comparison->row_count; k++) {
        const struct row *row = &comparison->rows[k / 2];

        if (row->entry->measures[k % 2].key && was_measured(comparison, row))
            print_line(stream, comparison, row, &row->entry->measures[k % 2]);
    }
    fputs("\nEach figure is the median of the rounds, then their range; with no range, it is from "
          "one round.\nThe ratio says how many times better belay did than the better peer.\n\n",
          stream);
    for (size_t i = 0; i < comparison->row_count; i++)
        print_other_aims(stream, comparison, &comparison->rows[i]);
    print_grids(stream, comparison);
}

static json_t *describe_runner(const struct comparison *comparison, const struct row *row,
                               int runner, const char *key)
{
    return json_pack("{ss sf sf sf sO}", "peer", runner_name(comparison, runner), "median",
                     median(row, runner, key), "min", row_quantile(row, runner, key, 0), "max",
                     row_quantile(row, runner, key, 1), "reports", row->reports[runner]);
}

void print_comparison_as_json(const struct comparison *comparison)
{
    for (size_t k = 0; k < 2 * comparison->row_count; k++) {
        const struct row *row = &comparison->rows[k / 2];
        const char *key = row->entry->measures[k % 2].key;

        if (!key || !was_measured(comparison, row))
            continue;
        json_t *results = allocated(json_array());
        for (int runner = 0; runner < MOST_RUNNERS; runner++)
            if (!isnan(median(row, runner, key)))
                json_array_append_new(results, describe_runner(comparison, row, runner, key));
        json_t *line = allocated(
            json_pack("{ss sI sI ss so? so}", "workload", row->entry->workload, "n",
                      (json_int_t)row->n, "workers", (json_int_t)row->workers, "field", key,
                      "ratio", json_real(ratio_of(comparison, row, key)), "results", results));
        if (row->load)
            json_object_set_new(line, "load", json_string(row->load));
        print_json(line);
        json_decref(line);
    }
}

/* The round whose p99 is the median. */
static const json_t *middle_report(const struct row *row, int runner)
{
    const json_t *report;
    size_t i;

    json_array_foreach(row->reports[runner], i, report)
        if (report_number(report, "value") == median(row, runner, "value"))
            return report;
    return NULL;
}

/* It draws cancel-load, whose rows come first, on the first number of workers. */
bool plot_comparison(const struct comparison *comparison, const char *path)
{
    const struct row *first = comparison->rows;
    const struct row *usual = row_like(comparison, first, 1000, first->workers);
    const struct row *shown = usual ? usual : first;
    struct label left = label("Cancelling 100 tasks beside %jd busy ones", (intmax_t)shown->n);
    struct label right = label("p99 by load, workers = %jd", (intmax_t)first->workers);
    struct chart chart = {.percentile_title = left.text,
                          .load_title = right.text,
                          .load_axis = "busy tasks",
                          .unit = "ns"};

    for (int runner = 0; runner < comparison->peers_end; runner++) {
        const char *name = runner_name(comparison, runner);
        size_t position = 0;

        chart_add_percentiles(&chart, name, middle_report(shown, runner));
        for (const struct row *row = first; row < first + comparison->row_count; row++)
            if (row == row_like(comparison, first, row->n, first->workers))
                chart_add_point(&chart, name, position++, short_count(row->n).text,
                                median(row, runner, "value"));
    }
    return chart_draw(&chart, path);
}
