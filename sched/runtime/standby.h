/*
 * The standby: a thread that keeps time for the busy workers.
 *
 * A budget counts turns, so one that short turns have earned may be spent on long ones. The standby
 * *checks* the workers, and ends the budget of each whose maintenance is overdue. That maintenance
 * then follows the turn in progress. The thread needs no CPU of its own, since the kernel lets one
 * that mostly sleeps preempt one that computes.
 *
 * It checks just after the next deadline, but at most once a *period* for that reason. And it never
 * lets a period pass without a check, for what it cannot foresee: a hang-up, or a newer deadline.
 *
 * It sleeps for good once no worker has been busy for a period. While it does, budgets are of one
 * unit. So a stray request need not wake it: only a worker that finds that costly does.
 *
 * Rejected: the clock after each turn, which costs as much as a short one; a signal, which would
 * interrupt the program's system calls; and the watchdog, which may be busy in an error hook.
 */
#ifndef BELAY_SCHED_RUNTIME_STANDBY_H
#define BELAY_SCHED_RUNTIME_STANDBY_H

#include "sched/state/worker.h"

/* Only belay's own tests set it, when they stop the clock. No standby is started then. */
extern bool belay__standby_off;

/* Once the workers have started. A simulation needs none, as its budgets are all of one unit. */
void belay__standby_start(belay_runtime *runtime);

/* Ends the thread, if there is one. */
void belay__standby_stop(belay_runtime *runtime);

/* One check, on any thread. Returns when a deadline next calls for one, or BELAY_FOREVER. */
int64_t belay__standby_check(belay_runtime *runtime, int64_t now_ns);

#endif
