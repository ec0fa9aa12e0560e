/* One frame from start to end: its channels, its finally section, its defers and its memory. */
#include "tests/support/tasks.h"
#include "tests/traps/sixty.h"

#include <belay.h>

#include <stdatomic.h>

enum { VALUE = 7, UNTOUCHED = 99, CHANNELS = 3 };

static const int channels[CHANNELS] = {VALUE, -EIO, BELAY_CANCELLED};

/* Tasks leave letters here, in the order of events. */
static char steps[128];
static atomic_int step_count;

static void step(char letter)
{
    int index = step_count++;
    EXPECT_LT(index, sizeof steps - 1);
    steps[index] = letter;
}

static int last_reported_error(void)
{
    return test_reports(BELAY_REPORT_ERROR) ? test_last_report(BELAY_REPORT_ERROR).status : 0;
}

/* The scope around the frame under test. */
static belay_scope *around;

struct observer {
    const belay_task_type *type;
    const void *arguments;
    size_t size;
    int *status;
};

BELAY_STATIC_TASK(observer)
{
    BELAY_BEGIN;
    BELAY_OBSERVE(*self->status, belay_call_type(self->type, self->arguments, self->size));
    BELAY_END;
}

struct root {
    struct observer observer;
    int absorbed;
};

BELAY_STATIC_TASK(root)
{
    BELAY_BEGIN;
    around = belay_scope_new();
    BELAY_DEFER(belay_scope_release(around));
    BELAY_CATCH(self->absorbed,
                belay_within(around, belay_call_type(BELAY_TASK_TYPE(observer), &self->observer,
                                                     sizeof self->observer)));
    BELAY_END;
}

static int run_frame(int workers, const belay_task_type *type, const void *arguments, size_t size)
{
    belay_config config = {.workers = workers, .stack_bytes = 512 << 10, .on_error = test_hook};
    int status = UNTOUCHED;

    memset(steps, 0, sizeof steps);
    step_count = 0;
    test_forget_reports();
    EXPECT_EQ(belay_run(&config, root, .observer = {type, arguments, size, &status}), 0);
    return status;
}

/* Runs a task function inside `around`, and gives its status just as its caller sees it. */
#define RUN(name, ...) \
    run_frame(workers, BELAY_TASK_TYPE(name), &(struct name){__VA_ARGS__}, sizeof(struct name))

struct give {
    int status;
    bool later;
};

BELAY_STATIC_TASK(give)
{
    BELAY_BEGIN;
    if (self->later)
        BELAY_AWAIT(belay_shield(belay_yield()));
    BELAY_RETURN(self->status);
    BELAY_END;
}

/* Channels */

enum statement { AWAIT, AWAIT_INTO, CATCH, OBSERVE, CHECK };

struct receive {
    enum statement statement;
    struct give give;
    int *received;
};

BELAY_STATIC_TASK(receive)
{
    BELAY_BEGIN;
#define GIVE belay_call(give, .status = self->give.status, .later = self->give.later)
    switch (self->statement) {
    case AWAIT:
        BELAY_AWAIT(GIVE);
        break;
    case AWAIT_INTO:
        BELAY_AWAIT_INTO(*self->received, GIVE);
        break;
    case CATCH:
        BELAY_CATCH(*self->received, GIVE);
        break;
    case OBSERVE:
        BELAY_OBSERVE(*self->received, GIVE);
        break;
    case CHECK:
        BELAY_CHECK(self->give.status);
        break;
    }
    step('+');
    BELAY_END;
}

