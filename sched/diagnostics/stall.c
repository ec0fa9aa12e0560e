
#include <inttypes.h>

#include "sched/diagnostics/print.h"
#include "sched/diagnostics/sample.h"
#include "sched/diagnostics/snapshot.h"
#include "sched/state/block.h"
#include "sched/state/report.h"
#include "sched/state/worker.h"

enum { MOST_NAMED = 8 }; /* with the line about the rest, within the default hook's ten a second */

void belay__report_long_turn(struct belay__worker *worker, uint64_t turn, int64_t ns)
{
    belay__frame frame = {.site = BELAY__NO_SITE};

    belay__worker_lock(worker);
    struct belay__tcb *task = belay__sample_task(worker);
    if (task && !belay__sample_frame(worker, task, &frame))
        frame.type = belay__task_first_frame(task)->type;
    bool goes_on =
        belay__relaxed(worker->turns) == turn && belay__relaxed(worker->mode) == BELAY__BUSY;
    worker->counts.stalls += goes_on;
    belay__worker_unlock(worker);

    if (goes_on)
        belay__report_to(&worker->runtime->settings, task ? &frame : NULL, BELAY_REPORT_STALL, 0,
                         "worker %u has gone %" PRId64 " ms without reaching an await",
                         worker->index, ns / BELAY_MS(1));
}

static void explain(struct belay__printer *out, const struct belay__fold *fold)
{
    const struct belay__fact *wait = belay__fold_fact(fold, BELAY__FACT_WAIT);

    belay__print_cancel(out, belay__fold_holds_up(fold));
    belay__print(out, ", and still held up by ");
    if (fold->count > 1)
        belay__print(out, "%zu x ", fold->count);
    belay__print_fact(out, belay__fold_fact(fold, BELAY__FACT_TASK));
    if (belay__fold_fact(fold, BELAY__SHIELD))
        belay__print(out, ", shield");
    if (wait) {
        belay__print(out, ", ");
        belay__print_fact(out, wait);
    }
}

static void report_fold(belay_runtime *runtime, const struct belay__fold *fold)
{
    const struct belay__fact *newest = belay__fold_fact(fold, BELAY__FACT_FRAME);
    belay__frame frame = {.type = newest ? newest->object : NULL, .site = BELAY__NO_SITE};
    char text[512] = "";
    struct belay__printer out = {.file = fmemopen(text, sizeof text - 1, "w"),
                                 .now_ns = belay_now()};

    if (!out.file)
        return;
    explain(&out, fold);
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
    for (belay_link *link = snapshot.found.first; link; link = link->next) {
        const struct belay__fold *fold = belay__fold_found(link);
        const struct belay__fact *cancel = belay__fold_holds_up(fold);

        if (!cancel || cancel->requested_ns < since_ns || cancel->requested_ns >= until_ns)
            continue;
        if (named++ < MOST_NAMED)
            report_fold(runtime, fold);
        else
            unnamed += fold->count;
    }
    belay__snapshot_free(&snapshot);
    if (unnamed)
        belay__report_to(&runtime->settings, NULL, BELAY_REPORT_STALL, 0,
                         "more tasks are holding up cancels: %zu", unnamed);
}
