#include "syntax.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

static bool is_alnum_or(char byte, const char *others)
{
    return isalnum((unsigned char)byte) || (byte && strchr(others, byte));
}

static bool suits_name(char byte)
{
    return is_alnum_or(byte, "-!#$%&'*+.^_`|~");
}

static enum http_scan scan_byte(enum http_scan scan, char byte)
{
    switch (scan) {
    case SCAN_BEFORE_HEAD:
        return byte == '\r' || byte == '\n' ? SCAN_BEFORE_HEAD : SCAN_IN_LINE;
    case SCAN_IN_LINE:
        return byte == '\r' ? SCAN_AFTER_CR : byte == '\n' ? SCAN_INVALID : SCAN_IN_LINE;
    case SCAN_AFTER_CR:
        return byte == '\n' ? SCAN_AT_LINE_START : SCAN_INVALID;
    case SCAN_AT_LINE_START:
        return byte == '\r' ? SCAN_AFTER_LAST_CR : suits_name(byte) ? SCAN_IN_NAME : SCAN_INVALID;
    case SCAN_IN_NAME:
    case SCAN_AFTER_NAME:
        if (scan == SCAN_IN_NAME && suits_name(byte))
            return SCAN_IN_NAME;
        return byte == ':'                    ? SCAN_IN_LINE
               : isblank((unsigned char)byte) ? SCAN_AFTER_NAME
                                              : SCAN_INVALID;
    case SCAN_AFTER_LAST_CR:
        return byte == '\n' ? SCAN_PAST_HEAD : SCAN_INVALID;
    default:
        return scan;
    }
}

size_t http_scan_head(enum http_scan *scan, const char *data, size_t size)
{
    for (size_t i = 0; i < size && *scan != SCAN_PAST_HEAD; i++) {
        *scan = scan_byte(*scan, data[i]);
        if (*scan == SCAN_AFTER_NAME || *scan == SCAN_INVALID)
            return i;
    }
    return size;
}

/* Returns what follows an address such as `[::1]`, or `text` if it starts with none. */
static const char *skip_ipv6_address(const char *text, const char *end)
{
    const char *bracket = memchr(text, ']', (size_t)(end - text));
    char digits[INET6_ADDRSTRLEN] = "";
    struct in6_addr address;

    if (!bracket || bracket - text > INET6_ADDRSTRLEN)
        return text;
    memcpy(digits, text + 1, (size_t)(bracket - text - 1));
    return inet_pton(AF_INET6, digits, &address) == 1 ? bracket + 1 : text;
}

static bool is_escape(const char *text, const char *end)
{
    return end - text >= 3 && text[0] == '%' && isxdigit((unsigned char)text[1]) &&
           isxdigit((unsigned char)text[2]);
}

static const char *skip_host(const char *text, const char *end)
{
    if (text < end && *text == '[')
        return skip_ipv6_address(text, end);
    while (text < end && (is_alnum_or(*text, ".-_~!$&'()*+,;=") || is_escape(text, end)))
        text++;
    return text;
}

bool http_is_authority(const char *text, size_t size)
{
    const char *end = text + size;
    const char *rest = skip_host(text, end);

    if (rest > text && rest < end && *rest == ':') {
        do
            rest++;
        while (rest < end && isdigit((unsigned char)*rest));
    }
    return rest == end;
}

char *http_skip_scheme(char *target)
{
    if (strncasecmp(target, "http://", strlen("http://")) == 0)
        return target + strlen("http://");
    if (strncasecmp(target, "https://", strlen("https://")) == 0)
        return target + strlen("https://");
    return NULL;
}
