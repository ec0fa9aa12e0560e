/* Raw measurements and their percentiles. */
#ifndef BENCH_COMMON_SAMPLES_H
#define BENCH_COMMON_SAMPLES_H

#include <stdbool.h>
#include <stddef.h>

/* Starts as zero. For one thread at a time. */
struct samples {
    double *values;
    size_t count;
    size_t capacity;
    bool sorted;
};

/* Makes room for `count` more, so that adding them does not allocate. */
void samples_reserve(struct samples *samples, size_t count);
void samples_add(struct samples *samples, double value);
void samples_free(struct samples *samples);

/* By nearest rank: 0 gives the least, 0.5 the median, 1 the greatest. NAN if there are none. */
double samples_quantile(struct samples *samples, double fraction);

#endif
