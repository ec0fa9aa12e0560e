#include "bench/common/grid.h"

#include "bench/common/plot.h"
#include "bench/common/report.h"
#include "bench/common/terminal.h"

#include <math.h>
#include <string.h>

enum { LOAD_WIDTH = 11, CELL_WIDTH = 17 };

/* What belay aims for at p99. */
static const double target_ns = 100e3;

static json_t *cells_of(const json_t *row)
{
    return json_object_get(row, "cells");
}

static struct label time_of(const json_t *cell, const char *key)
{
    return format_figure(report_number(cell, key), "ns");
}

static void print_head(FILE *stream, const json_t *row)
{
    static const char rule[] = "--------------------";
    const char *cause;
    const json_t *cell;

    fprintf(
        stream,
        "\n%s: from the cause to the last cleanup of a request with 100 children: p99, then the "
        "worst.\nWorkers: %.0f. \"Active\" is the share of the samples between which the load "
        "made progress.\n\n| %-*s |",
        report_text(row, "peer"), report_number(row, "workers"), LOAD_WIDTH, "Load");
    json_object_foreach(cells_of(row), cause, cell)
        fprintf(stream, " %*s |", CELL_WIDTH, cause);
    fprintf(stream, " Samples | Active |\n| %.*s |", LOAD_WIDTH, rule);
    for (size_t i = 0; i < json_object_size(cells_of(row)); i++)
        fprintf(stream, " %.*s: |", CELL_WIDTH - 1, rule);
    fputs(" ------: | -----: |\n", stream);
}

void grid_print_row(FILE *stream, const json_t *row, bool with_head)
{
    double active = report_number(row, "load_active_percent"), samples = INFINITY;
    const char *cause;
    const json_t *cell;

    if (with_head)
        print_head(stream, row);
    fprintf(stream, "| %-*s |", LOAD_WIDTH, report_text(row, "load"));
    json_object_foreach(cells_of(row), cause, cell) {
        fprintf(stream, " %7s / %7s |", time_of(cell, "p99").text, time_of(cell, "max").text);
        samples = fmin(samples, report_number(cell, "samples"));
    }
    fprintf(stream, " %7.0f | %6s |\n", samples,
            isnan(active) ? "-" : label("%.0f%%", active).text);
    fflush(stream);
}

struct tally {
    const json_t *worst;
    const char *worst_cause, *worst_load;
    size_t cells, within_target;
};

static void tally_row(struct tally *tally, const json_t *row)
{
    const char *cause;
    const json_t *cell;

    json_object_foreach(cells_of(row), cause, cell) {
        double p99 = report_number(cell, "p99");

        tally->cells++;
        tally->within_target += p99 <= target_ns;
        if (!tally->worst || p99 > report_number(tally->worst, "p99")) {
            tally->worst = cell;
            tally->worst_cause = cause;
            tally->worst_load = report_text(row, "load");
        }
    }
}

/* The neighbour's row is judged against the kernel's floor, and so is left out of the tally. */
void grid_print_summary(FILE *stream, const json_t *grid)
{
    struct tally tally = {0};
    const json_t *row;
    size_t i;

    if (json_array_size(grid) > 0)
        fputc('\n', stream);
    json_array_foreach(grid, i, row) {
        const json_t *floor = json_object_get(row, "floor");

        if (strcmp(report_text(row, "load"), "neighbour") != 0)
            tally_row(&tally, row);
        if (!floor)
            continue;
        fprintf(stream,
                "The kernel's floor for %s, a row that is not counted below: it wakes a plain "
                "thread %s / %s late.\n",
                report_text(row, "load"), time_of(floor, "p99").text, time_of(floor, "max").text);
    }
    if (tally.worst)
        fprintf(stream,
                "The worst cell is %s under %s, with a p99 of %s. %zu of %zu are within %s.\n",
                tally.worst_cause, tally.worst_load, time_of(tally.worst, "p99").text,
                tally.within_target, tally.cells, format_figure(target_ns, "ns").text);
}

static const json_t *row_for(const json_t *grid, const char *load)
{
    const json_t *row;
    size_t i;

    json_array_foreach(grid, i, row)
        if (strcmp(report_text(row, "load"), load) == 0)
            return row;
    return NULL;
}

static void draw_cell(FILE *script, size_t x, size_t y, const json_t *cell)
{
    if (cell)
        fprintf(script,
                "set object rectangle from %zu-.48,%zu-.46 to %zu+.48,%zu+.46 back fillcolor "
                "palette cb %f fillstyle solid noborder\n",
                x, y, x, y, log10(fmax(report_number(cell, "p99"), 1)));
    fprintf(script, "set label '%s' at %zu,%zu center front\n",
            cell ? time_of(cell, "p99").text : "-", x, y);
}

static void add_tic(FILE *script, char axis, const char *text, size_t position)
{
    fprintf(script, "set %ctics add (", axis);
    plot_quote(script, text);
    fprintf(script, " %zu)\n", position);
}

static void draw_panel(FILE *script, const json_t *grid, const json_t *like)
{
    json_t *columns = cells_of(json_array_get(like, 0));
    const json_t *row, *unused;
    const char *cause;
    size_t y;

    fputs("unset object\nunset label\nset xtics () scale 0\nset ytics () scale 0\nset title ",
          script);
    plot_quote(script,
               label("%s: p99 from the cause", report_text(json_array_get(grid, 0), "peer")).text);
    fputc('\n', script);
    json_array_foreach(like, y, row) {
        const char *load = report_text(row, "load");
        const json_t *own = row_for(grid, load), *floor = json_object_get(own, "floor");
        size_t x = 0;

        add_tic(script, 'y',
                floor ? label("%s\n(floor %s)", load, time_of(floor, "p99").text).text : load, y);
        json_object_foreach(columns, cause, unused) {
            add_tic(script, 'x', cause, x);
            draw_cell(script, x++, y, json_object_get(cells_of(own), cause));
        }
    }
    fprintf(script,
            "plot [-.5:%zu-.5][%zu-.5:-.5] '+' using (-9):(-9):(4) with points palette notitle\n",
            json_object_size(columns), json_array_size(like));
}

bool grid_draw(json_t *const *grids, size_t count, const char *path)
{
    size_t rows = count ? json_array_size(grids[0]) : 0;

    if (rows == 0) {
        complain("there is nothing to plot");
        return false;
    }
    FILE *script = plot_begin(path, 720 * (int)count, 160 + 34 * (int)rows);
    /* Blue is within the target, and the scale is that of log10(ns). */
    fprintf(script,
            "set border 0\nset cbrange [4:8]\n"
            "set cbtics ('10 us' 4, '100 us' 5, '1 ms' 6, '10 ms' 7, '100 ms' 8)\n"
            "set palette defined (4 '#74add1', 5 '#e0f3f8', 5 '#ffffbf', 6.5 '#fdae61', "
            "8 '#e34a33')\nset multiplot layout 1,%zu\n",
            count);
    for (size_t i = 0; i < count; i++)
        draw_panel(script, grids[i], grids[0]);
    fputs("unset multiplot\n", script);
    return plot_finish(script);
}
