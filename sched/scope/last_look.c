#include "sched/scope/last_look.h"

#include <string.h>

#include "sched/scope/cancel.h"
#include "sched/state/task.h"

_Thread_local enum belay__look belay__look;

/* Some of belay's operations are task functions inside. To the program each is one wait. */
static bool is_belays_own(const belay__frame *frame)
{
    return strncmp(frame->type->name, "belay__", strlen("belay__")) == 0;
}

bool belay__only_timed_out(struct belay__tcb *task)
{
    struct belay__scope *scope = task->scope;
    belay__frame *frame = task->frame;
    bool expired = scope->kind == BELAY__TIMEOUT && !(belay__scope_state(scope) & BELAY__INHERITED);

    if (!(expired || belay__is_while_connected(scope)) || belay__scope_dropped(scope) ||
        belay__scope_read(scope->parent) & BELAY__CANCELLED)
        return false;
    while (frame != scope->frame && is_belays_own(frame))
        frame = belay__frame_caller(task, frame);
    return frame == scope->frame;
}

int belay__resume_cancelled(struct belay__tcb *task)
{
    belay_wait *wait = &task->extension->wait;

    if (!task->told_of_cancel && belay__only_timed_out(task)) {
        belay__look = BELAY__LAST_LOOK;
        int status = wait->type->resume(wait, false);
        bool extended = belay__look == BELAY__LAST_LOOK_EXTENDED;

        belay__look = BELAY__NOT_LOOKING;
        if (status != BELAY_STILL_WAITING || extended)
            return status;
    }
    int status = wait->type->resume(wait, true);
    task->told_of_cancel = status == BELAY_STILL_WAITING;
    return status;
}
