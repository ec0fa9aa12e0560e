/*
 * Structs that cross the ABI with their size, since the program's may be older or newer than ours.
 */
#ifndef BELAY_SCHED_STATE_OPTIONS_H
#define BELAY_SCHED_STATE_OPTIONS_H

#include <string.h>

#include "sched/state/report.h"

/* Copies what fits and zeroes the rest. `from` may be NULL. Returns whether only zeros were cut. */
static inline bool belay__copy_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
    memset(to, 0, to_size);
    if (!from)
        return true;
    if (BELAY__LIKELY(from_size >= to_size)) /* apart, so that the usual length is a constant */
        memcpy(to, from, to_size);
    else
        memcpy(to, from, from_size);
    for (size_t at = to_size; at < from_size; at++)
        if (((const char *)from)[at])
            return false;
    return true;
}

/* Reads a program's options. Returns 0; or -ENOTSUP, having told the hook of `settings`. */
#define BELAY__OPTIONS_READ_FOR(settings, to, from, size)                                  \
    (belay__copy_sized(to, sizeof *(to), from, size)                                       \
         ? 0                                                                               \
         : (belay__report_to(settings, belay__frame_here(), BELAY_REPORT_MISUSE, -ENOTSUP, \
                             "%s was given an option of a later belay than %s", __func__,  \
                             belay_version()),                                             \
            -ENOTSUP))
#define BELAY__OPTIONS_READ(...) BELAY__OPTIONS_READ_FOR(belay__settings_here(), __VA_ARGS__)

/* The same, but only if need be, and then it points `from` at the copy. A copy stalls a hot path.
 */
#define BELAY__OPTIONS_RESIZE(to, from, size)                 \
    (BELAY__LIKELY((from) && (size) == sizeof *(to)) ? 0 : ({ \
        int error_ = BELAY__OPTIONS_READ(to, from, size);     \
        (from) = (to);                                        \
        error_;                                               \
    }))

#endif
