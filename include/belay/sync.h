/**
 * @file
 * Locks, semaphores, events and conditions for tasks.
 *
 * Each is ready when zeroed and needs no destructor, so it can be a member of a frame. It must stay
 * in place while a task waits for it or holds it. After that it may be freed, even if the call that
 * woke the last waiter has not returned yet. Tasks of several runtimes may share one.
 *
 * Waiters are served in the order in which they came, and nothing overtakes them. Every wait is a
 * checkpoint and can give -ENOMEM. One that is cancelled takes nothing: what had been granted to it
 * goes to the next in line.
 *
 * Locks and permits belong to the task that took them, and may be held across awaits. What a task
 * still holds when it ends or is dropped is released.
 */
#ifndef BELAY_SYNC_H
#define BELAY_SYNC_H

#include <belay/wait.h>

BELAY_EXTERN_C_BEGIN

/** @cond */
/* sched/ready/wait_queue.h explains these two. */
typedef struct belay__wait_queue {
    belay_list waiters;
    int64_t available;
    struct belay__backlog *backlog;
} belay__wait_queue;

typedef struct belay__sync {
    unsigned lock;
    bool poisoned; /* read by the owners of a lock, and written only by an exclusive one */
    belay__wait_queue queue;
} belay__sync;
/** @endcond */

/**
 * The value of a lock operation when the previous owner ended, or was dropped, with the lock held.
 *
 * The caller has the lock, and what it guards may be half changed.
 */
#define BELAY_POISONED 1

/** A lock with one owner at a time. */
typedef struct belay_mutex {
    belay__sync belay__private; /**< Private. */
} belay_mutex;

/** Operation: takes the mutex. Gives 0, BELAY_POISONED, or -EDEADLK if the task has it already. */
#define belay_mutex_lock(mutex) belay_mutex_lock_op(BELAY_AWAITING, mutex)
/** The function behind belay_mutex_lock(). */
BELAY_API belay_op belay_mutex_lock_op(belay_await *await, belay_mutex *mutex) BELAY_MUST_USE;

/** As belay_mutex_lock(), but gives -EAGAIN if the mutex is taken, and -EPERM outside a task. */
BELAY_API int belay_mutex_try_lock(belay_mutex *mutex) BELAY_MUST_USE;

/**
 * Gives up the mutex. While belay_is_dropping(), as in a dropped frame's defer, it also poisons it.
 *
 * Gives 0; or -EPERM, which the error hook hears of too, if the task does not hold it.
 */
BELAY_API int belay_mutex_unlock(belay_mutex *mutex);

/** Whether the running task holds the mutex. */
BELAY_API bool belay_mutex_is_held(const belay_mutex *mutex);

/** A lock for many readers or one writer. A waiting writer holds up the readers behind it. */
typedef struct belay_rwlock {
    belay__sync belay__private; /**< Private. */
} belay_rwlock;

/**
 * Operation: takes the lock for reading.
 *
 * Gives 0; BELAY_POISONED, from a writer's abandoning it until the next writer has it; or -EDEADLK
 * if the task would wait while it holds the lock.
 */
#define belay_rwlock_read(lock) belay_rwlock_read_op(BELAY_AWAITING, lock)
/** The function behind belay_rwlock_read(). */
BELAY_API belay_op belay_rwlock_read_op(belay_await *await, belay_rwlock *lock) BELAY_MUST_USE;

/** Operation: takes the lock for writing. Gives what belay_mutex_lock() does. */
#define belay_rwlock_write(lock) belay_rwlock_write_op(BELAY_AWAITING, lock)
/** The function behind belay_rwlock_write(). */
BELAY_API belay_op belay_rwlock_write_op(belay_await *await, belay_rwlock *lock) BELAY_MUST_USE;

/** belay_rwlock_read() without the wait. See belay_mutex_try_lock(). */
BELAY_API int belay_rwlock_try_read(belay_rwlock *lock) BELAY_MUST_USE;

