/*
 * Reports on cancels. The dump lists the unanswered ones, from a snapshot, and then the trace's
 * hits, by await and by cancel. The watchdog's report names the tasks that hold up overdue ones.
 */
#include <sys/param.h>

#include "sched/diagnostics/json.h"
#include "sched/diagnostics/trace.h"
#include "sched/state/report.h"

enum { MOST_NAMED = 8 }; /* with the line about the rest, within the default hook's ten a second */

/* Neighbours in a sorted trace that compare equal, and the worst of their times. */
struct run {
    struct belay__hit *first, *end;
    int64_t delivery_ns, exit_ns;
};

typedef int comparison(const void *a, const void *b);

/* Moves `run` on to the next run within `all`. Returns false at the end. A zeroed run starts. */
static bool next_run(struct run *run, struct run all, comparison *compare)
{
    struct belay__hit *first = run->end ?: all.first;

    *run = (struct run){.first = first, .end = first};
    for (; run->end != all.end && compare(first, run->end) == 0; run->end++) {
        int64_t requested_ns = run->end->cancel.requested_ns;

        run->delivery_ns = MAX(run->delivery_ns, run->end->delivered_ns - requested_ns);
        run->exit_ns = MAX(run->exit_ns, run->end->ended_ns - requested_ns);
    }
    return run->end != first;
}

static struct run sorted(const struct belay__records *trace, comparison *order)
{
    struct belay__hit *hits = trace->records;

    if (!hits)
        return (struct run){0};
    qsort(hits, trace->count, sizeof *hits, order);
    return (struct run){.first = hits, .end = hits + trace->count};
}

#define BY_LOCATION(a, b) \
    (BELAY__ORDER_POINTERS((a).name, (b).name) ?: BELAY__ORDER_POINTERS((a).site, (b).site))

static int by_await(const void *a, const void *b)
{
    return BY_LOCATION(((const struct belay__hit *)a)->at, ((const struct belay__hit *)b)->at);
}

/* Newest first. One worker's times all differ; the origin separates two workers' that coincide. */
static int by_cancel(const void *left, const void *right)
{
    const struct belay__hit *a = left, *b = right;

    return BELAY__ORDER(b->cancel.noticed_ns, a->cancel.noticed_ns)
               ?: BY_LOCATION(a->cancel, b->cancel);
}

static int by_cancel_and_task(const void *left, const void *right)
{
    const struct belay__hit *a = left, *b = right;
    int order = by_cancel(a, b) ?: by_await(a, b) ?: BY_LOCATION(a->slowest, b->slowest);

    order = order ?: BELAY__ORDER_POINTERS(a->task, b->task);
    order = order ?: BELAY__ORDER(a->held_count + a->held_more, b->held_count + b->held_more);
    for (unsigned i = 0; !order && i < a->held_count; i++)
        order = BY_LOCATION(a->held[i], b->held[i]);
    return order;
}

/* Parents end after their children, so each is charged only for the time since. */
static int64_t own_share_ns(const struct belay__hit *hit)
{
    return hit->ended_ns - MAX(hit->children_ended_ns, hit->cancel.requested_ns);
}

static struct run straggler_of(struct run cancel)
{
    struct belay__hit *slowest = cancel.first;
    struct run run = {0};

    for (struct belay__hit *hit = cancel.first; hit < cancel.end; hit++)
        if (own_share_ns(hit) > own_share_ns(slowest))
            slowest = hit;
    next_run(&run, (struct run){.first = slowest, .end = slowest + 1}, by_cancel);
    return run;
}

/* These point to the fact that a location stands for, until the end of the block. */
#define FACT(of_kind, at) (&(struct belay__fact){of_kind, .name = (at).name, .site = (at).site})
#define FRAME(at) FACT(BELAY__FACT_FRAME, at)
#define HELD(at) FACT((at).site ? BELAY__FACT_DEFER : BELAY__FACT_HOLD, at)

struct report {
    bool tracing;
    struct belay__snapshot snapshot;
    struct belay__records trace;
};

