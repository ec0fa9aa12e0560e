/*
 * Command lines, from one table that makes both getopt_long's options and --help. This file and
 * options.c need only the C library. belay-bench uses them too.
 */
#ifndef EXAMPLES_OPTIONS_H
#define EXAMPLES_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One option. Set exactly one of `number`, `flag`, `text` and `take`. */
struct option_spec {
    const char *name;
    const char *value_name; /* for --help; NULL for a flag */
    const char *help;
    int64_t *number; /* starts as the default */
    int64_t min, max;
    bool *flag;
    const char **text;
    bool (*take)(const char *text); /* returns false to refuse the text */

    /* Optional: reads a `number` that is not plain digits, and exits if it is a bad one. */
    int64_t (*parse)(const struct option_spec *option, const char *text);
    const void *context; /* for `parse` */
    unsigned tag;        /* for the caller */
};

struct usage {
    const char *synopsis; /* what follows the program's name */
    const char *summary;
    const struct option_spec *options; /* ends with a zeroed one */
    bool takes_operands;

    /* The rest is optional. */
    const struct option_spec *more_options;
    void (*print_more)(void); /* the end of --help */
    uint64_t *given;          /* gets bit i set if option i is given */
    /* Reports an option that is unknown or lacks its value, in place of getopt_long's message. */
    void (*on_bad_option)(const char *command, const char *option, bool lacks_value);
};

/* Returns the index in argv of the first operand. Exits after --help, or on a mistake. */
int options_parse(const struct usage *usage, int argc, char **argv);

/* Stores a value as if it had come from the command line. Exits if it is a bad one. */
void option_set(const struct option_spec *option, const char *text);

/* Says what is wrong with the command line, and exits. */
__attribute__((noreturn, format(printf, 1, 2))) void options_refuse(const char *format, ...);

/* Returns the number that starts a string, or -1 unless it has `size` digits and is <= `max`. */
int64_t parse_digits(const char *text, size_t size, int64_t max);

#endif
