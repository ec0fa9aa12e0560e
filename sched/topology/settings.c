#include "sched/topology/settings.h"

#include "sched/topology/cpuset.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KB INT64_C(1024)
#define MB (1024 * KB)
#define GB (1024 * MB)
#define US INT64_C(1000)
#define MS (1000 * US)
#define SEC (1000 * MS)

#define SETTING(member, VARIABLE, KIND)                                             \
    .name = #member, .variable = "BELAY_" #VARIABLE, .kind = BELAY__SETTING_##KIND, \
    .offset = offsetof(belay_config, member), .size = sizeof((belay_config){0}.member)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

const struct belay__setting belay__settings[] = {
    {SETTING(workers, WORKERS, COUNT), .preset = "auto", .min = 1, .max = BELAY__MAX_WORKERS,
     .help = "Worker threads; auto is one per core, within the CPU quota"},
    {SETTING(cpus, CPUS, CPUS), .preset = "auto",
     .help = "CPUs for the runtime's threads; auto is the caller's affinity"},
    {SETTING(smt, SMT, CHOICE), .preset = "auto", CHOICES("auto", "on", "off"),
     .help = "Whether workers share a core; auto only if workers or cpus asks for it"},
    {SETTING(placement, PLACEMENT, CHOICE), .preset = "packed", CHOICES("packed", "spread"),
     .help = "Which cores to take when there are more cores than workers"},
    {SETTING(pinning, PINNING, CHOICE), .preset = "auto", CHOICES("auto", "on", "off"),
     .help = "Whether each worker is bound to one CPU"},
    {SETTING(steal, STEAL, CHOICE), .preset = "all",
     CHOICES("none", "sibling", "cache", "node", "all"),
     .help = "How far away an idle worker looks for tasks"},
    {SETTING(spin_ns, SPIN_NS, DURATION), .preset = "50us", .min = 1, .max = 3600 * SEC,
     .may_be_off = true, .help = "How long an idle worker looks for work before it sleeps"},
    {SETTING(tick_ns, TICK_NS, DURATION), .preset = "16384ns", .min = 1024, .max = 1 << 24,
     .power_of_two = true, .help = "Resolution of timers"},
    {SETTING(stack_bytes, STACK_BYTES, BYTES), .preset = "auto", .min = 128 * KB, .max = GB,
     .help = "Size of each worker's C stack; auto is that of any new thread"},
    {SETTING(driver, DRIVER, CHOICE), .preset = "auto", CHOICES("auto", "io_uring", "epoll"),
     .help = "Kernel interface for I/O; auto is io_uring unless the kernel refuses it"},
    {SETTING(ring_entries, RING_ENTRIES, COUNT), .preset = "256", .min = 8, .max = 4096,
     .power_of_two = true, .help = "Most submission slots in each worker's ring"},
    {SETTING(buffer_bytes, BUFFER_BYTES, BYTES), .preset = "16KB", .min = 64, .max = MB,
     .help = "Size of a receive buffer"},
    {SETTING(buffer_count, BUFFER_COUNT, COUNT), .preset = "1024", .min = 2, .max = 32768,
     .power_of_two = true, .help = "Most receive buffers in each worker's pool"},
    {SETTING(blocking_threads, BLOCKING_THREADS, COUNT), .preset = "64", .min = 1, .max = 4096,
     .help = "Most threads that run blocking jobs at once"},
    {SETTING(trace, TRACE, FLAG), .preset = "off", .help = "Whether to record what cancels hit"},
    {SETTING(stall_ns, STALL_NS, DURATION), .preset = "100ms", .min = 100 * US, .max = 3600 * SEC,
     .may_be_off = true, .help = "How long a task may keep its worker before it is reported"},
    {SETTING(overdue_ns, OVERDUE_NS, DURATION), .preset = "5s", .min = MS, .max = 3600 * SEC,
     .may_be_off = true, .help = "How long a cancel may go unanswered before it is reported"},
    {0},
};

/* Members */

int64_t belay__setting_get(const struct belay__setting *setting, const belay_config *config)
{
    const void *member = (const char *)config + setting->offset;
    if (setting->kind == BELAY__SETTING_CPUS)
        return config->cpus != NULL;
    if (setting->kind == BELAY__SETTING_FLAG)
        return *(const bool *)member;
    if (setting->size == sizeof(unsigned))
        return *(const unsigned *)member;
    return *(const int64_t *)member;
}

static void set(const struct belay__setting *setting, belay_config *config, int64_t value)
{
    void *member = (char *)config + setting->offset;
    if (setting->kind == BELAY__SETTING_FLAG)
        *(bool *)member = value != 0;
    else if (setting->size == sizeof(unsigned))
        *(unsigned *)member = (unsigned)value;
    else
        *(int64_t *)member = value;
}

