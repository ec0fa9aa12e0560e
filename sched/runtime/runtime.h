/*
 * Starting and stopping a runtime.
 */
#ifndef BELAY_SCHED_RUNTIME_RUNTIME_H
#define BELAY_SCHED_RUNTIME_RUNTIME_H

#include "sched/state/worker.h"

/* belay_runtime_start() with no watchdog, and for a simulation too. */
int belay__runtime_start(const belay_config *config, struct belay__simulation *simulation,
                         belay_runtime **runtime);

/* Cancels every task and takes no more, so that the runtime will finish. Once, from any thread. */
void belay__runtime_wind_down(belay_runtime *runtime, int64_t grace_ns);

/* Waits for it to finish, however long that takes, and gives up the starter's reference. */
void belay__runtime_await_end(belay_runtime *runtime);

#endif
