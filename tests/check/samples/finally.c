/* Unshielded awaits in a finally section. They are only warnings. */
#include "sample.h"

#define QUIETLY(op) belay_shield(belay_timeout(1, op))

SAMPLE(goodbye)
{
    BELAY_BEGIN;
    PAUSE;
    BELAY_FINALLY;
    BELAY_AWAIT(QUIETLY(belay_yield()));
    BELAY_AWAIT(belay_timeout(1, belay_shield(belay_call(goodbye))));
    BELAY_AWAIT(belay_ready(0));
    BELAY_AWAIT((belay_ready)(0));
    PAUSE;                                                         /* warning: .*belay_shield */
    BELAY_AWAIT(belay_timeout(1, belay_sleep(2)));                 /* warning: .*belay_shield */
    BELAY_OBSERVE(self->n, belay_call(goodbye));                   /* warning: .*belay_shield */
    BELAY_AWAIT(self->n ? QUIETLY(belay_yield()) : belay_yield()); /* warning: .*belay_shield */
    BELAY_END;
}

SAMPLE(next_task)
{
    BELAY_BEGIN;
    PAUSE;
    BELAY_END;
}
