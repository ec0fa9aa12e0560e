/*
 * Retry with back-off.
 */
#include <belay/retry.h>
#include <belay/scope.h>

#include "sched/base/backoff.h"
#include "sched/state/options.h"

#define FIRST_PAUSE_NS BELAY_MS(50)
#define LONGEST_PAUSE_NS BELAY_SEC(5)

enum { ATTEMPTS = 4 };

struct belay__retry {
    const belay_task_type *type;
    const void *arguments;
    size_t size;
    belay_retry_options options; /* with the defaults filled in */
    int64_t pause_ns;
    int status;
};

/* From half of `ns` to all of it. The clock's low bits differ between tasks and machines. */
static int64_t jitter(int64_t ns)
{
    uint64_t noise = (uint64_t)belay_now() * UINT64_C(0x9e3779b97f4a7c15);

    return ns - (int64_t)((noise ^ noise >> 32) % (uint64_t)(ns / 2 + 1));
}

/* A cancel during the pause would hide the error of an attempt that it has already reached. */
static bool is_final(struct belay__retry *retry)
{
    belay_retry_options *options = &retry->options;

    return retry->status >= 0 || --options->attempts == 0 || belay_is_cancelled() ||
           (options->should_retry && !options->should_retry(options->context, retry->status));
}

BELAY_STATIC_TASK(belay__retry)
{
    BELAY_BEGIN;
    BELAY_CHECKPOINT;
    for (;;) {
        BELAY_CATCH(self->status,
                    belay_timeout(self->options.timeout_ns,
                                  belay_call_type(self->type, self->arguments, self->size)));
        if (is_final(self))
            BELAY_RETURN(self->status);
        self->pause_ns = belay__backoff(self->pause_ns, self->options.first_pause_ns,
                                        self->options.longest_pause_ns);
        BELAY_AWAIT(belay_sleep(jitter(self->pause_ns)));
    }
    BELAY_END;
}

static belay_retry_options with_defaults(belay_retry_options options)
{
    options.attempts = options.attempts ?: ATTEMPTS;
    options.timeout_ns = options.timeout_ns ?: BELAY_FOREVER;
    options.first_pause_ns = options.first_pause_ns ?: FIRST_PAUSE_NS;
    if (!options.longest_pause_ns)
        options.longest_pause_ns =
            options.first_pause_ns > LONGEST_PAUSE_NS ? options.first_pause_ns : LONGEST_PAUSE_NS;
    return options;
}

belay_op belay_retry_sized_op(belay_await *await, const belay_task_type *type,
                              const void *arguments, size_t size,
                              const belay_retry_options *options, size_t options_size)
{
    belay_retry_options known;

    if (BELAY__OPTIONS_READ(&known, options, options_size))
        return belay_ready(-ENOTSUP);
    belay_await_check_pointer(await, arguments);
    belay_await_check_pointer(await, known.context);
    if (!arguments)
        size = 0;
    if (size > type->size || known.first_pause_ns < 0 || known.longest_pause_ns < 0 ||
        known.timeout_ns < 0)
        return belay_ready(-EINVAL);
    return belay_call_op(await, belay__retry, .type = type, .arguments = arguments, .size = size,
                         .options = with_defaults(known));
}
