#include "sched/diagnostics/print.h"

#include <inttypes.h>
#include <stdarg.h>

#include "sched/base/libc.h"
#include "sched/diagnostics/snapshot.h"

/* Past this, indenting would make the text grow as the square of the depth. */
enum { DEEPEST_MARGIN = 48 };

static const char *const kind_names[] = {
    [BELAY__GROUP] = "group",      [BELAY__TIMEOUT] = "timeout", [BELAY__SHIELD] = "shield",
    [BELAY__WITHIN] = "within",    [BELAY__FACT_TASK] = "task",  [BELAY__FACT_FRAME] = "frame",
    [BELAY__FACT_DEFER] = "defer", [BELAY__FACT_WAIT] = "wait",  [BELAY__FACT_HOLD] = "hold",
};

int belay__print_begin(struct belay__printer *out, const belay_runtime *runtime, FILE *file,
                       belay_format format)
{
    *out = (struct belay__printer){
        .file = file, .json = format == BELAY_JSON, .signal_mask = belay__sigpipe_block()};
    return runtime && file && (unsigned)format <= BELAY_JSON ? 0 : -EINVAL;
}

static void fail(struct belay__printer *out)
{
    out->error = errno ? -errno : -EIO;
}

int belay__print_end(struct belay__printer *out, int error)
{
    if (!error && !out->error && fflush(out->file))
        fail(out);
    belay__sigpipe_restore(&out->signal_mask, out->error);
    return error ? error : out->error;
}

void belay__print(struct belay__printer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!out->error && vfprintf(out->file, format, arguments) < 0)
        fail(out);
    va_end(arguments);
}

