#include "options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_OPTIONS = 64,   /* the bits of usage.given */
    FIRST_OPTION = 256, /* above every short option */
    HELP_COLUMN = 24,
    EXIT_USAGE = 2,
};

int64_t parse_digits(const char *text, size_t size, int64_t max)
{
    if (size == 0 || strspn(text, "0123456789") != size)
        return -1;
    uintmax_t number = strtoumax(text, NULL, 10); /* an overflow exceeds any `max` */

    return number <= (uintmax_t)max ? (int64_t)number : -1;
}

__attribute__((noreturn)) static void suggest_help(void)
{
    fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
    exit(EXIT_USAGE);
}

void options_refuse(const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "%s: ", program_invocation_short_name);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    suggest_help();
}

static int64_t parse_plain_number(const struct option_spec *option, const char *text)
{
    int64_t number = parse_digits(text, strlen(text), option->max);

    if (number < option->min)
        options_refuse("--%s wants a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                       option->name, option->min, option->max, text);
    return number;
}

void option_set(const struct option_spec *option, const char *text)
{
    if (option->flag)
        *option->flag = true;
    else if (option->text)
        *option->text = text;
    else if (option->number)
        *option->number = (option->parse ? option->parse : parse_plain_number)(option, text);
    else if (!option->take(text))
        options_refuse("--%s wants %s, not \"%s\"", option->name, option->value_name, text);
}

/* Counts through both tables. Returns NULL just past the last option. */
static const struct option_spec *option_at(const struct usage *usage, int index)
{
    for (const struct option_spec *option = usage->options; option->name; option++)
        if (index-- == 0)
            return option;
    return usage->more_options && usage->more_options[index].name ? &usage->more_options[index]
                                                                  : NULL;
}

__attribute__((noreturn)) static void show_help(const struct usage *usage)
{
    const struct option_spec *option;

    printf("Usage: %s %s\n%s\n\nOptions:\n", program_invocation_short_name, usage->synopsis,
           usage->summary);
    for (int i = 0; (option = option_at(usage, i)); i++) {
        int width = printf("  --%s %s", option->name, option->flag ? "" : option->value_name);

        printf("%*s%s", HELP_COLUMN - width, "", option->help);
        if (option->number && !option->parse && *option->number >= option->min)
            printf(" (default %" PRId64 ")", *option->number);
        putchar('\n');
    }
    printf("%-*s%s\n", HELP_COLUMN, "  --help", "Show this");
    if (usage->print_more)
        usage->print_more();
    exit(EXIT_SUCCESS);
}

__attribute__((noreturn)) static void refuse_option(const struct usage *usage, char **argv,
                                                    bool lacks_value)
{
    const char short_option[] = {'-', (char)optopt, '\0'};
    bool is_short = optopt > 0 && optopt < FIRST_OPTION;

    if (usage->on_bad_option)
        usage->on_bad_option(argv[0], is_short ? short_option : argv[optind - 1], lacks_value);
    suggest_help();
}

int options_parse(const struct usage *usage, int argc, char **argv)
{
    struct option table[MAX_OPTIONS + 2] = {{.name = "help", .val = 'h'}};
    const char *short_options = usage->on_bad_option ? ":h" : "h"; /* ":" silences getopt_long */
    const struct option_spec *option;
    int found;

    for (int i = 0; (option = option_at(usage, i)); i++) {
        if (i == MAX_OPTIONS)
            options_refuse("a program may have at most %d options", MAX_OPTIONS);
        table[i + 1] = (struct option){.name = option->name,
                                       .has_arg = option->flag ? no_argument : required_argument,
                                       .val = FIRST_OPTION + i};
    }
    while ((found = getopt_long(argc, argv, short_options, table, NULL)) >= FIRST_OPTION) {
        option_set(option_at(usage, found - FIRST_OPTION), optarg);
        if (usage->given)
            *usage->given |= UINT64_C(1) << (found - FIRST_OPTION);
    }
    if (found == 'h')
        show_help(usage);
    if (found != -1)
        refuse_option(usage, argv, found == ':');
    if (optind < argc && !usage->takes_operands)
        options_refuse("unexpected argument \"%s\"", argv[optind]);
    return optind;
}
