/*
 * The parts of `belay-bench tune`. A candidate is a choice of settings, and a trial is one run of
 * the command with them in its environment.
 */
#ifndef BENCH_TUNE_TUNE_H
#define BENCH_TUNE_TUNE_H

#include "bench/common/samples.h"

#include <jansson.h>
#include <stdint.h>

/* Private to belay: an entry in its table of settings, which the public API does not show. */
struct belay__setting;

/* space.c: what there is to choose from */

enum { MOST_AXES = 32, MOST_VALUES = 32 };

/* A setting to vary. */
struct axis {
    const struct belay__setting *setting;
    char *values[MOST_VALUES + 1]; /* [0] is what the environment had, or NULL */
    unsigned count;
};

struct space {
    struct axis axes[MOST_AXES];
    unsigned count;
    bool by_user; /* then nothing is left out for seeming to change nothing */
};

/* For each axis, an index into its values. All zero is the default. */
struct choice {
    unsigned char at[MOST_AXES];
};

/* Each operand is SETTING or SETTING=VALUE,VALUE... With none, all that the environment leaves. */
void space_make(struct space *space, char **operands, int count);
void space_free(struct space *space);

/* The same for any two choices that would run in the same way. */
uint64_t choice_fingerprint(const struct space *space, const struct choice *choice);
unsigned choice_changes(const struct choice *choice);

/* The caller frees these: "BELAY_A=x BELAY_B=y" or "default", and the same as C. */
char *choice_as_variables(const struct space *space, const struct choice *choice);
char *choice_as_code(const struct space *space, const struct choice *choice);

/* Puts the choice into this process's environment, for children to inherit. */
void choice_export(const struct space *space, const struct choice *choice);

/* process.c: running the command */

struct outcome {
    enum { COMMAND_DONE, COMMAND_FAILED, COMMAND_STOPPED } end;
    char last_line[4096]; /* of its output */
    char failure[256];
};

/* Stops it at the deadline or at Ctrl-C. Nothing in its process group outlives the call. */
struct outcome command_run(char *const *command, int64_t deadline_ns);

/* figure.c */

/* The last number in the line, or NAN. A time comes back in ns, with "ns" as its `unit`. */
double figure_parse(const char *line, const char **unit);

/* search.c */

struct candidate {
    struct choice choice;
    uint64_t fingerprint;
    struct samples samples;
    bool dropped;  /* from the search, as too slow */
    char *failure; /* why its latest failed trial failed, or NULL */
};

enum verdict {
    VERDICT_BETTER,        /* the winner beats the default by more than the noise */
    VERDICT_NO_BETTER,     /* nothing does */
    VERDICT_UNSURE,        /* there was no time to confirm the winner, which may be the default */
    VERDICT_DEFAULT_FAILS, /* the winner is the best of those that work */
    VERDICT_NO_FIGURE,
};

enum { MOST_CANDIDATES = MOST_AXES * MOST_VALUES + 64 };

struct search {
    /* Given */
    const struct space *space;
    char *const *command;
    double (*read_figure)(const char *line, const char **unit);
    bool lower_is_better;
    int64_t budget_ns;
    int64_t timeout_ns; /* 0: judge by the trials so far */

    /* Found */
    const char *unit;
    struct candidate *ranked[MOST_CANDIDATES]; /* best first, then those without a figure */
    unsigned count;
    unsigned trials;
    struct candidate *baseline; /* the default */
    struct candidate *winner;   /* the baseline, unless the verdict names another */
    enum verdict verdict;
    double gain; /* of the winner over the default, as a fraction of the default's figure */
};

/* Of an even count, the mean of the middle two: nearest rank would give the lesser of two runs. */
double median(struct samples *samples);

void search_run(struct search *search);
void search_free(struct search *search);

/* ranking.c */

void ranking_print(const struct search *search);
json_t *ranking_json(const struct search *search);

#endif
