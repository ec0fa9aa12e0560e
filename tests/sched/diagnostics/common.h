/* Taking dumps as strings or as parsed JSON, and looking into them. */
#ifndef TESTS_SCHED_DIAGNOSTICS_COMMON_H
#define TESTS_SCHED_DIAGNOSTICS_COMMON_H

#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>

#include "tests/support/tasks.h"

typedef int dumper(belay_runtime *runtime, FILE *out, belay_format format);

/* It lasts until the next call. */
static inline const char *dump(dumper *write, belay_runtime *runtime, belay_format format)
{
    static char *text;
    size_t size;

    free(text);
    FILE *out = open_memstream(&text, &size);
    EXPECT_EQ(write(runtime, out, format), 0);
    fclose(out);
    return text;
}

/* It lasts until the next call. */
static inline json_t *dump_json(dumper *write, belay_runtime *runtime)
{
    static json_t *parsed;
    const char *text = dump(write, runtime, BELAY_JSON);
    json_error_t error;

    json_decref(parsed);
    parsed = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!parsed)
        FAIL("%s in\n%.2000s", error.text, text);
    return parsed;
}

static inline int dump_timeline(belay_runtime *runtime, FILE *out, belay_format format)
{
    (void)format;
    return belay_dump_timeline(runtime, out);
}

/* Follows a path such as "cancels.0.at.line". Gives NULL if it leads nowhere. */
static inline json_t *at(json_t *json, const char *path)
{
    while (json && *path) {
        size_t length = strcspn(path, ".");

        json = json_is_array(json) ? json_array_get(json, strtoul(path, NULL, 10))
                                   : json_object_getn(json, path, length);
        path += length + (path[length] == '.');
    }
    return json;
}

static inline int64_t number_at(json_t *json, const char *path)
{
    if (!json_is_integer(at(json, path)))
        FAIL("no number at %s in %.2000s", path, json_dumps(json, 0));
    return json_integer_value(at(json, path));
}

static inline const char *text_at(json_t *json, const char *path)
{
    return json_is_string(at(json, path)) ? json_string_value(at(json, path)) : "(none)";
}

/* The first element of an array with this text at `path`, or NULL. */
static inline json_t *find(json_t *array, const char *path, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (strcmp(text_at(json_array_get(array, i), path), text) == 0)
            return json_array_get(array, i);
    return NULL;
}

/* Compares with a pattern in which `*` is anything, line by line. */
static inline void expect_lines(const char *text, const char *pattern)
{
    for (const char *line = text; *line || *pattern;) {
        char *have = strndup(line, strcspn(line, "\n"));
        char *want = strndup(pattern, strcspn(pattern, "\n"));

        if (fnmatch(want, have, FNM_NOESCAPE) != 0)
            FAIL("expected the line\n%s\nnot\n%s\nin\n%.2500s", want, have, text);
        line += strlen(have) + (line[strlen(have)] == '\n');
        pattern += strlen(want) + (pattern[strlen(want)] == '\n');
        free(have);
        free(want);
    }
}

static inline belay_metrics totals(belay_runtime *runtime)
{
    belay_metrics metrics;

    EXPECT_EQ(belay_metrics_read(runtime, BELAY_ALL_WORKERS, &metrics), 0);
    return metrics;
}

/* Waits until the runtime has so many tasks, and all of them are waiting. */
static inline void settle(belay_runtime *runtime, int64_t tasks)
{
    for (int calm = 0; calm < 2; test_nap(BELAY_US(200))) {
        json_t *json = dump_json(belay_dump_tasks, runtime);
        json_t *folds = at(json, "folds");

        calm = number_at(json, "tasks") == tasks && !find(folds, "facts.0.state", "running") &&
                       !find(folds, "facts.0.state", "ready")
                   ? calm + 1
                   : 0;
    }
}

static inline belay_runtime *start(belay_config config)
{
    belay_runtime *runtime;

    config.on_error = test_hook;
    EXPECT_EQ(belay_runtime_start(&runtime, &config), 0);
    return runtime;
}

static inline void stop(belay_runtime *runtime)
{
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);
}

#define NEXT_LINE (__LINE__ + 1)

#endif