TEST_ON_WORKERS(each_statement_goes_on_or_unwinds_by_channel)
{
    enum effect { GOES_ON, STORES, UNWINDS };
    static const enum effect table[][CHANNELS] = {
        [AWAIT] = {GOES_ON, UNWINDS, UNWINDS}, [AWAIT_INTO] = {STORES, UNWINDS, UNWINDS},
        [CATCH] = {STORES, STORES, UNWINDS},   [OBSERVE] = {STORES, STORES, STORES},
        [CHECK] = {GOES_ON, UNWINDS, UNWINDS},
    };

    for (enum statement statement = AWAIT; statement <= CHECK; statement++) {
        for (int i = 0; i < 2 * CHANNELS; i++) {
            enum effect effect = table[statement][i / 2];
            int given = channels[i / 2], received = UNTOUCHED;
            int status = RUN(receive, statement, {given, .later = i % 2}, &received);
            EXPECT_EQ(status, effect == UNWINDS ? given : 0);
            EXPECT_EQ(received, effect == STORES ? given : UNTOUCHED);
            EXPECT_STR_EQ(steps, effect == UNWINDS ? "" : "+");
        }
    }
}

TEST_ON_WORKERS(a_run_gives_the_status_of_its_task)
{
    belay_config config = {.workers = workers};

    EXPECT_EQ(belay_run(&config, give), 0);
    EXPECT_EQ(belay_run(&config, give, .status = INT32_MAX, .later = true), INT32_MAX);
    EXPECT_EQ(belay_run(&config, give, .status = -EIO), -EIO);
    EXPECT_EQ(belay_run(&config, give, .status = BELAY_CANCELLED), BELAY_CANCELLED);
}

struct poller {
    int unused;
};

BELAY_STATIC_TASK(poller)
{
    BELAY_BEGIN;
    char letter = 'a';
    for (int i = 0; i < 100000; i++)
        BELAY_CHECKPOINT;
    step(letter++);
    EXPECT(!belay_is_cancelled());
    belay_scope_cancel(around);
    EXPECT(belay_is_cancelled());
    step(letter++);
    BELAY_CHECKPOINT;
    step(letter);
    BELAY_END;
}

TEST_ON_WORKERS(a_checkpoint_keeps_c_locals_and_unwinds_only_when_cancelled)
{
    EXPECT_EQ(RUN(poller, 0), BELAY_CANCELLED);
    EXPECT_STR_EQ(steps, "ab");
}

struct wander {
    int i;
};

BELAY_STATIC_TASK(wander)
{
    BELAY_BEGIN;
    for (self->i = 0;; self->i++) {
        switch (self->i) {
        case 0:
            BELAY_AWAIT(belay_yield());
            step('a');
            continue;
        case 1:
            BELAY_AWAIT(belay_sleep(1));
            step('b');
            __attribute__((fallthrough));
        case 2:
            if (self->i == 1)
                BELAY_AWAIT(belay_yield());
            else
                step('c');
            break;
        default:
            goto done;
        }
        step('.');
    }
done:
    /* clang-format off */
    BELAY_AWAIT(belay_yield()); step('x'); BELAY_AWAIT(belay_yield()); step('y');
    /* clang-format on */
    BELAY_END;
}

TEST_ON_WORKERS(awaits_resume_inside_loops_and_switches)
{
    EXPECT_EQ(RUN(wander, 0), 0);
    EXPECT_STR_EQ(steps, "ab.c.xy");
}

/* Defers */

static char channel_letter(int status)
{
    return status >= 0 ? 'v' : belay_is_error(status) ? 'e' : 'c';
}

struct three_cleanups {
    int ending;
};

BELAY_STATIC_TASK(three_cleanups)
{
    BELAY_BEGIN;
    BELAY_DEFER(step('1'));
    BELAY_DEFER(step('2'));
    BELAY_DEFER(step('3'); EXPECT_EQ(belay_outcome(), self->ending));
    if (self->ending == BELAY_CANCELLED) {
        belay_scope_cancel(around);
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    }
    BELAY_AWAIT(belay_call(give, .status = self->ending, .later = true));
    BELAY_RETURN(VALUE);
    BELAY_DEFER(step('!'));
    BELAY_END;
}

struct handler {
    int ending, rc;
};

BELAY_STATIC_TASK(handler)
{
    BELAY_BEGIN;
    BELAY_DEFER(if (belay_outcome() == BELAY_CANCELLED) step('c'));
    BELAY_CATCH(self->rc, belay_call(three_cleanups, .ending = self->ending));
    step(channel_letter(self->rc));
    BELAY_END;
}