static int64_t count_choices(const struct belay__setting *setting)
{
    int64_t count = 0;
    while (setting->choices[count])
        count++;
    return count;
}

static bool allows(const struct belay__setting *setting, int64_t value)
{
    if (setting->kind == BELAY__SETTING_FLAG)
        return value == 0 || value == 1;
    if (setting->kind == BELAY__SETTING_CHOICE)
        return value >= 1 && value <= count_choices(setting);
    if (value == BELAY_OFF)
        return setting->may_be_off;
    return value >= setting->min && value <= setting->max;
}

static bool is_cpu_list(const char *text)
{
    struct belay__cpuset cpus;
    return belay__cpuset_parse(&cpus, text);
}

/* Units, largest first. Of those that are equal, the first is the one to print. */

struct unit {
    const char *name;
    int64_t scale;
};

static const struct unit *units_of(const struct belay__setting *setting)
{
    static const struct unit plain[] = {{"", 1}, {0}};
    static const struct unit times[] = {{"s", SEC}, {"ms", MS}, {"us", US}, {"µs", US},
                                        {"ns", 1},  {"", 1},    {0}};
    static const struct unit sizes[] = {{"GB", GB},  {"GiB", GB}, {"G", GB},  {"MB", MB},
                                        {"MiB", MB}, {"M", MB},   {"KB", KB}, {"KiB", KB},
                                        {"K", KB},   {"", 1},     {"B", 1},   {0}};
    if (setting->kind == BELAY__SETTING_DURATION)
        return times;
    return setting->kind == BELAY__SETTING_BYTES ? sizes : plain;
}

/* Parsing. It avoids strtod() and tolower(), which follow the program's locale. */

enum { NONSENSE = -2 };

static const char spaces[] = " \t\r\n";

