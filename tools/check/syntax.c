#include "syntax.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* How far to look for the semicolons of a `for`. */
enum { FOR_HEADER_BYTES = 4096 };

struct name name_from(CXString string)
{
    struct name name;
    const char *text = clang_getCString(string);
    snprintf(name.text, sizeof name.text, "%s", text ? text : "");
    clang_disposeString(string);
    return name;
}

struct name name_of(CXCursor cursor)
{
    return name_from(clang_getCursorSpelling(cursor));
}

bool is_named(CXCursor cursor, const char *name)
{
    return strcmp(name_of(cursor).text, name) == 0;
}

static enum CXChildVisitResult collect(CXCursor child, CXCursor parent, CXClientData children)
{
    (void)parent;
    APPEND(*(cursor_array *)children, child);
    return CXChildVisit_Continue;
}

cursor_array children_of(CXCursor cursor)
{
    cursor_array children = {0};
    clang_visitChildren(cursor, collect, &children);
    return children;
}

CXCursor child_of(CXCursor cursor, int index)
{
    cursor_array children = children_of(cursor);
    if (index < 0)
        index += children.count;
    bool exists = index >= 0 && index < children.count;
    CXCursor child = exists ? children.items[index] : clang_getNullCursor();
    free(children.items);
    return child;
}

CXCursor bare(CXCursor expression)
{
    while ((expression.kind == CXCursor_ParenExpr || expression.kind == CXCursor_UnexposedExpr) &&
           clang_Cursor_isNull(child_of(expression, 1)))
        expression = child_of(expression, 0);
    return expression;
}

CXType type_of(CXCursor cursor)
{
    return clang_getCanonicalType(clang_getCursorType(cursor));
}

bool is_array(CXType type)
{
    return clang_getArrayElementType(type).kind != CXType_Invalid;
}

bool is_struct(CXType type, const char *tag)
{
    return type.kind == CXType_Record && is_named(clang_getTypeDeclaration(type), tag);
}

bool is_constant(CXCursor expression, long long *value)
{
    CXEvalResult result = clang_Cursor_Evaluate(expression);
    if (!result)
        return false;
    bool integer = clang_EvalResult_getKind(result) == CXEval_Int;
    if (integer)
        *value = clang_EvalResult_getAsLongLong(result);
    clang_EvalResult_dispose(result);
    return integer;
}

static CXSourceLocation start_of(CXCursor cursor)
{
    return clang_getRangeStart(clang_getCursorExtent(cursor));
}

/* A position in the text of a file. */
struct spot {
    CXTranslationUnit unit;
    CXFile file;
    const char *text; /* NULL if there is no file, as for a token made by pasting. */
    size_t size;
    unsigned offset;
};

static struct spot spot_at(CXTranslationUnit unit, CXSourceLocation location)
{
    struct spot spot = {.unit = unit};
    clang_getFileLocation(location, &spot.file, NULL, NULL, &spot.offset);
    if (spot.file)
        spot.text = clang_getFileContents(unit, spot.file, &spot.size);
    return spot;
}

/* The first token of a cursor, and where it is spelled. Only the tokeniser looks inside macros. */
static struct name first_token(CXCursor cursor, struct spot *spot)
{
    CXTranslationUnit unit = clang_Cursor_getTranslationUnit(cursor);
    CXSourceLocation start = start_of(cursor);
    CXToken *tokens;
    unsigned count;
    struct name name = {""};

    *spot = (struct spot){0};
    clang_tokenize(unit, clang_getRange(start, start), &tokens, &count);
    if (count) {
        name = name_from(clang_getTokenSpelling(unit, tokens[0]));
        *spot = spot_at(unit, clang_getTokenLocation(unit, tokens[0]));
    }
    clang_disposeTokens(unit, tokens, count);
    return name;
}

/* Calls `visit` for each token from `start` up to the offset `end`, while it gives true. */
static void visit_tokens(struct spot start, size_t end,
                         bool (*visit)(const char *token, void *state), void *state)
{
    CXSourceRange range =
        clang_getRange(clang_getLocationForOffset(start.unit, start.file, start.offset),
                       clang_getLocationForOffset(start.unit, start.file, end));
    CXToken *tokens;
    unsigned count;

    clang_tokenize(start.unit, range, &tokens, &count);
    for (unsigned i = 0; i < count; i++) {
        if (clang_getTokenKind(tokens[i]) == CXToken_Comment)
            continue;
        struct name token = name_from(clang_getTokenSpelling(start.unit, tokens[i]));
        /* A token at the start of a continued line includes the line break. */
        if (!visit(token.text + strspn(token.text, "\\\r\n"), state))
            break;
    }
    clang_disposeTokens(start.unit, tokens, count);
}

