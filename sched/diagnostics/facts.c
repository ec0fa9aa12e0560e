#include "sched/diagnostics/facts.h"

#include "sched/diagnostics/sample.h"
#include "sched/run/frame.h"
#include "sched/scope/handle.h"
#include "sched/scope/hold.h"

const char belay__join_name[] = "join";

struct teller {
    struct belay__worker *home;
    struct belay__tcb *task;
    struct belay__listener *listener;
    bool wanted;                /* the listener has not had enough */
    bool still;                 /* it is not running on another thread */
    struct belay__scope *level; /* the wrap, or the task's group, whose inside is being told */
    struct belay__scope *scope; /* the next to tell, or NULL */
};

static void tell(struct teller *teller, struct belay__fact fact)
{
    teller->wanted = teller->wanted && teller->listener->note(teller->listener, &fact);
}

static int64_t if_due(int64_t due_ns)
{
    return due_ns == BELAY_FOREVER ? 0 : due_ns;
}

struct belay__fact belay__fact_of_scope(struct belay__scope *scope)
{
    uint64_t state = belay__scope_state(scope);
    struct belay__fact fact = {.kind = scope->kind};

    if (scope->kind == BELAY__GROUP)
        fact.object = scope;
    if (state & BELAY__CANCELLED) {
        fact.reason = belay__state_reason(state);
        fact.dropped = state & BELAY__DROPPED;
        fact.name = belay__site_task(scope->origin.site);
        fact.site = scope->origin.site;
        fact.requested_ns = scope->origin.requested_ns;
    } else if (scope->kind == BELAY__GROUP) {
        fact.due_ns = if_due(belay__group_deadline(belay__group_of(scope)));
    } else if (scope->kind == BELAY__TIMEOUT) {
        fact.due_ns = if_due(belay__relaxed(((struct belay__timeout *)scope)->alarm.due_ns));
    }
    return fact;
}

/* Goes on from `sibling` to the next group at this level, or else to the wrap that is the level. */
static void seek_scope(struct teller *teller, struct belay__scope *sibling)
{
    while (sibling && sibling->kind != BELAY__GROUP)
        sibling = belay__scope_at(sibling->sibling.next);
    teller->scope = sibling || teller->level->kind == BELAY__GROUP ? sibling : teller->level;
}

static void enter_level(struct teller *teller, struct belay__scope *level)
{
    teller->level = level;
    seek_scope(teller, belay__scope_at(*belay__scopes_inside(teller->task, level)));
}

static void tell_next_scope(struct teller *teller)
{
    struct belay__scope *scope = teller->scope;
    struct belay__fact fact = belay__fact_of_scope(scope);

    /* A running task may be between linking a within and grafting it. */
    if (scope->kind == BELAY__WITHIN && teller->still && !fact.reason.cause) {
        belay_scope *handle = belay__handle_of(belay__relaxed(belay__linked_of(scope)->source));
        fact.due_ns = if_due(belay__relaxed(handle->timers.deadline.due_ns));
    }
    tell(teller, fact);
    if (scope == teller->level)
        enter_level(teller, scope->parent);
    else
        seek_scope(teller, belay__scope_at(scope->sibling.next));
}

static void tell_frame(struct teller *teller, const belay__frame *frame)
{
    tell(teller, (struct belay__fact){.kind = BELAY__FACT_FRAME,
                                      .name = frame->type->name,
                                      .site = belay__frame_site(frame),
                                      .object = frame->type});
}

static void tell_defers(struct teller *teller, const belay__frame *frame, uint64_t defers)
{
    while (defers) {
        unsigned mark = belay__last_defer(defers);

        defers &= ~(UINT64_C(1) << mark);
        tell(teller, (struct belay__fact){.kind = BELAY__FACT_DEFER,
                                          .site = belay__defer_site(frame, mark)});
    }
}

static void tell_frames(struct teller *teller)
{
    struct belay__tcb *task = teller->task;
    const struct belay__spill *spills = task->extension ? task->extension->spills : NULL;

    for (belay__frame *frame = task->frame; frame && teller->wanted;
         frame = belay__frame_caller(task, frame)) {
        while (teller->scope && teller->scope->frame == frame)
            tell_next_scope(teller);
        tell_defers(teller, frame, belay__defers_all(frame->marks, &spills));
        tell_frame(teller, frame);
    }
}

static void tell_holds(struct teller *teller)
{
    for (belay_hold *hold = belay__hold_newest(teller->task); hold && teller->wanted;
         hold = belay__hold_older(hold))
        tell(teller, (struct belay__fact){.kind = BELAY__FACT_HOLD,
                                          .name = hold->type->name,
                                          .object = hold->object});
}

static void tell_wait(struct teller *teller)
{
    struct belay__tcb *task = teller->task;
    struct belay__fact fact = {.kind = BELAY__FACT_WAIT};

    if (task->state == BELAY__SLEEPING) {
        uint64_t due_ns = belay__timer_due(&task->timer) << teller->home->wheel.tick_shift;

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
    tell(teller, fact);
}

/* Its scopes change only under the lock, but its frames come and go. */
static void tell_of_runner(struct teller *teller)
{
    belay__frame newest;

    while (teller->scope)
        tell_next_scope(teller);
    if (belay__sample_frame(teller->home, teller->task, &newest))
        tell_frame(teller, &newest);
}

void belay__describe(struct belay__worker *home, struct belay__tcb *task,
                     struct belay__listener *listener)
{
    bool running = task->state == BELAY__RUNNING;
    struct teller teller = {.home = home,
                            .task = task,
                            .listener = listener,
                            .wanted = true,
                            .still = !running || home == belay__this_worker};

    enter_level(&teller, task->scope);
    if (teller.still) {
        tell_holds(&teller);
        tell_wait(&teller);
        tell_frames(&teller);
    } else {
        tell_of_runner(&teller);
    }
    while (teller.scope && teller.wanted)
        tell_next_scope(&teller);
    tell(&teller,
         (struct belay__fact){.kind = BELAY__FACT_TASK,
                              .name = belay__task_first_frame(task)->type->name,
                              .state = task->state < BELAY__LISTS ? BELAY__WOKEN : task->state,
                              .worker = running ? home->index : 0});
}

static uint64_t small_members(const struct belay__fact *fact)
{
    return (uint64_t)fact->kind << 40 | (uint64_t)fact->state << 32 | (uint64_t)fact->worker << 16 |
           (uint64_t)fact->reason.cause << 8 | fact->dropped;
}

int belay__facts_compare(const struct belay__fact *a, const struct belay__fact *b)
{
    int order = BELAY__ORDER(small_members(a), small_members(b));

    if (!order)
        order = BELAY__ORDER(a->reason.code, b->reason.code);
    if (!order)
        order = BELAY__ORDER((uintptr_t)a->name, (uintptr_t)b->name);
    return order ? order : BELAY__ORDER((uintptr_t)a->site, (uintptr_t)b->site);
}
