/*
 * Serial groups. The owner and the children share one token, and a task takes its turn only with
 * it.
 *
 * A task has at most one token: the serial groups that it opens use the one that it already has.
 * That excludes more than was asked for, and can never deadlock.
 *
 * Tasks that come from the urgent queue have a line of their own, which goes first. An ordinary
 * task is never handed the token, since it may then spend long in a run queue. It is only *called*:
 * no other ordinary task can take the token before it, but an urgent one can. If that happens too
 * often in a row, it is treated as urgent for one turn.
 *
 * This is no belay__wait_queue: its tasks are runnable, with no await to resume or to cancel.
 */
#ifndef BELAY_SCHED_READY_SERIAL_H
#define BELAY_SCHED_READY_SERIAL_H

#include "sched/state/worker.h"

/* The running task's token, made for it if need be, or NULL. */
struct belay__serial *belay__serial_of_owner(struct belay__worker *worker);

/* Shares the token with a task that has an extension and has not started. */
void belay__serial_share(struct belay__tcb *task, struct belay__serial *serial);

void belay__serial_release(struct belay__serial *serial);

/* Takes the token, or has the task wait for it and returns false. Under its home's lock. */
bool belay__serial_enter(struct belay__tcb *task);

/*
 * Takes an excluded task out of the ordinary line, for the caller to queue as urgent. Returns false
 * if it is not there. Under its home's lock.
 */
bool belay__serial_withdraw(struct belay__tcb *task);

/* Passes the token on after a turn. No lock may be held. */
void belay__serial_leave(struct belay__tcb *task);

#endif
