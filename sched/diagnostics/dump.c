/*
 * The task dump: a snapshot as an indented tree, or as a flat list in JSON, which no parser's limit
 * on nesting can refuse. tools/gdb/belay.py prints the same text.
 */
#include "sched/diagnostics/print.h"
#include "sched/diagnostics/snapshot.h"

enum { LEVELS_PER_TASK = 3 }; /* the task, a frame and a group */

static const struct belay__fold *fold_of(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct belay__fold, link);
}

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
            belay__print_cancel(out, root->cancel);
            belay__print(out, ":\n");
        }
        print_below_root(out, fold_of(link));
    }
}

static void print_json(struct belay__printer *out, const struct belay__snapshot *snapshot)
{
    belay__print(out, "{\"tasks\":%zu,\"folds\":[", snapshot->tasks);
    for (belay_link *link = snapshot->found.first; link; link = link->next) {
        const struct belay__fold *fold = belay__fold_found(link);

        belay__print(out, "%s\n{\"id\":%zu,", link->previous ? "," : "", fold->id);
        if (fold->parent)
            belay__print(out, "\"parent\":%zu,\"group\":%zu,", fold->parent->id, fold->place);
        belay__print_fold(out, fold);
        belay__print(out, "}");
    }
    belay__print(out, "\n]}\n");
}

int belay_dump_tasks(belay_runtime *runtime, FILE *out, belay_format format)
{
    struct belay__printer printer;
    struct belay__snapshot snapshot = {0};
    int error = belay__print_begin(&printer, runtime, out, format);

    if (!error)
        error = belay__snapshot_take(&snapshot, runtime);
    printer.now_ns = belay_now();
    if (!error && printer.json)
        print_json(&printer, &snapshot);
    else if (!error)
        print_text(&printer, &snapshot);
    belay__snapshot_free(&snapshot);
    return belay__print_end(&printer, error);
}
