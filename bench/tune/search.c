/*
 * The search starts with the default and every change of one setting. Each round runs every
 * candidate once, in a new order, so that a drifting machine favours none. Between rounds the
 * slower half is dropped, and the changes that helped are tried together.
 *
 * The best of many noisy figures is partly luck. So the verdict rests on fresh trials alone: the
 * final, between the leader and the default, with time set aside for it.
 */
#include "bench/tune/tune.h"

#include "bench/common/terminal.h"

#include <belay.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ROUNDS = 8,
    FINALISTS = 4,
    NEWCOMERS_A_ROUND = 3,
    FEWEST_FINAL_PAIRS = 4, /* with fewer, even winning them all could be chance */
    MOST_FINAL_PAIRS = 12,
};

static const double least_gain = 0.01;

/* How a search is spending its budget. */
struct pace {
    struct search *search;
    int64_t end_ns;
    int64_t longest_ns; /* of the trials that gave a figure */
    int64_t total_ns;
    unsigned figures;
};

/* Ranking */

/* Higher is better. */
static double score(const struct search *search, double figure)
{
    return search->lower_is_better ? -figure : figure;
}

double median(struct samples *samples)
{
    return (samples_quantile(samples, 0.5) + samples_quantile(samples, 0.5 + 1e-9)) / 2;
}

static double gain_of(const struct search *search, struct samples *samples, struct samples *over)
{
    double difference = score(search, median(samples)) - score(search, median(over));
    return difference == 0 ? 0 : difference / fabs(median(over));
}

/* One failure rules a candidate out. The default is needed for comparison, so it stays. */
static bool is_usable(const struct search *search, const struct candidate *candidate)
{
    return candidate->samples.count > 0 && (!candidate->failure || candidate == search->baseline);
}

static int compare_candidates(const void *left, const void *right, void *search)
{
    struct candidate *a = *(struct candidate *const *)left;
    struct candidate *b = *(struct candidate *const *)right;
    if (is_usable(search, a) != is_usable(search, b))
        return is_usable(search, a) ? -1 : 1;
    double lead = score(search, median(&a->samples)) - score(search, median(&b->samples));
    if (is_usable(search, a) && lead != 0)
        return lead > 0 ? -1 : 1;
    int longer = (int)choice_changes(&a->choice) - (int)choice_changes(&b->choice);
    return longer ? longer : memcmp(&b->choice, &a->choice, sizeof a->choice);
}

static void rank(struct search *search)
{
    qsort_r(search->ranked, search->count, sizeof *search->ranked, compare_candidates, search);
}

static bool is_part_of(const struct choice *part, const struct choice *whole)
{
    for (int axis = 0; axis < MOST_AXES; axis++)
        if (part->at[axis] && part->at[axis] != whole->at[axis])
            return false;
    return true;
}

/* Whether the leader's median is within reach of the other's best figure. */
static bool keeps_up(const struct search *search, struct samples *other, struct samples *leader)
{
    double best = samples_quantile(other, search->lower_is_better ? 0 : 1);
    return score(search, best - median(leader)) >= 0 ||
           gain_of(search, leader, other) <= least_gain;
}

/*
 * The best candidate other than the default, or NULL. If some of its changes do as well without the
 * rest, it is those: the rest were carried along by luck.
 */
static struct candidate *challenger(const struct search *search)
{
    struct candidate *leader = NULL;
    for (unsigned i = 0; i < search->count; i++) {
        struct candidate *other = search->ranked[i];
        if (other == search->baseline || !is_usable(search, other))
            continue;
        if (!leader || (is_part_of(&other->choice, &leader->choice) &&
                        keeps_up(search, &other->samples, &leader->samples)))
            leader = other;
    }
    return leader;
}

/* Trials */

static void record_failure(const struct search *search, struct candidate *candidate,
                           const char *why)
{
    free(candidate->failure);
    candidate->failure = allocated(strdup(why));
    for (char *c = candidate->failure; *c; c++) /* it quotes the command's output */
        *c = isprint((unsigned char)*c) ? *c : '?';
    char *name = choice_as_variables(search->space, &candidate->choice);
    complain("skipping a trial of %s: %s", name, candidate->failure);
    free(name);
}

static int64_t timeout_ns(const struct pace *pace)
{
    if (pace->search->timeout_ns)
        return pace->search->timeout_ns;
    return pace->figures ? 5 * pace->longest_ns + BELAY_SEC(2) : pace->search->budget_ns / 3;
}

