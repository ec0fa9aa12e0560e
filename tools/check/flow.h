/*
 * The flow graph of one task function: what it does to its variables, and in which order.
 *
 * The graph is built from the code after macro expansion, so an await in the program's own macro
 * needs no special care. It recognises the macros of <belay/frame.h> by their private names.
 */
#ifndef CHECK_FLOW_H
#define CHECK_FLOW_H

#include "array.h"

#include <clang-c/Index.h>
#include <stdbool.h>
#include <stdint.h>

/* Variables, events and edges are known by their indices. Index 0 of each stands for none. */
enum { NONE };

struct variable {
    CXCursor declaration;
    /*
     * On the C stack. The others outlast an await, and matter only if they hold a stack address:
     * the frame, a global, or a member of any struct that a pointer leads to.
     */
    bool local;
};

/* Some bits of a variable. */
struct place {
    int variable;
    int64_t begin, end;
};

enum event_kind {
    JUNCTION,
    DECLARE,   /* The place starts anew. */
    WRITE,     /* All of the place gets a new value. */
    MAY_WRITE, /* Some of it may. */
    READ,
    ADDRESS, /* Produces the address of a local. */
    MERGE,   /* Produces one or both of its sources. */
    LEND,    /* Gives its source to an operation, a call or a spawn. */
    SUSPEND, /* The C stack is lost. */
};

struct event {
    enum event_kind kind;
    struct place place;
    CXCursor where;
    int sources[2]; /* The events that produced the value that this one stores or passes on. */
    int first_edge;
};

struct edge {
    int to;
    int next; /* From the same event. */
};

struct flow {
    ARRAY(struct variable) variables;
    ARRAY(struct event) events;
    ARRAY(struct edge) edges;
    int entry;
    int exit; /* The SUSPEND between the end of the task and its defers. */
};

/* Builds the graph, and reports the mistakes that are plain without it. */
struct flow flow_build(CXCursor function);

/* Reports the values and addresses that cross an await. */
void flow_analyse(const struct flow *flow);

void flow_free(struct flow *flow);

#endif
