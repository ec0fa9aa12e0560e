#include "findings.h"

#include "array.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char allowance[] = "belay-check: allow";

static void *printed; /* A tsearch() tree of messages. */
static bool any_error;

static char *compose(const char *kind, CXCursor where, const char *format, va_list arguments)
{
    CXFile file;
    unsigned line, column;
    char *text, *message;

    clang_getFileLocation(clang_getCursorLocation(where), &file, &line, &column, NULL);
    CXString path = clang_getFileName(file);
    if (vasprintf(&text, format, arguments) < 0)
        text = allocated(NULL);
    if (asprintf(&message, "%s:%u:%u: %s: %s", clang_getCString(path), line, column, kind, text) <
        0)
        message = allocated(NULL);
    clang_disposeString(path);
    free(text);
    return message;
}

static const char *line_start(const char *text, const char *position)
{
    const char *newline = memrchr(text, '\n', position - text);
    return newline ? newline + 1 : text;
}

/* The comment is on the finding's line, or alone on the line above. */
static bool is_allowed(CXCursor where)
{
    CXFile file;
    unsigned offset;
    size_t size;

    clang_getFileLocation(clang_getCursorLocation(where), &file, NULL, NULL, &offset);
    const char *text = clang_getFileContents(clang_Cursor_getTranslationUnit(where), file, &size);
    if (!text)
        return false;
    const char *start = line_start(text, text + offset);
    if (start > text) {
        const char *above = line_start(text, start - 1);
        if (above[strspn(above, " \t")] == '/')
            start = above;
    }
    const char *end = memchr(text + offset, '\n', size - offset);
    return memmem(start, (end ? end : text + size) - start, allowance, sizeof allowance - 1);
}

static int compare_messages(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool report(enum severity severity, CXCursor where, const char *format, ...)
{
    if (is_allowed(where))
        return false;

    va_list arguments;
    va_start(arguments, format);
    char *message = compose(severity == ERROR ? "error" : "warning", where, format, arguments);
    va_end(arguments);

    if (*(char **)allocated(tsearch(message, &printed, compare_messages)) != message) {
        free(message);
        return false;
    }
    fprintf(stderr, "%s\n", message);
    any_error |= severity == ERROR;
    return true;
}

void note(CXCursor where, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = compose("note", where, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", message);
    free(message);
}

bool errors_were_reported(void)
{
    return any_error;
}