/* Returns the figure, or NAN. */
static double run_trial(struct pace *pace, struct candidate *candidate)
{
    struct search *search = pace->search;
    int64_t start_ns = belay_now();
    int64_t limit_ns = timeout_ns(pace);
    bool may_run_out = start_ns + limit_ns > pace->end_ns;
    progress("Trial %u, %.0f s left", search->trials + 1, (double)(pace->end_ns - start_ns) / 1e9);
    choice_export(search->space, &candidate->choice);
    struct outcome outcome =
        command_run(search->command, may_run_out ? pace->end_ns : start_ns + limit_ns);
    if (outcome.end == COMMAND_STOPPED && (may_run_out || interrupted()))
        return NAN;

    search->trials++;
    double figure = NAN;
    if (outcome.end == COMMAND_STOPPED)
        snprintf(outcome.failure, sizeof outcome.failure, "still running after %s (see --timeout)",
                 format_figure((double)limit_ns, "ns").text);
    else if (outcome.end == COMMAND_DONE &&
             isnan(figure = search->read_figure(outcome.last_line, &search->unit)))
        snprintf(outcome.failure, sizeof outcome.failure, "no figure in its last line, \"%.100s\"",
                 outcome.last_line);
    if (isnan(figure)) {
        record_failure(search, candidate, outcome.failure);
        return NAN;
    }

    int64_t took_ns = belay_now() - start_ns;
    pace->longest_ns = took_ns > pace->longest_ns ? took_ns : pace->longest_ns;
    pace->total_ns += took_ns;
    pace->figures++;
    samples_add(&candidate->samples, figure);
    return figure;
}

static int64_t usual_trial_ns(const struct pace *pace)
{
    return pace->figures ? pace->total_ns / pace->figures : 0;
}

static bool has_time(const struct pace *pace, int64_t ns)
{
    return !interrupted() && belay_now() + ns < pace->end_ns;
}

/* The final gets a third of the budget or what it can use, and more if it needs that. */
static bool may_explore(const struct pace *pace)
{
    double trial_ns = (double)usual_trial_ns(pace);
    double budget_ns = (double)pace->search->budget_ns;
    double wanted_ns = fmin(budget_ns / 3, 2 * MOST_FINAL_PAIRS * trial_ns);
    double needed_ns = fmin(budget_ns / 2, (2 * FEWEST_FINAL_PAIRS + 2) * trial_ns);
    return has_time(pace, (int64_t)(trial_ns + fmax(wanted_ns, needed_ns)));
}

/* Exploring */

/* Returns NULL if one that would run in the same way is there already. */
static struct candidate *add_candidate(struct search *search, struct choice choice)
{
    uint64_t fingerprint = choice_fingerprint(search->space, &choice);
    for (unsigned i = 0; i < search->count; i++)
        if (search->ranked[i]->fingerprint == fingerprint)
            return NULL;
    struct candidate *candidate = allocated(malloc(sizeof *candidate));
    *candidate = (struct candidate){.choice = choice, .fingerprint = fingerprint};
    return search->ranked[search->count++] = candidate;
}

/* Adds each change of one setting to `base`. Only changes that do nothing alone, if `inert`. */
static void add_variations(struct search *search, struct choice base, bool inert, unsigned most)
{
    const struct space *space = search->space;
    for (unsigned axis = 0; axis < space->count; axis++) {
        for (unsigned at = 1; at < space->axes[axis].count && !base.at[axis] && most > 0; at++) {
            struct choice alone = {0};
            struct choice varied = base;
            alone.at[axis] = varied.at[axis] = (unsigned char)at;
            if (!inert || choice_fingerprint(space, &alone) == search->baseline->fingerprint)
                most -= add_candidate(search, varied) != NULL;
        }
    }
}

/* Adds to the leader, one after another, the changes of the others that beat the default. */
static void add_combinations(struct search *search)
{
    struct candidate *leader = challenger(search);
    if (!leader)
        return;
    struct choice merged = leader->choice;
    unsigned ranked = search->count;
    for (unsigned i = 0; i < ranked && search->count < ranked + NEWCOMERS_A_ROUND; i++) {
        struct candidate *other = search->ranked[i];
        if (!is_usable(search, other) ||
            !(gain_of(search, &other->samples, &search->baseline->samples) > least_gain))
            break;
        for (int axis = 0; axis < MOST_AXES; axis++)
            merged.at[axis] = merged.at[axis] ? merged.at[axis] : other->choice.at[axis];
        add_candidate(search, merged);
    }
    /* Spreading, for one, means nothing until there are fewer workers than cores. */
    add_variations(search, leader->choice, true, 1);
}

static bool is_racing(const struct search *search, const struct candidate *candidate)
{
    return candidate == search->baseline || (!candidate->dropped && !candidate->failure);
}

/* Nobody is dropped for one bad figure. */
static void drop_slower_half(struct search *search)
{
    unsigned racing = 0;
    for (unsigned i = 0; i < search->count; i++)
        racing += is_racing(search, search->ranked[i]);
    unsigned places = racing / 2 > FINALISTS ? racing / 2 : FINALISTS;
    for (unsigned i = 0; i < search->count; i++) {
        struct candidate *candidate = search->ranked[i];
        if (!is_racing(search, candidate))
            continue;
        if (places > 0)
            places--;
        else
            candidate->dropped = candidate->samples.count >= 2;
    }
}

