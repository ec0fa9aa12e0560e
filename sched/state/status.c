/*
 * Reporting the numbers that the macros of <belay/task.h> turn into -ERANGE.
 */
#include "sched/base/attributes.h"
#include "sched/state/report.h"

BELAY__COLD void belay__report_bad_number(long double number)
{
    belay__report(BELAY_REPORT_MISUSE, -ERANGE, "%.20Lg is not a status, which lies from %d to %d",
                  number, BELAY_CANCELLED, INT32_MAX);
}

/* It spares the callers the stack space that passing a long double takes. */
BELAY__COLD void belay_report_bad_status(long long number)
{
    belay__report_bad_number((long double)number);
}

void belay__report_misfit(int value)
{
    belay__report(BELAY_REPORT_MISUSE, -ERANGE,
                  "the value %d does not fit the variable of BELAY_AWAIT_INTO", value);
}
