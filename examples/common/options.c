#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SETTINGS = 16, HELP_COLUMN = 24, EXIT_USAGE = 2 };

long long parse_number(const char *text, size_t size, long long most)
{
    long long number = 0;

    for (size_t i = 0; i < size; i++) {
        if (!isdigit((unsigned char)text[i]) || (number = 10 * number + (text[i] - '0')) > most)
            return -1;
    }
    return size ? number : -1;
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

static void print_help(const char *about, const struct setting *settings)
{
    printf("usage: %s [OPTION...]\n\n%s\n\n", program_invocation_short_name, about);
    for (const struct setting *setting = settings; setting->name; setting++) {
        int width = printf("  --%s %s", setting->name, setting->value);

        printf("%*s%s", HELP_COLUMN - width, "", setting->help);
        if (setting->number && *setting->number >= setting->least)
            printf(" (default %lld)", *setting->number);
        putchar('\n');
    }
    printf("%-*s%s\n", HELP_COLUMN, "  --help", "Show this");
}

static void apply(const struct setting *setting, const char *text)
{
    if (setting->take && !setting->take(text))
        options_refuse("--%s wants %s, not \"%s\"", setting->name, setting->value, text);
    if (!setting->number)
        return;
    *setting->number = parse_number(text, strlen(text), setting->most);
    if (*setting->number < setting->least)
        options_refuse("--%s wants a whole number from %lld to %lld, not \"%s\"", setting->name,
                       setting->least, setting->most, text);
}

void options_parse(int argc, char **argv, const char *about, const struct setting *shared,
                   const struct setting *own)
{
    struct setting all[MAX_SETTINGS + 1] = {0};
    struct option options[MAX_SETTINGS + 2] = {0};
    int count = 0;

    while (shared->name && count < MAX_SETTINGS)
        all[count++] = *shared++;
    while (own && own->name && count < MAX_SETTINGS)
        all[count++] = *own++;
    for (int i = 0; i < count; i++)
        options[i] = (struct option){all[i].name, required_argument, NULL, i};
    options[count] = (struct option){"help", no_argument, NULL, 'h'};

    for (int found; (found = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (found == 'h') {
            print_help(about, all);
            exit(EXIT_SUCCESS);
        }
        if (found == '?')
            suggest_help();
        apply(&all[found], optarg);
    }
    if (optind < argc)
        options_refuse("unexpected argument \"%s\"", argv[optind]);
}