struct name prefix_operator(CXCursor unary)
{
    struct spot spot;
    if (clang_equalLocations(start_of(unary), start_of(child_of(unary, 0))))
        return (struct name){""};
    struct name token = first_token(unary, &spot);
    size_t line_break = strspn(token.text, "\\\r\n");
    memmove(token.text, token.text + line_break, sizeof token.text - line_break);
    return token;
}

static enum logic logic_at(const char *text)
{
    if (strncmp(text, "&&", 2) == 0)
        return LOGIC_AND;
    return strncmp(text, "||", 2) == 0 ? LOGIC_OR : LOGIC_NONE;
}

static bool note_logic(const char *token, void *logic)
{
    *(enum logic *)logic = logic_at(token);
    return false;
}

/* For operands that stand in one file, though either may be a macro. */
static enum logic logic_between(CXCursor left, CXCursor right)
{
    CXTranslationUnit unit = clang_Cursor_getTranslationUnit(left);
    struct spot from = spot_at(unit, clang_getRangeEnd(clang_getCursorExtent(left)));
    struct spot to = spot_at(unit, start_of(right));
    enum logic logic = LOGIC_NONE;

    if (from.text && from.text == to.text && from.offset < to.offset)
        visit_tokens(from, to.offset, note_logic, &logic);
    return logic;
}

/* For an operator in the definition of a macro. */
static enum logic logic_before(CXCursor right)
{
    struct spot spot;
    first_token(right, &spot);
    if (!spot.text)
        return LOGIC_NONE;
    const char *end = spot.text + spot.offset;
    while (end > spot.text && (isspace((unsigned char)end[-1]) || end[-1] == '\\'))
        end--;
    return end - spot.text >= 2 ? logic_at(end - 2) : LOGIC_NONE;
}

enum logic logic_of(CXCursor expression)
{
    if (expression.kind != CXCursor_BinaryOperator || type_of(expression).kind != CXType_Int)
        return LOGIC_NONE;
    CXCursor right = child_of(expression, 1);
    enum logic logic = logic_before(right);
    return logic ? logic : logic_between(child_of(expression, 0), right);
}

struct for_header {
    int depth;
    int clause;
    bool present[3];
};

static bool note_clause(const char *token, void *state)
{
    struct for_header *header = state;

    header->depth -= token[0] == ')';
    if (header->depth == 1 && token[0] == ';')
        header->clause++;
    else if (header->depth > 0)
        header->present[header->clause] = true;
    header->depth += token[0] == '(';
    return header->clause < 3 && (header->depth > 0 || token[0] != ')');
}

/* libclang lists the clauses that are there, but not which they are. */
struct for_clauses clauses_of(CXCursor loop)
{
    cursor_array children = children_of(loop);
    int count = children.count - 1;
    struct for_header header = {0};
    struct spot spot;

    first_token(loop, &spot);
    if (spot.text && count > 0 && count < 3) {
        size_t end = spot.offset + FOR_HEADER_BYTES;
        visit_tokens(spot, end < spot.size ? end : spot.size, note_clause, &header);
    }
    /* A clause may be an empty argument of a macro. All code then runs in each round. */
    if (header.present[0] + header.present[1] + header.present[2] != count) {
        bool declares = count > 0 && children.items[0].kind == CXCursor_DeclStmt;
        header.present[0] = declares || count == 3;
        header.present[1] = count > header.present[0];
        header.present[2] = count > header.present[0] + 1;
    }

    CXCursor clauses[3];
    for (int i = 0, next = 0; i < 3; i++)
        clauses[i] = header.present[i] ? children.items[next++] : clang_getNullCursor();
    free(children.items);
    return (struct for_clauses){clauses[0], clauses[1], clauses[2]};
}

static bool mentions(CXString string, const char *word)
{
    const char *text = clang_getCString(string);
    bool found = text && strstr(text, word);
    clang_disposeString(string);
    return found;
}

bool never_returns(CXCursor function)
{
    if (function.kind != CXCursor_FunctionDecl)
        return false;
    if (mentions(clang_getTypeSpelling(type_of(function)), "__attribute__((noreturn))"))
        return true;

    cursor_array children = children_of(function);
    bool found = false;
    for (int i = 0; i < children.count && !found; i++) {
        struct spot spot;
        found = clang_isAttribute(children.items[i].kind) &&
                strcasestr(first_token(children.items[i], &spot).text, "noreturn");
    }
    free(children.items);
    return found;
}

bool has_annotation(CXCursor declaration, const char *annotation)
{
    cursor_array children = children_of(declaration);
    bool found = false;
    for (int i = 0; i < children.count && !found; i++)
        found = children.items[i].kind == CXCursor_AnnotateAttr &&
                is_named(children.items[i], annotation);
    free(children.items);
    return found;
}
