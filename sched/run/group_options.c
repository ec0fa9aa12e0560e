#include "sched/run/group_options.h"

struct belay__kept_options {
    struct belay__kept_options *older;
    const belay__frame *owner;
    const belay_group *group;
    belay_group_options options;
};

static struct belay__kept_options *find(struct belay__tcb *task, const belay_group *group)
{
    struct belay__kept_options *kept = task->extension ? task->extension->kept_options : NULL;

    for (; kept && kept->owner == task->frame; kept = kept->older)
        if (kept->group == group)
            return kept;
    return NULL;
}

static struct belay__kept_options *add(struct belay__worker *worker, const belay_group *group)
{
    struct belay__extension *extension = belay__task_extension(worker->task, worker->runtime);
    struct belay__kept_options *kept = extension ? belay__alloc(sizeof *kept) : NULL;

    if (kept) {
        *kept = (struct belay__kept_options){
            .older = extension->kept_options, .owner = worker->task->frame, .group = group};
        extension->kept_options = kept;
    }
    return kept;
}

int belay__group_options_keep(struct belay__worker *worker, belay_group *group,
                              const belay_group_options *options)
{
    group->belay__has_options = options->policy != BELAY_FAIL_FAST || options->limit ||
                                options->serial || options->cancel_on_exit;
    if (!group->belay__has_options)
        return 0;

    struct belay__kept_options *kept = find(worker->task, group) ?: add(worker, group);
    if (!kept)
        return -ENOMEM;
    kept->options = *options;
    return 0;
}

const belay_group_options *belay__group_options_of(struct belay__tcb *task,
                                                   const belay_group *group)
{
    static const belay_group_options defaults;

    if (!group->belay__has_options)
        return &defaults;
    struct belay__kept_options *kept = find(task, group);
    return kept ? &kept->options : NULL;
}

BELAY__NOINLINE void belay__group_options_forget(struct belay__extension *extension,
                                                 const belay__frame *frame)
{
    for (struct belay__kept_options *kept;
         (kept = extension->kept_options) && kept->owner == frame;) {
        extension->kept_options = kept->older;
        belay__free(kept, sizeof *kept);
    }
}
