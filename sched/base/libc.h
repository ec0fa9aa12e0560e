/*
 * What the C library lacks: a write with no SIGPIPE, and on musl, the extensions of glibc.
 */
#ifndef BELAY_SCHED_BASE_LIBC_H
#define BELAY_SCHED_BASE_LIBC_H

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static inline sigset_t belay__sigpipe_only(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

/*
 * For one write that cannot take MSG_NOSIGNAL: ignoring the signal, or blocking it for good, would
 * pass to every child process. Returns the thread's mask, for belay__sigpipe_restore().
 */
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

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                       \
    ({                                                 \
        long belay__result;                            \
        do                                             \
            belay__result = (call);                    \
        while (belay__result == -1 && errno == EINTR); \
        belay__result;                                 \
    })
#endif

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

#ifndef __GLIBC__
/* The kernel takes the offset in two words, and ignores the second where the first holds it all. */
static inline ssize_t belay__vectored_io(long call, int fd, const struct iovec *pieces, int count,
                                         off_t offset, int flags)
{
    return syscall(call, fd, pieces, count, (long)offset, (long)(offset >> 32), flags);
}

/*
 * Returns the time of day at which `clock` will read `until`. musl turns that back into a duration
 * before it sleeps, so setting the date does not stretch a wait that has begun.
 */
static inline struct timespec belay__as_realtime(clockid_t clock, const struct timespec *until)
{
    const long second = 1000000000;
    struct timespec now, real;

    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &real);
    long ns = real.tv_nsec + until->tv_nsec - now.tv_nsec + second; /* borrowed, to stay above 0 */
    return (struct timespec){real.tv_sec + until->tv_sec - now.tv_sec - 1 + ns / second,
                             ns % second};
}

static inline int belay__sem_clockwait(sem_t *semaphore, clockid_t clock,
                                       const struct timespec *until)
{
    struct timespec realtime = belay__as_realtime(clock, until);

    return sem_timedwait(semaphore, &realtime);
}

static inline int belay__cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                        clockid_t clock, const struct timespec *until)
{
    struct timespec realtime = belay__as_realtime(clock, until);

    return pthread_cond_timedwait(condition, mutex, &realtime);
}

/* musl's strerror() returns constant text, and the same for every number that it does not know. */
static inline const char *belay__strerrordesc(int number)
{
    const char *text = strerror(number);

    return text == strerror(-1) ? NULL : text;
}

/* Macros, so that nothing clashes with a musl that declares some of these. */
#define preadv2(...) belay__vectored_io(SYS_preadv2, __VA_ARGS__)
#define pwritev2(...) belay__vectored_io(SYS_pwritev2, __VA_ARGS__)
#define sem_clockwait belay__sem_clockwait
#define pthread_cond_clockwait belay__cond_clockwait
#define strerrordesc_np belay__strerrordesc
#endif

#endif
