/*
 * What expressions read and write.
 *
 * In clang's tree every use of an lvalue's content is an implicit conversion. So an operand that is
 * still an lvalue when its binary operator sees it is the target of an assignment.
 */
#include "builder.h"
#include "findings.h"

#include <string.h>

static struct value walk(struct builder *b, CXCursor expression);

static bool can_hold_address(CXType type)
{
    return type.kind == CXType_Pointer || type.kind == CXType_Record ||
           type.kind == CXType_Atomic || is_array(type);
}

static struct value address_of(struct value object)
{
    object.lvalue = false;
    if (object.array_end)
        object.place.end = object.array_end;
    object.array_end = 0;
    return object;
}

/* The object of `bits` bits that lies `offset` bits into what `whole` names or points to. */
static struct value part_of(struct value whole, int64_t offset, int64_t bits)
{
    struct value part = {true, whole.place, .vague = true, .source = whole.source};
    int64_t room = whole.place.end - whole.place.begin;

    if (!whole.vague && offset >= 0 && bits >= 0 && offset <= room - bits) {
        part.place.begin += offset;
        part.place.end = part.place.begin + bits;
        part.vague = false;
    }
    return part;
}

/* Negative if it is not known. */
static int64_t bits_of(CXCursor cursor)
{
    return clang_Type_getSizeOf(type_of(cursor)) * 8;
}

static struct value load(struct builder *b, struct value object, CXCursor expression)
{
    if (!object.lvalue)
        return object;
    if (is_array(type_of(expression))) {
        object.array_end = 0;
        return address_of(object);
    }
    if (object.place.variable == NONE)
        return (struct value){0};
    int read = emit(b, (struct event){READ, .place = object.place, .where = expression});
    return (struct value){.source = can_hold_address(type_of(expression)) ? read : NONE};
}

struct value walk_value(struct builder *b, CXCursor expression)
{
    return load(b, walk(b, expression), expression);
}

void store(struct builder *b, struct value target, int source, CXCursor expression)
{
    if (target.place.variable != NONE)
        emit(b, (struct event){target.vague ? MAY_WRITE : WRITE, target.place, expression,
                               .sources = {source}});
}

int source_of(struct builder *b, struct value value, CXCursor expression)
{
    if (!is_local(b, value.place))
        return value.source;
    return emit(b, (struct event){ADDRESS, .place = value.place, .where = expression});
}

int escape(struct builder *b, struct value value, CXCursor expression)
{
    if (value.place.variable != NONE)
        emit(b, (struct event){READ, .place = value.place, .where = expression});
    if (is_local(b, value.place))
        emit(b, (struct event){MAY_WRITE, .place = value.place, .where = expression});
    return source_of(b, value, expression);
}

int walk_escaping(struct builder *b, CXCursor expression)
{
    return escape(b, walk_value(b, expression), expression);
}

static struct value walk_name(struct builder *b, CXCursor name)
{
    CXCursor declaration = clang_getCursorReferenced(name);

    if (declaration.kind == CXCursor_ParmDecl && is_named(declaration, "self"))
        return (struct value){.place = {b->frame, 0, INT64_MAX}};
    if (declaration.kind != CXCursor_VarDecl)
        return (struct value){.lvalue = declaration.kind == CXCursor_ParmDecl};

    /* A local is known from its declaration, so this adds only lasting variables. */
    struct place place = variable_place(b, declaration, false);
    if (is_local(b, place) && place.variable < b->defer_variables) {
        if (report(ERROR, name, "C local '%s' is used in a defer", name_of(name).text))
            note(declaration, "it is gone when the defer runs; move it into the task's struct");
        return (struct value){.lvalue = true};
    }
    return (struct value){true, .place = place};
}

static struct value walk_member(struct builder *b, CXCursor member)
{
    CXCursor base = child_of(member, 0), field = clang_getCursorReferenced(member);
    struct value whole = walk(b, base);
    CXType record = type_of(base);

    if (record.kind == CXType_Pointer)
        record = clang_getPointeeType(record);
    else if (!whole.lvalue)
        return whole;
    if (whole.place.variable == NONE)
        return (struct value){true, variable_place(b, field, false), .source = whole.source};
    return part_of(whole, clang_Type_getOffsetOf(record, name_of(field).text),
                   clang_Cursor_isBitField(field) ? clang_getFieldDeclBitWidth(field)
                                                  : bits_of(field));
}

