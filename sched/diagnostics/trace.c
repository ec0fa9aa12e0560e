#include "sched/diagnostics/trace.h"

/* Bounds the cost of a hit on a task that is many calls deep. */
enum { MOST_FACTS = 64 };

const struct belay__ring_type belay__hits = {offsetof(struct belay__worker, stats.hits),
                                             sizeof(struct belay__hit), 4096};

struct inventory {
    struct belay__hit *hit;
    unsigned facts;
};

static bool note_held(void *context, const struct belay__fact *fact)
{
    struct inventory *inventory = context;
    struct belay__hit *hit = inventory->hit;
    bool is_held = fact->kind == BELAY__FACT_HOLD || fact->kind == BELAY__FACT_DEFER;

    hit->held_more =
        ++inventory->facts > MOST_FACTS || (is_held && hit->held_count == BELAY__HELD_NAMED);
    if (is_held && !hit->held_more)
        hit->held[hit->held_count++] = (struct belay__location){fact->name, fact->site};
    return !hit->held_more;
}

static struct belay__location newest_frame(const struct belay__tcb *task)
{
    return (struct belay__location){task->frame->type->name, belay__frame_site(task->frame)};
}

static bool is_hit_by(const struct belay__hit *hit, const struct belay__scope *scope)
{
    return belay__scope_cancelled(scope) && hit->cancel.noticed_ns == scope->origin.noticed_ns;
}

static bool has_hit(const struct belay__extension *extension, const struct belay__scope *scope)
{
    const struct belay__hit *hit = extension->hits;

    while (hit && !is_hit_by(hit, scope))
        hit = hit->older;
    return hit != NULL;
}

/* With no memory, the task is left out of the trace. */
BELAY__NOINLINE void belay__trace_delivery(struct belay__tcb *task)
{
    struct belay__worker *worker = belay__this_worker;
    struct belay__extension *extension = belay__task_extension(task, worker->runtime);
    struct belay__hit *hit =
        extension && !has_hit(extension, task->scope) ? belay__alloc(sizeof *hit) : NULL;

    if (!hit)
        return;
    *hit = (struct belay__hit){
        .older = extension->hits,
        .cancel = belay__fact_of_scope(task->scope),
        .delivered_ns = belay__stamp(),
        .task = belay__task_first_frame(task)->type->name,
        .at = newest_frame(task),
    };
    belay__describe(worker, task, note_held, &(struct inventory){.hit = hit});
    extension->hits = hit;
    task->traced = true;
}

static struct belay__hit *newest_hit(const struct belay__tcb *task)
{
    return task->traced ? task->extension->hits : NULL;
}

BELAY__NOINLINE void belay__trace_join(struct belay__tcb *task, int64_t children_ended_ns)
{
    if (belay__scope_state(task->scope) & BELAY__TRACED)
        belay__trace_delivery(task);
    for (struct belay__hit *hit = newest_hit(task); hit; hit = hit->older)
        if (children_ended_ns > hit->children_ended_ns)
            hit->children_ended_ns = children_ended_ns;
}

/* The time from one suspension to the next is charged to the first. */
static void charge_latest(struct belay__hit *hit, int64_t now_ns)
{
    if (hit->latest.name && now_ns - hit->latest_ns >= hit->slowest_ns) {
        hit->slowest = hit->latest;
        hit->slowest_ns = now_ns - hit->latest_ns;
    }
}

BELAY__NOINLINE void belay__trace_suspension(struct belay__tcb *task)
{
    for (struct belay__hit *hit = newest_hit(task); hit; hit = hit->older) {
        int64_t now_ns = belay__stamp();

        charge_latest(hit, now_ns);
        hit->latest = newest_frame(task);
        hit->latest_ns = now_ns;
    }
}

static void close_hit(struct belay__extension *extension)
{
    struct belay__hit *hit = extension->hits;

    extension->hits = hit->older;
    hit->ended_ns = belay__stamp();
    charge_latest(hit, hit->ended_ns);
    belay__ring_add(belay__this_worker, &belay__hits, hit);
    belay__free(hit, sizeof *hit);
}

BELAY__NOINLINE void belay__trace_unwrap(struct belay__tcb *task, const struct belay__scope *wrap)
{
    struct belay__hit *hit = newest_hit(task);

    if (hit && is_hit_by(hit, wrap) && !is_hit_by(hit, wrap->parent))
        close_hit(task->extension);
}

BELAY__NOINLINE void belay__trace_exit(struct belay__tcb *task)
{
    while (task->extension->hits)
        close_hit(task->extension);
}