static void print_times(struct belay__printer *out, const char *before, struct run run)
{
    belay__print(out, "%s%td hit", before, run.end - run.first);
    belay__print_duration(out, ", delivered in ", run.delivery_ns);
    belay__print_duration(out, ", ended in ", run.exit_ns);
}

static void print_tasks(struct belay__printer *out, const char *before, struct run tasks)
{
    const struct belay__hit *hit = tasks.first;

    belay__print_string(out, before, hit->task);
    print_times(out, ": ", tasks);
    belay__print_fact(out, "\n      ", FRAME(hit->at));
    for (unsigned i = 0; i < hit->held_count; i++)
        belay__print_fact(out, "\n      ", HELD(hit->held[i]));
    if (hit->held_more)
        belay__print(out, "\n      and perhaps more");
    if (hit->slowest.name)
        belay__print_fact(out, "\n      then ", FRAME(hit->slowest));
}

static void print_text(struct belay__printer *out, const struct report *report)
{
    belay__print(out, "tracing: %s, hits: %zu, overwritten: %" PRIu64 "\nunanswered:\n",
                 report->tracing ? "on" : "off", report->trace.count, report->trace.lost);
    for (const struct belay__fold *fold = report->snapshot.folds; fold; fold = fold->next) {
        if (!fold->holds_up)
            continue;
        belay__print_cancel(out, "  ", fold->holds_up);
        belay__print(out, ", held up by\n");
        for (size_t place = 0; place < fold->size; place++)
            belay__print_entry(out, fold, place, 2);
    }

    belay__print(out, "awaits:");
    for (struct run all = sorted(&report->trace, by_await), await = {0};
         next_run(&await, all, by_await);) {
        belay__print_fact(out, "\n  ", FRAME(await.first->at));
        print_times(out, "\n    ", await);
    }

    belay__print(out, "\ncancels:");
    for (struct run all = sorted(&report->trace, by_cancel_and_task), cancel = {0};
         next_run(&cancel, all, by_cancel);) {
        struct run straggler = straggler_of(cancel);

        belay__print_cancel(out, "\n  ", &straggler.first->cancel);
        print_times(out, ": ", cancel);
        if (cancel.end - cancel.first > 1)
            print_tasks(out, "\n    straggler ", straggler);
        for (struct run tasks = {0}; next_run(&tasks, cancel, by_cancel_and_task);)
            print_tasks(out, "\n    task ", tasks);
    }
    belay__print(out, "\n");
}

static void write_times(struct belay__json *json, struct run run)
{
    belay__json_int(json, "count", run.end - run.first);
    belay__json_int(json, "delivery_ns", run.delivery_ns);
    belay__json_int(json, "exit_ns", run.exit_ns);
}

static void write_tasks(struct belay__json *json, const char *key, struct run tasks)
{
    const struct belay__hit *hit = tasks.first;

    belay__json_object(json, key);
    belay__json_string(json, "task", hit->task ?: "?");
    write_times(json, tasks);
    belay__json_fact(json, "at", FRAME(hit->at));
    belay__json_array(json, "held");
    for (unsigned i = 0; i < hit->held_count; i++)
        belay__json_fact(json, NULL, HELD(hit->held[i]));
    belay__json_end(json);
    if (hit->held_more)
        belay__json_bool(json, "held_more", true);
    if (hit->slowest.name)
        belay__json_fact(json, "then", FRAME(hit->slowest));
    belay__json_end(json);
}

static void write_cancel(struct belay__json *json, struct run cancel)
{
    struct run straggler = straggler_of(cancel);

    belay__json_object(json, NULL);
    belay__json_cancel(json, &straggler.first->cancel);
    write_times(json, cancel);
    write_tasks(json, "straggler", straggler);
    belay__json_array(json, "tasks");
    for (struct run tasks = {0}; next_run(&tasks, cancel, by_cancel_and_task);)
        write_tasks(json, NULL, tasks);
    belay__json_end(json);
    belay__json_end(json);
}

