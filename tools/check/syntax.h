/*
 * Questions about the syntax tree that libclang 14 does not answer directly. Some need the text as
 * it was spelled, which may be in the definition of a macro.
 */
#ifndef CHECK_SYNTAX_H
#define CHECK_SYNTAX_H

#include "array.h"

#include <clang-c/Index.h>
#include <stdbool.h>

typedef ARRAY(CXCursor) cursor_array;

/* Enough of a name to compare it or to quote it. */
struct name {
    char text[128];
};

/* Disposes of `string`. */
struct name name_from(CXString string);
struct name name_of(CXCursor cursor);
bool is_named(CXCursor cursor, const char *name);

/* The caller frees `items`. */
cursor_array children_of(CXCursor cursor);

/* The child at `index`, which counts from the end if negative; or the null cursor. */
CXCursor child_of(CXCursor cursor, int index);

/* An expression without the parentheses and implicit conversions around it. */
CXCursor bare(CXCursor expression);

/* Without typedefs. */
CXType type_of(CXCursor cursor);
bool is_array(CXType type);
bool is_struct(CXType type, const char *tag);

/* Whether an expression is an integer constant, and which. */
bool is_constant(CXCursor expression, long long *value);

/* The operator of a unary expression if it comes first, such as "&"; else "". */
struct name prefix_operator(CXCursor unary);

enum logic { LOGIC_NONE, LOGIC_AND, LOGIC_OR };

/* Whether an expression is `a && b` or `a || b`. */
enum logic logic_of(CXCursor expression);

/* Those that are left out are null cursors. */
struct for_clauses {
    CXCursor start, condition, step;
};

struct for_clauses clauses_of(CXCursor loop);

bool never_returns(CXCursor function);
bool has_annotation(CXCursor declaration, const char *annotation);

#endif
