/*
 * Command lines, from one table that gives both getopt_long's options and --help.
 *
 *     int64_t rounds = 3;
 *     const struct option_spec options[] = {
 *         {"rounds", "R", "How many times to measure", .count = &rounds, .min = 1, .max = 100},
 *         {0},
 *     };
 *     int first = options_parse(&(struct usage){.synopsis = ..., .options = options}, argc, argv);
 */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

/* Exactly one of the five targets is set. It keeps its value unless the option is given. */
struct option_spec {
    const char *name;
    const char *value_name; /* NULL for a flag. */
    const char *help;
    bool *flag;
    const char **text;
    int64_t *count;             /* Such as 1000, 10k or 1.5M. */
    int64_t *duration_ns;       /* Such as 10us or 1.5s. */
    int *choice;                /* An index into `choices`. */
    int64_t min, max;           /* Of a count or a duration. */
    const char *const *choices; /* Ends with NULL. */
    unsigned tag;               /* The caller's own. */
};

struct usage {
    const char *synopsis; /* What follows "belay-bench ". */
    const char *summary;
    const struct option_spec *options; /* Ends with a zeroed one. */
    void (*print_more)(void);          /* Optional: the end of --help. */
    uint64_t *given;                   /* Optional: gets bit i set if option i is given. */
};

/* Gives the index in argv of the first operand. Exits after --help, or on a bad option. */
int options_parse(const struct usage *usage, int argc, char **argv);

/* Stores a value as if it had come from the command line. Exits if it is a bad one. */
void option_set(const struct option_spec *option, const char *value);

/* Cuts the next item off a comma-separated list, in place and without its blanks; or gives NULL. */
char *list_next(char **list);

#endif
