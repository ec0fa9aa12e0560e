/* Names, file names and source text are the program's, and may hold anything. */
#include "tests/sched/diagnostics/common.h"

BELAY_DECLARE_STATIC(odd);
struct odd {
    belay_hold hold;
};

static belay_hold_type hold_type;

static void abandon(belay_hold *hold)
{
    (void)hold;
}

/* Gives the name of its hold as parsed from JSON, and the dump as text. */
static char *name_in_dump(const char *name, char **text)
{
    belay_runtime *runtime = start((belay_config){.workers = 1});

    hold_type = (belay_hold_type){name, abandon};
    EXPECT_EQ(belay_runtime_spawn(runtime, odd), 0);
    settle(runtime, 1);
    char *parsed = strdup(text_at(dump_json(belay_dump_tasks, runtime), "folds.1.facts.3.name"));
    *text = strdup(dump(belay_dump_tasks, runtime, BELAY_TEXT));
    stop(runtime);
    return parsed;
}

static void expect_name(const char *name, const char *in_json, const char *in_text)
{
    char *text;
    char *parsed = name_in_dump(name, &text);
    int lines = 0;

    if (in_json)
        EXPECT_STR_EQ(parsed, in_json);
    EXPECT_CONTAINS(text, in_text);
    for (const char *c = text; *c; c++) {
        lines += *c == '\n';
        EXPECT(*c == '\n' || ((unsigned char)*c >= ' ' && *c != 0x7f));
    }
    EXPECT_EQ(lines, 5);
    free(parsed);
    free(text);
}

TEST(names_stay_text)
{
    expect_name("\"},{\\", "\"},{\\", "hold \"},{\\\n");
    expect_name("%s%n", "%s%n", "hold %s%n\n");
    expect_name("a\nb\x1b[2J\x7f", "a\nb\x1b[2J\x7f", "hold a\\x0ab\\x1b[2J\\x7f\n");
    expect_name("é€😀", "é€😀", "hold é€😀\n");
    expect_name("\xff\xe2\x82", "ÿâ\xc2\x82", "hold \\xff\\xe2\\x82\n");
    expect_name("\xc0\x80\xed\xa0\x80\xf4\x90\x80\x80\xc2\x9b", NULL,
                "hold \\xc0\\x80\\xed\\xa0\\x80\\xf4\\x90\\x80\\x80\\xc2\\x9b\n");
    expect_name(NULL, "(none)", "hold\n");
}

TEST(any_bytes_give_valid_json)
{
    for (int round = 0; round < test_rounds(20); round++) {
        char name[200] = "";

        for (size_t i = 0; i < sizeof name - 1; i++)
            name[i] = (char)(1 + test_random_below(255));
        expect_name(name, NULL, "hold ");
    }
}

#define ODD_FILE "a\"b\\c\nd\x1b.c"
#define ODD_TEXT "belay_sleep(TEST_HOUR + sizeof \"\\\"\\n%s\")"

struct cancel_odd {
    belay_group group;
};

BELAY_STATIC_TASK(cancel_odd)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, odd));
    BELAY_AWAIT(belay_yield());
    belay_group_cancel(&self->group);
    BELAY_END;
}

TEST(so_do_files_and_awaits)
{
    belay_runtime *runtime = start((belay_config){.workers = 1, .trace = true});

    hold_type = (belay_hold_type){"\"\n", abandon};
    belay_trace(runtime, BELAY_TRACE_CANCELS | BELAY_TRACE_TIMELINE);
    EXPECT_EQ(belay_runtime_spawn(runtime, cancel_odd), 0);
    settle(runtime, 0);

    json_t *hit = at(dump_json(belay_dump_cancels, runtime), "cancels.0.straggler");
    EXPECT_STR_EQ(text_at(hit, "at.file"), ODD_FILE);
    EXPECT_STR_EQ(text_at(hit, "at.text"), ODD_TEXT);
    EXPECT_STR_EQ(text_at(hit, "held.0.name"), "\"\n");
    EXPECT_CONTAINS(dump(belay_dump_cancels, runtime, BELAY_TEXT), "a\"b\\c\\x0ad\\x1b.c:");

    json_t *turn = find(at(dump_json(dump_timeline, runtime), "traceEvents"), "name", "odd");
    EXPECT_STR_EQ(text_at(turn, "args.file"), ODD_FILE);
    EXPECT_STR_EQ(text_at(turn, "args.text"), ODD_TEXT);
    stop(runtime);
}

#line 1 ODD_FILE
BELAY_STATIC_TASK(odd)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_hold_begin(&self->hold, &hold_type, NULL));
    BELAY_AWAIT(belay_sleep(TEST_HOUR + sizeof "\"\n%s"));
    BELAY_END;
}