/* The bytes of the UTF-8 character at `text`, or 0 if there is none or it is a control. */
static int printable_bytes(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

    if (*text < 0xc0 || *text > 0xf4)
        return *text >= ' ' && *text <= '~';

    int size = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    uint32_t code = *text & 0x7fU >> size;
    for (int i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    return code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

/* How much of the text can be written as it is. */
static int plain_bytes(const unsigned char *text, bool json)
{
    int length = 0;

    for (int size; (size = printable_bytes(text + length)); length += size)
        if (json && (text[length] == '"' || text[length] == '\\'))
            break;
    return length;
}

void belay__print_string(struct belay__printer *out, const char *text)
{
    const char *quote = out->json ? "\"" : "";

    belay__print(out, "%s", quote);
    for (const unsigned char *at = (const unsigned char *)(text ? text : "?"); *at;) {
        int plain = plain_bytes(at, out->json);

        if (plain)
            belay__print(out, "%.*s", plain, (const char *)at);
        else
            belay__print(out, out->json ? "\\u%04x" : "\\x%02x", *at);
        at += plain ? plain : 1;
    }
    belay__print(out, "%s", quote);
}

void belay__print_member(struct belay__printer *out, const char *key, const char *text)
{
    if (!text)
        return;
    belay__print(out, ",\"%s\":", key);
    belay__print_string(out, text);
}

void belay__print_duration(struct belay__printer *out, int64_t ns)
{
    int64_t unit_ns = ns < BELAY_MS(1)    ? BELAY_US(1)
                      : ns < BELAY_SEC(1) ? BELAY_MS(1)
                                          : BELAY_SEC(1);
    int64_t tenths = ns > 0 ? ns / (unit_ns / 10) : 0;

    belay__print(out, "%" PRId64 ".%d %s", tenths / 10, (int)(tenths % 10),
                 unit_ns == BELAY_US(1)   ? "us"
                 : unit_ns == BELAY_MS(1) ? "ms"
                                          : "s");
}

void belay__print_site(struct belay__printer *out, const belay_site *site)
{
    if (site && out->json) {
        belay__print_member(out, "file", site->file);
        belay__print(out, ",\"line\":%d", site->line);
        belay__print_member(out, "text", site->text);
    } else if (site) {
        belay__print(out, " at ");
        belay__print_string(out, site->file);
        belay__print(out, ":%d: ", site->line);
        belay__print_string(out, site->text);
    }
}

static void print_cancel_json(struct belay__printer *out, const struct belay__fact *scope)
{
    belay__print(out, "{\"cause\":\"%s\",\"code\":%d,\"dropped\":%s,\"age_ns\":%" PRId64,
                 belay_cause_name(scope->reason.cause), scope->reason.code,
                 scope->dropped ? "true" : "false", out->now_ns - scope->requested_ns);
    belay__print_member(out, "task", scope->name);
    belay__print_site(out, scope->site);
    belay__print(out, "}");
}

static void print_cancel_text(struct belay__printer *out, const struct belay__fact *scope)
{
    belay__print(out, "cancelled ");
    belay__print_duration(out, out->now_ns - scope->requested_ns);
    belay__print(out, " ago by %s", belay_cause_name(scope->reason.cause));
    if (scope->reason.code)
        belay__print(out, " (code %d)", scope->reason.code);
    if (scope->site) {
        belay__print(out, " in ");
        belay__print_string(out, scope->name);
        belay__print(out, " after ");
        belay__print_string(out, scope->site->file);
        belay__print(out, ":%d", scope->site->line);
    }
    if (scope->dropped)
        belay__print(out, ", dropped");
}

void belay__print_cancel(struct belay__printer *out, const struct belay__fact *scope)
{
    if (out->json)
        print_cancel_json(out, scope);
    else
        print_cancel_text(out, scope);
}

static const char *state_name(const struct belay__fact *task)
{
    return task->state == BELAY__RUNNING ? "running"
           : task->state == BELAY__WOKEN ? "ready"
                                         : "waiting";
}

static bool shows_object(const struct belay__fact *fact)
{
    return fact->object && (fact->kind == BELAY__FACT_WAIT || fact->kind == BELAY__FACT_HOLD);
}

static void print_fact_json(struct belay__printer *out, const struct belay__fact *fact)
{
    belay__print(out, "{\"kind\":\"%s\"", kind_names[fact->kind]);
    if (!belay__fact_is_scope(fact)) {
        belay__print_member(out, "name", fact->name);
        belay__print_site(out, fact->site);
    }
    if (fact->kind == BELAY__FACT_TASK)
        belay__print_member(out, "state", state_name(fact));
    if (fact->state == BELAY__RUNNING)
        belay__print(out, ",\"worker\":%u", fact->worker);
    if (shows_object(fact))
        belay__print(out, ",\"object\":\"%p\"", fact->object);
    if (fact->due_ns)
        belay__print(out, ",\"due_in_ns\":%" PRId64, fact->due_ns - out->now_ns);
    if (fact->reason.cause) {
        belay__print(out, ",\"cancel\":");
        print_cancel_json(out, fact);
    }
    belay__print(out, "}");
}

static void print_fact_text(struct belay__printer *out, const struct belay__fact *fact)
{
    belay__print(out, "%s", kind_names[fact->kind]);
    if (!belay__fact_is_scope(fact) && fact->name) {
        belay__print(out, " ");
        belay__print_string(out, fact->name);
    }
    if (!belay__fact_is_scope(fact))
        belay__print_site(out, fact->site);
    if (fact->kind == BELAY__FACT_TASK)
        belay__print(out, ", %s", state_name(fact));
    if (fact->state == BELAY__RUNNING)
        belay__print(out, " on worker %u", fact->worker);
    if (shows_object(fact))
        belay__print(out, " %p", fact->object);
    if (fact->due_ns) {
        belay__print(out, ", due in ");
        belay__print_duration(out, fact->due_ns - out->now_ns);
    }
    if (fact->reason.cause) {
        belay__print(out, ", ");
        print_cancel_text(out, fact);
    }
}

void belay__print_fact(struct belay__printer *out, const struct belay__fact *fact)
{
    if (out->json)
        print_fact_json(out, fact);
    else
        print_fact_text(out, fact);
}

void belay__print_entry(struct belay__printer *out, const struct belay__fold *fold, size_t place,
                        size_t margin)
{
    const struct belay__fact *fact = &fold->entries[place].fact;
    bool is_task = fact->kind == BELAY__FACT_TASK;
    int inset = is_task ? 0 : fact->kind == BELAY__FACT_FRAME ? 1 : 2;

    belay__print(out, "%*s", 2 * ((margin < DEEPEST_MARGIN ? (int)margin : DEEPEST_MARGIN) + inset),
                 "");
    if (is_task && margin > DEEPEST_MARGIN)
        belay__print(out, "(depth %zu) ", fold->depth);
    if (is_task && fold->count > 1)
        belay__print(out, "%zu x ", fold->count);
    print_fact_text(out, fact);
    belay__print(out, "\n");
}

void belay__print_fold(struct belay__printer *out, const struct belay__fold *fold)
{
    belay__print(out, "\"count\":%zu,\"facts\":[", fold->count);
    for (size_t i = 0; i < fold->size; i++) {
        belay__print(out, "%s", i ? "," : "");
        print_fact_json(out, &fold->entries[i].fact);
    }
    belay__print(out, "]");
}