static void write_json(struct belay__json *json, const struct report *report)
{
    belay__json_object(json, NULL);
    belay__json_bool(json, "tracing", report->tracing);
    belay__json_int(json, "hits", (int64_t)report->trace.count);
    belay__json_int(json, "lost", (int64_t)report->trace.lost);

    belay__json_array(json, "unanswered");
    for (const struct belay__fold *fold = report->snapshot.folds; fold; fold = fold->next) {
        if (!fold->holds_up)
            continue;
        belay__json_object(json, NULL);
        belay__json_cancel(json, fold->holds_up);
        belay__json_fold(json, fold);
        belay__json_end(json);
    }
    belay__json_end(json);

    belay__json_array(json, "awaits");
    for (struct run all = sorted(&report->trace, by_await), await = {0};
         next_run(&await, all, by_await);) {
        belay__json_object(json, NULL);
        belay__json_fact(json, "at", FRAME(await.first->at));
        write_times(json, await);
        belay__json_end(json);
    }
    belay__json_end(json);

    belay__json_array(json, "cancels");
    for (struct run all = sorted(&report->trace, by_cancel_and_task), cancel = {0};
         next_run(&cancel, all, by_cancel);)
        write_cancel(json, cancel);
    belay__json_end(json);
    belay__json_end(json);
}

static int write_report(struct belay__printer *out, belay_runtime *runtime, belay_format format)
{
    struct report report = {.tracing = belay__relaxed(runtime->tracing) & BELAY_TRACE_CANCELS};
    /* In this order, a task that ends meanwhile appears in both rather than in neither. */
    int error = belay__snapshot_take(&report.snapshot, runtime)
                    ?: belay__rings_copy(runtime, &belay__hits, &report.trace);

    out->now_ns = belay_now();
    if (!error && format == BELAY_JSON)
        write_json(&(struct belay__json){.out = out}, &report);
    else if (!error)
        print_text(out, &report);
    belay__snapshot_free(&report.snapshot);
    free(report.trace.records);
    return error;
}

int belay_dump_cancels(belay_runtime *runtime, FILE *out, belay_format format)
{
    return belay__dump(runtime, out, format, write_report);
}

static void report_holdup(belay_runtime *runtime, const struct belay__fold *fold)
{
    const struct belay__fact *newest = belay__fold_fact(fold, BELAY__FACT_FRAME);
    const struct belay__fact *wait = belay__fold_fact(fold, BELAY__FACT_WAIT);
    belay__frame frame = {.type = newest ? newest->object : NULL, .site = BELAY__NO_SITE};
    char text[512] = "";
    struct belay__printer out = {.file = fmemopen(text, sizeof text - 1, "w"),
                                 .now_ns = belay_now()};

    if (!out.file)
        return;
    belay__print_cancel(&out, "", fold->holds_up);
    belay__print(&out, ", and still held up by ");
    if (fold->count > 1)
        belay__print(&out, "%zu x ", fold->count);
    belay__print_fact(&out, "", belay__fold_fact(fold, BELAY__FACT_TASK));
    if (belay__fold_fact(fold, BELAY__SHIELD))
        belay__print(&out, ", shield");
    if (wait)
        belay__print_fact(&out, ", ", wait);
    (void)fclose(out.file);
    if (newest && newest->site)
        frame.site = (uint32_t)(uintptr_t)newest->site;
    belay__report_to(&runtime->settings, frame.type ? &frame : NULL, BELAY_REPORT_STALL, 0, "%s",
                     text);
}

void belay__report_overdue(belay_runtime *runtime, int64_t since_ns, int64_t until_ns)
{
    struct belay__snapshot snapshot = {.by_cancel = true};
    size_t named = 0, unnamed = 0;

    (void)belay__snapshot_take(&snapshot, runtime); /* a part of it is better than nothing */
    for (const struct belay__fold *fold = snapshot.folds; fold; fold = fold->next) {
        const struct belay__fact *cancel = fold->holds_up;

        if (!cancel || cancel->noticed_ns < since_ns || cancel->noticed_ns >= until_ns)
            continue;
        if (named++ < MOST_NAMED)
            report_holdup(runtime, fold);
        else
            unnamed += fold->count;
    }
    belay__snapshot_free(&snapshot);
    if (unnamed)
        belay__report_to(&runtime->settings, NULL, BELAY_REPORT_STALL, 0,
                         "more tasks are holding up cancels: %zu", unnamed);
}
