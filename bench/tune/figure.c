/* Finds the figure in a line that a load generator printed for people. */
#include "bench/tune/tune.h"

#include "bench/common/terminal.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Load generators change units as their figures grow: 980us one time, and 1.02ms the next. */
static const struct suffix {
    const char *text;
    double scale;
    const char *unit;
} suffixes[] = {
    {"ns", 1, "ns"},     {"us", 1e3, "ns"},   {"µs", 1e3, "ns"},   {"μs", 1e3, "ns"},
    {"usec", 1e3, "ns"}, {"ms", 1e6, "ns"},   {"msec", 1e6, "ns"}, {"s", 1e9, "ns"},
    {"sec", 1e9, "ns"},  {"secs", 1e9, "ns"}, {"k", 1e3, ""},      {"K", 1e3, ""},
    {"M", 1e6, ""},      {"G", 1e9, ""},      {"kB", 1e3, ""},     {"KB", 0x1p10, ""},
    {"MB", 0x1p20, ""},  {"GB", 0x1p30, ""},  {"KiB", 0x1p10, ""}, {"MiB", 0x1p20, ""},
    {"GiB", 0x1p30, ""},
};

static const char digits[] = "0123456789";

static double apply_suffix(double number, const char *text, const char **unit)
{
    text += strspn(text, " \t");
    *unit = "";
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t length = strlen(suffixes[i].text);
        if (strncmp(text, suffixes[i].text, length) == 0 && !isalpha((unsigned char)text[length])) {
            *unit = suffixes[i].unit;
            return number * suffixes[i].scale;
        }
    }
    return number;
}

/* As strtod(), but it also takes commas between thousands. */
static double read_number(const char **text)
{
    char *end;
    double number = strtod(*text, &end);
    while (*end == ',' && strspn(end + 1, digits) == 3)
        number = number * 1000 + strtod(end + 1, &end);
    *text = end;
    return number;
}

double figure_parse(const char *line, const char **unit)
{
    double figure = NAN;
    for (const char *at = line; *at;) {
        if (*at == '\033') { /* a colour, as in ESC [ 0 ; 32 m */
            at += 1 + strspn(at + 1, "[;0123456789");
            at += *at != '\0';
        } else if (isalpha((unsigned char)*at)) { /* a word, which may be "p99.9" */
            while (isalnum((unsigned char)*at) || (*at && strchr("._", *at)))
                at++;
        } else if (strspn(at + (*at == '.'), digits) > 0) {
            bool negative = at > line && at[-1] == '-' && (at == line + 1 || at[-2] == ' ');
            double number = read_number(&at);
            figure = apply_suffix(negative ? -number : number, at, unit);
        } else {
            at++;
        }
    }
    return isfinite(figure) ? figure : NAN;
}