TEST_ON_WORKERS(three_ways_out_run_the_same_cleanup_and_different_handlers)
{
    EXPECT_EQ(RUN(handler, .ending = VALUE), 0);
    EXPECT_STR_EQ(steps, "321v");
    EXPECT_EQ(RUN(handler, .ending = -EIO), 0);
    EXPECT_STR_EQ(steps, "321e");
    EXPECT_EQ(RUN(handler, .ending = BELAY_CANCELLED), BELAY_CANCELLED);
    EXPECT_STR_EQ(steps, "321c");
}

struct shuffled {
    const char *order;
};

BELAY_STATIC_TASK(shuffled)
{
    BELAY_BEGIN;
    for (; *self->order; self->order++) {
        if (*self->order == 'a')
            BELAY_DEFER(step('a'));
        else if (*self->order == 'b')
            BELAY_DEFER(step('b'));
        else if (*self->order == 'c')
            BELAY_DEFER(step('c'));
        else if (*self->order == 'd')
            BELAY_DEFER(step('d'));
        else if (*self->order == 'e')
            BELAY_DEFER(step('e'));
        else
            BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

TEST_ON_WORKERS(defers_run_in_reverse_order_of_registration_not_of_text)
{
    for (int round = 0; round < test_count(40); round++) {
        char order[] = "abcde--", reversed[sizeof order] = "";
        for (int i = 6; i > 0; i--) {
            int other = test_random_below(i + 1);
            char letter = order[i];
            order[i] = order[other];
            order[other] = letter;
        }
        order[2 + test_random_below(6)] = '\0';
        for (int i = strlen(order) - 1, length = 0; i >= 0; i--)
            if (order[i] != '-')
                reversed[length++] = order[i];
        EXPECT_EQ(RUN(shuffled, order), 0);
        EXPECT_STR_EQ(steps, reversed);
    }
}

struct sixty {
    int stride, turn, position;
};

/* Registers the defer at position `turn * stride % 60` in each turn. Each knows its position. */
BELAY_STATIC_TASK(sixty)
{
    BELAY_BEGIN;
    for (; self->turn < BELAY_MAX_DEFERS; self->turn++) {
        self->position = 0;
#define DEFER_IF_CHOSEN()                                                 \
    if (self->position++ == self->turn * self->stride % BELAY_MAX_DEFERS) \
    BELAY_DEFER(step('A' + belay__index))
        SIXTY_TIMES(DEFER_IF_CHOSEN);
    }
    BELAY_END;
}

TEST_ON_WORKERS(sixty_defers_run_last_first_in_any_order_of_registration)
{
    static const int strides[] = {1, 7, 59};

    for (int i = 0; i < 3; i++) {
        EXPECT_EQ(RUN(sixty, .stride = strides[i]), 0);
        EXPECT_EQ(step_count, BELAY_MAX_DEFERS);
        for (int turn = 0; turn < BELAY_MAX_DEFERS; turn++)
            EXPECT_EQ(steps[BELAY_MAX_DEFERS - 1 - turn],
                      'A' + turn * strides[i] % BELAY_MAX_DEFERS);
    }
}

struct failing_defer {
    int unused;
};

BELAY_STATIC_TASK(failing_defer)
{
    BELAY_BEGIN;
    BELAY_DEFER(step('1'));
    BELAY_DEFER(belay_report_error(-ENOSPC));
    BELAY_RETURN(VALUE);
    BELAY_END;
}

TEST_ON_WORKERS(a_failing_defer_is_reported_and_changes_nothing)
{
    EXPECT_EQ(RUN(failing_defer, 0), VALUE);
    EXPECT_STR_EQ(steps, "1");
    EXPECT_EQ(test_reports(BELAY_REPORT_ERROR), 1);
    EXPECT_EQ(last_reported_error(), -ENOSPC);
}

/* Finally sections */

struct two_endings {
    int body, finally, combined;
};

BELAY_STATIC_TASK(two_endings)
{
    BELAY_BEGIN;
    BELAY_DEFER(step('d'); EXPECT_EQ(belay_outcome(), self->combined));
    BELAY_RETURN(self->body);
    BELAY_FINALLY;
    step('f');
    BELAY_DEFER(step('D'));
    EXPECT_EQ(belay_outcome(), self->body);
    BELAY_AWAIT(belay_shield(belay_call(give, .status = 1, .later = true)));
    EXPECT_EQ(belay_outcome(), self->body);
    BELAY_RETURN(self->finally);
    BELAY_END;
}

TEST_ON_WORKERS(a_finally_section_can_change_the_outcome_only_to_an_error)
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        int body = channels[channel];
        static const int endings[] = {1, -EPIPE, BELAY_CANCELLED};
        for (int i = 0; i < 3; i++) {
            bool fails = belay_is_error(endings[i]);
            int combined = fails && !belay_is_error(body) ? endings[i] : body;
            EXPECT_EQ(RUN(two_endings, body, endings[i], combined), combined);
            EXPECT_STR_EQ(steps, "fDd");
            /* The second of two errors is not lost. */
            EXPECT_EQ(last_reported_error(), fails && belay_is_error(body) ? endings[i] : 0);
        }
    }
}

