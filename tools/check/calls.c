/* What calls do with their arguments: belay's operations, the C library, and all the rest. */
#include "builder.h"
#include "findings.h"

#include <string.h>

#define ARGUMENT(index) (1u << (index))
#define ARGUMENTS_FROM(index) (~0u << (index))

/* Any function that is not listed may read all that its arguments point to. */
static const struct known_function {
    const char *name;
    unsigned fills;     /* The arguments that it writes through, and never reads through. */
    int size;           /* The argument that says exactly how many bytes it writes, or 0. */
    bool returns_first; /* Its result points into its first argument. */
} known_functions[] = {
    {"memset", ARGUMENT(0), 2, true},
    {"memcpy", ARGUMENT(0), 2, true},
    {"memmove", ARGUMENT(0), 2, true},
    {"mempcpy", ARGUMENT(0), 2, true},
    {"bzero", ARGUMENT(0), 1, false},
    {"explicit_bzero", ARGUMENT(0), 1, false},
    {"strcpy", ARGUMENT(0), 0, true},
    {"stpcpy", ARGUMENT(0), 0, true},
    {"strncpy", ARGUMENT(0), 0, true},
    {"strlcpy", ARGUMENT(0), 0, false},
    {"sprintf", ARGUMENT(0), 0, false},
    {"snprintf", ARGUMENT(0), 0, false},
    {"asprintf", ARGUMENT(0), 0, false},
    {"strftime", ARGUMENT(0), 0, false},
    {"sscanf", ARGUMENTS_FROM(2), 0, false},
    {"fscanf", ARGUMENTS_FROM(2), 0, false},
    {"strtol", ARGUMENT(1), 0, false},
    {"strtoll", ARGUMENT(1), 0, false},
    {"strtoul", ARGUMENT(1), 0, false},
    {"strtoull", ARGUMENT(1), 0, false},
    {"strtod", ARGUMENT(1), 0, false},
    {"fgets", ARGUMENT(0), 0, true},
    {"fread", ARGUMENT(0), 0, false},
    {"read", ARGUMENT(1), 0, false},
    {"pread", ARGUMENT(1), 0, false},
    {"recv", ARGUMENT(1), 0, false},
    {"getrandom", ARGUMENT(0), 0, false},
    {"pipe", ARGUMENT(0), 0, false},
    {"pipe2", ARGUMENT(0), 0, false},
    {"socketpair", ARGUMENT(3), 0, false},
    {"stat", ARGUMENT(1), 0, false},
    {"fstat", ARGUMENT(1), 0, false},
    {"lstat", ARGUMENT(1), 0, false},
    {"time", ARGUMENT(0), 0, false},
    {"clock_gettime", ARGUMENT(1), 0, false},
    {"gettimeofday", ARGUMENT(0), 0, false},
    {"gmtime_r", ARGUMENT(1), 0, false},
    {"localtime_r", ARGUMENT(1), 0, false},
    {"inet_ntop", ARGUMENT(2), 0, false},
    {"inet_pton", ARGUMENT(2), 0, false},
    {"memchr", 0, 0, true},
    {"memrchr", 0, 0, true},
    {"memmem", 0, 0, true},
    {"strcat", 0, 0, true},
    {"strchr", 0, 0, true},
    {"strchrnul", 0, 0, true},
    {"strrchr", 0, 0, true},
    {"strpbrk", 0, 0, true},
    {"strstr", 0, 0, true},
    {"strcasestr", 0, 0, true},
    {"strtok", 0, 0, true},
    {"strtok_r", 0, 0, true},
};

/* The name without the dressing of a built-in, or of _FORTIFY_SOURCE: __builtin___memset_chk. */
static struct name plain_name(CXCursor function)
{
    struct name name = name_of(function);
    char *start = name.text;

    if (strncmp(start, "__builtin_", strlen("__builtin_")) == 0)
        start += strlen("__builtin_");
    char *suffix = strrchr(start, '_');
    if (suffix && strcmp(suffix, "_chk") == 0) {
        *suffix = '\0';
        start += strspn(start, "_");
    }
    memmove(name.text, start, strlen(start) + 1);
    return name;
}

static struct known_function look_up(const char *name)
{
    for (size_t i = 0; i < sizeof known_functions / sizeof *known_functions; i++)
        if (strcmp(known_functions[i].name, name) == 0)
            return known_functions[i];
    return (struct known_function){0};
}

/* Gives the source of what a pointer leads to. */
static int read_through(struct builder *b, struct value pointer, CXCursor where)
{
    if (pointer.place.variable == NONE)
        return NONE;
    return emit(b, (struct event){READ, .place = pointer.place, .where = where});
}

