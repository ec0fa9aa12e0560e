#include "sched/diagnostics/facts.h"

#include "sched/diagnostics/sample.h"
#include "sched/run/frame.h"
#include "sched/scope/handle.h"
#include "sched/scope/hold.h"

const char *const belay__fact_kinds[] = {
    [BELAY__GROUP] = "group",      [BELAY__TIMEOUT] = "timeout",
    [BELAY__SHIELD] = "shield",    [BELAY__WITHIN] = "within",
    [BELAY__FACT_TASK] = "task",   [BELAY__FACT_FRAME] = "frame",
    [BELAY__FACT_DEFER] = "defer", [BELAY__FACT_WAIT] = "wait",
    [BELAY__FACT_HOLD] = "hold",   [BELAY__FACT_WHILE_CONNECTED] = "while connected",
};
const char belay__join_name[] = "join";

struct cursor {
    struct belay__worker *home;
    struct belay__tcb *task;
    bool (*visit)(void *context, const struct belay__fact *fact);
    void *context;
    bool wanted;                /* `visit` has not returned false */
    bool stable;                /* the task is not running on another thread */
    struct belay__scope *level; /* the wrap, or the task's group, whose inside is being described */
    struct belay__scope *scope; /* the next to describe, or NULL */
};

static void emit(struct cursor *cursor, struct belay__fact fact)
{
    cursor->wanted = cursor->wanted && cursor->visit(cursor->context, &fact);
}

static int64_t if_due(int64_t due_ns)
{
    return due_ns == BELAY_FOREVER ? 0 : due_ns;
}

struct belay__fact belay__fact_of_scope(struct belay__scope *scope)
{
    uint64_t state = belay__scope_state(scope);
    struct belay__fact fact = {
        .kind = belay__is_while_connected(scope) ? BELAY__FACT_WHILE_CONNECTED : scope->kind};

    if (scope->kind == BELAY__GROUP)
        fact.object = scope;
    if (state & BELAY__CANCELLED) {
        fact.reason = belay__state_reason(state);
        fact.dropped = state & BELAY__DROPPED;
        fact.name = belay__site_task(scope->origin.site);
        fact.site = scope->origin.site;
        fact.requested_ns = scope->origin.requested_ns;
        fact.noticed_ns = scope->origin.noticed_ns;
    } else if (scope->kind == BELAY__GROUP) {
        fact.due_ns = if_due(belay__group_deadline(belay__group_of(scope)));
    } else if (scope->kind == BELAY__TIMEOUT) {
        fact.due_ns = if_due(belay__relaxed(((struct belay__timeout *)scope)->alarm.due_ns));
    }
    return fact;
}

/* Goes on from `sibling` to the next group at this level, or else to the wrap that is the level. */
static void seek_scope(struct cursor *cursor, struct belay__scope *sibling)
{
    while (sibling && sibling->kind != BELAY__GROUP)
        sibling = belay__scope_at(sibling->sibling.next);
    cursor->scope = sibling || cursor->level->kind == BELAY__GROUP ? sibling : cursor->level;
}

static void enter_level(struct cursor *cursor, struct belay__scope *level)
{
    cursor->level = level;
    seek_scope(cursor, belay__scope_at(*belay__scopes_inside(cursor->task, level)));
}

static void emit_next_scope(struct cursor *cursor)
{
    struct belay__scope *scope = cursor->scope;
    struct belay__fact fact = belay__fact_of_scope(scope);

    /* A running task may be between opening a within and linking it to its source. */
    if (scope->kind == BELAY__WITHIN && cursor->stable && !fact.reason.cause) {
        belay_scope *handle = belay__handle_of(belay__relaxed(belay__linked_of(scope)->source));
        fact.due_ns = if_due(belay__relaxed(handle->timers.deadline.due_ns));
    }
    emit(cursor, fact);
    if (scope == cursor->level)
        enter_level(cursor, scope->parent);
    else
        seek_scope(cursor, belay__scope_at(scope->sibling.next));
}

