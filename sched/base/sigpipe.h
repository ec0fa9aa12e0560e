/*
 * Surviving a write to a pipe or socket whose reader has gone, where MSG_NOSIGNAL is not to be had.
 *
 * SIGPIPE goes to the thread that wrote, so it is blocked there for that one call. Ignoring it, or
 * blocking it for good, would pass to every child process.
 */
#ifndef BELAY_SCHED_BASE_SIGPIPE_H
#define BELAY_SCHED_BASE_SIGPIPE_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

static inline sigset_t belay__sigpipe_only(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

/* Returns the thread's mask, for belay__sigpipe_restore(). */
static inline sigset_t belay__sigpipe_block(void)
{
    sigset_t sigpipe = belay__sigpipe_only(), before;

    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    return before;
}

/* Only a write that fell short can have raised the signal. This may change errno. */
static inline void belay__sigpipe_restore(const sigset_t *before, bool fell_short)
{
    sigset_t sigpipe = belay__sigpipe_only();

    if (fell_short)
        sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

#endif
