#include "source.h"

#include "flow.h"
#include "syntax.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void add_argument(argument_list *arguments, const char *argument)
{
    APPEND(*arguments, allocated(strdup(argument)));
}

void free_arguments(argument_list *arguments)
{
    for (int i = 0; i < arguments->count; i++)
        free(arguments->items[i]);
    free(arguments->items);
}

/* belay's headers are found from this program: beside it in a build tree, or where installed. */
static void add_own_headers(argument_list *arguments)
{
    static const char *const places[] = {"include", INSTALLED_INCLUDE_DIR};
    char program[PATH_MAX], path[2 * PATH_MAX];

    if (!realpath("/proc/self/exe", program))
        return;
    *strrchr(program, '/') = '\0';
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        int length = snprintf(path, sizeof path, "%s/%s/belay.h", program, places[i]);
        if (access(path, R_OK) == 0) {
            path[length - strlen("/belay.h")] = '\0';
            add_argument(arguments, "-isystem");
            add_argument(arguments, path);
            return;
        }
    }
}

/*
 * Removes the options that would have clang write over the build's own dependency files, and any
 * "--", after which it would take our options for files.
 */
static void drop_unwanted_options(argument_list *arguments)
{
    int kept = 0;
    bool is_operand = false;

    for (int i = 0; i < arguments->count; i++) {
        char *argument = arguments->items[i];
        bool drop = is_operand || strcmp(argument, "--") == 0 || strncmp(argument, "-M", 2) == 0 ||
                    strncmp(argument, "-Wp,-M", 6) == 0 ||
                    strncmp(argument, "-save-temps", 11) == 0;
        is_operand = drop && !is_operand && strlen(argument) == 3 && strchr("FTQJ", argument[2]);
        if (drop)
            free(argument);
        else
            arguments->items[kept++] = argument;
    }
    arguments->count = kept;
}

/* An option that only gcc knows is no obstacle: clang complains, and parses all the same. */
static bool is_about_an_option(CXDiagnostic diagnostic)
{
    return clang_equalLocations(clang_getDiagnosticLocation(diagnostic), clang_getNullLocation()) &&
           clang_getDiagnosticSeverity(diagnostic) != CXDiagnostic_Fatal;
}

/*
 * Newer versions of clang refuse an await in a statement expression, in words that point into
 * belay's header. The syntax tree is whole all the same, and our own finding names the line.
 */
static bool is_a_jump_into_an_expression(CXDiagnostic diagnostic)
{
    CXDiagnosticSet notes = clang_getChildDiagnostics(diagnostic);
    bool found = false;

    for (unsigned i = 0; i < clang_getNumDiagnosticsInSet(notes); i++) {
        CXString text = clang_getDiagnosticSpelling(clang_getDiagnosticInSet(notes, i));
        found |= strcmp(clang_getCString(text), "jump enters a statement expression") == 0;
        clang_disposeString(text);
    }
    return found;
}

static bool compiles(CXTranslationUnit unit)
{
    bool clean = true;

    for (unsigned i = 0; i < clang_getNumDiagnostics(unit); i++) {
        CXDiagnostic diagnostic = clang_getDiagnostic(unit, i);
        if (clang_getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error &&
            !is_about_an_option(diagnostic) && !is_a_jump_into_an_expression(diagnostic)) {
            CXString text =
                clang_formatDiagnostic(diagnostic, clang_defaultDiagnosticDisplayOptions());
            fprintf(stderr, "%s\n", clang_getCString(text));
            clang_disposeString(text);
            clean = false;
        }
        clang_disposeDiagnostic(diagnostic);
    }
    return clean;
}

static enum CXChildVisitResult check_if_task(CXCursor cursor, CXCursor parent, CXClientData unused)
{
    static const char prefix[] = "belay__body_";

    (void)parent;
    (void)unused;
    if (cursor.kind == CXCursor_FunctionDecl && clang_isCursorDefinition(cursor) &&
        strncmp(name_of(cursor).text, prefix, sizeof prefix - 1) == 0) {
        struct flow flow = flow_build(cursor);
        flow_analyse(&flow);
        flow_free(&flow);
    }
    return CXChildVisit_Continue;
}

bool check_source(const char *path, argument_list *arguments)
{
    drop_unwanted_options(arguments);
    /* Warnings are the compiler's business, and its guesses at lost locals would repeat ours. */
    add_argument(arguments, "-w");
    add_argument(arguments, "-isystem" CLANG_INCLUDE_DIR);
    add_own_headers(arguments);

    CXIndex index = clang_createIndex(false, false);
    CXTranslationUnit unit = NULL;
    clang_parseTranslationUnit2(index, NULL, (const char *const *)arguments->items,
                                arguments->count, NULL, 0, CXTranslationUnit_None, &unit);
    bool parsed = unit && compiles(unit);
    if (parsed)
        clang_visitChildren(clang_getTranslationUnitCursor(unit), check_if_task, NULL);
    else if (unit)
        warnx("%s was not checked, because clang cannot compile it with these flags", path);
    else
        warnx("%s was not checked: it is not C, or the flags are wrong or name another file", path);
    clang_disposeTranslationUnit(unit);
    clang_disposeIndex(index);
    return parsed;
}
