#include "sched/state/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "sched/base/libc.h"
#include "sched/base/log.h"
#include "sched/state/worker.h"

enum { TEXT_BYTES = 512, MESSAGE_BYTES = 3 * TEXT_BYTES };

const char *belay_strerror(int status)
{
    if (status >= 0)
        return "Success";
    if (status == BELAY_CANCELLED)
        return "Cancelled";

    const char *text = status > BELAY_CANCELLED ? strerrordesc_np(-status) : NULL;
    return text ? text : "Unknown error";
}

/* Any thread but a worker waits a little, so that the line comes before whatever it does next. */
static void write_to_stderr(const belay_report *report)
{
    char line[sizeof "belay: " + MESSAGE_BYTES];

    (void)snprintf(line, sizeof line, "belay: %s", report->message);
    belay__log(line, report->details, report->kind == BELAY_REPORT_STARTUP);
    if (!belay__this_worker)
        belay__log_wait();
}

void belay__report_deliver(void (*hook)(const belay_report *, void *), void *context,
                           const belay_report *report)
{
    belay__assert_no_worker_locked();
    if (hook)
        hook(report, context);
    else
        write_to_stderr(report);
}

BELAY__COLD void belay__report_to(const belay_config *settings, const belay__frame *frame,
                                  belay_report_kind kind, int status, const char *format, ...)
{
    const belay_site *site = frame ? belay__frame_site(frame) : NULL;
    char place[TEXT_BYTES] = "";
    char text[TEXT_BYTES];
    char message[MESSAGE_BYTES];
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
    struct belay__tcb *task = belay__task_here();

    return task ? task->frame : NULL;
}

void belay_report_error(int error)
{
    if (belay_is_error(error))
        belay__report(BELAY_REPORT_ERROR, error, "reported");
}

BELAY__COLD void belay__program_bug(const char *file, int line, const char *what)
{
    char text[MESSAGE_BYTES];

    (void)snprintf(text, sizeof text, "%s:%d: belay: %s", file, line, what);
    belay__log(text, NULL, true);
    belay__log_flush();
    abort();
}
