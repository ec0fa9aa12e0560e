#include "sched/run/frame.h"

#include "sched/run/group.h"
#include "sched/run/group_options.h"
#include "sched/scope/drop.h"
#include "sched/scope/hold.h"
#include "sched/scope/wrap.h"
#include "sched/state/report.h"

_Static_assert(BELAY_DEFER_SLOTS == BELAY__FIRST_DEFER + BELAY_MAX_DEFERS, "one for each mark");

enum { CALLER_BYTES = sizeof(belay__frame *) };

BELAY__NOINLINE void belay__frame_fail(belay__frame *frame, int status)
{
    if (!belay_is_error(status)) {
        if (frame->outcome >= 0 && !(frame->marks & BELAY__IN_FINALLY))
            frame->outcome = status;
    } else if (belay_is_error(frame->outcome)) {
        belay__report(BELAY_REPORT_ERROR, status, "an earlier error hides this one");
    } else {
        frame->outcome = status;
    }
}

BELAY__COLD void belay__frame_forfeit(struct belay__tcb *task)
{
    if (task->frame->outcome >= 0)
        task->frame->outcome = belay__checkpoint(task);
}

/* Ends a frame's body, which sets the outcome, or its finally section, which can only fail it. */
static void end_section(struct belay__worker *worker, belay__frame *frame, int status)
{
    if (!(frame->marks & BELAY__IN_FINALLY))
        frame->outcome = status;
    else if (belay_is_error(status))
        belay__frame_fail(frame, status);
    else if (status == BELAY_CANCELLED && belay__scope_dropped(worker->task->scope))
        belay__frame_forfeit(worker->task);
}

int belay__finally_status(struct belay__tcb *task)
{
    task->frame->marks |= BELAY__IN_FINALLY;
    return task->frame->outcome < 0 && belay__scope_dropped(task->scope) ? BELAY_CANCELLED : 0;
}

belay_op belay_finally_op(belay_await *await, int status)
{
    struct belay__worker *worker = belay__worker_of(await);
    belay__frame *frame = worker->task->frame;

    end_section(worker, frame, status);
    if (frame->marks & BELAY__HAS_GROUPS && belay__join_all(worker, status) == BELAY__PENDING)
        return belay_park();
    return belay__op(belay__finally_status(worker->task));
}

/* Joins the frame's groups and runs its defers. Each defer may spawn, so the two alternate. */
static int end_frame(struct belay__worker *worker, belay__frame *frame, int status)
{
    do {
        if (BELAY__UNLIKELY(frame->marks & BELAY__HAS_GROUPS) &&
            belay__join_all(worker, status) == BELAY__PENDING)
            return BELAY__PENDING;
    } while (belay__defer_run_last(worker, frame));
    return frame->outcome;
}

/* Runs a frame from `resume` until it suspends, or to its very end. */
static inline int run_frame(struct belay__worker *worker, belay__frame *frame, int status,
                            void *resume)
{
    status = frame->type->step(&worker->await, frame + 1, status, resume).status;
    if (status == BELAY__PENDING || !frame->marks)
        return status;
    end_section(worker, frame, status);
    frame->marks |= BELAY__LEAVING;
    return end_frame(worker, frame, status);
}

/*
 * Pairs with belay__sample_frame(), which may find the worker preempted at any instruction: the
 * newest frame's header is whole there. Preemption is itself a fence for the processor.
 */
static inline void set_newest(struct belay__tcb *task, belay__frame *frame)
{
    atomic_signal_fence(memory_order_seq_cst);
    task->frame = frame;
    atomic_signal_fence(memory_order_seq_cst);
}

BELAY__NOINLINE static void leave_extension(struct belay__tcb *task, belay__frame *frame)
{
    belay__holds_leave_frame(task, frame);
    belay__group_options_forget(task->extension, frame);
}

static inline void pop_frame(struct belay__worker *worker, struct belay__tcb *task,
                             belay__frame *frame)
{
    if (BELAY__UNLIKELY(task->extension &&
                        (belay__holds_any(task) || task->extension->kept_options)))
        leave_extension(task, frame);
    set_newest(task, ((belay__frame **)frame)[-1]);
    belay__block_free(&worker->pool, frame, CALLER_BYTES);
}

BELAY__NOINLINE static void *frame_new(struct belay__pool *pool, const belay_task_type *type)
{
    belay__frame *frame = belay__block_new(pool, type, CALLER_BYTES);

    return frame ? frame + 1 : NULL;
}

BELAY__HOT void *belay_call_frame_new(belay_await *await, const belay_task_type *type)
{
    struct belay__pool *pool = &belay__worker_of(await)->pool;
    belay__frame *frame = belay__block_at_hand(pool, type, CALLER_BYTES);

    return BELAY__LIKELY(frame) ? frame + 1 : frame_new(pool, type);
}

