#include "sched/topology/settings.h"

#include "sched/topology/cpuset.h"
#include "sched/topology/number.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#define KB INT64_C(1024)
#define MB (1024 * KB)
#define GB (1024 * MB)
#define US INT64_C(1000)
#define MS (1000 * US)
#define SEC (1000 * MS)

#define SETTING(member, VARIABLE, KIND)                                             \
    .name = #member, .variable = "BELAY_" #VARIABLE, .kind = BELAY__SETTING_##KIND, \
    .offset = offsetof(belay_config, member), .size = sizeof((belay_config){0}.member)
#define CHOICES(...)                                                 \
    .choices = ((const char *const[]){__VA_ARGS__, NULL}), .min = 1, \
    .max = sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *)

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
    {SETTING(trace, TRACE, FLAG), .preset = "off", .max = 1,
     .help = "Whether to record what cancels hit"},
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

static bool allows(const struct belay__setting *setting, int64_t value)
{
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
static const struct belay__unit *units_of(const struct belay__setting *setting)
{
    static const struct belay__unit plain[] = {{"", 1}, {0}};
    static const struct belay__unit times[] = {{"s", SEC}, {"ms", MS}, {"us", US}, {"µs", US},
                                               {"ns", 1},  {"", 1},    {0}};
    static const struct belay__unit sizes[] = {{"GB", GB},  {"GiB", GB}, {"G", GB},  {"MB", MB},
                                               {"MiB", MB}, {"M", MB},   {"KB", KB}, {"KiB", KB},
                                               {"K", KB},   {"", 1},     {"B", 1},   {0}};
    if (setting->kind == BELAY__SETTING_DURATION)
        return times;
    return setting->kind == BELAY__SETTING_BYTES ? sizes : plain;
}

/* Parsing */

enum { INVALID = -2 };

static bool is_any_of(const char *text, const char *const *words)
{
    while (*words && !belay__text_is(text, *words))
        words++;
    return *words != NULL;
}

static const char *const off_words[] = {"off", "no", "false", "0", NULL};
static const char *const on_words[] = {"on", "yes", "true", "1", NULL};

static int64_t parse_choice(const struct belay__setting *setting, const char *text)
{
    for (int i = 0; setting->choices[i]; i++) {
        const char *choice = setting->choices[i];
        if (belay__text_is(text, choice) ||
            (is_any_of(choice, on_words) && is_any_of(text, on_words)) ||
            ((is_any_of(choice, off_words) || belay__text_is(choice, "none")) &&
             is_any_of(text, off_words)))
            return i + 1;
    }
    return INVALID;
}

/* Takes plain decimals only: no sign, exponent or hexadecimal. Zero means off. */
static int64_t parse_number(const struct belay__setting *setting, const char *text)
{
    double number = belay__number_parse(text, units_of(setting), setting->max);
    if (number < 0 || strpbrk(text, "+-eExX"))
        return INVALID;
    int64_t value = (int64_t)(number + 0.001); /* 1.001 * 1000 is just under 1001 */
    return value == 0 ? BELAY_OFF : value;
}

static int64_t parse_value(const struct belay__setting *setting, const char *text)
{
    if (setting->kind == BELAY__SETTING_CHOICE)
        return parse_choice(setting, text);
    if (setting->kind == BELAY__SETTING_FLAG)
        return is_any_of(text, on_words) ? 1 : is_any_of(text, off_words) ? 0 : INVALID;
    return is_any_of(text, off_words) ? BELAY_OFF : parse_number(setting, text);
}

static bool may_stay_zero(const struct belay__setting *setting)
{
    return setting->kind != BELAY__SETTING_CHOICE && belay__text_is(setting->preset, "auto");
}

bool belay__setting_parse(const struct belay__setting *setting, const char *text,
                          belay_config *config)
{
    bool automatic = may_stay_zero(setting) && belay__text_is(text, "auto");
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
    const struct belay__unit *unit = units_of(setting);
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

/* Checks a member that the program has set, or else fills it from its variable or its default. */
static int resolve_member(const struct belay__setting *setting, belay_config *config, char *why,
                          size_t why_size)
{
    int64_t value = belay__setting_get(setting, config);
    if (value == 0) {
        const char *text = secure_getenv(setting->variable);
        if (!text || belay__text_is(text, ""))
            text = setting->preset;
        if (belay__setting_parse(setting, text, config))
            return 0;
        return refuse(setting, "", setting->variable, text, why, why_size);
    }
    if (setting->kind == BELAY__SETTING_CPUS ? is_cpu_list(config->cpus) : allows(setting, value))
        return 0;
    char text[BELAY__SETTING_TEXT_SIZE];
    return refuse(setting, "belay_config.", setting->name,
                  belay__setting_format(setting, config, text), why, why_size);
}

static int64_t floor_power_of_two(int64_t value)
{
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)value));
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
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        int error = resolve_member(setting, resolved, why, why_size);
        if (error)
            return error;
        if (setting->power_of_two)
            set(setting, resolved, floor_power_of_two(belay__setting_get(setting, resolved)));
    }
    if (resolved->stack_bytes == 0)
        resolved->stack_bytes = default_stack_bytes();
    return 0;
}
