/* Plots, through gnuplot. */
#ifndef BENCH_COMMON_PLOT_H
#define BENCH_COMMON_PLOT_H

#include <stdbool.h>
#include <stdio.h>

/* Exits unless `path` names an .svg or .png that gnuplot could write. Call it before measuring. */
void plot_check(const char *path);

/* Exits unless a file could be written at `path`. It writes nothing. */
void check_writable(const char *path);

/* Starts a script whose terminal and output are set. Write the rest to it, then plot_finish(). */
FILE *plot_begin(const char *path, int width, int height);

/* Writes any text as a gnuplot string, which stays text. */
void plot_quote(FILE *script, const char *text);

/* Runs the script, and closes it. If that fails it says why, and returns false. */
bool plot_finish(FILE *script);

#endif
