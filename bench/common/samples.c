#include "bench/common/samples.h"

#include "bench/common/terminal.h"

#include <math.h>
#include <stdlib.h>

void samples_reserve(struct samples *samples, size_t count)
{
    if (samples->count + count <= samples->capacity)
        return;
    samples->capacity = 2 * samples->count + count;
    samples->values = allocated(reallocarray(samples->values, samples->capacity, sizeof(double)));
}

void samples_add(struct samples *samples, double value)
{
    samples_reserve(samples, 1);
    samples->values[samples->count++] = value;
    samples->sorted = false;
}

void samples_free(struct samples *samples)
{
    free(samples->values);
    *samples = (struct samples){0};
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double samples_quantile(struct samples *samples, double fraction)
{
    if (samples->count == 0)
        return NAN;
    if (!samples->sorted)
        qsort(samples->values, samples->count, sizeof(double), compare_values);
    samples->sorted = true;

    size_t rank = (size_t)ceil(fraction * (double)samples->count);
    return samples->values[rank > 0 ? rank - 1 : 0];
}
