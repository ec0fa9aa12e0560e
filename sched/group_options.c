#include "sched/group_options.h"

struct belay__kept_options {
    struct belay__kept_options *older;
    const belay__frame *owner;
    const belay_group *group;
    belay_group_options options;
};

static struct belay__kept_options *find(struct belay__task *task, const belay_group *group)
{
    struct belay__kept_options *kept = task->annex ? task->annex->kept_options : NULL;

    for (; kept && kept->owner == task->frame; kept = kept->older)
        if (kept->group == group)
            return kept;
    return NULL;
}

static struct belay__kept_options *add(struct belay__worker *worker, const belay_group *group)
{
    struct belay__annex *annex = belay__task_annex(worker->task, worker->runtime);
    struct belay__kept_options *kept = annex ? belay__alloc(sizeof *kept) : NULL;

    if (kept) {
        *kept = (struct belay__kept_options){
            .older = annex->kept_options, .owner = worker->task->frame, .group = group};
        annex->kept_options = kept;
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

const belay_group_options *belay__group_options_of(struct belay__task *task,
                                                   const belay_group *group)
{
    static const belay_group_options defaults;

    if (!group->belay__has_options)
        return &defaults;
    struct belay__kept_options *kept = find(task, group);
    return kept ? &kept->options : NULL;
}

BELAY__APART void belay__group_options_forget(struct belay__annex *annex, const belay__frame *frame)
{
    for (struct belay__kept_options *kept; (kept = annex->kept_options) && kept->owner == frame;) {
        annex->kept_options = kept->older;
        belay__free(kept, sizeof *kept);
    }
}
