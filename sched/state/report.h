/*
 * Telling the program about trouble.
 */
#ifndef BELAY_SCHED_STATE_REPORT_H
#define BELAY_SCHED_STATE_REPORT_H

#include <belay/config.h>
#include <belay/frame.h>
#include <belay/report.h>

/*
 * Calls the hook of `settings`, or the default one if that is NULL. The message gains the place of
 * `frame`, which may be NULL, and the text of `status` unless that is 0. No lock may be held.
 */
void belay__report_to(const belay_config *settings, const belay__frame *frame,
                      belay_report_kind kind, int status, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Hands a finished report to `hook`, or to the default one if that is NULL. */
void belay__report_deliver(void (*hook)(const belay_report *, void *), void *context,
                           const belay_report *report);

/* The calling worker's settings and its running frame. Each is NULL where there is none. */
const belay_config *belay__settings_here(void);
const belay__frame *belay__frame_here(void);

/* Reports to the calling worker's runtime, about the running task if there is one. */
#define belay__report(...) \
    belay__report_to(belay__settings_here(), belay__frame_here(), __VA_ARGS__)

/* Stops the program for a bug of its own. */
_Noreturn void belay__program_bug(const char *file, int line, const char *what);

#endif
