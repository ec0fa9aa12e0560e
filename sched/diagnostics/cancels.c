/*
 * The report on cancels: those that are unanswered, from a snapshot; and the hits in the trace,
 * once sorted by await and once by cancel.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "sched/diagnostics/print.h"
#include "sched/diagnostics/snapshot.h"
#include "sched/diagnostics/trace.h"
#include "sched/state/worker.h"

/* Neighbours in a sorted trace that compare equal, and the worst of their times. */
struct run {
    const struct belay__hit *first;
    const struct belay__hit *end;
    int64_t delivery_ns;
    int64_t exit_ns;
};

typedef int comparison(const void *a, const void *b);

static int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static struct run run_from(const struct belay__hit *first, const struct belay__hit *end,
                           comparison *compare)
{
    struct run run = {.first = first, .end = first};

    for (; run.end < end && compare(first, run.end) == 0; run.end++) {
        int64_t requested_ns = run.end->cancel.requested_ns;

        run.delivery_ns = most(run.delivery_ns, run.end->delivered_ns - requested_ns);
        run.exit_ns = most(run.exit_ns, run.end->ended_ns - requested_ns);
    }
    return run;
}

static int compare_mentions(const struct belay__mention *a, const struct belay__mention *b)
{
    return a->name != b->name ? BELAY__ORDER((uintptr_t)a->name, (uintptr_t)b->name)
                              : BELAY__ORDER((uintptr_t)a->site, (uintptr_t)b->site);
}

static int by_await(const void *a, const void *b)
{
    return compare_mentions(&((const struct belay__hit *)a)->at,
                            &((const struct belay__hit *)b)->at);
}

/* Newest first. Stamps differ on one worker, and the origin parts those of two that coincide. */
static int by_cancel(const void *left, const void *right)
{
    const struct belay__fact *a = &((const struct belay__hit *)left)->cancel;
    const struct belay__fact *b = &((const struct belay__hit *)right)->cancel;

    if (a->requested_ns != b->requested_ns)
        return BELAY__ORDER(b->requested_ns, a->requested_ns);
    return compare_mentions(&(struct belay__mention){a->name, a->site},
                            &(struct belay__mention){b->name, b->site});
}

static int by_cancel_and_task(const void *left, const void *right)
{
    const struct belay__hit *a = left, *b = right;
    int order = by_cancel(a, b);

    if (!order)
        order = by_await(a, b);
    if (!order)
        order = compare_mentions(&a->slowest, &b->slowest);
    if (!order)
        order = BELAY__ORDER((uintptr_t)a->task, (uintptr_t)b->task);
    if (!order)
        order = BELAY__ORDER(a->held_count + a->held_more, b->held_count + b->held_more);
    for (unsigned i = 0; !order && i < a->held_count; i++)
        order = compare_mentions(&a->held[i], &b->held[i]);
    return order;
}

/* Parents end after their children, so each answers only for the time since. */
static int64_t own_share_ns(const struct belay__hit *hit)
{
    return hit->ended_ns - most(hit->children_ended_ns, hit->cancel.requested_ns);
}

static const struct belay__hit *straggler_of(struct run cancel)
{
    const struct belay__hit *straggler = cancel.first;

    for (const struct belay__hit *hit = cancel.first; hit < cancel.end; hit++)
        if (own_share_ns(hit) > own_share_ns(straggler))
            straggler = hit;
    return straggler;
}

/* Writes whichever suits the format. */
static void say(struct belay__printer *out, const char *text, const char *json)
{
    belay__print(out, "%s", out->json ? json : text);
}

static void print_mention(struct belay__printer *out, unsigned kind, struct belay__mention mention)
{
    belay__print_fact(out, &(struct belay__fact){
                               .kind = (uint8_t)kind, .name = mention.name, .site = mention.site});
}

static void print_times(struct belay__printer *out, struct run run)
{
    if (out->json) {
        belay__print(out, "\"count\":%td,\"delivery_ns\":%" PRId64 ",\"exit_ns\":%" PRId64,
                     run.end - run.first, run.delivery_ns, run.exit_ns);
        return;
    }
    belay__print(out, "%td hit, delivered in ", run.end - run.first);
    belay__print_duration(out, run.delivery_ns);
    belay__print(out, ", ended in ");
    belay__print_duration(out, run.exit_ns);
}

static void print_held(struct belay__printer *out, const struct belay__hit *hit)
{
    say(out, "", ",\"held\":[");
    for (unsigned i = 0; i < hit->held_count; i++) {
        say(out, "\n      ", i ? "," : "");
        print_mention(out, hit->held[i].site ? BELAY__FACT_DEFER : BELAY__FACT_HOLD, hit->held[i]);
    }
    if (hit->held_more)
        say(out, "\n      and perhaps more", "],\"held_more\":true");
    else
        say(out, "", "]");
}

