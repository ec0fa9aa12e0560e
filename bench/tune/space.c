/*
 * The settings and values that tune chooses from.
 * Private to belay: the table of settings and the plan, which tell what a value would change.
 */
#include "bench/tune/tune.h"

#include "bench/common/options.h"
#include "bench/common/plan.h"
#include "bench/common/terminal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Those likeliest to matter come first, in case the budget runs out. */
static const struct suggestion {
    const char *name;
    const char *values; /* NULL: they depend on the machine */
} suggestions[] = {
    {"workers", NULL},
    {"spin_ns", "off,10us,50us,500us"},
    {"smt", "auto,on"},
    {"pinning", "on,off"},
    {"steal", "none,cache,node,all"},
    {"placement", "packed,spread"},
    {"driver", "epoll"},
    {"ring_entries", "64,1024"},
    {"buffer_bytes", "2KB,64KB"},
    {"buffer_count", "128,8192"},
    {"tick_ns", "1024,256us"},
};

static const struct belay__setting *find_setting(const char *name)
{
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++)
        if (strcasecmp(name, setting->name) == 0 || strcasecmp(name, setting->variable) == 0)
            return setting;
    die_of_usage("\"%s\" is not a setting (\"belay-bench topology --help\" lists them); "
                 "a command goes after \"--\"",
                 name);
}

static struct label worker_counts(void)
{
    belay_config config;
    struct belay__plan plan;
    plan_or_die(NULL, &config, &plan);
    unsigned usual = plan.workers;
    belay__plan_free(&plan);
    return label("%u,%u,%u,1,%u", (usual + 1) / 2, usual > 1 ? usual - 1 : 1, (usual + 3) / 4,
                 usual <= BELAY__MAX_WORKERS / 2 ? usual * 2 : usual);
}

static struct label suggested_values(const struct belay__setting *setting)
{
    for (size_t i = 0; i < COUNT_OF(suggestions); i++)
        if (strcmp(suggestions[i].name, setting->name) == 0)
            return suggestions[i].values ? label("%s", suggestions[i].values) : worker_counts();
    die_of_usage("say which values to try, as in %s=A,B", setting->name);
}

static void add_value(struct axis *axis, const char *text)
{
    belay_config config = {0};
    char allowed[BELAY__SETTING_TEXT_SIZE];
    if (!belay__setting_parse(axis->setting, text, &config))
        die_of_usage("%s cannot be \"%s\": it must be %s", axis->setting->name, text,
                     belay__setting_allowed(axis->setting, allowed));
    const char *value = setting_text(axis->setting, &config);
    for (unsigned i = 1; i < axis->count; i++)
        if (strcmp(axis->values[i], value) == 0)
            return;
    if (axis->count > MOST_VALUES)
        die_of_usage("%s has more than %d values", axis->setting->name, MOST_VALUES);
    axis->values[axis->count++] = allocated(strdup(value));
}

/* With no list, it takes the suggested values. */
static void add_axis(struct space *space, const struct belay__setting *setting, char *list)
{
    struct label suggested;
    if (!list) {
        suggested = suggested_values(setting);
        list = suggested.text;
    }
    struct axis *axis = space->axes;
    while (axis->setting && axis->setting != setting)
        axis++;
    if (!axis->setting) {
        const char *inherited = getenv(setting->variable);
        *axis = (struct axis){.setting = setting, .count = 1};
        axis->values[0] = inherited ? allocated(strdup(inherited)) : NULL;
        space->count++;
    }
    for (const char *value; (value = list_next(&list));)
        add_value(axis, value);
}

void space_make(struct space *space, char **operands, int count)
{
    *space = (struct space){.by_user = count > 0};
    for (int i = 0; i < count; i++) {
        char *list = operands[i];
        char *name = strsep(&list, "=");
        add_axis(space, find_setting(name), list);
    }
    for (size_t i = 0; count == 0 && i < COUNT_OF(suggestions); i++) {
        const struct belay__setting *setting = find_setting(suggestions[i].name);
        const char *fixed = getenv(setting->variable);
        if (!fixed || !*fixed)
            add_axis(space, setting, NULL);
    }
}

