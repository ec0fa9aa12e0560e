/*
 * Task-local values. A task's values are one table that never changes, which its children share.
 */
#ifndef BELAY_SCHED_RUN_LOCAL_H
#define BELAY_SCHED_RUN_LOCAL_H

struct belay__locals;

struct belay__locals *belay__locals_retain(struct belay__locals *locals);
void belay__locals_release(struct belay__locals *locals);

#endif
