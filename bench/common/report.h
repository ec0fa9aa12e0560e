/* A report is the result of a trial as a JSON object, from belay or from a peer program. */
#ifndef BENCH_COMMON_REPORT_H
#define BENCH_COMMON_REPORT_H

#include "bench/common/samples.h"

#include <jansson.h>

struct percentile {
    const char *key;
    const char *name;
    double fraction;
};

/* Those in a report of latencies, rising to the maximum. Ends with a zeroed one. */
extern const struct percentile percentiles[];

void report_add_percentiles(json_t *report, struct samples *samples);

/* NAN, and "", where the field is missing. */
double report_number(const json_t *report, const char *key);
const char *report_text(const json_t *report, const char *key);

/* The name under which a program is reported: that of its file. Dies unless JSON can hold it. */
const char *program_name(const char *path);

/* How this program is linked with belay. */
extern const char library_linkage[];

/* The CPU, the kernel and so on, as a new object; and that as one line. */
json_t *describe_machine(void);
void print_machine(FILE *stream, const json_t *machine);

/* For a person: the percentiles, the load's throughput and a histogram. */
void print_latencies(const json_t *report, struct samples *samples);

/* For a person: one line of a table. `like` is the report that decides its columns. */
void print_table_head(const json_t *like);
void print_table_row(const char *title, const json_t *report);

#endif
