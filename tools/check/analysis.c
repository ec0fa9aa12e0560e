/*
 * Follows each stored value along the flow graph until it is overwritten. A read that it reaches
 * through an await is a mistake if the value lay on the C stack, or is an address there.
 */
#include "findings.h"
#include "flow.h"
#include "syntax.h"

#include <stdio.h>

/* What is known about one event. */
struct facts {
    bool reachable;
    int address;     /* The ADDRESS event whose result this one may produce or store. */
    int lost_at;     /* For a mistaken read, the SUSPEND that the value crossed. */
    int lost_write;  /* And the event that stored it. */
    int followed[2]; /* The latest search that came here, before and after an await. */
    bool has_been_followed;
};

/* A position in a search: these bits still hold the value. */
struct trail {
    int event;
    int crossed; /* A SUSPEND on the way, or NONE. */
};

struct analysis {
    const struct flow *flow;
    struct facts *facts;
    int search;
    ARRAY(struct trail) pending;
};

static const struct event *event_at(const struct analysis *a, int index)
{
    return &a->flow->events.items[index];
}

static const struct variable *variable_of(const struct analysis *a, int event)
{
    return &a->flow->variables.items[event_at(a, event)->place.variable];
}

static bool touches(struct place place, int variable, int64_t bit)
{
    return place.variable == variable && place.begin <= bit && bit < place.end;
}

static void go_on(struct analysis *a, struct trail from)
{
    const struct edge *edges = a->flow->edges.items;

    for (int i = event_at(a, from.event)->first_edge; i != NONE; i = edges[i].next) {
        int *followed = &a->facts[edges[i].to].followed[from.crossed != NONE];
        if (*followed != a->search) {
            *followed = a->search;
            APPEND(a->pending, {edges[i].to, from.crossed});
        }
    }
}

static void start_search(struct analysis *a, int event)
{
    a->search++;
    go_on(a, (struct trail){event, NONE});
}

static void mark_reachable(struct analysis *a)
{
    start_search(a, a->flow->entry);
    while (a->pending.count) {
        struct trail trail = a->pending.items[--a->pending.count];
        a->facts[trail.event].reachable = true;
        go_on(a, trail);
    }
}

static void reach_read(struct analysis *a, int write, struct trail trail)
{
    struct facts *read = &a->facts[trail.event];

    if (trail.crossed == NONE && read->address == NONE)
        read->address = a->facts[write].address;
    if (trail.crossed != NONE && read->lost_at == NONE) {
        read->lost_at = trail.crossed;
        read->lost_write = write;
    }
}

static void follow_bit(struct analysis *a, int write, int64_t bit)
{
    int variable = event_at(a, write)->place.variable;

    start_search(a, write);
    while (a->pending.count) {
        struct trail trail = a->pending.items[--a->pending.count];
        const struct event *event = event_at(a, trail.event);

        if (event->kind == SUSPEND && trail.crossed == NONE)
            trail.crossed = trail.event;
        if (touches(event->place, variable, bit)) {
            if (event->kind == DECLARE || event->kind == WRITE)
                continue;
            if (event->kind == READ)
                reach_read(a, write, trail);
        }
        go_on(a, trail);
    }
}

static int64_t nearer_boundary(int64_t bit, int64_t nearest, int64_t boundary)
{
    return boundary > bit && boundary < nearest ? boundary : nearest;
}

/* Bits that no event tells apart share their fate, so one of each run is followed. */
static void follow(struct analysis *a, int write)
{
    struct place stored = event_at(a, write)->place;

    for (int64_t bit = stored.begin, next; bit < stored.end; bit = next) {
        follow_bit(a, write, bit);
        next = stored.end;
        for (int i = 0; i < a->flow->events.count; i++) {
            struct place other = event_at(a, i)->place;
            if (other.variable == stored.variable)
                next = nearer_boundary(bit, nearer_boundary(bit, next, other.begin), other.end);
        }
    }
}

/* Gives whether it learned anything. */
static bool examine(struct analysis *a, int index)
{
    const struct event *event = event_at(a, index);
    struct facts *facts = &a->facts[index];
    int known = facts->address;

    if (event->kind == ADDRESS)
        facts->address = index;
    for (int i = 0; i < 2 && facts->address == NONE; i++)
        facts->address = a->facts[event->sources[i]].address;

    bool holds_address = facts->address != known;
    bool is_new_local = !facts->has_been_followed && variable_of(a, index)->local;
    if ((event->kind == WRITE || event->kind == MAY_WRITE) && (holds_address || is_new_local)) {
        facts->has_been_followed = true;
        follow(a, index);
    }
    return holds_address;
}

static struct name describe(const struct variable *local)
{
    struct name description = {"a compound literal"};

    if (local->declaration.kind == CXCursor_CallExpr)
        description = (struct name){"memory from alloca()"};
    else if (local->declaration.kind == CXCursor_VarDecl)
        snprintf(description.text, sizeof description.text, "C local '%.100s'",
                 name_of(local->declaration).text);
    return description;
}

static void report_lost_local(const struct analysis *a, int read)
{
    const struct variable *local = variable_of(a, read);

    if (!report(ERROR, event_at(a, read)->where, "%s is used after an await", describe(local).text))
        return;
    note(event_at(a, a->facts[read].lost_at)->where, "its value is lost here");
    note(local->declaration, "move it into the task's struct, or declare it after the await");
}

static void report_lost_address(const struct analysis *a, int read)
{
    const struct facts *facts = &a->facts[read];
    const struct variable *local = variable_of(a, a->facts[facts->lost_write].address);

    if (!report(ERROR, event_at(a, read)->where, "the address of %s is used %s",
                describe(local).text,
                facts->lost_at == a->flow->exit ? "in a defer" : "after an await"))
        return;
    note(event_at(a, facts->lost_write)->where, "it is stored here");
    note(local->declaration, "move it into the task's struct");
}

static void report_loan(const struct analysis *a, int loan)
{
    const struct variable *local = variable_of(a, a->facts[loan].address);

    if (report(ERROR, event_at(a, loan)->where,
               "the address of %s is given to an operation, call or spawn, which outlasts it",
               describe(local).text))
        note(local->declaration, "move it into the task's struct");
}

static void report_event(const struct analysis *a, int index)
{
    if (event_at(a, index)->kind == LEND && a->facts[index].address != NONE)
        report_loan(a, index);
    else if (a->facts[index].lost_at != NONE && variable_of(a, index)->local)
        report_lost_local(a, index);
    else if (a->facts[index].lost_at != NONE)
        report_lost_address(a, index);
}

void flow_analyse(const struct flow *flow)
{
    struct analysis a = {flow, .facts = allocated(calloc(flow->events.count, sizeof *a.facts))};

    mark_reachable(&a);
    /* A loop can carry an address back to an earlier event. */
    for (bool learned = true; learned;) {
        learned = false;
        for (int i = 0; i < flow->events.count; i++)
            learned |= a.facts[i].reachable && examine(&a, i);
    }
    for (int i = 0; i < flow->events.count; i++)
        report_event(&a, i);
    free(a.facts);
    free(a.pending.items);
}
