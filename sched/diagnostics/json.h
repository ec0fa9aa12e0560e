/*
 * Writing JSON. The commas, brackets, quotes and escapes are all here. `key` is NULL for the
 * outermost value and for the elements of an array.
 */
#ifndef BELAY_SCHED_DIAGNOSTICS_JSON_H
#define BELAY_SCHED_DIAGNOSTICS_JSON_H

#include "sched/diagnostics/print.h"

struct belay__json {
    struct belay__printer *out;
    unsigned depth;
    char closers[8]; /* of the open objects and arrays, outermost first */
    bool needs_comma;
};

/* Each object or array lasts until its belay__json_end(). */
void belay__json_object(struct belay__json *json, const char *key);
void belay__json_array(struct belay__json *json, const char *key);
void belay__json_end(struct belay__json *json);

/* Writes nothing if `text` is NULL. */
void belay__json_string(struct belay__json *json, const char *key, const char *text);
void belay__json_bool(struct belay__json *json, const char *key, bool value);
void belay__json_int(struct belay__json *json, const char *key, int64_t value);
void belay__json_thousandths(struct belay__json *json, const char *key, int64_t value);

/* Objects. */
void belay__json_cancel(struct belay__json *json, const struct belay__fact *scope);
void belay__json_fact(struct belay__json *json, const char *key, const struct belay__fact *fact);

/* Members of the open object. A NULL site has none. */
void belay__json_site(struct belay__json *json, const belay_site *site);
void belay__json_fold(struct belay__json *json, const struct belay__fold *fold);

#endif
