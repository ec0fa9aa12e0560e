/*
 * belay's lines on stderr, which never hold up a worker.
 *
 * The descriptor is shared with other processes, so it cannot be made non-blocking. Text goes out
 * at once where the kernel can promise not to wait. The rest is kept in a *backlog*, and written by
 * a thread that lasts only while there is something to write. What exceeds the backlog or the rate
 * limit is left out, and a line then gives the count.
 */
#ifndef BELAY_SCHED_BASE_LOG_H
#define BELAY_SCHED_BASE_LOG_H

#include <stdbool.h>

/* Writes `line`, and then `details` unless that is NULL. An urgent one has no rate limit. */
void belay__log(const char *line, const char *details, bool urgent);

/* Waits for the backlog to be written: at most a second, and not once stderr has stopped moving. */
void belay__log_wait(void);

/* The same, after adding the count of what was left out. It also runs when the process exits. */
void belay__log_flush(void);

#endif