static void fill(struct builder *b, struct value target, int source, CXCursor call,
                 int size_argument)
{
    long long bytes;

    if (size_argument && is_constant(clang_Cursor_getArgument(call, size_argument), &bytes) &&
        !target.vague && bytes >= 0 && bytes < (target.place.end - target.place.begin) / 8)
        target.place.end = target.place.begin + bytes * 8;
    store(b, target, source, call);
}

/* Gives the source of the result. */
static int walk_plain_arguments(struct builder *b, CXCursor call, struct known_function known)
{
    /* A case of a select keeps its pointers, as the operation that it stands for would. */
    bool returns_all = is_struct(type_of(call), "belay_case");
    ARRAY(struct value) filled = {0};
    int result = NONE, copied = NONE;

    for (int i = 0; i < clang_Cursor_getNumArguments(call); i++) {
        CXCursor argument = clang_Cursor_getArgument(call, i);
        struct value value = walk_value(b, argument);
        bool fills = known.fills & ARGUMENT(i < 31 ? i : 31);
        if (fills)
            APPEND(filled, value);
        else if (known.size && i == 1) /* memcpy() and its like carry addresses along. */
            copied = read_through(b, value, argument);
        int source = fills ? source_of(b, value, argument) : escape(b, value, argument);
        if (returns_all || (known.returns_first && i == 0))
            result = merge(b, result, source);
    }
    /* Last, since another argument may read the old content. */
    for (int i = 0; i < filled.count; i++)
        fill(b, filled.items[i], copied, call, known.size);
    free(filled.items);
    return result;
}

static void lend(struct builder *b, int source, CXCursor where)
{
    if (source != NONE)
        emit(b, (struct event){LEND, .where = where, .sources = {source}});
}

/* What a pointer leads to is copied, so the addresses in there are lent. */
static void lend_content(struct builder *b, CXCursor pointer, CXCursor where)
{
    lend(b, read_through(b, walk_value(b, pointer), pointer), where);
}

static void walk_operation_arguments(struct builder *b, CXCursor call, CXCursor function)
{
    for (int i = 0; i < clang_Cursor_getNumArguments(call); i++) {
        CXCursor argument = clang_Cursor_getArgument(call, i);
        if (has_annotation(clang_Cursor_getArgument(function, i), "belay_copied")) {
            lend_content(b, argument, call);
            continue;
        }
        struct value value = walk_value(b, argument);
        lend(b, escape(b, value, argument), call);
        if (value.place.variable != NONE && !is_local(b, value.place))
            APPEND(b->lent, value.place);
    }
}

static bool never_waits(CXCursor function)
{
    return is_named(function, "belay_leave_op") || is_named(function, "belay_ready") ||
           is_named(function, "belay__op");
}

static void check_shield(struct builder *b, CXCursor call, CXCursor function)
{
    if (is_named(function, "belay_finally_op"))
        b->in_finally = true;
    else if (b->in_finally && !b->shield_depth && !never_waits(function))
        report(WARNING, call,
               "this await in a finally section is cancelled with its task; "
               "wrap the operation in belay_shield()");
}

bool walk_frame_filling(struct builder *b, CXCursor target, CXCursor initialisers)
{
    if (bare(target).kind != CXCursor_UnaryOperator ||
        !is_named(bare(child_of(bare(target), 0)), "belay__new"))
        return false;
    lend(b, walk_escaping(b, initialisers), target);
    return true;
}

static bool is_unevaluated(const char *builtin)
{
    return strcmp(builtin, "constant_p") == 0 || strcmp(builtin, "object_size") == 0 ||
           strcmp(builtin, "dynamic_object_size") == 0;
}

struct value walk_call(struct builder *b, CXCursor call)
{
    /* libclang does not look through the parentheses that keep a macro from expanding. */
    CXCursor function = clang_getCursorReferenced(bare(child_of(call, 0)));
    struct name name = plain_name(function);
    struct value result = {0};

    if (is_unevaluated(name.text))
        return result;
    walk_value(b, child_of(call, 0));
    if (is_struct(type_of(call), "belay_op")) {
        check_shield(b, call, function);
        walk_operation_arguments(b, call, function);
    } else {
        result.source = walk_plain_arguments(b, call, look_up(name.text));
    }

    if (strcmp(name.text, "alloca") == 0)
        result.place = variable_place(b, call, true);
    if (never_returns(function))
        jump_to(b, NONE);
    return result;
}
