#include "sched/diagnostics/json.h"

/* Each element of a top-level member gets a line of its own. */
static struct belay__printer *begin_value(struct belay__json *json, const char *key)
{
    belay__print(json->out, "%s%s", json->needs_comma ? "," : "",
                 !key && json->depth == 2 ? "\n" : "");
    if (key)
        belay__print(json->out, "\"%s\":", key);
    json->needs_comma = true;
    return json->out;
}

static void begin_container(struct belay__json *json, const char *key, char opener, char closer)
{
    assert(json->depth < sizeof json->closers);
    belay__print(begin_value(json, key), "%c", opener);
    json->closers[json->depth++] = closer;
    json->needs_comma = false;
}

void belay__json_object(struct belay__json *json, const char *key)
{
    begin_container(json, key, '{', '}');
}

void belay__json_array(struct belay__json *json, const char *key)
{
    begin_container(json, key, '[', ']');
}

void belay__json_end(struct belay__json *json)
{
    json->depth--;
    belay__print(json->out, "%c%s", json->closers[json->depth], json->depth ? "" : "\n");
    json->needs_comma = true;
}

void belay__json_string(struct belay__json *json, const char *key, const char *text)
{
    if (!text)
        return;
    belay__print(begin_value(json, key), "\"");
    belay__print_escaped(json->out, text, "\"\\", "\\u00");
    belay__print(json->out, "\"");
}

void belay__json_bool(struct belay__json *json, const char *key, bool value)
{
    belay__print(begin_value(json, key), "%s", value ? "true" : "false");
}

void belay__json_int(struct belay__json *json, const char *key, int64_t value)
{
    belay__print(begin_value(json, key), "%" PRId64, value);
}

void belay__json_thousandths(struct belay__json *json, const char *key, int64_t value)
{
    belay__print(begin_value(json, key), "%" PRId64 ".%03d", value / 1000, (int)(value % 1000));
}

void belay__json_site(struct belay__json *json, const belay_site *site)
{
    if (!site)
        return;
    belay__json_string(json, "file", site->file);
    belay__json_int(json, "line", site->line);
    belay__json_string(json, "text", site->text);
}

void belay__json_cancel(struct belay__json *json, const struct belay__fact *scope)
{
    belay__json_object(json, "cancel");
    belay__json_string(json, "cause", belay_cause_name(scope->reason.cause));
    belay__json_int(json, "code", scope->reason.code);
    belay__json_bool(json, "dropped", scope->dropped);
    belay__json_int(json, "age_ns", json->out->now_ns - scope->requested_ns);
    belay__json_string(json, "task", scope->name);
    belay__json_site(json, scope->site);
    belay__json_end(json);
}

void belay__json_fact(struct belay__json *json, const char *key, const struct belay__fact *fact)
{
    belay__json_object(json, key);
    belay__json_string(json, "kind", belay__fact_kinds[fact->kind]);
    if (!belay__fact_is_scope(fact)) {
        belay__json_string(json, "name", fact->name);
        belay__json_site(json, fact->site);
    }
    belay__json_string(json, "state", belay__fact_state(fact));
    if (fact->state == BELAY__RUNNING)
        belay__json_int(json, "worker", fact->worker);
    if (belay__fact_shows_object(fact))
        belay__print(begin_value(json, "object"), "\"%p\"", fact->object);
    if (fact->due_ns)
        belay__json_int(json, "due_in_ns", fact->due_ns - json->out->now_ns);
    if (fact->reason.cause)
        belay__json_cancel(json, fact);
    belay__json_end(json);
}

void belay__json_fold(struct belay__json *json, const struct belay__fold *fold)
{
    belay__json_int(json, "count", (int64_t)fold->count);
    belay__json_array(json, "facts");
    for (size_t i = 0; i < fold->size; i++)
        belay__json_fact(json, NULL, &fold->entries[i].fact);
    belay__json_end(json);
}
