/*
 * A result that is ready beats the timeout that directly wraps its wait. So when that timeout
 * expires, the wait is resumed once more as though it had not: its *last look*. Only if that finds
 * nothing is it cancelled. After a stall, this is what saves the clients who spoke in time.
 * The hang-up that ends a belay_while_connected() counts as such a timeout.
 */
#ifndef BELAY_SCHED_SCOPE_LAST_LOOK_H
#define BELAY_SCHED_SCOPE_LAST_LOOK_H

#include <stdbool.h>

struct belay__tcb;

enum belay__look { BELAY__NOT_LOOKING, BELAY__LAST_LOOK, BELAY__LAST_LOOK_EXTENDED };

extern _Thread_local enum belay__look belay__look;

/* Whether the caller is a `resume` function, which should now ask the kernel afresh. */
static inline bool belay__is_last_look(void)
{
    return belay__look != BELAY__NOT_LOOKING;
}

/* Puts the verdict off until a wake, which must be sure to come soon. */
static inline void belay__extend_last_look(void)
{
    belay__look = BELAY__LAST_LOOK_EXTENDED;
}

/* Whether the running task is cancelled only by a timeout that directly wraps its await. */
bool belay__only_timed_out(struct belay__tcb *task);

/* Resumes the wait of a running task that is cancelled. Returns what `resume` does. */
int belay__resume_cancelled(struct belay__tcb *task);

#endif