static struct value walk_subscript(struct builder *b, CXCursor element)
{
    int pointer = type_of(child_of(element, 1)).kind == CXType_Pointer; /* C allows 2[array]. */
    CXCursor index = child_of(element, !pointer);
    struct value array = walk(b, child_of(element, pointer));
    long long position;
    int64_t offset;

    walk_value(b, index);
    if (!is_constant(index, &position) ||
        __builtin_mul_overflow(position, bits_of(element), &offset))
        offset = -1;
    struct value part = part_of(array, offset, bits_of(element));
    part.array_end = array.place.end;
    return part;
}

/* For ++, += and their like. */
static struct value update(struct builder *b, struct value target, CXCursor expression)
{
    struct value old = load(b, target, expression);
    store(b, target, old.source, expression);
    return old;
}

static struct value walk_unary(struct builder *b, CXCursor unary)
{
    struct name sign = prefix_operator(unary);
    CXCursor operand = child_of(unary, 0);
    struct value value = walk(b, operand);

    if (strcmp(sign.text, "&") == 0)
        return address_of(value);
    if (strcmp(sign.text, "*") == 0)
        return part_of(value, 0, bits_of(unary));
    if (strcmp(sign.text, "__extension__") == 0)
        return value;
    return value.lvalue ? update(b, value, operand) : (struct value){0};
}

/* Evaluates a condition for its value. */
static struct value walk_logic(struct builder *b, CXCursor expression)
{
    int after = new_junction(b);
    walk_condition(b, expression, after, after);
    b->at = after;
    return (struct value){0};
}

static struct value walk_binary(struct builder *b, CXCursor binary)
{
    if (logic_of(binary))
        return walk_logic(b, binary);

    CXCursor left = child_of(binary, 0), right = child_of(binary, 1);
    if (walk_frame_filling(b, left, right))
        return (struct value){0};
    struct value first = walk(b, left);
    if (binary.kind == CXCursor_CompoundAssignOperator) {
        walk_value(b, right);
        return update(b, first, left);
    }
    if (first.lvalue) {
        int source = walk_escaping(b, right);
        store(b, first, source, left);
        return (struct value){.source = source};
    }

    /* A pointer comes from arithmetic on one, or from a comma. */
    struct value second = walk_value(b, right);
    if (!can_hold_address(type_of(binary)))
        return (struct value){0};
    struct value result = can_hold_address(type_of(right)) ? second : first;
    result.vague = true;
    return result;
}

void walk_condition(struct builder *b, CXCursor condition, int if_true, int if_false)
{
    CXCursor inner = bare(condition);
    enum logic logic = logic_of(inner);
    long long constant;

    if (logic) {
        int undecided = new_junction(b);
        walk_condition(b, child_of(inner, 0), logic == LOGIC_AND ? undecided : if_true,
                       logic == LOGIC_OR ? undecided : if_false);
        b->at = undecided;
        walk_condition(b, child_of(inner, 1), if_true, if_false);
    } else if (inner.kind == CXCursor_UnaryOperator && prefix_operator(inner).text[0] == '!') {
        /* NOLINTNEXTLINE(readability-suspicious-call-argument): a negation swaps them. */
        walk_condition(b, child_of(inner, 0), if_false, if_true);
    } else {
        walk_value(b, condition);
        if (is_constant(condition, &constant)) {
            jump_to(b, constant ? if_true : if_false);
        } else {
            link_events(b, b->at, if_true);
            jump_to(b, if_false);
        }
    }
}

static int walk_alternative(struct builder *b, CXCursor expression, int from, int after)
{
    b->at = from;
    int source = walk_escaping(b, expression);
    jump_to(b, after);
    return source;
}

/* belay_shield(op) expands to `belay_shield_enter(...) ? op : ...`. */
static struct value walk_conditional(struct builder *b, CXCursor conditional)
{
    int then = new_junction(b), otherwise = new_junction(b), after = new_junction(b);
    CXCursor condition = child_of(conditional, 0);
    bool shields = is_named(bare(condition), "belay_shield_enter");

