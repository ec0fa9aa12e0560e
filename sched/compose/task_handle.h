#ifndef BELAY_SCHED_COMPOSE_TASK_HANDLE_H
#define BELAY_SCHED_COMPOSE_TASK_HANDLE_H

#include "sched/run/spawn.h"

/* Has a new handle observe the spawn, and stored if that succeeds. Returns 0 or -ENOMEM. */
int belay__task_handle_attach(struct belay__spawn *spawn, const belay_spawn_options *options);

#endif