static void emit_frame(struct cursor *cursor, const belay__frame *frame)
{
    emit(cursor, (struct belay__fact){.kind = BELAY__FACT_FRAME,
                                      .name = frame->type->name,
                                      .site = belay__frame_site(frame),
                                      .object = frame->type});
}

static void emit_defers(struct cursor *cursor, const belay__frame *frame, uint64_t defers)
{
    while (defers) {
        unsigned mark = belay__last_defer(defers);

        defers &= ~(UINT64_C(1) << mark);
        emit(cursor, (struct belay__fact){.kind = BELAY__FACT_DEFER,
                                          .site = belay__defer_site(frame, mark)});
    }
}

static void emit_frames(struct cursor *cursor)
{
    struct belay__tcb *task = cursor->task;
    const struct belay__spill *spills = task->extension ? task->extension->spills : NULL;

    for (belay__frame *frame = task->frame; frame && cursor->wanted;
         frame = belay__frame_caller(task, frame)) {
        while (cursor->scope && cursor->scope->frame == frame)
            emit_next_scope(cursor);
        emit_defers(cursor, frame, belay__defers_all(frame->marks, &spills));
        emit_frame(cursor, frame);
    }
}

static void emit_holds(struct cursor *cursor)
{
    for (belay_hold *hold = belay__hold_newest(cursor->task); hold && cursor->wanted;
         hold = belay__hold_older(hold))
        emit(cursor, (struct belay__fact){.kind = BELAY__FACT_HOLD,
                                          .name = hold->type->name,
                                          .object = hold->object});
}

static void emit_wait(struct cursor *cursor)
{
    struct belay__tcb *task = cursor->task;
    struct belay__fact fact = {.kind = BELAY__FACT_WAIT};

    if (task->state == BELAY__SLEEPING) {
        uint64_t due_ns = belay__timer_due(&task->timer) << cursor->home->wheel.tick_shift;

        fact.name = "sleep";
        fact.due_ns = due_ns < BELAY_FOREVER ? (int64_t)due_ns : 0;
    } else if (task->state == BELAY__EXCLUDED) {
        fact.name = "turn in a serial group";
    } else if (task->state != BELAY__PARKED) {
        return;
    } else if (task->awaiting == BELAY__AWAIT_WAIT) {
        fact.name = task->extension->wait.type->name;
        fact.object = task->extension->wait.object;
    } else {
        fact.name = belay__join_name;
    }
    emit(cursor, fact);
}

void belay__describe(struct belay__worker *home, struct belay__tcb *task,
                     bool (*visit)(void *context, const struct belay__fact *fact), void *context)
{
    bool running = task->state == BELAY__RUNNING;
    struct cursor cursor = {home,           task,
                            visit,          context,
                            .wanted = true, .stable = !running || home == belay__this_worker};
    belay__frame newest;

    assert(belay__lock_is_held(&home->lock) || task == belay__task_here());
    enter_level(&cursor, task->scope);
    if (cursor.stable) {
        emit_holds(&cursor);
        emit_wait(&cursor);
        emit_frames(&cursor);
    }
    while (cursor.scope && cursor.wanted)
        emit_next_scope(&cursor);
    /* A running task's scopes change only under the lock, but its frames come and go. */
    if (!cursor.stable && belay__sample_frame(home, task, &newest))
        emit_frame(&cursor, &newest);
    emit(&cursor,
         (struct belay__fact){.kind = BELAY__FACT_TASK,
                              .name = belay__task_first_frame(task)->type->name,
                              .state = task->state < BELAY__LISTS ? BELAY__WOKEN : task->state,
                              .worker = running ? home->index : 0});
}

const char *belay__fact_state(const struct belay__fact *fact)
{
    if (fact->kind != BELAY__FACT_TASK)
        return NULL;
    return fact->state == BELAY__RUNNING ? "running"
           : fact->state == BELAY__WOKEN ? "ready"
                                         : "waiting";
}
