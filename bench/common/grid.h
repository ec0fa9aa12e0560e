/*
 * Shows the reports of cancel-matrix. Each is a row: it has `peer`, `load`, and in `cells` the
 * percentiles for each cause. A grid is an array of one program's rows.
 */
#ifndef BENCH_COMMON_GRID_H
#define BENCH_COMMON_GRID_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* One line of a table that is Markdown, and is aligned for a terminal too. */
void grid_print_row(FILE *stream, const json_t *row, bool with_head);

/* What follows the table: the kernel's floor, and the worst cell. */
void grid_print_summary(FILE *stream, const json_t *grid);

/* Heat maps of p99, side by side and on the rows of the first. If that fails it says why. */
bool grid_draw(json_t *const *grids, size_t count, const char *path);

#endif
