#include "sched/report.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "sched/frame.h"
#include "sched/worker.h"

enum { LINES_PER_SECOND = 10, TEXT_BYTES = 512 };

const char *belay_strerror(int status)
{
    if (status >= 0)
        return "Success";
    if (status == BELAY_CANCELLED)
        return "Cancelled";

    const char *text = status > BELAY_CANCELLED ? strerrordesc_np(-status) : NULL;
    return text ? text : "Unknown error";
}

static void write_to_stderr(const belay_report *report)
{
    static belay__spinlock lock; /* for the next three */
    static int64_t second;
    static unsigned written;
    static unsigned long skipped;
    int64_t now = belay_now() / BELAY_SEC(1);

    belay__spin_lock(&lock);
    written = now == second ? written : 0;
    second = now;
    bool allowed = written < LINES_PER_SECOND || report->kind == BELAY_REPORT_STARTUP;
    unsigned long missed = skipped;
    written += allowed;
    skipped = allowed ? 0 : skipped + 1;
    belay__spin_unlock(&lock);

    if (allowed && missed)
        (void)fprintf(stderr, "belay: %lu reports were left out\n", missed);
    if (allowed)
        (void)fprintf(stderr, "belay: %s\n%s", report->message,
                      report->details ? report->details : "");
}

/* A log whose reader has gone must not kill the program. Workers block SIGPIPE for good. */
void belay__report_deliver(void (*hook)(const belay_report *, void *), void *context,
                           const belay_report *report)
{
    sigset_t broken_pipe, before;

    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    if (hook)
        hook(report, context);
    else
        write_to_stderr(report);
    if (!sigismember(&before, SIGPIPE)) {
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
        pthread_sigmask(SIG_UNBLOCK, &broken_pipe, NULL);
    }
}

BELAY__COLD void belay__report_to(const belay_config *settings, const belay__frame *frame,
                                  belay_report_kind kind, int status, const char *format, ...)
{
    const belay__site *site = frame ? belay__frame_site(frame) : NULL;
    char place[TEXT_BYTES] = "";
    char text[TEXT_BYTES];
    char message[3 * TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (site)
        (void)snprintf(place, sizeof place, "task %s at %s:%d: ", frame->type->name, site->file,
                       site->line);
    else if (frame)
        (void)snprintf(place, sizeof place, "task %s: ", frame->type->name);
    (void)snprintf(message, sizeof message, "%s%s%s%s", place, text, status ? ": " : "",
                   status ? belay_strerror(status) : "");

    belay_report report = {.kind = kind,
                           .status = status,
                           .message = message,
                           .task = frame ? frame->type->name : NULL,
                           .file = site ? site->file : NULL,
                           .line = site ? site->line : 0};
    belay__report_deliver(settings ? settings->on_error : NULL,
                          settings ? settings->error_context : NULL, &report);
}

const belay_config *belay__settings_here(void)
{
    return belay__this_worker ? &belay__this_worker->runtime->settings : NULL;
}

const belay__frame *belay__frame_here(void)
{
    struct belay__task *task = belay__task_here();

    return task ? task->frame : NULL;
}

void belay_report_error(int error)
{
    if (belay_is_error(error))
        belay__report(BELAY_REPORT_ERROR, error, "reported");
}

BELAY__COLD void belay__program_bug(const char *file, int line, const char *what)
{
    (void)fprintf(stderr, "%s:%d: belay: %s\n", file, line, what);
    abort();
}
