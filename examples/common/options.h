/* Command lines, described by a table. */
#ifndef EXAMPLES_OPTIONS_H
#define EXAMPLES_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

/* The longest time that an option or a request may name: a year. */
#define MAX_MS (365LL * 24 * 60 * 60 * 1000)

/* One option. It has either `number` or `take`. A table ends with a zeroed one. */
struct setting {
    const char *name;
    const char *value; /* what --help calls its value */
    const char *help;
    long long *number; /* starts as the default */
    long long least, most;
    bool (*take)(const char *text); /* false if the text will not do */
};

/* Applies the command line to two tables, of which `own` may be NULL. Exits on a mistake. */
void options_parse(int argc, char **argv, const char *about, const struct setting *shared,
                   const struct setting *own);

/* Says what is wrong with the command line, and exits. */
__attribute__((noreturn, format(printf, 1, 2))) void options_refuse(const char *format, ...);

/* The value of `size` decimal digits, or -1 if they are anything else or exceed `most`. */
long long parse_number(const char *text, size_t size, long long most);

#endif
