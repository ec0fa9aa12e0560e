/*
 * The task dump: a snapshot as an indented tree, or as a flat list in JSON, which no parser's limit
 * on nesting can refuse. tools/gdb/belay.py prints the same text.
 */
#include "sched/diagnostics/json.h"

enum { LEVELS_PER_TASK = 3 }; /* the task, a frame and a group */

static const struct belay__fold *fold_of(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct belay__fold, link);
}

/* Depth first, without recursion, since the program decides how deep the tree is. */
static void print_below_root(struct belay__printer *out, const struct belay__fold *root)
{
    const struct belay__fold *fold = fold_of(root->entries[0].members.first);

    for (size_t place = 0; fold != root;) {
        if (place < fold->size) {
            belay_link *member = fold->entries[place].members.first;

            belay__print_entry(out, fold, place, (fold->depth - 1) * LEVELS_PER_TASK);
            fold = member ? fold_of(member) : fold;
            place = member ? 0 : place + 1;
        } else if (fold->link.next) {
            fold = fold_of(fold->link.next);
            place = 0;
        } else {
            place = fold->place + 1;
            fold = fold->parent;
        }
    }
}

static void print_text(struct belay__printer *out, const struct belay__snapshot *snapshot)
{
    belay__print(out, "tasks: %zu\n", snapshot->tasks);
    for (belay_link *link = snapshot->roots.first; link; link = link->next) {
        const struct belay__entry *root = fold_of(link)->entries;

        if (!root->members.first)
            continue;
        if (root->cancel) {
            belay__print_cancel(out, "", root->cancel);
            belay__print(out, ":\n");
        }
        print_below_root(out, fold_of(link));
    }
}

static void write_json(struct belay__json *json, const struct belay__snapshot *snapshot)
{
    belay__json_object(json, NULL);
    belay__json_int(json, "tasks", (int64_t)snapshot->tasks);
    belay__json_array(json, "folds");
    for (const struct belay__fold *fold = snapshot->folds; fold; fold = fold->next) {
        belay__json_object(json, NULL);
        belay__json_int(json, "id", (int64_t)fold->id);
        if (fold->parent) {
            belay__json_int(json, "parent", (int64_t)fold->parent->id);
            belay__json_int(json, "group", (int64_t)fold->place);
        }
        belay__json_fold(json, fold);
        belay__json_end(json);
    }
    belay__json_end(json);
    belay__json_end(json);
}

static int write_tasks(struct belay__printer *out, belay_runtime *runtime, belay_format format)
{
    struct belay__snapshot snapshot = {0};
    int error = belay__snapshot_take(&snapshot, runtime);

    out->now_ns = belay_now();
    if (!error && format == BELAY_JSON)
        write_json(&(struct belay__json){.out = out}, &snapshot);
    else if (!error)
        print_text(out, &snapshot);
    belay__snapshot_free(&snapshot);
    return error;
}

int belay_dump_tasks(belay_runtime *runtime, FILE *out, belay_format format)
{
    return belay__dump(runtime, out, format, write_tasks);
}
