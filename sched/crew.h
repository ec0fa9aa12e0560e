/*
 * The threads of a runtime. Each sets up its own worker and driver, so that their memory is on its
 * node, and waits until all the others have too. A crew therefore starts whole or not at all.
 */
#ifndef BELAY_SCHED_CREW_H
#define BELAY_SCHED_CREW_H

#include "sched/driver.h"
#include "sched/runtime.h"

struct belay__crew_failure {
    bool in_driver; /* so another driver may do */
    char why[384];
};

/* Gives 0; or an error, and then no thread, worker or driver is left. */
int belay__crew_start(belay_runtime *runtime, const struct belay__driver_type *driver,
                      struct belay__crew_failure *failure);

/* Waits for the threads to end. Gives false, and leaves them to end alone, at the deadline. */
bool belay__crew_join(belay_runtime *runtime, int64_t deadline_ns);

/* Frees what is left of the crew and its workers, once nothing refers to the runtime. */
void belay__crew_free(belay_runtime *runtime);

#endif
