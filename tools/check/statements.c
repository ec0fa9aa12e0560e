/* The control flow of statements, and of the awaits and defers among them. */
#include "builder.h"
#include "findings.h"

static struct value walk_children(struct builder *b, CXCursor parent)
{
    cursor_array children = children_of(parent);
    struct value last = {0};
    for (int i = 0; i < children.count; i++)
        last = walk_statement(b, children.items[i]);
    free(children.items);
    return last;
}

static struct value walk_block(struct builder *b, CXCursor block)
{
    bool resumed_before = b->block_resumes;
    b->block_resumes = false;
    struct value last = walk_children(b, block);
    b->block_resumes |= resumed_before;
    return last;
}

static void walk_variable(struct builder *b, CXCursor variable)
{
    CXCursor initialiser = clang_Cursor_getVarDeclInitializer(variable);
    struct value target = {.lvalue = true};

    /* gcc saves the stack pointer where the block starts, and an await loses that too. */
    if (type_of(variable).kind == CXType_VariableArray) {
        if (b->block_resumes)
            report(ERROR, variable,
                   "variable-length array '%s' shares its block with an await or a defer; "
                   "give it a block of its own",
                   name_of(variable).text);
        walk_children(b, variable);
    }
    /* BELAY_BEGIN sets belay__self in every turn. */
    if (!clang_Cursor_hasVarDeclGlobalStorage(variable) && !is_named(variable, "belay__self")) {
        target.place = variable_place(b, variable, true);
        emit(b, (struct event){DECLARE, .place = target.place});
    }
    if (!clang_Cursor_isNull(initialiser))
        store(b, target, walk_escaping(b, initialiser), variable);
}

static void walk_if(struct builder *b, CXCursor statement)
{
    int then = new_junction(b), otherwise = new_junction(b), after = new_junction(b);

    walk_condition(b, child_of(statement, 0), then, otherwise);
    b->at = then;
    walk_statement(b, child_of(statement, 1));
    jump_to(b, after);
    b->at = otherwise;
    walk_statement(b, child_of(statement, 2));
    flow_into(b, after);
}

static void walk_loop(struct builder *b, struct for_clauses clauses, CXCursor body, bool body_first)
{
    int test = new_junction(b), round = new_junction(b);
    int step = new_junction(b), after = new_junction(b);
    int outer_break = b->on_break, outer_continue = b->on_continue;

    walk_statement(b, clauses.start);
    jump_to(b, body_first ? round : test);
    b->at = test;
    if (clang_Cursor_isNull(clauses.condition))
        jump_to(b, round);
    else
        walk_condition(b, clauses.condition, round, after);

    b->at = round;
    b->on_break = after;
    b->on_continue = step;
    walk_statement(b, body);
    b->on_break = outer_break;
    b->on_continue = outer_continue;

    flow_into(b, step);
    walk_statement(b, clauses.step);
    jump_to(b, test);
    b->at = after;
}

static struct for_clauses only_condition(CXCursor condition)
{
    return (struct for_clauses){clang_getNullCursor(), condition, clang_getNullCursor()};
}

static void walk_switch(struct builder *b, CXCursor statement)
{
    int outer_break = b->on_break, outer_head = b->switch_head;
    bool outer_has_default = b->switch_has_default;

    walk_value(b, child_of(statement, 0));
    b->switch_head = new_junction(b);
    b->switch_has_default = false;
    b->on_break = new_junction(b);
    jump_to(b, b->switch_head);
    walk_statement(b, child_of(statement, 1));
    if (!b->switch_has_default)
        link_events(b, b->switch_head, b->on_break);
    flow_into(b, b->on_break);

    b->on_break = outer_break;
    b->switch_head = outer_head;
    b->switch_has_default = outer_has_default;
}

static void walk_case(struct builder *b, CXCursor statement)
{
    b->switch_has_default |= statement.kind == CXCursor_DefaultStmt;
    flow_into(b, new_junction(b));
    link_events(b, b->switch_head, b->at);
    walk_statement(b, child_of(statement, -1));
}

/* A label that the runtime comes back to, in a later turn. */
static void note_resumption(struct builder *b, CXCursor label)
{
    b->block_resumes = true;
    if (b->expression_depth)
        report(ERROR, label, "an await or a defer cannot be part of an expression");
}

static void resume_after_await(struct builder *b, CXCursor label)
{
    note_resumption(b, label);
    emit(b, (struct event){SUSPEND, .where = label});
    for (int i = 0; i < b->lent.count; i++)
        emit(b, (struct event){READ, .place = b->lent.items[i], .where = label});
    b->lent.count = 0;
}

static void walk_label(struct builder *b, CXCursor label)
{
    flow_into(b, label_event(b, label));
    if (is_named(label, "belay__resumed")) {
        resume_after_await(b, label);
    } else if (is_named(label, "belay__deferred")) {
        note_resumption(b, label);
        link_events(b, b->flow.exit, b->at);
        b->defer_variables = b->flow.variables.count;
    }
    walk_statement(b, child_of(label, -1));
}

/* Only the macros can return: at the end of a defer, or to leave the frame, perhaps for good. */
static void walk_return(struct builder *b)
{
    jump_to(b, b->defer_variables ? NONE : b->flow.exit);
    b->defer_variables = 0;
}

/* The graph has no use for the jump in BELAY_BEGIN: there, an await leads straight to its label. */
static void walk_computed_goto(struct builder *b, CXCursor statement)
{
    CXCursor target = child_of(statement, 0);
    walk_value(b, target);
    jump_to(b, is_named(bare(target), "belay__resume") ? NONE : b->on_computed_goto);
}

static void walk_control(struct builder *b, CXCursor statement)
{
    switch (statement.kind) {
    case CXCursor_VarDecl:
        walk_variable(b, statement);
        break;
    case CXCursor_IfStmt:
        walk_if(b, statement);
        break;
    case CXCursor_ForStmt:
        walk_loop(b, clauses_of(statement), child_of(statement, -1), false);
        break;
    case CXCursor_WhileStmt:
        walk_loop(b, only_condition(child_of(statement, 0)), child_of(statement, 1), false);
        break;
    case CXCursor_DoStmt:
        walk_loop(b, only_condition(child_of(statement, 1)), child_of(statement, 0), true);
        break;
    case CXCursor_SwitchStmt:
        walk_switch(b, statement);
        break;
    case CXCursor_CaseStmt:
    case CXCursor_DefaultStmt:
        walk_case(b, statement);
        break;
    case CXCursor_LabelStmt:
        walk_label(b, statement);
        break;
    case CXCursor_GotoStmt:
        jump_to(b, label_event(b, child_of(statement, 0)));
        break;
    case CXCursor_IndirectGotoStmt:
        walk_computed_goto(b, statement);
        break;
    case CXCursor_BreakStmt:
        jump_to(b, b->on_break);
        break;
    case CXCursor_ContinueStmt:
        jump_to(b, b->on_continue);
        break;
    case CXCursor_ReturnStmt:
        walk_return(b);
        break;
    default:
        if (clang_isStatement(statement.kind))
            walk_children(b, statement);
    }
}

struct value walk_statement(struct builder *b, CXCursor statement)
{
    if (clang_isExpression(statement.kind))
        return walk_value(b, statement);
    if (statement.kind == CXCursor_CompoundStmt)
        return walk_block(b, statement);
    walk_control(b, statement);
    return (struct value){0};
}
