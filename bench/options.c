#include "bench/options.h"

#include "bench/terminal.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FIRST_OPTION = 256 }; /* Above every short option. */

static const char blanks[] = " \t\r\n";

struct suffix {
    const char *text;
    double scale;
};

static const struct suffix count_suffixes[] = {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {0}};
static const struct suffix time_suffixes[] = {
    {"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 6e10}, {"min", 6e10}, {0},
};

/* Whether `text` is `word`, give or take letter case and surrounding blanks. */
static bool spells(const char *text, const char *word)
{
    size_t length = strlen(word);

    text += strspn(text, blanks);
    return strncasecmp(text, word, length) == 0 && !text[length + strspn(text + length, blanks)];
}

/* NAN if it is not a number with one of the suffixes. Zero needs none. */
static double parse_scaled(const char *text, const struct suffix *suffixes)
{
    char *end;
    double number = strtod(text, &end);

    if (end == text)
        return NAN;
    for (const struct suffix *suffix = suffixes; suffix->text; suffix++)
        if (spells(end, suffix->text))
            return number * suffix->scale;
    return number == 0 && spells(end, "") ? 0 : NAN;
}

static bool in_range(const struct option_spec *option, double number)
{
    return number >= (double)option->min && number <= (double)option->max;
}

static int64_t parse_count(const struct option_spec *option, const char *text)
{
    double number = parse_scaled(text, count_suffixes);

    if (!in_range(option, number) || fabs(number - round(number)) > 1e-4)
        die_of_usage("--%s takes a whole number from %jd to %jd, not \"%s\"", option->name,
                     (intmax_t)option->min, (intmax_t)option->max, text);
    return llround(number);
}

static int64_t parse_duration(const struct option_spec *option, const char *text)
{
    double ns = parse_scaled(text, time_suffixes);

    if (!in_range(option, ns))
        die_of_usage("--%s takes a time with its unit, from %s to %s, not \"%s\"", option->name,
                     format_figure((double)option->min, "ns").text,
                     format_figure((double)option->max, "ns").text, text);
    return llround(ns);
}

static struct label list_choices(const struct option_spec *option)
{
    struct label all = label("%s", option->choices[0]);

    for (int i = 1; option->choices[i]; i++)
        all = label("%s%s%s", all.text, option->choices[i + 1] ? ", " : " or ", option->choices[i]);
    return all;
}

static int parse_choice(const struct option_spec *option, const char *text)
{
    for (int i = 0; option->choices[i]; i++)
        if (spells(text, option->choices[i]))
            return i;
    die_of_usage("--%s takes %s, not \"%s\"", option->name, list_choices(option).text, text);
}

void option_set(const struct option_spec *option, const char *value)
{
    if (option->flag)
        *option->flag = true;
    else if (option->text)
        *option->text = value;
    else if (option->count)
        *option->count = parse_count(option, value);
    else if (option->duration_ns)
        *option->duration_ns = parse_duration(option, value);
    else
        *option->choice = parse_choice(option, value);
}

static _Noreturn void show_help(const struct usage *usage)
{
    printf("Usage: belay-bench %s\n%s\n\nOptions:\n", usage->synopsis, usage->summary);
    for (const struct option_spec *option = usage->options; option->name; option++) {
        struct label form = label("%s %s", option->name, option->flag ? "" : option->value_name);

        printf("  --%-18s %s", form.text, option->help);
        if (option->choices)
            printf(": %s", list_choices(option).text);
        putchar('\n');
    }
    printf("  --%-18s Show this\n", "help");
    if (usage->print_more)
        usage->print_more();
    exit(EXIT_SUCCESS);
}

static struct option *getopt_table(const struct option_spec *options)
{
    int count = 0;

    while (options[count].name)
        count++;
    struct option *table = allocated(calloc((size_t)count + 2, sizeof *table));
    for (int i = 0; i < count; i++)
        table[i] = (struct option){.name = options[i].name,
                                   .has_arg = options[i].flag ? no_argument : required_argument,
                                   .val = FIRST_OPTION + i};
    table[count] = (struct option){.name = "help", .val = 'h'};
    return table;
}

int options_parse(const struct usage *usage, int argc, char **argv)
{
    struct option *table = getopt_table(usage->options);
    int found;

    while ((found = getopt_long(argc, argv, ":h", table, NULL)) >= FIRST_OPTION) {
        option_set(&usage->options[found - FIRST_OPTION], optarg);
        if (usage->given)
            *usage->given |= (uint64_t)1 << (found - FIRST_OPTION);
    }
    free(table);

    if (found == 'h')
        show_help(usage);
    if (found == ':')
        die_of_usage("%s needs a value", argv[optind - 1]);
    if (found != -1) {
        bool is_short = optopt > 0 && optopt < FIRST_OPTION;
        struct label given = is_short ? label("-%c", optopt) : label("%s", argv[optind - 1]);

        die_of_usage("bad option \"%s\"; try \"belay-bench %s --help\"", given.text, argv[0]);
    }
    return optind;
}

char *list_next(char **list)
{
    char *item = strsep(list, ",");

    if (!item)
        return NULL;
    item += strspn(item, blanks);
    for (size_t length = strlen(item); length > 0 && strchr(blanks, item[length - 1]); length--)
        item[length - 1] = '\0';
    return item;
}
