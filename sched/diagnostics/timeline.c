#include "sched/diagnostics/timeline.h"

#include <inttypes.h>
#include <unistd.h>

#include "sched/diagnostics/print.h"
#include "sched/diagnostics/ring.h"

struct event {
    int64_t began_ns;
    int64_t ended_ns;
    const char *task;       /* that ran, or that cancelled; or NULL */
    const belay_site *site; /* its latest await, or NULL */
    uint64_t turn;
    uint16_t worker;
    enum __attribute__((packed)) { TURN, THEFT, CANCEL } kind;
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

BELAY__COLD void belay__timeline_theft(struct belay__worker *thief, struct belay__worker *victim,
                                       size_t tasks)
{
    add(thief, (struct event){.kind = THEFT,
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

/* The format counts in microseconds. */
static void print_us(struct belay__printer *out, const char *key, int64_t ns)
{
    belay__print(out, ",\"%s\":%" PRId64 ".%03d", key, ns / 1000, (int)(ns % 1000));
}

static void begin_event(struct belay__printer *out, char phase, unsigned worker, int64_t at_ns,
                        const char *name)
{
    belay__print(out, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%u", phase, getpid(), worker);
    print_us(out, "ts", at_ns);
    belay__print_member(out, "name", name);
}

static void print_turn(struct belay__printer *out, const struct event *turn)
{
    begin_event(out, 'X', turn->worker, turn->began_ns, turn->task);
    print_us(out, "dur", turn->ended_ns - turn->began_ns);
    belay__print(out, ",\"cat\":\"turn\",\"args\":{\"cancelled\":%s",
                 turn->cancelled ? "true" : "false");
    belay__print_site(out, turn->site);
    belay__print(out, "}}");
}

static void print_theft(struct belay__printer *out, const struct event *theft)
{
    begin_event(out, 'i', theft->worker, theft->began_ns, "steal");
    belay__print(out, ",\"cat\":\"steal\",\"args\":{\"from\":%u,\"tasks\":%u}}", theft->victim,
                 theft->tasks);
}

/* Cancels overlap each other and the turns, so each is a pair of asynchronous events. */
static void print_cancel(struct belay__printer *out, const struct event *cancel, size_t id)
{
    begin_event(out, 'b', cancel->worker, cancel->began_ns, "cancel");
    belay__print(out, ",\"cat\":\"cancel\",\"id\":%zu,\"args\":{\"cause\":\"%s\"", id,
                 belay_cause_name(cancel->cause));
    belay__print_member(out, "task", cancel->task);
    belay__print_site(out, cancel->site);
    belay__print(out, "}}");
    begin_event(out, 'e', cancel->worker, cancel->ended_ns, "cancel");
    belay__print(out, ",\"cat\":\"cancel\",\"id\":%zu}", id);
}

static bool continues(const struct event *slice, const struct event *next)
{
    return slice->kind == TURN && next->kind == TURN && slice->worker == next->worker &&
           slice->turn == next->turn && slice->task == next->task &&
           slice->ended_ns == next->began_ns;
}

static void print_events(struct belay__printer *out, struct event *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && continues(&all[i], &all[i + 1]))
            all[i + 1].began_ns = all[i].began_ns;
        else if (all[i].kind == TURN)
            print_turn(out, &all[i]);
        else if (all[i].kind == THEFT)
            print_theft(out, &all[i]);
        else
            print_cancel(out, &all[i], i);
    }
}

static void print_timeline(struct belay__printer *out, unsigned workers,
                           const struct belay__records *copy)
{
    belay__print(
        out,
        "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"lost\":%" PRIu64 "},\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"belay\"}}",
        copy->lost, getpid());
    for (unsigned i = 0; i < workers; i++) {
        begin_event(out, 'M', i, 0, "thread_name");
        belay__print(out, ",\"args\":{\"name\":\"worker %u\"}}", i);
    }
    print_events(out, copy->records, copy->count);
    belay__print(out, "\n]}\n");
}

int belay_dump_timeline(belay_runtime *runtime, FILE *out)
{
    struct belay__printer printer;
    struct belay__records copy = {0};
    int error = belay__print_begin(&printer, runtime, out, BELAY_JSON);

    if (!error)
        error = belay__rings_copy(runtime, &events, &copy);
    if (!error)
        print_timeline(&printer, runtime->plan.workers, &copy);
    free(copy.records);
    return belay__print_end(&printer, error);
}
