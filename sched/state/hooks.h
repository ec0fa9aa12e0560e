/*
 * Every call from a folder to one that is built on it. The linker binds them, so they cost what any
 * call does. tests/layers allows no other.
 */
#ifndef BELAY_SCHED_STATE_HOOKS_H
#define BELAY_SCHED_STATE_HOOKS_H

#include "sched/state/driver.h"
#include "sched/state/group.h"

struct belay__simulation;
struct belay__stats;

/* sched/ready/ */

/* Unlocks another worker, and then wakes its driver if the visit unparked it. */
void belay__worker_end_visit(struct belay__worker *worker);

/* sched/runtime/ */

/* For whoever gave up the last reference to a root group, or to the runtime. No lock is held. */
void belay__runtime_root_finished(struct belay__group *root);
void belay__runtime_free(belay_runtime *runtime);

/* sched/diagnostics/ */

/* The time of a cancel, on any thread. In a storm of them, a worker reuses its last reading. */
int64_t belay__stamp(void);

/*
 * For whoever is about to mark a scope as cancelled with `state`: sets its origin, and returns the
 * flags to add. An origin with no time is now, and is the running task's doing unless inherited.
 */
uint64_t belay__note_cancel(struct belay__scope *scope, uint64_t state,
                            const struct belay__origin *origin);

/* The running task has just unlinked a scope of its own whose cancel was being timed. */
void belay__note_timed_close(struct belay__worker *worker, struct belay__scope *scope);

/* Under the thief's lock. */
void belay__count_steal(struct belay__worker *thief, struct belay__worker *victim, size_t tasks);

/* The running task is at a checkpoint in a TRACED scope; or is `traced`, and suspends or ends. */
void belay__trace_delivery(struct belay__tcb *task);
void belay__trace_suspension(struct belay__tcb *task);
void belay__trace_exit(struct belay__tcb *task);

/* While the timeline is on: gives the calling worker's time since the last slice to `task`. */
void belay__timeline_slice(struct belay__worker *worker, struct belay__tcb *task, int64_t now_ns);

/* Names the task that has had the worker for `ns`, unless that turn has just ended. */
void belay__report_long_turn(struct belay__worker *worker, uint64_t turn, int64_t ns);

/* Names the tasks that hold up the cancels requested from `since_ns` until `until_ns`. */
void belay__report_overdue(belay_runtime *runtime, int64_t since_ns, int64_t until_ns);

void belay__stats_free(struct belay__stats *stats);

/* sched/simulation/ */

/* In place of the clock. Each reading takes a little time, so that a busy loop gets somewhere. */
int64_t belay__simulation_now(struct belay__simulation *simulation);
int64_t belay__simulation_peek(const struct belay__simulation *simulation); /* but not this one */

/* In place of belay__queue_pop(), the time slice, and the driver's wait. */
struct belay__tcb *belay__simulation_take(struct belay__worker *worker);
bool belay__simulation_preempts(struct belay__worker *worker);
void belay__simulation_wait(struct belay__worker *worker, int64_t until_ns);

/* Counts a checkpoint of the running task, whose scope is PROBED, and may cancel it there. */
void belay__probe(struct belay__tcb *task);

/* The runtime is about to give back what a task has ended with. */
void belay__probe_abandoned(struct belay__simulation *simulation, const belay_hold *hold);

/* io/ */

/* The drivers that these settings allow, best first, ending in NULL. */
const struct belay__driver_type *const *belay__driver_choices(const belay_config *settings);

/* The thread that finishes closes in the background. Its stop waits for peers that are reading. */
struct belay__closer *belay__closer_new(belay_runtime *runtime);
bool belay__closer_is_caller(const struct belay__closer *closer);
void belay__closer_stop(struct belay__closer *closer, int64_t deadline_ns);
void belay__closer_free(struct belay__closer *closer);

#endif
