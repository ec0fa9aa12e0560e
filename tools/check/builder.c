/* Adding to a flow graph. */
#include "builder.h"

int new_junction(struct builder *b)
{
    return APPEND(b->flow.events, {.kind = JUNCTION});
}

void link_events(struct builder *b, int from, int to)
{
    if (from == NONE || to == NONE)
        return;
    struct event *event = &b->flow.events.items[from];
    event->first_edge = APPEND(b->flow.edges, {to, event->first_edge});
}

void flow_into(struct builder *b, int event)
{
    link_events(b, b->at, event);
    b->at = event;
}

void jump_to(struct builder *b, int event)
{
    link_events(b, b->at, event);
    b->at = NONE;
}

int emit(struct builder *b, struct event event)
{
    flow_into(b, APPEND(b->flow.events, event));
    return b->at;
}

int merge(struct builder *b, int first, int second)
{
    if (first == NONE || second == NONE)
        return first == NONE ? second : first;
    return emit(b, (struct event){MERGE, .sources = {first, second}});
}

int label_event(struct builder *b, CXCursor label)
{
    if (label.kind == CXCursor_LabelRef)
        label = clang_getCursorReferenced(label);
    CXSourceLocation location = clang_getCursorLocation(label);

    for (int i = b->labels.count - 1; i >= 0; i--)
        if (clang_equalLocations(b->labels.items[i].location, location))
            return b->labels.items[i].event;
    int event = new_junction(b);
    APPEND(b->labels, {location, event});
    return event;
}

struct place variable_place(struct builder *b, CXCursor declaration, bool local)
{
    int i = b->flow.variables.count - 1;
    while (i != NONE && !clang_equalCursors(b->flow.variables.items[i].declaration, declaration))
        i--;
    if (i == NONE)
        i = APPEND(b->flow.variables, {declaration, local});

    long long bytes = clang_Type_getSizeOf(type_of(declaration));
    return (struct place){i, 0, bytes < 0 ? INT64_MAX : bytes * 8};
}

bool is_local(const struct builder *b, struct place place)
{
    return b->flow.variables.items[place.variable].local;
}

struct flow flow_build(CXCursor function)
{
    struct builder b = {0};

    /* The three that NONE stands for. */
    APPEND(b.flow.variables, {clang_getNullCursor(), false});
    APPEND(b.flow.edges, {NONE, NONE});
    new_junction(&b);

    b.frame = APPEND(b.flow.variables, {clang_Cursor_getArgument(function, 1), false});
    b.flow.exit = APPEND(b.flow.events, {SUSPEND, .where = function});
    b.on_computed_goto = new_junction(&b);
    b.at = b.flow.entry = new_junction(&b);
    walk_statement(&b, child_of(function, -1));

    free(b.labels.items);
    free(b.lent.items);
    return b.flow;
}

void flow_free(struct flow *flow)
{
    free(flow->variables.items);
    free(flow->events.items);
    free(flow->edges.items);
}