void space_free(struct space *space)
{
    for (unsigned i = 0; i < space->count; i++)
        for (unsigned j = 0; j < space->axes[i].count; j++)
            free(space->axes[i].values[j]);
}

unsigned choice_changes(const struct choice *choice)
{
    unsigned changes = 0;
    for (int i = 0; i < MOST_AXES; i++)
        changes += choice->at[i] != 0;
    return changes;
}

void choice_export(const struct space *space, const struct choice *choice)
{
    for (unsigned i = 0; i < space->count; i++) {
        const struct axis *axis = &space->axes[i];
        const char *value = axis->values[choice->at[i]];
        if (value ? setenv(axis->setting->variable, value, 1) : unsetenv(axis->setting->variable))
            die("cannot set %s: %m", axis->setting->variable);
    }
}

static uint64_t mix(uint64_t hash, int64_t value)
{
    hash = (hash ^ (uint64_t)value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

uint64_t choice_fingerprint(const struct space *space, const struct choice *choice)
{
    /* Planning also refuses a bad choice, such as a CPU that is not there, before any trial. */
    belay_config config;
    struct belay__plan plan;
    choice_export(space, choice);
    plan_or_die(NULL, &config, &plan);

    uint64_t hash = 1;
    for (unsigned i = 0; i < plan.workers; i++)
        hash = mix(mix(hash, plan.places[i].cpu), plan.places[i].victim_count);
    belay__plan_free(&plan);
    /* These act only through the plan. */
    config.workers = 0;
    config.smt = 0;
    config.placement = 0;
    config.pinning = 0;
    config.steal = 0;
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++)
        hash = mix(hash, belay__setting_get(setting, &config));
    for (unsigned i = 0; space->by_user && i < space->count; i++)
        hash = mix(hash, choice->at[i]);
    return hash;
}

static void write_variable(FILE *stream, const struct belay__setting *setting, const char *value)
{
    fprintf(stream, "%s=%s", setting->variable, value);
}

static void write_member(FILE *stream, const struct belay__setting *setting, const char *value)
{
    belay_config config = {0};
    belay__setting_parse(setting, value, &config);
    int64_t number = belay__setting_get(setting, &config);
    fprintf(stream, ".%s = ", setting->name);
    if (setting->kind == BELAY__SETTING_CHOICE) {
        fprintf(stream, "%s_", setting->variable);
        while (*value)
            fputc(toupper((unsigned char)*value++), stream);
    } else if (config.cpus) {
        fprintf(stream, "\"%s\"", value);
    } else if (number == BELAY_OFF) {
        fputs("BELAY_OFF", stream);
    } else {
        fprintf(stream, "%jd", (intmax_t)number);
    }
}

static char *join_changes(const struct space *space, const struct choice *choice,
                          const char *separator,
                          void (*write)(FILE *, const struct belay__setting *, const char *))
{
    char *text = NULL;
    size_t size;
    FILE *stream = allocated(open_memstream(&text, &size));
    for (unsigned i = 0; i < space->count; i++) {
        if (choice->at[i] == 0)
            continue;
        if (ftell(stream) > 0)
            fputs(separator, stream);
        write(stream, space->axes[i].setting, space->axes[i].values[choice->at[i]]);
    }
    fclose(stream);
    return allocated(text);
}

char *choice_as_variables(const struct space *space, const struct choice *choice)
{
    return choice_changes(choice) ? join_changes(space, choice, " ", write_variable)
                                  : allocated(strdup("default"));
}

char *choice_as_code(const struct space *space, const struct choice *choice)
{
    return join_changes(space, choice, ", ", write_member);
}
