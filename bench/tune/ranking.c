/* What tune found, for a person and as JSON. */
#include "bench/tune/tune.h"

#include "bench/common/terminal.h"

/* Private to belay: the table of settings, for the names of their variables. */
#include "sched/topology/settings.h"

#include <math.h>
#include <stdlib.h>

static double quantile(struct candidate *candidate, double fraction)
{
    return samples_quantile(&candidate->samples, fraction);
}

static struct label format(const struct search *search, double figure)
{
    return *search->unit ? format_figure(figure, search->unit)
                         : label(fabs(figure) < 1e4 ? "%.4g" : "%.0f", figure);
}

static struct label versus_default(const struct search *search, struct candidate *candidate)
{
    double ratio = median(&candidate->samples) / median(&search->baseline->samples);
    bool comparable = candidate != search->baseline && isfinite(ratio);
    return comparable ? label("%+.1f%%", 100 * (ratio - 1)) : label("%s", "");
}

#define ROW "%10s  %-23s %10s  %4s  %s"

static void print_row(const struct search *search, struct candidate *candidate)
{
    char *name = choice_as_variables(search->space, &candidate->choice);
    if (candidate->samples.count == 0)
        printf(ROW, "-", "", "", "0", name);
    else
        printf(ROW, format(search, median(&candidate->samples)).text,
               label("%s to %s", format(search, quantile(candidate, 0)).text,
                     format(search, quantile(candidate, 1)).text)
                   .text,
               versus_default(search, candidate).text, label("%zu", candidate->samples.count).text,
               name);
    if (candidate->failure)
        printf("  (failed: %s)", candidate->failure);
    putchar('\n');
    free(name);
}

static bool was_tried(const struct candidate *candidate)
{
    return candidate->samples.count > 0 || candidate->failure;
}

static void print_verdict(const struct search *search)
{
    char *variables = choice_as_variables(search->space, &search->winner->choice);
    char *code = choice_as_code(search->space, &search->winner->choice);
    struct label gain =
        label("%.1f%% %s", 100 * search->gain, search->lower_is_better ? "lower" : "higher");
    if (!isfinite(search->gain))
        gain = label("better");
    if (search->verdict == VERDICT_NO_BETTER)
        puts("Nothing beats the default by more than the noise. Keep it.");
    else if (search->winner == search->baseline)
        puts("Nothing has beaten the default so far, but too few trials were run to be sure.");
    else if (search->verdict == VERDICT_BETTER)
        printf("In fresh trials against the default, this was %s, beyond the noise:\n", gain.text);
    else if (search->verdict == VERDICT_UNSURE)
        printf("This looks %s than the default, but too few trials were run to rule out noise:\n",
               gain.text);
    else
        puts("The default gave no figure. Of the rest, this did best:");
    if (search->winner != search->baseline)
        printf("\n    belay_config config = {%s};\n\nor in the environment:\n\n    %s\n", code,
               variables);
    free(variables);
    free(code);
}

void ranking_print(const struct search *search)
{
    printf("%u trials; %s is better.\n\n", search->trials,
           search->lower_is_better ? "lower" : "higher");
    printf(ROW "\n", "median", "spread", "vs default", "runs", "settings");
    unsigned untried = 0;
    for (unsigned i = 0; i < search->count; i++) {
        if (was_tried(search->ranked[i]))
            print_row(search, search->ranked[i]);
        else
            untried++;
    }
    putchar('\n');
    if (untried)
        printf("There was no time for %u more; raise --budget, or name fewer settings.\n", untried);
    print_verdict(search);
}

static json_t *real_or_null(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

static json_t *settings_json(const struct space *space, const struct choice *choice)
{
    json_t *settings = json_object();
    for (unsigned i = 0; i < space->count; i++)
        if (choice->at[i])
            json_object_set_new(settings, space->axes[i].setting->variable,
                                json_string(space->axes[i].values[choice->at[i]]));
    return settings;
}

json_t *ranking_json(const struct search *search)
{
    static const char *const verdicts[] = {
        [VERDICT_BETTER] = "better",
        [VERDICT_NO_BETTER] = "no-better",
        [VERDICT_UNSURE] = "unsure",
        [VERDICT_DEFAULT_FAILS] = "default-fails",
    };
    json_t *ranking = json_array();
    for (unsigned i = 0; i < search->count; i++) {
        struct candidate *candidate = search->ranked[i];
        json_array_append_new(ranking,
                              json_pack("{so so so so sI ss?}", "settings",
                                        settings_json(search->space, &candidate->choice), "median",
                                        real_or_null(median(&candidate->samples)), "min",
                                        real_or_null(quantile(candidate, 0)), "max",
                                        real_or_null(quantile(candidate, 1)), "runs",
                                        (json_int_t)candidate->samples.count, "failure",
                                        candidate->failure));
    }
    return allocated(json_pack("{ss so so ss sb si so}", "verdict", verdicts[search->verdict],
                               "winner", settings_json(search->space, &search->winner->choice),
                               "gain", real_or_null(search->gain), "unit", search->unit,
                               "lower_is_better", search->lower_is_better, "trials",
                               (int)search->trials, "ranking", ranking));
}
