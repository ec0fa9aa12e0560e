/*
 * A task's control block: 88 bytes, followed in the same block by its first frame.
 *
 * Each task has a *home*, the worker whose lock guards its place in the scheduler. Below, "home"
 * marks a field that is touched only under that lock, and "self" one that only the worker running
 * the task touches; taking a task out of the queue hands those over.
 */
#ifndef BELAY_SCHED_STATE_TASK_H
#define BELAY_SCHED_STATE_TASK_H

#include <belay/wait.h>

#include "sched/base/checks.h"
#include "sched/state/scope.h"

/*
 * Where a task is. The first six are the lists of a run queue, in order of precedence. task.c has
 * the legal moves, and docs/architecture.md draws them.
 */
enum belay__task_state {
    BELAY__URGENT,  /* cancelled work */
    BELAY__BULK,    /* the same, from the long tail of a large cancel */
    BELAY__RESUMED, /* ordinary work again, after a cancel has been absorbed */
    BELAY__SPAWNED, /* newest first */
    BELAY__WOKEN,
    BELAY__YIELDED,
    BELAY__LISTS,
    BELAY__RUNNING = BELAY__LISTS,
    BELAY__PARKED,   /* in no list, until a wake or a cancel */
    BELAY__SLEEPING, /* in its home's wheel */
    BELAY__EXCLUDED, /* waiting for its serial group's token */
    BELAY__NEW,      /* not yet spawned */
    BELAY__BOOKMARK, /* no task, but a snapshot's place in a shard */
};

/* What a suspended task is doing, and so how its next turn starts. */
enum belay__awaiting {
    BELAY__AWAIT_START, /* its newest frame has not run */
    BELAY__AWAIT_TURN,  /* it was made to yield with `status` in hand */
    BELAY__AWAIT_YIELD,
    BELAY__AWAIT_TIME,
    BELAY__AWAIT_JOIN,
    BELAY__AWAIT_JOIN_ALL, /* the joins of a frame that is ending a section */
    BELAY__AWAIT_WAIT,     /* the belay_wait in its extension */
};

struct belay__tcb {
    /* A task is queued or sleeping but never both, so the two share their links. */
    union {
        struct belay__timer timer; /* home */
        struct {
            belay_link link; /* home */
            union {          /* self, by `awaiting` */
                int status;
                int64_t wake_ns; /* 0 for a yield, and once a sleep is over */
                struct belay__group *joined;
            };
        };
    };
    belay_link member;                  /* home: in `shard` */
    struct belay__shard *shard;         /* changes with `home`, so never while the task runs */
    belay__frame *frame;                /* self: the newest */
    struct belay__scope *scope;         /* the innermost; self writes it, under the home's lock */
    belay_link *scopes;                 /* likewise: those it opened right inside its group's */
    struct belay__extension *extension; /* self */
    _Atomic uint16_t home;              /* changes under the locks of the old and the new home */
    uint8_t state;                      /* home */
    bool woken;                         /* home: a wake or cancel came while it was running */
    bool pinned;                        /* constant: it never changes home */
    uint8_t awaiting;                   /* self */
    bool slow;                          /* self: its last timed stretch was long */
    bool serial : 1;                    /* self, like the other bits */
    bool unpooled : 1;                  /* its block came from the heap */
    bool drop_reported : 1;
    bool told_of_cancel : 1; /* its wait knows of the cancel, and goes on */
    bool traced : 1;         /* it has had a hit in the cancel trace */
};

_Static_assert(sizeof(struct belay__tcb) + sizeof(belay__frame) == 112, "a task stays small");

