/*
 * An error hook for simulations, which keeps all that it hears.
 */
#ifndef TESTS_SIMULATION_HEARD_H
#define TESTS_SIMULATION_HEARD_H

#include <belay.h>
#include <belay/test.h>
#include <stdio.h>

#include "tests/support/harness.h"

static char heard[4096];
static int heard_line; /* of the last report */

static inline void hear(const belay_report *report, void *context)
{
    size_t length = strlen(heard);

    (void)context;
    (void)snprintf(heard + length, sizeof heard - length, "%s\n", report->message);
    heard_line = report->line;
}

#endif
