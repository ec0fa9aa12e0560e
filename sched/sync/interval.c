/*
 * Waits for a time that need no lock: the ticks of an interval, and the timer cases of a select.
 */
#include <belay/select.h>

#include <limits.h>

/* Uses up the ticks that are due, and returns their count; or BELAY_STILL_WAITING. */
static int take_ticks(belay_interval *interval)
{
    if (interval->period_ns <= 0)
        return -EINVAL;
    int64_t now_ns = belay_now();
    if (now_ns < interval->next_ns)
        return BELAY_STILL_WAITING;

    /* Unsigned, since `next_ns` may lie any distance in the past. */
    uint64_t late_ns = (uint64_t)now_ns - (uint64_t)interval->next_ns;
    uint64_t missed = late_ns / (uint64_t)interval->period_ns;
    int64_t latest_ns = now_ns - (int64_t)(late_ns % (uint64_t)interval->period_ns);
    interval->next_ns = belay_time_add(latest_ns, interval->period_ns);
    return missed < INT_MAX ? (int)missed + 1 : INT_MAX;
}

static int resume(belay_wait *wait, bool cancelled)
{
    return cancelled ? BELAY_CANCELLED : take_ticks(wait->object);
}

belay_op belay_interval_tick_op(belay_await *await, belay_interval *interval)
{
    static const belay_wait_type type = {"interval", resume};

    belay_await_check_pointer(await, interval);
    int status = belay_await_cancelled(await) ? BELAY_CANCELLED : take_ticks(interval);
    if (status != BELAY_STILL_WAITING)
        return belay_ready(status);
    belay_wait *wait = belay_wait_begin(await, &type, interval);
    if (!wait)
        return belay_ready(-ENOMEM);
    belay_wake_at(wait, interval->next_ns);
    return belay_park();
}

static int attempt_tick(const belay_case *what)
{
    return take_ticks(what->object);
}

static int64_t tick_due_ns(const belay_case *what)
{
    const belay_interval *interval = what->object;

    return interval->next_ns;
}

belay_case belay_on_tick(belay_interval *interval)
{
    static const belay_case_type type = {
        .name = "interval", .attempt = attempt_tick, .due_ns = tick_due_ns};

    return (belay_case){.type = interval ? &type : NULL, .object = interval};
}

static int attempt_deadline(const belay_case *what)
{
    return belay_now() >= what->number ? 0 : BELAY_STILL_WAITING;
}

static int64_t deadline_due_ns(const belay_case *what)
{
    return what->number;
}

belay_case belay_on_deadline(int64_t deadline_ns)
{
    static const belay_case_type type = {
        .name = "deadline", .attempt = attempt_deadline, .due_ns = deadline_due_ns};

    return (belay_case){.type = &type, .number = deadline_ns};
}