struct farewell {
    int ending;
};

BELAY_STATIC_TASK(farewell)
{
    BELAY_BEGIN;
    belay_scope_cancel(around);
    BELAY_RETURN(self->ending);
    BELAY_FINALLY;
    BELAY_AWAIT(belay_shield(belay_sleep(BELAY_US(1))));
    step('s');
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER)); /* belay-check: allow */
    step('!');
    BELAY_END;
}

TEST_ON_WORKERS(awaits_in_a_finally_section_are_cancelled_unless_shielded)
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        int ending = channels[channel];
        EXPECT_EQ(RUN(farewell, ending), ending);
        EXPECT_STR_EQ(steps, "s");
    }
}

/* Groups of a frame that is leaving */

struct child {
    int64_t sleep_ns;
    int ending;
    bool cancels_outside;
    int status;
};

/* Leaves the letter of how its sleep ended, after a cleanup that takes a turn. */
BELAY_STATIC_TASK(child)
{
    BELAY_BEGIN;
    if (self->cancels_outside)
        belay_scope_cancel(around);
    if (self->sleep_ns)
        BELAY_OBSERVE(self->status, belay_sleep(self->sleep_ns));
    BELAY_AWAIT(belay_shield(belay_yield()));
    step(channel_letter(self->status));
    BELAY_RETURN(self->ending ? self->ending : self->status);
    BELAY_END;
}

struct parent {
    int ending;
    struct child child;
    belay_group group, late;
};

BELAY_STATIC_TASK(parent)
{
    BELAY_BEGIN;
    BELAY_DEFER(step('D'); step(channel_letter(belay_outcome())));
    BELAY_CHECK(
        belay_spawn_type(&self->group, BELAY_TASK_TYPE(child), &self->child, sizeof self->child));
    BELAY_RETURN(self->ending);
    BELAY_FINALLY;
    step('F');
    step(channel_letter(belay_outcome()));
    BELAY_CHECK(belay_spawn(&self->late, child));
    BELAY_END;
}

/* The steps are: the child, F and the outcome, the finally section's child, D and the outcome. */
TEST_ON_WORKERS(leaving_with_a_value_waits_for_the_children)
{
    EXPECT_EQ(RUN(parent, VALUE, .child = {.sleep_ns = BELAY_MS(1)}), VALUE);
    EXPECT_STR_EQ(steps, "vFvvDv");
}

TEST_ON_WORKERS(leaving_otherwise_cancels_the_children_and_waits_for_them)
{
    EXPECT_EQ(RUN(parent, -EIO, .child = {.sleep_ns = BELAY_FOREVER}), -EIO);
    EXPECT_STR_EQ(steps, "cFevDe");
    EXPECT_EQ(RUN(parent, BELAY_CANCELLED, .child = {.sleep_ns = BELAY_FOREVER}), BELAY_CANCELLED);
    EXPECT_STR_EQ(steps, "cFcvDc");
}

