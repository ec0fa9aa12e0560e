/*
 * Reading a task while it runs on another thread, without its help.
 *
 * A stuck task is the one that most needs explaining, and it answers no question. Publishing its
 * place at each await would tax every task for that, and a signal would interrupt its system calls.
 * So the kernel copies its memory for us, which cannot fault, and a copy counts only if the worker
 * is seen to have stood still meanwhile. The copy goes through a pipe, since sandboxes kill a
 * process for process_vm_readv(). With no descriptors left, there is no sample.
 *
 * The caller holds the worker's lock, so that its tasks stay alive.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_SAMPLE_H
#define BELAY_SCHED_DIAGNOSTICS_SAMPLE_H

#include "sched/state/task.h"

/* Copies the header of a running task's newest frame. Returns false if the task is advancing. */
bool belay__sample_frame(struct belay__worker *worker, struct belay__tcb *task, belay__frame *copy);

#endif
