/*
 * Writing facts as text or as JSON. Names and source text are the program's, so they are escaped.
 * No number depends on the locale.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_PRINT_H
#define BELAY_SCHED_DIAGNOSTICS_PRINT_H

#include <signal.h>

#include <belay/explain.h>

#include "sched/diagnostics/facts.h"

struct belay__printer {
    FILE *file;
    bool json;
    int64_t now_ns;       /* what times are told against; set it once the facts are in */
    int error;            /* the first; nothing is written after it */
    sigset_t signal_mask; /* the thread's own; SIGPIPE is blocked until the end */
};

/* Gives 0, or -EINVAL if the arguments of a belay_dump_*() are bad. */
int belay__print_begin(struct belay__printer *out, const belay_runtime *runtime, FILE *file,
                       belay_format format);

/* Follows every beginning, even a failed one. Returns `error`, or else that of a flush. */
int belay__print_end(struct belay__printer *out, int error);

void belay__print(struct belay__printer *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The program's own text, which may be NULL. In JSON it gets its quotes. */
void belay__print_string(struct belay__printer *out, const char *text);

/* JSON only: a comma and a member, or nothing if `text` is NULL. */
void belay__print_member(struct belay__printer *out, const char *key, const char *text);

/* Text only: a duration in a fitting unit. */
void belay__print_duration(struct belay__printer *out, int64_t ns);

/* ` at FILE:LINE: TEXT`, or those three as further members. Nothing if `site` is NULL. */
void belay__print_site(struct belay__printer *out, const belay_site *site);

/* Why, whence and when a scope was cancelled: a phrase, or an object. */
void belay__print_cancel(struct belay__printer *out, const struct belay__fact *scope);

/* A line without its end, or an object. */
void belay__print_fact(struct belay__printer *out, const struct belay__fact *fact);

struct belay__fold;

/* Text only: an entry's line, indented by `margin` levels and then by its place in the fold. */
void belay__print_entry(struct belay__printer *out, const struct belay__fold *fold, size_t place,
                        size_t margin);

/* JSON only: the `count` and `facts` members of a fold, with no comma before them. */
void belay__print_fold(struct belay__printer *out, const struct belay__fold *fold);

#endif
