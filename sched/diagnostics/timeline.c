/*
 * The timeline, in Chrome's trace format. While it is on, a worker does its maintenance after every
 * turn, and that records the time since as a *slice*. So the worker's loop has no code for it.
 */
#include <unistd.h>

#include "sched/diagnostics/json.h"
#include "sched/diagnostics/trace.h"

struct event {
    int64_t began_ns;
    int64_t ended_ns;
    const char *task;       /* that ran, or that cancelled; or NULL */
    const belay_site *site; /* its latest await, or NULL */
    uint64_t turn;
    uint16_t worker;
    enum __attribute__((packed)) { TURN, STEAL, CANCEL } kind;
    bool cancelled; /* a turn in a cancelled scope */
    union {
        struct {
            uint16_t victim;
            uint16_t tasks;
        };
        belay_cause cause;
    };
};

static const struct belay__ring_type events = {offsetof(struct belay__worker, stats.events),
                                               sizeof(struct event), 65536};

static void add(struct belay__worker *worker, struct event event)
{
    event.worker = worker->index;
    belay__ring_add(worker, &events, &event);
}

BELAY__COLD void belay__timeline_slice(struct belay__worker *worker, struct belay__tcb *task,
                                       int64_t now_ns)
{
    add(worker, (struct event){.kind = TURN,
                               .began_ns = worker->stats.slice_ns,
                               .ended_ns = now_ns,
                               .task = belay__task_first_frame(task)->type->name,
                               .site = belay__frame_site(task->frame),
                               .turn = belay__relaxed(worker->turns),
                               .cancelled = belay__scope_cancelled(task->scope)});
    worker->stats.slice_ns = now_ns;
}

BELAY__COLD void belay__timeline_steal(struct belay__worker *thief, struct belay__worker *victim,
                                       size_t tasks)
{
    add(thief, (struct event){.kind = STEAL,
                              .began_ns = belay__stamp(),
                              .victim = victim->index,
                              .tasks = (uint16_t)tasks});
}

BELAY__COLD void belay__timeline_cancel(struct belay__worker *worker,
                                        const struct belay__scope *scope, int64_t latency_ns)
{
    const struct belay__origin *origin = &scope->origin;

    add(worker, (struct event){.kind = CANCEL,
                               .began_ns = origin->requested_ns,
                               .ended_ns = origin->requested_ns + latency_ns,
                               .task = belay__site_task(origin->site),
                               .site = origin->site,
                               .cause = belay__state_reason(belay__scope_state(scope)).cause});
}

/* Leaves the event's object open. The format counts in microseconds. */
static void begin_event(struct belay__json *json, const char *phase, unsigned worker, int64_t at_ns,
                        const char *name)
{
    belay__json_object(json, NULL);
    belay__json_string(json, "ph", phase);
    belay__json_int(json, "pid", getpid());
    belay__json_int(json, "tid", worker);
    belay__json_thousandths(json, "ts", at_ns);
    belay__json_string(json, "name", name);
}

/* Cancels overlap each other and the turns, so each is a pair of asynchronous events. */
static void begin_cancel_event(struct belay__json *json, const char *phase, unsigned worker,
                               int64_t at_ns, size_t id)
{
    begin_event(json, phase, worker, at_ns, "cancel");
    belay__json_string(json, "cat", "cancel");
    belay__json_int(json, "id", (int64_t)id);
}

static void write_event(struct belay__json *json, const struct event *event, size_t id)
{
    if (event->kind == TURN) {
        begin_event(json, "X", event->worker, event->began_ns, event->task);
        belay__json_thousandths(json, "dur", event->ended_ns - event->began_ns);
        belay__json_string(json, "cat", "turn");
        belay__json_object(json, "args");
        belay__json_bool(json, "cancelled", event->cancelled);
    } else if (event->kind == STEAL) {
        begin_event(json, "i", event->worker, event->began_ns, "steal");
        belay__json_string(json, "cat", "steal");
        belay__json_object(json, "args");
        belay__json_int(json, "from", event->victim);
        belay__json_int(json, "tasks", event->tasks);
    } else {
        begin_cancel_event(json, "b", event->worker, event->began_ns, id);
        belay__json_object(json, "args");
        belay__json_string(json, "cause", belay_cause_name(event->cause));
        belay__json_string(json, "task", event->task);
    }
    belay__json_site(json, event->site);
    belay__json_end(json);
    belay__json_end(json);
    if (event->kind == CANCEL) {
        begin_cancel_event(json, "e", event->worker, event->ended_ns, id);
        belay__json_end(json);
    }
}

/* Ends an open metadata event, which gives the process or a thread its name. */
static void end_with_name(struct belay__json *json, const char *name)
{
    belay__json_object(json, "args");
    belay__json_string(json, "name", name);
    belay__json_end(json);
    belay__json_end(json);
}

static void write_names(struct belay__json *json, unsigned workers)
{
    belay__json_object(json, NULL);
    belay__json_string(json, "ph", "M");
    belay__json_int(json, "pid", getpid());
    belay__json_string(json, "name", "process_name");
    end_with_name(json, "belay");
    for (unsigned i = 0; i < workers; i++) {
        char name[32];

        (void)snprintf(name, sizeof name, "worker %u", i);
        begin_event(json, "M", i, 0, "thread_name");
        end_with_name(json, name);
    }
}

static bool continues(const struct event *slice, const struct event *next)
{
    return slice->kind == TURN && next->kind == TURN && slice->worker == next->worker &&
           slice->turn == next->turn && slice->task == next->task &&
           slice->ended_ns == next->began_ns;
}

static void write_json(struct belay__json *json, unsigned workers,
                       const struct belay__records *copy)
{
    struct event *all = copy->records;

    belay__json_object(json, NULL);
    belay__json_string(json, "displayTimeUnit", "ns");
    belay__json_object(json, "otherData");
    belay__json_int(json, "lost", (int64_t)copy->lost);
    belay__json_end(json);
    belay__json_array(json, "traceEvents");
    write_names(json, workers);
    for (size_t i = 0; i < copy->count; i++) {
        if (i + 1 < copy->count && continues(&all[i], &all[i + 1]))
            all[i + 1].began_ns = all[i].began_ns;
        else
            write_event(json, &all[i], i);
    }
    belay__json_end(json);
    belay__json_end(json);
}

static int write_timeline(struct belay__printer *out, belay_runtime *runtime, belay_format format)
{
    struct belay__records copy;
    int error = belay__rings_copy(runtime, &events, &copy);

    (void)format;
    if (!error)
        write_json(&(struct belay__json){.out = out}, runtime->plan.workers, &copy);
    free(copy.records);
    return error;
}

int belay_dump_timeline(belay_runtime *runtime, FILE *out)
{
    return belay__dump(runtime, out, BELAY_JSON, write_timeline);
}