TEST_ON_WORKERS(a_childs_error_beats_a_value_or_a_cancellation_but_not_an_earlier_error)
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        int ending = channels[channel];
        /* This child fails only once the parent has left, and has cancelled it if it will. */
        struct child failing = {ending >= 0 ? BELAY_US(1) : BELAY_FOREVER, .ending = -EPIPE};
        bool failed_first = belay_is_error(ending);
        EXPECT_EQ(RUN(parent, ending, .child = failing), failed_first ? ending : -EPIPE);
        EXPECT_STR_EQ(steps + 1, "FevDe");
        EXPECT_EQ(last_reported_error(), failed_first ? -EPIPE : 0);
    }
}

TEST_ON_WORKERS(a_value_turns_into_cancellation_if_an_outer_cancel_stops_a_child)
{
    EXPECT_EQ(RUN(parent, VALUE, .child = {BELAY_FOREVER, .cancels_outside = true}),
              BELAY_CANCELLED);
    EXPECT_STR_EQ(steps, "cFcvDc");
}

TEST_ON_WORKERS(a_value_stands_if_an_outer_cancel_stops_no_child)
{
    EXPECT_EQ(RUN(parent, VALUE, .child = {.cancels_outside = true}), VALUE);
    EXPECT_STR_EQ(steps, "vFvvDv");
}

struct two_groups {
    bool in_finally;
    belay_group first, second;
};

BELAY_STATIC_TASK(two_groups)
{
    BELAY_BEGIN;
    BELAY_DEFER(step('D'));
    BELAY_CHECK(belay_spawn(&self->first, child, .sleep_ns = BELAY_FOREVER));
    BELAY_CHECK(belay_spawn(&self->second, child, .sleep_ns = BELAY_FOREVER));
    if (!self->in_finally)
        BELAY_RETURN(-EIO);
    belay_group_cancel(&self->first);
    belay_group_cancel(&self->second);
    BELAY_RETURN(VALUE);
    BELAY_FINALLY;
    if (self->in_finally)
        BELAY_CHECK(belay_spawn(&self->first, child, .ending = -EPIPE));
    BELAY_END;
}

TEST_ON_WORKERS(every_open_group_is_joined)
{
    EXPECT_EQ(RUN(two_groups, .in_finally = false), -EIO);
    EXPECT_STR_EQ(steps, "ccD");
}

TEST_ON_WORKERS(a_child_of_the_finally_section_can_fail_the_frame)
{
    EXPECT_EQ(RUN(two_groups, .in_finally = true), -EPIPE);
    EXPECT_STR_EQ(steps, "ccvD");
}

/* Memory */

/* Defines a task that checks that its frame is aligned, starts as zero, and stays put and intact.
 */
#define SHAPED_TASK(name, alignment, bytes)                       \
    struct name {                                                 \
        _Alignas(alignment) void *address;                        \
        unsigned char data[(bytes) - sizeof(void *)];             \
    };                                                            \
    BELAY_STATIC_TASK(name)                                       \
    {                                                             \
        BELAY_BEGIN;                                              \
        self->address = self;                                     \
        expect_aligned(self, alignment);                          \
        replace_bytes(self->data, sizeof self->data, 0, 0xa5);    \
        BELAY_AWAIT(belay_yield());                               \
        EXPECT_EQ(self->address, self);                           \
        replace_bytes(self->data, sizeof self->data, 0xa5, 0xff); \
        step('s');                                                \
        BELAY_END;                                                \
    }

/* The compiler would otherwise take the alignment from the type. */
static void expect_aligned(void *volatile address, size_t alignment)
{
    EXPECT_EQ((uintptr_t)address % alignment, 0);
}

static void replace_bytes(unsigned char *data, size_t size, int old, int new)
{
    EXPECT(data[0] == old && memcmp(data, data + 1, size - 1) == 0);
    memset(data, new, size);
}

SHAPED_TASK(tiny, 8, 16)
SHAPED_TASK(vector, 16, 48)
SHAPED_TASK(cache_line, 64, 64)
SHAPED_TASK(page, 4096, 4096)
SHAPED_TASK(largest, 8, BELAY_MAX_FRAME_BYTES)

