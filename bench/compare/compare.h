/* What `compare` measures, and what it has found so far. */
#ifndef BENCH_COMPARE_COMPARE_H
#define BENCH_COMPARE_COMPARE_H

#include "bench/common/samples.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

enum { MOST_PEERS = 6, BELAY = 0, FIRST_PEER = 1, FLOOR = MOST_PEERS + 1, MOST_RUNNERS };

/* One field of the reports of a workload, as a line of the table. */
struct measure {
    const char *key;   /* NULL if there is no such line. */
    const char *title; /* After the workload's name. */
    double target;     /* The least ratio to the better peer that belay aims for, or 0. */
};

struct entry {
    const char *workload;
    int64_t n; /* 0 for the workload's default. */
    struct measure measures[2];
};

/* One entry on one number of workers. */
struct row {
    const struct entry *entry;
    const char *load; /* Of cancel-matrix; else NULL. */
    int64_t n;
    int64_t workers;
    json_t *reports[MOST_RUNNERS]; /* An array for each runner, with one for each round. */
};

struct comparison {
    const char *programs[MOST_RUNNERS]; /* BELAY, the peers, and FLOOR: the bare HTTP loop. */
    int peers_end;
    struct row *rows;
    size_t row_count;
};

const char *runner_name(const struct comparison *comparison, int runner);

/* Of one field, over the rounds: 0 gives the least, 0.5 the median. NAN if there are none. */
double row_quantile(const struct row *row, int runner, const char *key, double fraction);

/* The peer with the better median, or -1 if none has reported. */
int better_peer(const struct comparison *comparison, const struct row *row, const char *key);

/* The table, which is Markdown and is aligned for a terminal too. */
void print_comparison(FILE *stream, const struct comparison *comparison);

/* One line of JSON for each line of the table. */
void print_comparison_as_json(const struct comparison *comparison);

bool plot_comparison(const struct comparison *comparison, const char *path);

/* For cancel-matrix: each program's cells, as medians over the rounds. */
void print_grids(FILE *stream, const struct comparison *comparison);
bool plot_grids(const struct comparison *comparison, const char *path);

#endif
