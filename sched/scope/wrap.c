#include "sched/scope/wrap.h"

#include "sched/scope/cancel.h"
#include "sched/scope/handle.h"
#include "sched/scope/hold.h"
#include "sched/scope/tree.h"

static const size_t bytes_of[] = {
    [BELAY__TIMEOUT] = sizeof(struct belay__timeout),
    [BELAY__SHIELD] = sizeof(struct belay__scope),
    [BELAY__WITHIN] = sizeof(struct belay__linked_scope),
};

/* Under the worker's lock. */
static void push(struct belay__worker *worker, struct belay__scope *scope,
                 enum belay__scope_kind kind)
{
    struct belay__tcb *task = worker->task;

    belay__scope_init(scope, kind, worker->runtime);
    belay__scope_link(task, scope, task->scope);
    task->scope = scope;
}

static void lock_and_push(struct belay__worker *worker, struct belay__scope *scope,
                          enum belay__scope_kind kind)
{
    belay__lock_enter(&worker->lock);
    push(worker, scope, kind);
    belay__lock_leave(&worker->lock);
}

BELAY__NOINLINE static void expire_at_once(struct belay__timeout *timeout)
{
    uint64_t state = timeout->alarm.state;

    belay__relaxed_set(
        timeout->scope.state,
        state | belay__note_cancel(&timeout->scope, state, &(struct belay__origin){.site = NULL}));
}

static bool enter_deadline(struct belay__worker *worker, int64_t deadline_ns, bool passed)
{
    struct belay__timeout *timeout = belay__pool_alloc(&worker->pool, sizeof *timeout);
    if (!timeout)
        return false;

    if (passed)
        (void)belay__scope_read(worker->task->scope); /* an earlier cancel's reason is to stick */
    belay__alarm_init(&timeout->alarm, worker, &timeout->scope,
                      belay__cancelled_state(BELAY_BY_DEADLINE, 0));
    belay__lock_enter(&worker->lock);
    push(worker, &timeout->scope, BELAY__TIMEOUT);
    /* Nobody has seen the scope yet, so there is nothing to walk. */
    if (passed && !belay__scope_cancelled(&timeout->scope))
        expire_at_once(timeout);
    else
        belay__alarm_set_locked(&timeout->alarm, deadline_ns);
    belay__lock_leave(&worker->lock);
    return true;
}

BELAY__HOT bool belay_timeout_enter(belay_await *await, int64_t ns)
{
    return enter_deadline(belay__worker_of(await), belay_time_add(belay_now(), ns), ns <= 0);
}

bool belay_timeout_at_enter(belay_await *await, int64_t deadline_ns)
{
    return enter_deadline(belay__worker_of(await), deadline_ns, deadline_ns <= belay_now());
}

bool belay_shield_enter(belay_await *await)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__scope *shield = belay__pool_alloc(&worker->pool, sizeof *shield);

    if (shield)
        lock_and_push(worker, shield, BELAY__SHIELD);
    return shield != NULL;
}

static void enter_within(struct belay__worker *worker, struct belay__linked_scope *within,
                         belay_scope *handle, bool while_connected)
{
    within->while_connected = while_connected;
    atomic_init(&within->source, &handle->linked.scope); /* before a walker can find it */
    belay__handle_bind(belay_scope_retain(handle));
    (void)belay_scope_reason(handle); /* notices a deadline that has passed */
    lock_and_push(worker, &within->scope, BELAY__WITHIN);
    belay__linked_attach(within, &handle->linked.scope);
}

bool belay__within_enter(belay_await *await, belay_scope *handle, bool while_connected)
{
    struct belay__worker *worker = belay__worker_of(await);
    struct belay__linked_scope *within = belay__pool_alloc(&worker->pool, sizeof *within);

    if (within)
        enter_within(worker, within, handle, while_connected);
    return within != NULL;
}

bool belay_within_enter(belay_await *await, belay_scope *scope)
{
    return belay__within_enter(await, scope, false);
}

