/*
 * The macros switch warnings on and off for their own use. Each marked line here must still give
 * its warning, as a warning, and no other line may give one.
 */
#include <belay.h>

BELAY_MUST_USE int important(void);
int hidden;

#define AS_AN_ARGUMENT(statement) statement

struct task {
    int n;
};

BELAY_TASK(task)
{
    BELAY_BEGIN;
    self->n = self->n ?: 1; /* warning: .*omitting */
    BELAY_AWAIT(belay_timeout(1, belay_call(task, .n = 1)));
    self->n = self->n ?: 2; /* warning: .*omitting */
    important();            /* warning: ignoring return value */
    AS_AN_ARGUMENT(BELAY_AWAIT(belay_yield()));
    important(); /* warning: ignoring return value */
    BELAY_DEFER(self->n++);
    int hidden = 1; /* warning: .*shadows */
    BELAY_CHECK(hidden);
    BELAY_FINALLY;
    self->n = self->n ?: 3; /* warning: .*omitting */
    BELAY_END;
}

int uninitialised(void)
{
    int never_set;
    return never_set; /* warning: .*uninitialized */
}

int without_a_return(void)
{
} /* warning: .*non-void function */

int extension(void)
{
    return hidden ?: 4; /* warning: .*omitting */
}
