/* The picture behind --plot: latency by percentile, and a figure by load. */
#ifndef BENCH_COMMON_CHART_H
#define BENCH_COMMON_CHART_H

#include <jansson.h>
#include <stdbool.h>

/* Starts as zero, but for the texts. A side without a curve is left out. */
struct chart {
    const char *percentile_title;
    const char *load_title;
    const char *load_axis;
    const char *unit;
    json_t *by_percentile; /* Each curve's name, and its points as [x, y, x's label]. */
    json_t *by_load;
};

/* Adds the curve of a report of latencies. Other reports add nothing. */
void chart_add_percentiles(struct chart *chart, const char *curve, const json_t *report);

/* Adds a point at the `position`-th load. */
void chart_add_point(struct chart *chart, const char *curve, size_t position, const char *load,
                     double value);

/* Draws the chart and frees its curves. If that fails it says why, and returns false. */
bool chart_draw(struct chart *chart, const char *path);

#endif