/* What only some tasks need, allocated on first use. Self, except as noted. */
struct belay__extension {
    belay_wait wait;         /* guarded by its operation */
    struct belay__tcb *task; /* constant, like `runtime`: how a waker finds the task */
    belay_runtime *runtime;
    struct belay__alarm *wake_at; /* or NULL; from a pool, since few waits have one */
    int64_t unarmed_ns;    /* if not 0, the time of a `wake_at` for which there was no memory */
    belay_list holds;      /* newest first */
    belay_hold *hold_tree; /* the same, by object */
    struct belay__locals *locals;
    struct belay__serial *serial;
    struct belay__observer *observer;
    struct belay__kept_options *kept_options; /* see run/group_options.h */
    struct belay__spill *spills;              /* see run/defer.c */
    struct belay__hit *hits;                  /* see diagnostics/trace.h */
    int index;                                /* among the spawns of a race or hedge */
    bool unpooled;
};

static inline belay__frame *belay__task_first_frame(struct belay__tcb *task)
{
    return (belay__frame *)(task + 1);
}

/* The task that BELAY__NEW_TASK() made around `self`. */
static inline struct belay__tcb *belay__task_of(void *self)
{
    return (struct belay__tcb *)belay__frame_of(self) - 1;
}

static inline struct belay__tcb *belay__task_of_link(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct belay__tcb, link);
}

/* The task whose `member` this is, or NULL for NULL. */
static inline struct belay__tcb *belay__member_at(belay_link *member)
{
    return member ? BELAY_CONTAINER_OF(member, struct belay__tcb, member) : NULL;
}

/* The list of the scopes that `task` opened right inside `parent`. */
static inline belay_link **belay__scopes_inside(struct belay__tcb *task,
                                                struct belay__scope *parent)
{
    return parent->kind == BELAY__GROUP ? &task->scopes : &parent->children;
}

enum { BELAY__NO_SITE = 1 }; /* no site has an odd address */

/* The latest await, checkpoint or defer that the frame met, or NULL. */
static inline const belay_site *belay__frame_site(const belay__frame *frame)
{
    /* A site is in the same module as its step function, and so within 2 GB of it. */
    uintptr_t near = (uintptr_t)frame->type->step;

    if (frame->site & 1) /* one more than its distance from the type: see belay_frame_at() */
        return frame->site == BELAY__NO_SITE
                   ? NULL
                   : (const void *)((const char *)frame->type + (int32_t)(frame->site - 1));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (const belay_site *)(near + (uintptr_t)(int32_t)(frame->site - (uint32_t)near));
}

/* The name of the task function that has a site, or NULL if that is. See BELAY__DEFINE(). */
static inline const char *belay__site_task(const belay_site *site)
{
    return site ? site->function + strlen("belay__body_") : NULL;
}

/* The frame that called this one, or NULL for a task's first. */
static inline belay__frame *belay__frame_caller(struct belay__tcb *task, belay__frame *frame)
{
    return frame == belay__task_first_frame(task) ? NULL : ((belay__frame **)frame)[-1];
}

/* Whether the move is legal, and the caller holds the lock of the task's home. */
bool belay__task_may_move(const struct belay__tcb *task, enum belay__task_state state);

/* The only way in which a task's state changes. */
BELAY__INLINE void belay__task_set_state(struct belay__tcb *task, enum belay__task_state state)
{
    assert(belay__task_may_move(task, state));
    task->state = (uint8_t)state;
}

/* BELAY__NEW_TASK() for a task function held as a value. Returns 0, -EINVAL or -ENOMEM. */
int belay__task_new_copy(const belay_task_type *type, const void *arguments, size_t size,
                         void **self);

/* BELAY__NEW_TASK() from the frame of a task that has not started, in no worker's pool. */
void *belay__task_copy(const belay__frame *model);

/*
 * Makes a new task fit for `runtime`, which may outlive the caller's. Returns the task, which may
 * have moved; or NULL, having freed it.
 */
struct belay__tcb *belay__task_adopt(struct belay__tcb *task, belay_runtime *runtime);

/* Frees a task that has ended or was never started. `worker` is the caller's, or NULL. */
void belay__task_free(struct belay__worker *worker, struct belay__tcb *task);

/* The task's extension, made if need be, or NULL. For the task, or its spawner until it starts. */
struct belay__extension *belay__task_extension(struct belay__tcb *task, belay_runtime *runtime);

#endif