BELAY__HOT belay_op belay_call_frame_op(belay_await *await, void *frame)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__tcb *task = worker->task;

    if (BELAY__UNLIKELY(!frame))
        return belay_ready(-ENOMEM);
    belay__frame *callee = belay__frame_of(frame);
    ((belay__frame **)callee)[-1] = task->frame;
    set_newest(task, callee);

    /* Suspending all the callers empties the C stack; belay__frames_run() then starts the frame. */
    if (BELAY__UNLIKELY((char *)__builtin_frame_address(0) < worker->stack_floor)) {
        task->awaiting = BELAY__AWAIT_START;
        return belay_park();
    }
    int status = run_frame(worker, callee, 0, NULL);
    if (status != BELAY__PENDING)
        pop_frame(worker, task, callee);
    return belay__op(status);
}

belay_op belay_call_type_op(belay_await *await, const belay_task_type *type, const void *arguments,
                            size_t size)
{
    if (size > type->size)
        return belay_ready(-EINVAL);

    void *self = belay_call_frame_new(await, type);
    if (self)
        belay__block_fill(self, arguments, size);
    return belay_call_frame_op(await, self);
}

/* A dropped frame must not run again, as it would if its await caught an error. */
BELAY__COLD static int drop_status(struct belay__tcb *task, int status)
{
    if (belay_is_error(status))
        belay__report(BELAY_REPORT_ERROR, status, "this error was dropped");
    return belay__checkpoint(task);
}

/* Urgency ends with the cancel. What follows is ordinary work, and waits behind urgent work. */
BELAY__NOINLINE static bool gives_way(struct belay__worker *worker, struct belay__tcb *task,
                                      int status)
{
    belay__lock_enter(&worker->lock);
    bool waits = belay__queue_overrides_resuming(&worker->queue) && BELAY__RULE(urgency_ends);
    belay__lock_leave(&worker->lock);

    if (waits) {
        worker->slice.demotes = false;
        task->awaiting = BELAY__AWAIT_TURN;
        task->status = status;
    }
    return waits;
}

static inline int resume_frame(struct belay__worker *worker, struct belay__tcb *task, int status)
{
    belay__frame *frame = task->frame;
    const belay_site *site = belay__frame_site(frame);

    if (BELAY__UNLIKELY(frame->marks & BELAY__LEAVING))
        return end_frame(worker, frame, frame->outcome);
    if (!site)
        return run_frame(worker, frame, 0, NULL);
    if (status < 0) {
        status = belay__signed_status(status); /* a program's own wait may return anything */
        if (BELAY__UNLIKELY(belay__scope_dropped(task->scope)))
            status = drop_status(task, status);
    }
    while (task->scopes && belay__wraps(task->scope, frame))
        status = belay__unwrap(worker, status);
    if (BELAY__UNLIKELY(worker->queue.pick == BELAY__PICKED_CLEANUP) &&
        !belay__scope_urgent(task->scope) && gives_way(worker, task, status))
        return BELAY__PENDING;
    return run_frame(worker, frame, status, site->resume);
}

int belay__frames_run(struct belay__worker *worker, int status)
{
    struct belay__tcb *task = worker->task;

    for (;;) {
        belay__frame *frame = task->frame;

        status = resume_frame(worker, task, status);
        if (status == BELAY__PENDING) {
            if (BELAY__LIKELY(task->awaiting != BELAY__AWAIT_START))
                return status;
        } else if (frame == belay__task_first_frame(task)) {
            return status;
        } else {
            pop_frame(worker, task, frame);
        }
    }
}

int belay_outcome(void)
{
    struct belay__tcb *task = belay__task_here();

    return task ? task->frame->outcome : 0;
}

/* A site that a binding made at run time is far from its step function, but can be near its type.
 */
void belay_frame_at(belay_await *await, const belay_site *site)
{
    belay__frame *frame = belay__worker_of(await)->task->frame;
    belay__frame moved = {.type = frame->type, .site = (uint32_t)(uintptr_t)site};

    if (belay__frame_site(&moved) != site)
        moved.site += 1 - (uint32_t)(uintptr_t)frame->type;
    if (belay__frame_site(&moved) != site)
        belay__program_bug(site->file, site->line, "this site is over 2 GB from its task type");
    frame->site = moved.site;
}

int belay_await_settle(belay_await *await, belay_op op)
{
    return belay__settle(await, op);
}

void belay_frame_defer(belay_await *await, const belay_site *site, unsigned index)
{
    if (index >= BELAY_MAX_DEFERS)
        belay__program_bug(site->file, site->line, "too many defers in one task");
    belay_frame_at(await, site);
    belay__defer(belay__worker_of(await)->task->frame, site, BELAY__FIRST_DEFER + index);
}
