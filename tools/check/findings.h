/* Messages in the style of a compiler, on standard error. */
#ifndef CHECK_FINDINGS_H
#define CHECK_FINDINGS_H

#include <clang-c/Index.h>
#include <stdbool.h>

enum severity { WARNING, ERROR };

/*
 * Reports a finding at a cursor. Gives false, and prints nothing, if it has been reported before
 * (macros and headers repeat code) or a comment allows it.
 */
bool report(enum severity severity, CXCursor where, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds to a finding that was printed. */
void note(CXCursor where, const char *format, ...) __attribute__((format(printf, 2, 3)));

bool errors_were_reported(void);

#endif