/* Takes the innermost scope out of the tree. Returns the handle of a within, still retained. */
static belay_scope *pop(struct belay__worker *worker, int status)
{
    struct belay__tcb *task = worker->task;
    struct belay__scope *scope = task->scope;
    struct belay__alarm *alarm = NULL;
    belay_scope *handle = NULL;

    belay__handles_orphan(scope);
    if (scope->kind == BELAY__TIMEOUT) {
        alarm = &((struct belay__timeout *)scope)->alarm;
    } else if (scope->kind == BELAY__WITHIN) {
        handle = belay__handle_of(belay__relaxed(belay__linked_of(scope)->source));
        belay__linked_detach(belay__linked_of(scope));
    }
    if (alarm && BELAY__UNLIKELY(alarm->worker != worker))
        belay__alarm_disarm(alarm);

    belay__lock_enter(&worker->lock);
    if (alarm && alarm->worker == worker)
        belay__alarm_set_locked(alarm, BELAY_FOREVER);
    belay__scope_unlink(worker, scope);
    task->scope = scope->parent;
    belay__lock_leave(&worker->lock);

    if (BELAY__UNLIKELY(belay__holds_any(task)))
        belay__holds_leave_scope(task, scope, status < 0 && belay__scope_dropped(scope));
    belay__note_close(worker, scope);
    if (scope->kind == BELAY__SHIELD && belay__scope_state(task->scope) & BELAY__TRACED)
        belay__trace_delivery(task); /* the shield is what the cancel was waiting for */
    return handle;
}

/* A handle may carry a cancel here from far above, before the walk has come down the direct way. */
static bool cancelled_from_above(const struct belay__scope *scope)
{
    for (; scope; scope = scope->parent) {
        if (belay__scope_cancelled(scope))
            return true;
        if (scope->kind == BELAY__SHIELD)
            break;
    }
    return false;
}

/* Only the outermost cancelled scope turns the cancellation into an error for its await. */
BELAY__NOINLINE static int absorb(const struct belay__scope *scope, belay_scope *handle)
{
    uint64_t state = belay__scope_state(scope);

    if (!(state & BELAY__CANCELLED) || belay__scope_read(scope->parent) & BELAY__CANCELLED)
        return BELAY_CANCELLED;
    if (handle) {
        if (cancelled_from_above(scope->parent)) {
            belay__scope_catch_up(scope->parent);
            return BELAY_CANCELLED;
        }
        atomic_store_explicit(&handle->interrupted, true, memory_order_relaxed);
    }
    if (belay__is_while_connected(scope))
        return belay__state_reason(state).code;
    return belay__state_reason(state).cause == BELAY_BY_DEADLINE ? -ETIMEDOUT : -ECANCELED;
}

BELAY__HOT BELAY__NOINLINE int belay__unwrap(struct belay__worker *worker, int status)
{
    struct belay__tcb *task = worker->task;
    struct belay__scope *scope = task->scope;
    belay_scope *handle = pop(worker, status);

    if (status == BELAY_CANCELLED)
        status = absorb(scope, handle);
    if (BELAY__UNLIKELY(task->drop_reported) && !belay__scope_dropped(task->scope))
        task->drop_reported = false;
    if (handle)
        belay_scope_release(handle);
    belay__pool_free(&worker->pool, scope, bytes_of[scope->kind]);
    return status;
}

belay_op belay_leave_op(belay_await *await, belay_op op)
{
    if (op.belay__status == BELAY__PENDING)
        return op;
    return belay__op(belay__unwrap(belay__worker_of(await), op.belay__status));
}

BELAY__NOINLINE void belay__wrap_task(struct belay__worker *worker,
                                      struct belay__linked_scope *within, belay_scope *handle)
{
    enter_within(worker, within, handle, false);
    within->scope.frame = NULL;
}

void belay__unwrap_task(struct belay__worker *worker)
{
    belay_scope_release(pop(worker, 0));
}