/** belay_rwlock_write() without the wait. See belay_mutex_try_lock(). */
BELAY_API int belay_rwlock_try_write(belay_rwlock *lock) BELAY_MUST_USE;

/** Gives up the lock, as belay_mutex_unlock() does. A reader never poisons it. */
BELAY_API int belay_rwlock_unlock(belay_rwlock *lock);

/** A count of permits. It starts with none: see belay_semaphore_add(). */
typedef struct belay_semaphore {
    belay__sync belay__private; /**< Private. */
} belay_semaphore;

/** Adds permits: the first ones, or ones that were forgotten. Callable from any thread. */
BELAY_API void belay_semaphore_add(belay_semaphore *semaphore, unsigned count);

/** Operation: takes `count` permits, all at once. Gives 0. */
#define belay_semaphore_acquire(semaphore, count) \
    belay_semaphore_acquire_op(BELAY_AWAITING, semaphore, count)
/** The function behind belay_semaphore_acquire(). */
BELAY_API belay_op belay_semaphore_acquire_op(belay_await *await, belay_semaphore *semaphore,
                                              unsigned count) BELAY_MUST_USE;

/** belay_semaphore_acquire() without the wait. See belay_mutex_try_lock(). */
BELAY_API int belay_semaphore_try_acquire(belay_semaphore *semaphore,
                                          unsigned count) BELAY_MUST_USE;

/** Gives back the permits of the task's latest acquire. Gives what belay_mutex_unlock() does. */
BELAY_API int belay_semaphore_release(belay_semaphore *semaphore);

/**
 * As belay_semaphore_release(), but the permits are used up.
 *
 * For counting signals, and for passing permits to another task, which adds them when it is done.
 */
BELAY_API int belay_semaphore_forget(belay_semaphore *semaphore);

/** How many permits are neither held nor granted at this moment. Callable from any thread. */
BELAY_API uint64_t belay_semaphore_available(belay_semaphore *semaphore);

/** A flag that tasks can wait for. It starts clear. */
typedef struct belay_event {
    belay__sync belay__private; /**< Private. */
} belay_event;

/** Operation: waits until the event is set. Gives 0. */
#define belay_event_wait(event) belay_event_wait_op(BELAY_AWAITING, event)
/** The function behind belay_event_wait(). */
BELAY_API belay_op belay_event_wait_op(belay_await *await, belay_event *event) BELAY_MUST_USE;

/** Sets the event and wakes every waiter. Callable from any thread, but not a signal handler. */
BELAY_API void belay_event_set(belay_event *event);

/** Clears the event. The waits that a set has woken still succeed. Callable from any thread. */
BELAY_API void belay_event_clear(belay_event *event);

/** Whether the event is set. Callable from any thread. */
BELAY_API bool belay_event_is_set(belay_event *event);

/** A place to wait for a change in what a mutex guards. */
typedef struct belay_condition {
    belay__sync belay__private; /**< Private. */
} belay_condition;

/**
 * Operation: gives up `mutex`, waits to be notified, and takes `mutex` again.
 *
 * Call it in a loop that tests what is waited for. Even a cancelled wait ends only once it has the
 * mutex back. The exception is a drop, after which the defers run without the mutex (see
 * belay_mutex_is_held()) and unlocking it does nothing.
 *
 * Gives 0, BELAY_POISONED, or -EPERM if the task does not hold `mutex`.
 */
#define belay_condition_wait(condition, mutex) \
    belay_condition_wait_op(BELAY_AWAITING, condition, mutex)
/** The function behind belay_condition_wait(). */
BELAY_API belay_op belay_condition_wait_op(belay_await *await, belay_condition *condition,
                                           belay_mutex *mutex) BELAY_MUST_USE;

/** Wakes the task that has waited longest, if there is one. Callable from any thread. */
BELAY_API void belay_condition_notify_one(belay_condition *condition);

/** Wakes every waiting task. Callable from any thread. */
BELAY_API void belay_condition_notify_all(belay_condition *condition);

BELAY_EXTERN_C_END

#endif