struct shapes {
    int round, i;
    belay_group group;
};

BELAY_STATIC_TASK(shapes)
{
    BELAY_BEGIN;
    static const belay_task_type *const types[] = {BELAY_TASK_TYPE(tiny), BELAY_TASK_TYPE(vector),
                                                   BELAY_TASK_TYPE(cache_line),
                                                   BELAY_TASK_TYPE(page), BELAY_TASK_TYPE(largest)};

    /* Later rounds get the memory that earlier ones have soiled. */
    for (; self->round < 4; self->round++) {
        for (self->i = 0; self->i < 5; self->i++) {
            BELAY_CHECK(belay_spawn_type(&self->group, types[self->i], NULL, 0));
            BELAY_AWAIT(belay_call_type(types[self->i], NULL, 0));
        }
        BELAY_CHECK(belay_spawn(&self->group, cache_line));
        BELAY_AWAIT(belay_call(page));
        BELAY_AWAIT(belay_call(largest));
        BELAY_AWAIT(belay_join(&self->group));
    }
    BELAY_END;
}

TEST_ON_WORKERS(frames_of_any_size_and_alignment_start_as_zero_and_never_move)
{
    EXPECT_EQ(RUN(shapes, 0), 0);
    EXPECT_EQ(step_count, 4 * 13);
}

struct descend {
    int depth;
    struct give bottom;
    int *unwound;
    int below;
};

BELAY_STATIC_TASK(descend)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ((*self->unwound)++, self->depth));
    if (self->depth == 0)
        BELAY_AWAIT_INTO(self->below, belay_call(give, .status = self->bottom.status,
                                                 .later = self->bottom.later));
    else
        BELAY_AWAIT_INTO(self->below, belay_call(descend, .depth = self->depth - 1,
                                                 .bottom = self->bottom, .unwound = self->unwound));
    BELAY_RETURN(self->below);
    BELAY_END;
}

TEST_ON_WORKERS(calls_nest_100000_deep_on_a_small_stack)
{
    for (int channel = 0; channel < CHANNELS; channel++) {
        int status = channels[channel];
        int unwound = 0;
        EXPECT_EQ(RUN(descend, test_count(100000), {status, .later = status != VALUE}, &unwound, 0),
                  status);
        EXPECT_EQ(unwound, test_count(100000) + 1);
    }
}

/* Arguments */

static int count_up(void)
{
    step('i');
    return step_count;
}

struct counted {
    int called;
    belay_group group;
};

BELAY_STATIC_TASK(counted)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->called,
                     belay_timeout(BELAY_FOREVER, belay_call(give, .status = count_up(), )));
    BELAY_CHECK(belay_spawn(&self->group, give, .status = count_up()));
    BELAY_RETURN(self->called);
    BELAY_END;
}

TEST_ON_WORKERS(initialisers_are_evaluated_once)
{
    EXPECT_EQ(RUN(counted, 0), 1);
    EXPECT_STR_EQ(steps, "ii");
}

struct by_value {
    size_t size;
};

/* The arguments are copied, so they may be on the stack. */
BELAY_STATIC_TASK(by_value)
{
    BELAY_BEGIN;
    int arguments[4] = {VALUE, true}, status;
    BELAY_AWAIT_INTO(status, belay_call_type(BELAY_TASK_TYPE(give), arguments, self->size));
    BELAY_RETURN(status);
    BELAY_END;
}

TEST_ON_WORKERS(a_task_function_is_a_value_that_takes_a_prefix_of_its_struct)
{
    EXPECT_STR_EQ(BELAY_TASK_TYPE(page)->name, "page");
    EXPECT_EQ(BELAY_TASK_TYPE(page)->size, 4096);
    EXPECT_EQ(RUN(by_value, 0), 0);
    EXPECT_EQ(RUN(by_value, sizeof(int)), VALUE);
    EXPECT_EQ(RUN(by_value, sizeof(struct give)), VALUE);
    EXPECT_EQ(RUN(by_value, sizeof(struct give) + 1), -EINVAL);
}
