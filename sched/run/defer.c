/*
 * A frame's defers are bits in its marks, numbered in the order of the text, and run highest first.
 *
 * A loop or a goto can register them in another order. Then the marks so far are *spilled* to a
 * stack in the task's extension, and the frame starts on a fresh set. Should memory run out for
 * that, the defers still all run, in the order of the text.
 */
#include "sched/run/frame.h"
#include "sched/state/report.h"
#include "sched/state/worker.h"

/* Above every defer, so that each later registration looks out of order and comes here. */
#define SPILLED (UINT64_C(1) << 63)

_Static_assert(BELAY__FIRST_DEFER + BELAY_MAX_DEFERS <= 63, "the marks have room for the defers");

struct belay__spill {
    struct belay__spill *older;
    uint64_t marks; /* with SPILLED if `older` belongs to the same frame */
};

static uint64_t defers_of(uint64_t marks)
{
    return marks & ~(SPILLED | BELAY__FRAME_FLAGS);
}

uint64_t belay__defers_all(uint64_t marks, const struct belay__spill **spills)
{
    uint64_t all = marks;

    for (; marks & SPILLED && *spills; *spills = (*spills)->older) {
        marks = (*spills)->marks;
        all |= marks;
    }
    return defers_of(all);
}

void belay__defer_out_of_order(belay__frame *frame, unsigned mark)
{
    struct belay__worker *worker = belay__this_worker;
    const struct belay__spill *spills =
        worker->task->extension ? worker->task->extension->spills : NULL;

    if (belay__defers_all(frame->marks, &spills) >> mark & 1) {
        const belay_site *site = belay__frame_site(frame);
        belay__program_bug(site->file, site->line, "this defer was reached twice in one frame");
    }
    if (!(defers_of(frame->marks) >> mark))
        return;

    struct belay__extension *extension = belay__task_extension(worker->task, worker->runtime);
    struct belay__spill *spill = extension ? belay__alloc(sizeof *spill) : NULL;
    if (!spill)
        return;
    *spill = (struct belay__spill){extension->spills, frame->marks & ~(uint64_t)BELAY__FRAME_FLAGS};
    extension->spills = spill;
    frame->marks = (frame->marks & BELAY__FRAME_FLAGS) | SPILLED;
}

BELAY__COLD static void unspill(struct belay__extension *extension, belay__frame *frame)
{
    struct belay__spill *spill = extension->spills;

    frame->marks = (frame->marks & BELAY__FRAME_FLAGS) | spill->marks;
    extension->spills = spill->older;
    belay__free(spill, sizeof *spill);
}

bool belay__defer_run_last(struct belay__worker *worker, belay__frame *frame)
{
    if (!defers_of(frame->marks)) {
        if (BELAY__LIKELY(!(frame->marks & SPILLED)))
            return false;
        unspill(worker->task->extension, frame);
    }

    unsigned mark = belay__last_defer(defers_of(frame->marks));
    const belay_site *site = belay__defer_site(frame, mark);
    frame->marks &= ~(UINT64_C(1) << mark);
    frame->type->step(&worker->await, frame + 1, 0, site->resume);
    return true;
}