static void shuffle(struct search *search)
{
    for (unsigned left = search->count; left > 1; left--) {
        unsigned pick = (unsigned)random() % left;
        struct candidate *picked = search->ranked[pick];
        search->ranked[pick] = search->ranked[left - 1];
        search->ranked[left - 1] = picked;
    }
}

static void explore(struct pace *pace)
{
    struct search *search = pace->search;
    for (int round = 1; round <= MOST_ROUNDS && may_explore(pace); round++) {
        if (round > 1)
            shuffle(search);
        for (unsigned i = 0; i < search->count && may_explore(pace); i++)
            if (is_racing(search, search->ranked[i]))
                run_trial(pace, search->ranked[i]);
        rank(search);
        if (!challenger(search))
            return;
        drop_slower_half(search);
        if (round < MOST_ROUNDS - 1 && may_explore(pace))
            add_combinations(search);
    }
    rank(search);
}

/* The verdict */

/* Mann and Whitney's test, which an outlier cannot sway. Chance passes it about once in 100. */
static bool wins_by_rank(const struct search *search, const struct samples *ours,
                         const struct samples *theirs)
{
    double wins = 0;
    for (size_t i = 0; i < ours->count; i++) {
        for (size_t j = 0; j < theirs->count; j++) {
            double lead = score(search, ours->values[i] - theirs->values[j]);
            wins += lead == 0 ? 0.5 : lead > 0;
        }
    }
    double pairs = (double)ours->count * (double)theirs->count;
    double deviation = sqrt(pairs * (double)(ours->count + theirs->count + 1) / 12);
    return wins - pairs / 2 >= 2.3 * deviation;
}

static enum verdict run_final(struct pace *pace, struct candidate *leader)
{
    struct search *search = pace->search;
    struct candidate *sides[2] = {leader, search->baseline};
    struct samples fresh[2] = {0};
    for (int i = 0;
         i < 2 * MOST_FINAL_PAIRS && !leader->failure && has_time(pace, usual_trial_ns(pace));
         i++) {
        int side = (i + 1) / 2 % 2; /* A B B A A B..., which cancels a steady drift */
        double figure = run_trial(pace, sides[side]);
        if (!isnan(figure))
            samples_add(&fresh[side], figure);
    }
    enum verdict verdict = VERDICT_UNSURE;
    if (fresh[0].count >= FEWEST_FINAL_PAIRS && fresh[1].count >= FEWEST_FINAL_PAIRS) {
        search->gain = gain_of(search, &fresh[0], &fresh[1]);
        bool wins = search->gain > least_gain && wins_by_rank(search, &fresh[0], &fresh[1]);
        verdict = wins ? VERDICT_BETTER : VERDICT_NO_BETTER;
    }
    samples_free(&fresh[0]);
    samples_free(&fresh[1]);
    return verdict;
}

/* One figure each says little, and none says nothing. */
static bool saw_too_little(const struct search *search)
{
    for (unsigned i = 0; i < search->count; i++) {
        const struct candidate *candidate = search->ranked[i];
        if (choice_changes(&candidate->choice) == 1 && !candidate->failure &&
            candidate->samples.count < 2)
            return true;
    }
    return false;
}

static enum verdict judge(struct pace *pace)
{
    struct search *search = pace->search;
    struct candidate *leader = challenger(search);
    if (!is_usable(search, search->baseline)) {
        search->winner = leader;
        return leader ? VERDICT_DEFAULT_FAILS : VERDICT_NO_FIGURE;
    }
    for (; leader; leader = challenger(search)) {
        search->gain = gain_of(search, &leader->samples, &search->baseline->samples);
        if (search->gain <= least_gain)
            break;
        enum verdict verdict = run_final(pace, leader);
        rank(search);
        if (leader->failure)
            continue;
        if (verdict == VERDICT_NO_BETTER)
            break;
        search->winner = leader;
        return verdict;
    }
    search->gain = 0;
    return saw_too_little(search) ? VERDICT_UNSURE : VERDICT_NO_BETTER;
}

void search_run(struct search *search)
{
    search->unit = "";
    search->winner = search->baseline = add_candidate(search, (struct choice){0});
    add_variations(search, search->baseline->choice, false, MOST_CANDIDATES);
    struct pace pace = {.search = search, .end_ns = belay_now() + search->budget_ns};
    explore(&pace);
    search->verdict = judge(&pace);
    progress_clear();
}

void search_free(struct search *search)
{
    for (unsigned i = 0; i < search->count; i++) {
        samples_free(&search->ranked[i]->samples);
        free(search->ranked[i]->failure);
        free(search->ranked[i]);
    }
}
