#include "bench/common/options.h"

#include "bench/common/terminal.h"

/* Private to belay: its number parser, so that options are typed as BELAY_* variables are. */
#include "sched/topology/number.h"

#include <math.h>

static const struct belay__unit no_unit[] = {{"", 1}, {0}};
static const struct belay__unit count_units[] = {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {0}};
static const struct belay__unit time_units[] = {
    {"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 6e10}, {"min", 6e10}, {0},
};

int64_t parse_count(const struct option_spec *option, const char *text)
{
    double number = belay__number_parse(text, count_units, option->max);

    if (number < (double)option->min || fabs(number - round(number)) > 1e-4)
        die_of_usage("--%s takes a whole number from %jd to %jd, not \"%s\"", option->name,
                     (intmax_t)option->min, (intmax_t)option->max, text);
    return llround(number);
}

int64_t parse_duration(const struct option_spec *option, const char *text)
{
    bool is_zero = belay__number_parse(text, no_unit, 0) == 0; /* Only zero needs no unit. */
    double ns = is_zero ? 0 : belay__number_parse(text, time_units, option->max);

    if (ns < (double)option->min)
        die_of_usage("--%s takes a time with its unit, from %s to %s, not \"%s\"", option->name,
                     format_figure((double)option->min, "ns").text,
                     format_figure((double)option->max, "ns").text, text);
    return llround(ns);
}

int64_t parse_choice(const struct option_spec *option, const char *text)
{
    const char *const *names = option->context;
    struct label all = label("%s", names[0]);

    for (int i = 0; names[i]; i++)
        if (belay__text_is(text, names[i]))
            return i;
    for (int i = 1; names[i]; i++)
        all = label("%s%s%s", all.text, names[i + 1] ? ", " : " or ", names[i]);
    die_of_usage("--%s takes %s, not \"%s\"", option->name, all.text, text);
}

static void refuse_option(const char *command, const char *option, bool lacks_value)
{
    if (lacks_value)
        die_of_usage("%s needs a value", option);
    die_of_usage("bad option \"%s\"; try \"belay-bench %s --help\"", option, command);
}

int parse_command_line(const struct usage *usage, int argc, char **argv)
{
    struct usage own = *usage;

    own.on_bad_option = refuse_option;
    return options_parse(&own, argc, argv);
}

char *list_next(char **list)
{
    char *item = strsep(list, ",");

    if (!item)
        return NULL;
    item += strspn(item, BELAY__SPACES);
    for (size_t length = strlen(item); length > 0 && strchr(BELAY__SPACES, item[length - 1]);
         length--)
        item[length - 1] = '\0';
    return item;
}
