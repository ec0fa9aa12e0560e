#include "sched/diagnostics/print.h"

#include <stdarg.h>
#include <string.h>

#include "sched/base/libc.h"

/* Past this, indenting would make the text grow as the square of the depth. */
enum { DEEPEST_MARGIN = 48 };

static void fail(struct belay__printer *out)
{
    out->error = errno ? -errno : -EIO;
}

int belay__dump(belay_runtime *runtime, FILE *file, belay_format format,
                int (*write)(struct belay__printer *out, belay_runtime *runtime,
                             belay_format format))
{
    if (!runtime || !file || (unsigned)format > BELAY_JSON)
        return -EINVAL;

    struct belay__printer out = {.file = file};
    sigset_t mask = belay__sigpipe_block();
    int error = write(&out, runtime, format);
    if (!error && !out.error && fflush(file))
        fail(&out);
    belay__sigpipe_restore(&mask, out.error);
    return error ?: out.error;
}

void belay__print(struct belay__printer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!out->error && vfprintf(out->file, format, arguments) < 0)
        fail(out);
    va_end(arguments);
}

/* Returns the size of the UTF-8 character at `text`, or 0 if it is invalid or a control. */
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

void belay__print_escaped(struct belay__printer *out, const char *text, const char *special,
                          const char *escape)
{
    while (*text) {
        const char *plain = text;

        for (int size;
             !strchr(special, *text) && (size = printable_bytes((const unsigned char *)text));)
            text += size;
        belay__print(out, "%.*s", (int)(text - plain), plain);
        if (*text)
            belay__print(out, "%s%02x", escape, (unsigned char)*text++);
    }
}

void belay__print_string(struct belay__printer *out, const char *before, const char *text)
{
    belay__print(out, "%s", before);
    belay__print_escaped(out, text ?: "?", "", "\\x");
}

void belay__print_duration(struct belay__printer *out, const char *before, int64_t ns)
{
    static const struct {
        int64_t ns;
        const char *name;
    } units[] = {{BELAY_US(1), "us"}, {BELAY_MS(1), "ms"}, {BELAY_SEC(1), "s"}};
    int unit = (ns >= BELAY_MS(1)) + (ns >= BELAY_SEC(1));
    int64_t tenths = ns > 0 ? ns / (units[unit].ns / 10) : 0;

    belay__print(out, "%s%" PRId64 ".%d %s", before, tenths / 10, (int)(tenths % 10),
                 units[unit].name);
}

static void print_line_of(struct belay__printer *out, const char *before, const belay_site *site)
{
    belay__print_string(out, before, site->file);
    belay__print(out, ":%d", site->line);
}

void belay__print_cancel(struct belay__printer *out, const char *before,
                         const struct belay__fact *scope)
{
    belay__print(out, "%s", before);
    belay__print_duration(out, "cancelled ", out->now_ns - scope->requested_ns);
    belay__print(out, " ago by %s", belay_cause_name(scope->reason.cause));
    if (scope->reason.code)
        belay__print(out, " (code %d)", scope->reason.code);
    if (scope->site) {
        belay__print_string(out, " in ", scope->name);
        print_line_of(out, " after ", scope->site);
    }
    if (scope->dropped)
        belay__print(out, ", dropped");
}

void belay__print_fact(struct belay__printer *out, const char *before,
                       const struct belay__fact *fact)
{
    belay__print(out, "%s%s", before, belay__fact_kinds[fact->kind]);
    if (!belay__fact_is_scope(fact) && fact->name)
        belay__print_string(out, " ", fact->name);
    if (!belay__fact_is_scope(fact) && fact->site) {
        print_line_of(out, " at ", fact->site);
        belay__print_string(out, ": ", fact->site->text);
    }
    if (fact->kind == BELAY__FACT_TASK)
        belay__print(out, ", %s", belay__fact_state(fact));
    if (fact->state == BELAY__RUNNING)
        belay__print(out, " on worker %u", fact->worker);
    if (belay__fact_shows_object(fact))
        belay__print(out, " %p", fact->object);
    if (fact->due_ns)
        belay__print_duration(out, ", due in ", fact->due_ns - out->now_ns);
    if (fact->reason.cause)
        belay__print_cancel(out, ", ", fact);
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
    belay__print_fact(out, "", fact);
    belay__print(out, "\n");
}
