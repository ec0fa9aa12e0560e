/*
 * Writing to a dump's stream, and facts as text. No number depends on the locale.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_PRINT_H
#define BELAY_SCHED_DIAGNOSTICS_PRINT_H

#include <inttypes.h>

#include <belay/explain.h>

#include "sched/diagnostics/snapshot.h"

struct belay__printer {
    FILE *file;
    int64_t now_ns; /* ages and due times are relative to this; set it once the facts are in */
    int error;      /* the first; nothing is written after it */
};

/* Checks a belay_dump_*()'s arguments, calls `write` with SIGPIPE blocked, and flushes. */
int belay__dump(belay_runtime *runtime, FILE *file, belay_format format,
                int (*write)(struct belay__printer *out, belay_runtime *runtime,
                             belay_format format));

void belay__print(struct belay__printer *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Writes controls, invalid UTF-8 and the bytes in `special` as `escape` and two hex digits. */
void belay__print_escaped(struct belay__printer *out, const char *text, const char *special,
                          const char *escape);

/* Each of these writes `before`, and then a phrase. A string is the program's, and may be NULL. */
void belay__print_string(struct belay__printer *out, const char *before, const char *text);
void belay__print_duration(struct belay__printer *out, const char *before, int64_t ns);
void belay__print_cancel(struct belay__printer *out, const char *before,
                         const struct belay__fact *scope);
void belay__print_fact(struct belay__printer *out, const char *before,
                       const struct belay__fact *fact);

/* An entry's line, indented by `margin` levels and then by its kind. */
void belay__print_entry(struct belay__printer *out, const struct belay__fold *fold, size_t place,
                        size_t margin);

#endif
