/**
 * @file
 * Signals as a wait.
 *
 *     BELAY_CHECK(belay_signals_open(&self->signals, SIGTERM, SIGINT));
 *     BELAY_DEFER(belay_signals_close(self->signals));
 *     BELAY_AWAIT_INTO(self->number, belay_signals_wait(self->signals));
 *
 * They are caught by a handler, so the program's other threads need not block them; at least one
 * thread must leave them unblocked. The handler has SA_RESTART.
 */
#ifndef BELAY_SIGNALS_H
#define BELAY_SIGNALS_H

#include <belay/task.h>

#include <signal.h>

BELAY_EXTERN_C_BEGIN

/** A subscription to some signals. */
typedef struct belay_signals belay_signals;

/**
 * `belay_signals_open(&signals, number, ...)` starts catching one or more signals.
 *
 * Every subscription hears of every signal that is caught from then on, even while no task waits.
 * Callable from any thread, even before a runtime starts. Gives 0 or an error: -EINVAL for a number
 * that is no signal, cannot be caught, or reports a fault (SIGSEGV, SIGBUS, SIGFPE, SIGILL).
 */
#define belay_signals_open(signals, ...)                                              \
    BELAY__MUST_USE(belay_signals_open_array(signals, BELAY__ARRAY(int, __VA_ARGS__), \
                                             BELAY__COUNT(int, __VA_ARGS__)))
/** As belay_signals_open(), for `count` numbers in an array. */
BELAY_API int belay_signals_open_array(belay_signals **signals, const int *numbers,
                                       size_t count) BELAY_MUST_USE;

/**
 * Operation: waits for a signal, and gives its number.
 *
 * Each catch ends one wait, though the kernel may merge two of a kind that are sent together.
 * Different signals need not come in the order that they were sent. A checkpoint. If it is
 * cancelled, the signal stays for the next wait. Gives -EBADF if the subscription is closed
 * meanwhile.
 */
#define belay_signals_wait(signals) belay_signals_wait_op(BELAY_AWAITING, signals)
/** The function behind belay_signals_wait(). */
BELAY_API belay_op belay_signals_wait_op(belay_await *await, belay_signals *signals) BELAY_MUST_USE;

/**
 * Ends a subscription. A signal that has no other gets back the action that it had before.
 *
 * NULL is allowed. Callable from any thread, even after the runtime has gone.
 */
BELAY_API void belay_signals_close(belay_signals *signals);

BELAY_EXTERN_C_END

#endif