    walk_condition(b, condition, then, otherwise);
    b->shield_depth += shields;
    int first = walk_alternative(b, child_of(conditional, 1), then, after);
    int second = walk_alternative(b, child_of(conditional, 2), otherwise, after);
    b->shield_depth -= shields;
    b->at = after;
    return (struct value){.source = merge(b, first, second)};
}

/* libclang does not say which association a _Generic chose, only what type it has. */
static struct value walk_generic(struct builder *b, CXCursor selection)
{
    cursor_array children = children_of(selection);
    int from = b->at, after = new_junction(b), source = NONE;

    for (int i = 1; i < children.count; i++) {
        CXCursor choice = children.items[i];
        if (!clang_isExpression(choice.kind) ||
            !clang_equalTypes(type_of(choice), type_of(selection)))
            continue;
        b->at = from;
        source = merge(b, source, walk_escaping(b, choice));
        jump_to(b, after);
    }
    free(children.items);
    b->at = after;
    return (struct value){.source = source};
}

static struct value walk_cast(struct builder *b, CXCursor cast)
{
    CXCursor operand = child_of(cast, -1);

    /* `(void)name` only quietens the compiler. */
    if (type_of(cast).kind == CXType_Void && bare(operand).kind == CXCursor_DeclRefExpr)
        return (struct value){0};
    struct value value = walk_value(b, operand);
    return can_hold_address(type_of(cast)) ? value : (struct value){0};
}

static struct value walk_literal(struct builder *b, CXCursor literal)
{
    int source = walk_escaping(b, child_of(literal, -1));
    struct value object = {true, .place = variable_place(b, literal, true)};
    store(b, object, source, literal);
    return object;
}

static struct value walk_statement_expression(struct builder *b, CXCursor expression)
{
    b->expression_depth++;
    struct value last = walk_statement(b, child_of(expression, 0));
    b->expression_depth--;
    return last;
}

static struct value walk_label_address(struct builder *b, CXCursor address)
{
    CXCursor label = child_of(address, 0);
    if (strncmp(name_of(label).text, "belay__", strlen("belay__")) != 0)
        link_events(b, b->on_computed_goto, label_event(b, label));
    return (struct value){0};
}

/* Lists of initialisers, atomic built-ins, and whatever else uses all of its operands. */
static struct value walk_operands(struct builder *b, CXCursor expression)
{
    cursor_array children = children_of(expression);
    int source = NONE;

    for (int i = 0; i < children.count; i++)
        if (clang_isExpression(children.items[i].kind))
            source = merge(b, source, walk_escaping(b, children.items[i]));
    free(children.items);

    CXType type = type_of(expression); /* A designated initialiser has the type void. */
    return (struct value){.source =
                              can_hold_address(type) || type.kind == CXType_Void ? source : NONE};
}

static bool is_conversion(CXCursor expression)
{
    return clang_isExpression(child_of(expression, 0).kind) &&
           clang_Cursor_isNull(child_of(expression, 1));
}

static struct value walk(struct builder *b, CXCursor expression)
{
    switch (expression.kind) {
    case CXCursor_ParenExpr:
        return walk(b, child_of(expression, 0));
    case CXCursor_DeclRefExpr:
        return walk_name(b, expression);
    case CXCursor_MemberRefExpr:
        return walk_member(b, expression);
    case CXCursor_ArraySubscriptExpr:
        return walk_subscript(b, expression);
    case CXCursor_UnaryOperator:
        return walk_unary(b, expression);
    case CXCursor_BinaryOperator:
    case CXCursor_CompoundAssignOperator:
        return walk_binary(b, expression);
    case CXCursor_ConditionalOperator:
        return walk_conditional(b, expression);
    case CXCursor_GenericSelectionExpr:
        return walk_generic(b, expression);
    case CXCursor_CStyleCastExpr:
        return walk_cast(b, expression);
    case CXCursor_CompoundLiteralExpr:
        return walk_literal(b, expression);
    case CXCursor_StmtExpr:
        return walk_statement_expression(b, expression);
    case CXCursor_AddrLabelExpr:
        return walk_label_address(b, expression);
    case CXCursor_CallExpr:
        return walk_call(b, expression);
    case CXCursor_UnaryExpr: /* sizeof and _Alignof */
        return (struct value){0};
    default:
        if (expression.kind == CXCursor_UnexposedExpr && is_conversion(expression))
            return walk_value(b, child_of(expression, 0));
        return walk_operands(b, expression);
    }
}
