/*
 * A worker: one thread, with its run queue, timing wheel, pool and driver.
 *
 * Order of locks: an operation's own or a source's, then one worker's. A thief holds two workers'
 * locks, but only tries for the second. Where a comment says "no lock", it means no worker's.
 */
#ifndef BELAY_SCHED_STATE_WORKER_H
#define BELAY_SCHED_STATE_WORKER_H

#include "sched/base/lock.h"
#include "sched/base/pool.h"
#include "sched/state/run_queue.h"
#include "sched/state/runtime.h"

enum belay__mode {
    BELAY__BUSY,       /* running tasks */
    BELAY__SEARCHING,  /* awake, looking for some */
    BELAY__MONITORING, /* asleep, but only until its next scan for stuck workers */
    BELAY__ASLEEP,
    BELAY__ABSENT, /* idle, but found not to be getting its CPU; it counts as busy */
    BELAY__GONE,
};

/* "Own" fields are touched only by the worker's thread. */
struct belay__worker {
    /* Own. */
    belay_await await;                    /* first, so that an operation's `await` is its worker */
    struct belay__tcb *task;              /* whose turn it is */
    _Atomic uint64_t turns;               /* anyone may read it as a hint */
    struct belay__simulation *simulation; /* its runtime's */
    char *stack_floor;                    /* calls nest on the C stack down to here */
    char *stack_base;                     /* where turns start */
    struct {
        int budget;           /* what the last round granted */
        int64_t unparking_ns; /* spent since then on unparking other workers */
        unsigned calm_rounds; /* in a row with no visitor to its lock */
        int64_t scan_ns;      /* when next to look for a stuck worker */
        int64_t deadlines_ns; /* the same, for a task that polls for its cancel */
        unsigned scanned;     /* the last worker that it looked at */
        bool overdue;         /* the standby has ended its budget */
    } maintenance;
    struct {
        int64_t since_ns;
        unsigned rounds; /* of maintenance since then, with the standby asleep */
    } unwatched;
    struct {
        uint64_t turn;         /* the latest that used up a budget */
        int64_t began_ns;      /* of that turn */
        uint64_t resumed_turn; /* the latest that followed a forced yield */
        bool demotes;          /* the task that is being made to yield goes behind all others */
    } slice;
    struct {
        int64_t patience_ns; /* added to its next probe, after thefts that did not pay */
        bool expects_work;   /* it has unparked another worker, who may well answer */
        int64_t stole_ns;    /* when this spell of work began with a theft, or 0 */
    } thief;
    struct belay__stats stats;
    struct {
        int64_t last_ns;   /* its last share while busy */
        int64_t remind_ns; /* when to unpark the owners of the blocks that it freed, or 0 */
    } tidy;

    /* Constant while the runtime runs. */
    _Alignas(64) belay_runtime *runtime;
    struct belay__driver *driver;
    const struct belay__place *place;
    struct belay__group *root; /* of the tasks that were started outside any group */
    uint16_t index;

    /* Written under `lock`; the atomic ones are hints to those who do not hold it. */
    _Alignas(64) struct belay__lock lock;
    _Atomic uint8_t mode;
    atomic_bool short_turns;                      /* hint, own: about a microsecond at most */
    _Atomic(struct belay__worker *) help_request; /* anyone: see belay__request_help() */
    _Atomic int64_t maintained_ns;                /* hint, own: its last round of maintenance */
    _Atomic int64_t timers_due_ns;                /* no later than either wheel's next work */
    _Atomic int64_t deadlines_due_ns;             /* no later than the first in `deadlines` */
    struct belay__queue queue;
    struct belay__counts counts;
    struct belay__wheel wheel;     /* of sleeps, and of the alarms that wake a wait */
    struct belay__wheel deadlines; /* of the alarms that cancel a scope */

    /* Used only while it is idle. */
    _Atomic int64_t expected_ns; /* hint: when it should next run; see belay__worker_is_stuck() */
    bool owes_watchdog;          /* own: it has counted a cancel, perhaps under a lock */
    atomic_uint wakers;          /* visitors that are still to wake its driver, which must stay */

    struct belay__pool pool; /* own */
    _Alignas(64) struct belay__progress progress;
};

#define belay__assert_locked(worker) assert(belay__lock_is_held(&(worker)->lock))

extern _Thread_local struct belay__worker *belay__this_worker;

BELAY__INLINE struct belay__worker *belay__worker_of(belay_await *await)
{
    return (struct belay__worker *)await;
}

/* The calling worker if it belongs to `runtime`, or NULL. */
BELAY__INLINE struct belay__worker *belay__worker_in(const belay_runtime *runtime)
{
    struct belay__worker *worker = belay__this_worker;

    return worker && worker->runtime == runtime ? worker : NULL;
}

/* The running task, or NULL. */
BELAY__INLINE struct belay__tcb *belay__task_here(void)
{
    struct belay__worker *worker = belay__this_worker;

    return worker ? worker->task : NULL;
}

__attribute__((nonnull)) BELAY__INLINE void belay__worker_lock(struct belay__worker *worker)
{
    belay__assert_no_worker_locked();
    if (BELAY__LIKELY(worker == belay__this_worker))
        belay__lock_enter(&worker->lock);
    else
        belay__lock_visit(&worker->lock);
}

/* For work that can be put off: it waits for the caller's own lock, but only tries another's. */
__attribute__((nonnull)) static inline bool belay__worker_try_lock(struct belay__worker *worker)
{
    belay__assert_no_worker_locked();
    if (worker != belay__this_worker && BELAY__RULE(only_try))
        return belay__lock_try_visit(&worker->lock);
    belay__worker_lock(worker);
    return true;
}

BELAY__INLINE void belay__worker_unlock(struct belay__worker *worker)
{
    if (BELAY__LIKELY(worker == belay__this_worker))
        belay__lock_leave(&worker->lock);
    else
        belay__worker_end_visit(worker);
}

/* Locks and returns the home of a task that the caller knows to be alive. */
BELAY__INLINE struct belay__worker *belay__task_lock(struct belay__tcb *task,
                                                     belay_runtime *runtime)
{
    for (;;) {
        struct belay__worker *home = runtime->workers[belay__relaxed(task->home)];

        belay__worker_lock(home);
        if (BELAY__LIKELY(belay__relaxed(task->home) == home->index))
            return home;
        belay__worker_unlock(home);
    }
}

/* The calling worker's pool, for memory that lives no longer than a task. */
void *belay__alloc(size_t size);
void belay__free(void *block, size_t size);

#endif
