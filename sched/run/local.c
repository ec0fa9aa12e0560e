#include "sched/run/local.h"

#include <belay/local.h>

#include "sched/base/heap.h"
#include "sched/state/worker.h"

/* Constant but for the counts. Several tables may share a binding. */
struct binding {
    atomic_size_t references;
    const belay_local *key;
    void *value;
};

struct belay__locals {
    atomic_size_t references;
    size_t count;
    struct binding *bindings[];
};

struct belay__locals *belay__locals_retain(struct belay__locals *locals)
{
    belay__retain(&locals->references);
    return locals;
}

void belay__locals_release(struct belay__locals *locals)
{
    if (!belay__release(&locals->references))
        return;
    for (size_t i = 0; i < locals->count; i++) {
        struct binding *binding = locals->bindings[i];

        if (!belay__release(&binding->references))
            continue;
        if (binding->value && binding->key->dispose)
            binding->key->dispose(binding->value);
        belay__heap_free(binding);
    }
    belay__heap_free(locals);
}

/* A table with `binding`, and those of `old` (which may be NULL) for the other keys; or NULL. */
static struct belay__locals *table_with(const struct belay__locals *old, struct binding *binding)
{
    size_t count = old ? old->count : 0;
    struct belay__locals *locals =
        belay__heap_alloc(sizeof *locals + (count + 1) * sizeof(struct binding *));
    if (!locals)
        return NULL;

    atomic_init(&locals->references, 1);
    locals->bindings[0] = binding;
    locals->count = 1;
    for (size_t i = 0; i < count; i++) {
        if (old->bindings[i]->key == binding->key)
            continue;
        belay__retain(&old->bindings[i]->references);
        locals->bindings[locals->count++] = old->bindings[i];
    }
    return locals;
}

int belay_local_set(const belay_local *key, void *value)
{
    struct belay__tcb *task = belay__task_here();
    if (!task)
        return -EPERM;
    if (value && value == belay_local_get(key))
        return 0;

    struct belay__extension *extension = belay__task_extension(task, belay__this_worker->runtime);
    struct binding *binding = extension ? belay__heap_alloc(sizeof *binding) : NULL;
    if (!binding)
        return -ENOMEM;
    *binding = (struct binding){1, key, value};

    struct belay__locals *old = extension->locals;
    struct belay__locals *locals = table_with(old, binding);
    if (!locals) {
        belay__heap_free(binding);
        return -ENOMEM;
    }
    extension->locals = locals;
    if (old)
        belay__locals_release(old);
    return 0;
}

void *belay_local_get(const belay_local *key)
{
    struct belay__tcb *task = belay__task_here();
    struct belay__locals *locals = task && task->extension ? task->extension->locals : NULL;

    for (size_t i = 0; locals && i < locals->count; i++)
        if (locals->bindings[i]->key == key)
            return locals->bindings[i]->value;
    return NULL;
}
