/*
 * Catching addresses on a worker's C stack, which is gone by the time an operation completes.
 */
#include <string.h>

#include "sched/state/report.h"
#include "sched/state/worker.h"

/* Only the part of the stack that this turn is using counts, so a number rarely looks like it. */
static inline bool is_on_stack(const struct belay__worker *worker, uintptr_t address)
{
    uintptr_t top = (uintptr_t)__builtin_frame_address(0);

    return address - top < (uintptr_t)worker->stack_base - top;
}

BELAY__HOT void belay_await_check_pointer(belay_await *await, const void *pointer)
{
    struct belay__worker *worker = belay__worker_of(await);

    if (BELAY__UNLIKELY(is_on_stack(worker, (uintptr_t)pointer))) {
        const belay_site *site = belay__frame_site(worker->task->frame);

        belay__program_bug(site->file, site->line,
                           "an operation was given an address on the C stack, which does not "
                           "survive an await; use a member of `self`");
    }
}

void belay_frame_check_arguments(const void *self, const char *file, int line)
{
    const struct belay__worker *worker = belay__this_worker;
    const belay_task_type *type = ((const belay__frame *)self)[-1].type;

    for (size_t at = 0; worker && at + sizeof(uintptr_t) <= type->size; at += sizeof(uintptr_t)) {
        uintptr_t word;

        memcpy(&word, (const char *)self + at, sizeof word);
        if (is_on_stack(worker, word))
            belay__program_bug(file, line,
                               "a task was given an address on the C stack, which does not "
                               "survive an await; use a member of `self`");
    }
}
