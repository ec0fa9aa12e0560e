#include "sched/drop.h"

#include "sched/frame.h"
#include "sched/report.h"
#include "sched/worker.h"

static void add_to_list(belay_dropped *dropped, const belay__frame *frame)
{
    /* Relaxed: it only shares out the entries. The reader has joined every writer. */
    size_t index = __atomic_fetch_add(&dropped->count, 1, __ATOMIC_RELAXED);
    if (index >= BELAY_DROPPED_NAMED)
        return;

    const belay__site *site = belay__frame_site(frame);
    dropped->tasks[index].name = frame->type->name;
    dropped->tasks[index].await = site ? site->text : "";
    dropped->tasks[index].file = site ? site->file : "";
    dropped->tasks[index].line = site ? site->line : 0;
}

static void report_once(struct belay__task *task)
{
    if (task->drop_reported)
        return;
    task->drop_reported = true;
    if (task->scope->origin.dropped)
        add_to_list(task->scope->origin.dropped, task->frame);
    belay__report(BELAY_REPORT_DROPPED, 0, "dropped: it outlasted its grace period");
}

BELAY__COLD int belay__checkpoint_rarely(struct belay__task *task)
{
    if (belay__scope_state(task->scope) & BELAY__PROBED)
        belay__probe(task);
    if (belay__scope_dropped(task->scope))
        report_once(task);
    return belay__scope_cancelled(task->scope) ? BELAY_CANCELLED : 0;
}

bool belay_is_dropping(void)
{
    struct belay__task *task = belay__task_here();

    return task && belay__scope_dropped(task->scope);
}
