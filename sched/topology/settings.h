/*
 * The table of settings: for each member of belay_config, its variable, range, default and help.
 */
#ifndef BELAY_SCHED_TOPOLOGY_SETTINGS_H
#define BELAY_SCHED_TOPOLOGY_SETTINGS_H

#include <belay/config.h>

enum {
    BELAY__MAX_WORKERS = 4096,
    BELAY__SETTING_TEXT_SIZE = 128, /* fits any text below but a CPU list */
};

enum belay__setting_kind {
    BELAY__SETTING_COUNT,
    BELAY__SETTING_BYTES,
    BELAY__SETTING_DURATION,
    BELAY__SETTING_CHOICE,
    BELAY__SETTING_FLAG,
    BELAY__SETTING_CPUS,
};

struct belay__setting {
    const char *name;     /* of the member */
    const char *variable; /* in the environment */
    const char *help;
    const char *preset; /* the default, as a user would type it; "auto" leaves the member zero */
    size_t offset, size;
    enum belay__setting_kind kind;
    bool power_of_two;          /* rounded down to one */
    bool may_be_off;            /* takes BELAY_OFF */
    int64_t min, max;           /* of a number, a choice or a flag */
    const char *const *choices; /* names of the values from 1 up, then NULL */
};

/* Ends with an entry that has no name. */
extern const struct belay__setting belay__settings[];

/*
 * Fills *resolved with config (may be NULL), then BELAY_* variables, then defaults, so that every
 * member holds its final value. `workers` may stay 0 and `cpus` NULL, for automatic; `cpus` points
 * into the config or the environment. A duration that is off is negative.
 *
 * Returns 0, or -EINVAL with `why` naming the setting, the value and what is allowed.
 */
int belay__settings_resolve(const belay_config *config, belay_config *resolved, char *why,
                            size_t why_size);

/* Sets one member from text as a user types it. Returns false if that is not allowed. */
bool belay__setting_parse(const struct belay__setting *setting, const char *text,
                          belay_config *config);

/* The member as a number. A flag is 0 or 1, and so is the presence of a CPU list. */
int64_t belay__setting_get(const struct belay__setting *setting, const belay_config *config);

/* The member as text that parses back to it. Returns `text`, or a longer-lived string. */
const char *belay__setting_format(const struct belay__setting *setting, const belay_config *config,
                                  char text[static BELAY__SETTING_TEXT_SIZE]);

/* What the setting allows, in words. Returns `text`, or a longer-lived string. */
const char *belay__setting_allowed(const struct belay__setting *setting,
                                   char text[static BELAY__SETTING_TEXT_SIZE]);

#endif
