#include "bench/common/chart.h"

#include "bench/common/plot.h"
#include "bench/common/report.h"
#include "bench/common/terminal.h"

#include <math.h>
#include <string.h>

static void add_point(json_t **curves, const char *curve, double x, double y, const char *tick)
{
    if (isnan(y))
        return;
    if (!*curves)
        *curves = allocated(json_object());
    if (!json_object_get(*curves, curve))
        json_object_set_new(*curves, curve, json_array());
    json_array_append_new(json_object_get(*curves, curve), json_pack("[ffs]", x, y, tick));
}

void chart_add_percentiles(struct chart *chart, const char *curve, const json_t *report)
{
    double samples = report_number(report, "samples");

    for (const struct percentile *p = percentiles; p->key; p++) {
        /* One sample in `rarity` is slower. Past the count of samples, all are the maximum. */
        double rarity = p->fraction < 1 ? 1 / (1 - p->fraction) : samples;

        if (rarity < samples || p->fraction == 1)
            add_point(&chart->by_percentile, curve, log10(rarity), report_number(report, p->key),
                      p->fraction < 1 ? p->name : "");
    }
}

void chart_add_point(struct chart *chart, const char *curve, size_t position, const char *load,
                     double value)
{
    add_point(&chart->by_load, curve, (double)position, value, load);
}

static void write_setting(FILE *script, const char *setting, const char *text)
{
    fprintf(script, "set %s ", setting);
    plot_quote(script, text);
    fputc('\n', script);
}

static double coordinate(const json_t *point, size_t axis)
{
    return json_number_value(json_array_get(point, axis));
}

static void write_ticks(FILE *script, const json_t *points)
{
    const json_t *point;
    size_t i;

    json_array_foreach(points, i, point) {
        const char *tick = json_string_value(json_array_get(point, 2));

        if (*tick) {
            fputs("set xtics add (", script);
            plot_quote(script, tick);
            fprintf(script, " %g)\n", coordinate(point, 0));
        }
    }
}

static void write_points(FILE *script, const json_t *points, double scale)
{
    const json_t *point;
    size_t i;

    json_array_foreach(points, i, point)
        fprintf(script, "%g %g\n", coordinate(point, 0), fmax(coordinate(point, 1), 0.1) * scale);
    fputs("e\n", script);
}

static void write_panel(FILE *script, json_t *curves, const char *title, const char *axis,
                        const char *unit)
{
    bool is_time = strcmp(unit, "ns") == 0;
    const char *separator = "plot";
    const char *name;
    const json_t *points;

    write_setting(script, "title", title);
    write_setting(script, "xlabel", axis);
    fprintf(script, "set format y '%%.0s %%c%s'\nunset xtics\nset xtics nomirror ()\n",
            is_time ? "s" : "B");
    json_object_foreach(curves, name, points)
        write_ticks(script, points);
    json_object_foreach(curves, name, points) {
        fprintf(script, "%s '-' with linespoints linewidth 2 title ", separator);
        plot_quote(script, name);
        separator = ",";
    }
    fputc('\n', script);
    json_object_foreach(curves, name, points)
        write_points(script, points, is_time ? 1e-9 : 1);
}

bool chart_draw(struct chart *chart, const char *path)
{
    int panels = !!chart->by_percentile + !!chart->by_load;

    if (panels == 0) {
        complain("nothing was measured that could be plotted");
        return false;
    }
    FILE *script = plot_begin(path, 600 * panels, 460);
    fprintf(script,
            "set multiplot layout 1,%d\nset logscale y\nset grid\nset key top left Left reverse\n"
            "set border 3\nset ytics nomirror\nset offsets 0.15, 0.15, graph 0.2, 0\n"
            "set autoscale xfix\n",
            panels);
    if (chart->by_percentile)
        write_panel(script, chart->by_percentile, chart->percentile_title,
                    "percentile; each curve ends at its maximum", chart->unit);
    if (chart->by_load)
        write_panel(script, chart->by_load, chart->load_title, chart->load_axis, chart->unit);
    fputs("unset multiplot\n", script);
    json_decref(chart->by_percentile);
    json_decref(chart->by_load);
    return plot_finish(script);
}
