/* Talking to the person at the terminal: errors, progress, Ctrl-C and figures. */
#ifndef BENCH_COMMON_TERMINAL_H
#define BENCH_COMMON_TERMINAL_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

enum { EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };

/* Each writes one line to stderr; the last two then exit, with 1 and with EXIT_USAGE. */
PRINTF_LIKE void complain(const char *format, ...);
PRINTF_LIKE _Noreturn void die(const char *format, ...);
PRINTF_LIKE _Noreturn void die_of_usage(const char *format, ...);

/* Returns what an allocation returned, or dies if that is NULL. */
__attribute__((returns_nonnull)) void *allocated(void *memory);

/* A line on stderr that the next one replaces. It shows only on a terminal. */
PRINTF_LIKE void progress(const char *format, ...);
void progress_clear(void);

/* From now on the first SIGINT only makes interrupted() true. A second one ends the process. */
void catch_interrupt(void);
bool interrupted(void);

/* A short text, returned by value so that several fit in one printf. */
struct label {
    char text[64];
};

PRINTF_LIKE struct label label(const char *format, ...);

/* A figure to three digits: "1.25 ms" if the unit is "ns", or else as in "128 bytes". */
struct label format_figure(double value, const char *unit);

/* Writes one line of JSON to stdout, and flushes it. */
void print_json(const json_t *value);

#endif