static int fold(char letter)
{
    if (letter == '-')
        return '_';
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Whether the text is this word, but for case and the spaces around it. */
static bool says(const char *text, const char *word)
{
    text += strspn(text, spaces);
    for (; *word; text++, word++)
        if (fold(*text) != fold(*word))
            return false;
    return text[strspn(text, spaces)] == '\0';
}

static bool says_off(const char *text)
{
    return says(text, "off") || says(text, "no") || says(text, "false") || says(text, "0");
}

static bool says_on(const char *text)
{
    return says(text, "on") || says(text, "yes") || says(text, "true") || says(text, "1");
}

static int64_t parse_choice(const struct belay__setting *setting, const char *text)
{
    for (int i = 0; setting->choices[i]; i++) {
        const char *choice = setting->choices[i];
        if (says(text, choice) || (says_on(choice) && says_on(text)) ||
            ((says_off(choice) || says(choice, "none")) && says_off(text)))
            return i + 1;
    }
    return NONSENSE;
}

/* Reads "4", "64 KB" or "1.5ms". A fraction needs a unit that is made of smaller ones. */
static int64_t parse_number(const struct belay__setting *setting, const char *text)
{
    text += strspn(text, spaces);
    if (!isdigit((unsigned char)*text))
        return NONSENSE;
    char *rest;
    int64_t whole = strtoll(text, &rest, 10);
    int64_t numerator = 0;
    int64_t denominator = 1;
    if (*rest == '.') {
        for (rest++; isdigit((unsigned char)*rest) && denominator < SEC; rest++) {
            numerator = numerator * 10 + (*rest - '0');
            denominator *= 10;
        }
    }
    const struct unit *unit = units_of(setting);
    while (unit->name && !says(rest, unit->name))
        unit++;
    if (!unit->name || whole > setting->max / unit->scale || (numerator && unit->scale == 1))
        return NONSENSE;
    int64_t value = whole * unit->scale + numerator * unit->scale / denominator;
    return value == 0 ? BELAY_OFF : value;
}

static int64_t parse_value(const struct belay__setting *setting, const char *text)
{
    if (setting->kind == BELAY__SETTING_CHOICE)
        return parse_choice(setting, text);
    if (setting->kind == BELAY__SETTING_FLAG)
        return says_on(text) || says_off(text) ? says_on(text) : NONSENSE;
    return says_off(text) ? BELAY_OFF : parse_number(setting, text);
}

static bool may_stay_zero(const struct belay__setting *setting)
{
    return setting->kind != BELAY__SETTING_CHOICE && says(setting->preset, "auto");
}

bool belay__setting_parse(const struct belay__setting *setting, const char *text,
                          belay_config *config)
{
    bool automatic = may_stay_zero(setting) && says(text, "auto");
    if (setting->kind == BELAY__SETTING_CPUS) {
        if (!automatic && !is_cpu_list(text))
            return false;
        config->cpus = automatic ? NULL : text;
        return true;
    }
    int64_t value = automatic ? 0 : parse_value(setting, text);
    if (!automatic && !allows(setting, value))
        return false;
    set(setting, config, value);
    return true;
}

/* Printing */

static const char *format_number(const struct belay__setting *setting, int64_t value, char *text,
                                 size_t size)
{
    const struct unit *unit = units_of(setting);
    while (value % unit->scale != 0)
        unit++;
    snprintf(text, size, "%" PRId64 "%s", value / unit->scale, unit->name);
    return text;
}

const char *belay__setting_format(const struct belay__setting *setting, const belay_config *config,
                                  char text[static BELAY__SETTING_TEXT_SIZE])
{
    int64_t value = belay__setting_get(setting, config);
    if (value == 0)
        return setting->preset;
    if (setting->kind == BELAY__SETTING_CPUS)
        return config->cpus;
    if (setting->kind == BELAY__SETTING_FLAG)
        return "on";
    if (setting->kind == BELAY__SETTING_CHOICE && allows(setting, value))
        return setting->choices[value - 1];
    if (setting->may_be_off && value == BELAY_OFF)
        return "off";
    return format_number(setting, value, text, BELAY__SETTING_TEXT_SIZE);
}

static const char *list_choices(const struct belay__setting *setting, char *text)
{
    char *end = stpcpy(text, setting->choices[0]);
    for (const char *const *choice = setting->choices + 1; *choice; choice++)
        end = stpcpy(stpcpy(end, choice[1] ? ", " : " or "), *choice);
    return text;
}

const char *belay__setting_allowed(const struct belay__setting *setting,
                                   char text[static BELAY__SETTING_TEXT_SIZE])
{
    if (setting->kind == BELAY__SETTING_CPUS)
        return "a list such as 0-3,8, or auto";
    if (setting->kind == BELAY__SETTING_FLAG)
        return "on or off";
    if (setting->kind == BELAY__SETTING_CHOICE)
        return list_choices(setting, text);
    char min[32];
    char max[32];
    snprintf(text, BELAY__SETTING_TEXT_SIZE, "%s to %s%s%s",
             format_number(setting, setting->min, min, sizeof min),
             format_number(setting, setting->max, max, sizeof max),
             setting->may_be_off ? ", or off" : "", may_stay_zero(setting) ? ", or auto" : "");
    return text;
}

/* Resolving */

static int refuse(const struct belay__setting *setting, const char *prefix, const char *name,
                  const char *value, char *why, size_t why_size)
{
    char allowed[BELAY__SETTING_TEXT_SIZE];
    snprintf(why, why_size, "%s%s is \"%.48s\", but must be %s", prefix, name, value,
             belay__setting_allowed(setting, allowed));
    return -EINVAL;
}

static int check_member(const struct belay__setting *setting, const belay_config *config, char *why,
                        size_t why_size)
{
    if (setting->kind == BELAY__SETTING_CPUS ? is_cpu_list(config->cpus)
                                             : allows(setting, belay__setting_get(setting, config)))
        return 0;
    char text[BELAY__SETTING_TEXT_SIZE];
    return refuse(setting, "belay_config.", setting->name,
                  belay__setting_format(setting, config, text), why, why_size);
}

static int fill_member(const struct belay__setting *setting, belay_config *config, char *why,
                       size_t why_size)
{
    const char *text = secure_getenv(setting->variable);
    if (!text || says(text, ""))
        text = setting->preset;
    if (belay__setting_parse(setting, text, config))
        return 0;
    return refuse(setting, "", setting->variable, text, why, why_size);
}

static void round_down(const struct belay__setting *setting, belay_config *config)
{
    int64_t value = belay__setting_get(setting, config);
    while (value & (value - 1))
        value &= value - 1;
    set(setting, config, value);
}

/* The C library's choice follows `ulimit -s`, which may be tiny. */
static size_t default_stack_bytes(void)
{
    size_t bytes = 0;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) == 0) {
        pthread_attr_getstacksize(&attributes, &bytes);
        pthread_attr_destroy(&attributes);
    }
    return bytes > 128 * KB ? bytes : 128 * KB;
}

int belay__settings_resolve(const belay_config *config, belay_config *resolved, char *why,
                            size_t why_size)
{
    static const belay_config defaults;
    *resolved = config ? *config : defaults;
    if (memcmp(resolved->reserved, defaults.reserved, sizeof defaults.reserved) != 0) {
        snprintf(why, why_size, "belay_config is uninitialised, or has a setting of a later belay");
        return -EINVAL;
    }
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        int error = belay__setting_get(setting, resolved)
                        ? check_member(setting, resolved, why, why_size)
                        : fill_member(setting, resolved, why, why_size);
        if (error)
            return error;
        if (setting->power_of_two)
            round_down(setting, resolved);
    }
    if (resolved->stack_bytes == 0)
        resolved->stack_bytes = default_stack_bytes();
    return 0;
}
