/**
 * @file
 * The error hook: where a runtime tells of trouble that no caller will see.
 *
 * Set `on_error` in belay_config. It may be called on any thread, on several at once, and must not
 * block. It runs with that thread's own signal mask, so a write to a broken pipe raises SIGPIPE.
 *
 * The default writes a line to stderr, at most ten a second, and never waits for room or raises
 * SIGPIPE. While stderr is full it keeps 256 KB of lines; a later line counts those left out.
 */
#ifndef BELAY_REPORT_H
#define BELAY_REPORT_H

#include <belay/base.h>

BELAY_EXTERN_C_BEGIN

/** What a report is about. */
typedef enum belay_report_kind {
    BELAY_REPORT_ERROR,   /**< An error that no join will return. */
    BELAY_REPORT_MISUSE,  /**< A call that the program should not have made; it got an error. */
    BELAY_REPORT_DROPPED, /**< A task outlasted a grace period. */
    BELAY_REPORT_STARTUP, /**< Why a runtime could not start. */
    BELAY_REPORT_NOTICE,  /**< A condition that the runtime is working around. */
    BELAY_REPORT_STALL,   /**< Something is holding up a worker, a cancel or a shutdown. */
} belay_report_kind;

/** One report. It and its strings last only for the call of the hook. */
typedef struct belay_report {
    belay_report_kind kind; /**< What it is about. */
    int status;             /**< The error, or 0. */
    const char *message;    /**< One line that says all of this. */
    const char *task;       /**< The task function concerned, or NULL. */
    const char *file;       /**< Of its latest await, or NULL. */
    int line;               /**< Of its latest await, or 0. */
    const char *details;    /**< Further lines, such as a task dump; or NULL. */
} belay_report;

/** Hands an error to the error hook, as a defer that fails must. Other statuses are ignored. */
BELAY_API void belay_report_error(int error);

BELAY_EXTERN_C_END

#endif