static void print_tasks(struct belay__printer *out, struct run tasks, bool straggler)
{
    const struct belay__hit *hit = tasks.first;

    say(out, straggler ? "    straggler " : "    task ", "{\"task\":");
    belay__print_string(out, hit->task);
    say(out, ": ", ",");
    print_times(out, tasks);
    say(out, "\n      ", ",\"at\":");
    print_mention(out, BELAY__FACT_FRAME, hit->at);
    print_held(out, hit);
    if (hit->slowest.name) {
        say(out, "\n      then ", ",\"then\":");
        print_mention(out, BELAY__FACT_FRAME, hit->slowest);
    }
    say(out, "\n", "}");
}

static void print_cancel(struct belay__printer *out, struct run cancel)
{
    const struct belay__hit *straggler = straggler_of(cancel);

    say(out, "  ", "\n{\"cancel\":");
    belay__print_cancel(out, &straggler->cancel);
    say(out, ": ", ",");
    print_times(out, cancel);
    say(out, "\n", ",\"straggler\":");
    if (out->json || cancel.end - cancel.first > 1)
        print_tasks(out, run_from(straggler, straggler + 1, by_cancel), true);
    say(out, "", ",\"tasks\":[");
    for (struct run tasks = {.end = cancel.first}; tasks.end < cancel.end;) {
        say(out, "", tasks.first ? "," : "");
        tasks = run_from(tasks.end, cancel.end, by_cancel_and_task);
        print_tasks(out, tasks, false);
    }
    say(out, "", "]}");
}

static void print_await(struct belay__printer *out, struct run await)
{
    say(out, "  ", "\n{\"at\":");
    print_mention(out, BELAY__FACT_FRAME, await.first->at);
    say(out, "\n    ", ",");
    print_times(out, await);
    say(out, "\n", "}");
}

static void print_runs(struct belay__printer *out, const struct belay__records *trace,
                       comparison *order, comparison *part,
                       void (*print)(struct belay__printer *out, struct run run))
{
    if (!trace->count)
        return;

    const struct belay__hit *end = (const struct belay__hit *)trace->records + trace->count;
    qsort(trace->records, trace->count, sizeof *end, order);
    for (struct run run = {.end = trace->records}; run.end < end;) {
        say(out, "", run.first ? "," : "");
        run = run_from(run.end, end, part);
        print(out, run);
    }
}

static void print_holdup(struct belay__printer *out, const struct belay__fold *fold)
{
    say(out, "  ", "\n{\"cancel\":");
    belay__print_cancel(out, belay__fold_holds_up(fold));
    say(out, ", held up by\n", ",");
    if (out->json)
        belay__print_fold(out, fold);
    for (size_t place = 0; !out->json && place < fold->size; place++)
        belay__print_entry(out, fold, place, 2);
    say(out, "", "}");
}

static void print_unanswered(struct belay__printer *out, const struct belay__snapshot *snapshot)
{
    const char *separator = "";

    for (belay_link *link = snapshot->found.first; link; link = link->next) {
        if (belay__fold_holds_up(belay__fold_found(link))) {
            say(out, "", separator);
            print_holdup(out, belay__fold_found(link));
            separator = ",";
        }
    }
}

static void print_report(struct belay__printer *out, bool tracing,
                         const struct belay__snapshot *snapshot, const struct belay__records *trace)
{
    if (out->json)
        belay__print(out, "{\"tracing\":%s,\"hits\":%zu,\"lost\":%" PRIu64,
                     tracing ? "true" : "false", trace->count, trace->lost);
    else
        belay__print(out, "tracing: %s, hits: %zu, overwritten: %" PRIu64 "\n",
                     tracing ? "on" : "off", trace->count, trace->lost);
    say(out, "unanswered:\n", ",\"unanswered\":[");
    print_unanswered(out, snapshot);
    say(out, "awaits:\n", "],\"awaits\":[");
    print_runs(out, trace, by_await, by_await, print_await);
    say(out, "cancels:\n", "],\"cancels\":[");
    print_runs(out, trace, by_cancel_and_task, by_cancel, print_cancel);
    say(out, "", "]}\n");
}

int belay_dump_cancels(belay_runtime *runtime, FILE *out, belay_format format)
{
    struct belay__printer printer;
    struct belay__snapshot snapshot = {0};
    struct belay__records trace = {0};
    int error = belay__print_begin(&printer, runtime, out, format);

    /* In this order, a task that ends meanwhile is in both, and not in neither. */
    if (!error)
        error = belay__snapshot_take(&snapshot, runtime);
    if (!error)
        error = belay__rings_copy(runtime, &belay__hits, &trace);
    printer.now_ns = belay_now();
    if (!error)
        print_report(&printer, belay__relaxed(runtime->tracing) & BELAY_TRACE_CANCELS, &snapshot,
                     &trace);
    belay__snapshot_free(&snapshot);
    free(trace.records);
    return belay__print_end(&printer, error);
}
