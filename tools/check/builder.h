/* What the files that build a flow graph share. */
#ifndef CHECK_BUILDER_H
#define CHECK_BUILDER_H

#include "flow.h"
#include "syntax.h"

struct label {
    CXSourceLocation location; /* Names repeat: each await declares its own label. */
    int event;
};

struct builder {
    struct flow flow;
    int at; /* The latest event. */
    int frame;
    ARRAY(struct label) labels;
    ARRAY(struct place) lent; /* Lasting memory that the operation being awaited may read later. */

    /* Where jumps go. */
    int on_break, on_continue, on_computed_goto;
    int switch_head;
    bool switch_has_default;

    int defer_variables; /* In a defer, how many variables were known before it; else 0. */
    int expression_depth;
    int shield_depth;
    bool in_finally;
    bool block_resumes; /* The innermost block has had an await or a defer. */
};

/* The result of an expression. */
struct value {
    bool lvalue;
    struct place place; /* What an lvalue names or a pointer reaches, if that is known. */
    bool vague;         /* It is only known to lie somewhere within `place`. */
    int64_t array_end;  /* For an element, how far its address reaches. */
    int source;         /* The event that produced it (or, for an lvalue, the pointer to it). */
};

/* builder.c */

/* An event that nothing leads to yet. */
int new_junction(struct builder *b);
void link_events(struct builder *b, int from, int to);
/* Goes on at `event`. */
void flow_into(struct builder *b, int event);
/* Goes to `event`, which may be NONE, and never falls through. */
void jump_to(struct builder *b, int event);
int emit(struct builder *b, struct event event);
int merge(struct builder *b, int first, int second);
int label_event(struct builder *b, CXCursor label);
/* The whole of a variable, which is added if it is new. */
struct place variable_place(struct builder *b, CXCursor declaration, bool local);
bool is_local(const struct builder *b, struct place place);

/* statements.c */

/* Gives the value of an expression statement, or of the last statement of a block. */
struct value walk_statement(struct builder *b, CXCursor statement);

/* expressions.c */

/* Evaluates an expression and reads its result. */
struct value walk_value(struct builder *b, CXCursor expression);
/* As walk_value(), for a value that is stored or passed on. Gives its source. */
int walk_escaping(struct builder *b, CXCursor expression);
void walk_condition(struct builder *b, CXCursor condition, int if_true, int if_false);
/* Lets go of a value: whoever gets a pointer may read through it, and perhaps write. */
int escape(struct builder *b, struct value value, CXCursor expression);
/* The source of a value, with no use of what it points to. */
int source_of(struct builder *b, struct value value, CXCursor expression);
void store(struct builder *b, struct value target, int source, CXCursor expression);

/* calls.c */

struct value walk_call(struct builder *b, CXCursor call);

/* Walks the assignment that fills the frame of a call or a spawn. False if this is not one. */
bool walk_frame_filling(struct builder *b, CXCursor target, CXCursor initialisers);

#endif
