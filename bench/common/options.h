/*
 * What belay-bench adds to the examples' options parser: numbers with units, choices and lists.
 *
 *     int64_t rounds = 3;
 *     const struct option_spec options[] = {
 *         {"rounds", "R", "How many times to measure", COUNT(&rounds), .min = 1, .max = 100},
 *         {0},
 *     };
 *     parse_command_line(&(struct usage){.synopsis = ..., .options = options}, argc, argv);
 */
#ifndef BENCH_COMMON_OPTIONS_H
#define BENCH_COMMON_OPTIONS_H

#include "examples/common/options.h"

/* Such as 1000, 10k or 1.5M. */
#define COUNT(target) .number = (target), .parse = parse_count
/* Such as 10us or 1.5s, stored in nanoseconds. */
#define DURATION(target) .number = (target), .parse = parse_duration
/* One of `names`, which end with NULL, stored as its index. */
#define CHOICE(target, names) .number = (target), .parse = parse_choice, .context = (names)

int64_t parse_count(const struct option_spec *option, const char *text);
int64_t parse_duration(const struct option_spec *option, const char *text);
int64_t parse_choice(const struct option_spec *option, const char *text);

/* As options_parse(), for a command: argv[0] is its name. */
int parse_command_line(const struct usage *usage, int argc, char **argv);

/* Cuts the next item off a comma-separated list, in place, and trims it. NULL after the last. */
char *list_next(char **list);

#endif
