/* The rules of RFC 9112 that llhttp leaves to its caller, or on which its versions differ. */
#ifndef EXAMPLES_SYNTAX_H
#define EXAMPLES_SYNTAX_H

#include <stdbool.h>
#include <stddef.h>

/* Where a scan stands in a message's head. */
enum http_scan {
    SCAN_BEFORE_HEAD,
    SCAN_IN_LINE, /* the first line, or a header's value */
    SCAN_AFTER_CR,
    SCAN_AT_LINE_START,
    SCAN_IN_NAME,
    SCAN_AFTER_NAME, /* in whitespace before the colon */
    SCAN_AFTER_LAST_CR,
    SCAN_PAST_HEAD,
    SCAN_INVALID, /* a CR or LF on its own, a folded line, or a header with no proper name */
};

/* Scans on, and returns the offset of a byte that is SCAN_AFTER_NAME or SCAN_INVALID, or `size`. */
size_t http_scan_head(enum http_scan *scan, const char *data, size_t size);

/* Whether the text is a host with an optional port, as a Host header or a URI has them. */
bool http_is_authority(const char *text, size_t size);

/* Returns what follows the `http://` or `https://` that starts a target, or NULL. */
char *http_skip_scheme(char *target);

#endif
