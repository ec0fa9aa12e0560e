#include "store.h"

#include "table.h"

#include <pthread.h>
#include <stdlib.h>

enum { SHARD_BITS = 8 };

struct entry {
    UT_hash_handle hh;
    struct blob *string; /* if set, the key is a string */
    belay_channel *list; /* otherwise a list, unless this is NULL or empty */
    size_t watchers;
    char key[];
};

/* A plain mutex suits a task as long as it is held briefly, and never across an await. */
static struct shard {
    _Alignas(64) pthread_mutex_t lock;
    struct entry *entries;
} shards[1 << SHARD_BITS];

/* A key whose shard is locked. */
struct place {
    const redisReply *key;
    unsigned hash;
    struct shard *shard;
    struct entry *entry; /* or NULL */
};

static struct place lock_key(const redisReply *key)
{
    struct place place = {.key = key};

    HASH_VALUE(key->str, key->len, place.hash);
    place.shard = &shards[place.hash >> (32 - SHARD_BITS)]; /* uthash uses the low bits */
    pthread_mutex_lock(&place.shard->lock);
    HASH_FIND_BYHASHVALUE(hh, place.shard->entries, key->str, key->len, place.hash, place.entry);
    return place;
}

static size_t list_length(const struct entry *entry)
{
    return entry && entry->list ? belay_channel_length(entry->list) : 0;
}

static void free_entry(struct entry *entry)
{
    blob_release(entry->string);
    belay_channel_release(entry->list);
    free(entry);
}

/* Removes the key too, if nothing is left of it. Returns `status`. */
static int unlock_key(struct place *place, int status)
{
    struct entry *entry = place->entry;

    if (entry && !entry->string && !entry->watchers && !list_length(entry)) {
        HASH_DELETE(hh, place->shard->entries, entry);
        free_entry(entry);
    }
    pthread_mutex_unlock(&place->shard->lock);
    return status;
}

static bool make_entry(struct place *place)
{
    size_t size = place->key->len;

    if (place->entry)
        return true;
    struct entry *entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return false;
    memcpy(entry->key, place->key->str, size);
    HASH_ADD_BYHASHVALUE(hh, place->shard->entries, key, size, place->hash, entry);
    if (entry->hh.tbl)
        place->entry = entry;
    else
        free(entry);
    return place->entry;
}

static int make_list(struct place *place)
{
    if (!make_entry(place))
        return -ENOMEM;
    struct entry *entry = place->entry;
    if (entry->string)
        return WRONG_TYPE;
    if (!entry->list)
        entry->list = blob_channel_new();
    return entry->list ? 0 : -ENOMEM;
}

static void clear(struct entry *entry)
{
    blob_release(entry->string);
    entry->string = NULL;
    for (struct blob *job; (job = blob_try_receive(entry->list));)
        blob_release(job);
}

void store_init(void)
{
    for (size_t i = 0; i < sizeof shards / sizeof *shards; i++)
        pthread_mutex_init(&shards[i].lock, NULL);
}

int store_get(const redisReply *key, struct blob **value)
{
    struct place place = lock_key(key);

    *value = place.entry && place.entry->string ? blob_retain(place.entry->string) : NULL;
    return unlock_key(&place, !*value && list_length(place.entry) ? WRONG_TYPE : 0);
}

int store_set(const redisReply *key, const redisReply *value)
{
    struct blob *string = blob_new(value->str, value->len);
    struct place place = lock_key(key);

    if (!string || !make_entry(&place)) {
        blob_release(string);
        return unlock_key(&place, -ENOMEM);
    }
    clear(place.entry);
    place.entry->string = string;
    return unlock_key(&place, 0);
}

bool store_delete(const redisReply *key)
{
    struct place place = lock_key(key);
    bool existed = place.entry && (place.entry->string || list_length(place.entry));

    if (existed)
        clear(place.entry);
    return unlock_key(&place, existed);
}

int store_push(const redisReply *key, redisReply *const *jobs, size_t count)
{
    struct place place = lock_key(key);
    int status = make_list(&place);
    size_t length = list_length(place.entry) + count; /* before a waiter takes one */

    for (size_t i = 0; i < count && status == 0; i++)
        status = blob_send(place.entry->list, blob_new(jobs[i]->str, jobs[i]->len));
    return unlock_key(&place, status < 0 ? status : (int)length);
}

int store_pop(const redisReply *key, struct blob **job)
{
    struct place place = lock_key(key);
    int status = make_list(&place);

    *job = status == 0 ? blob_try_receive(place.entry->list) : NULL;
    return unlock_key(&place, status);
}

int store_watch(const redisReply *key, belay_channel **list)
{
    struct place place = lock_key(key);
    int status = make_list(&place);

    if (status == 0) {
        place.entry->watchers++;
        *list = place.entry->list;
    }
    return unlock_key(&place, status);
}

void store_unwatch(const redisReply *key)
{
    struct place place = lock_key(key);

    if (place.entry)
        place.entry->watchers--;
    unlock_key(&place, 0);
}

void store_put_back(const redisReply *key, struct blob *job)
{
    struct place place = lock_key(key);
    size_t later = list_length(place.entry);

    /* A channel has only one way in, so the later jobs go round behind it. This is rare. */
    do
        belay_report_error(place.entry ? blob_send(place.entry->list, job) : -ENOENT);
    while (later-- && (job = blob_try_receive(place.entry->list)));
    unlock_key(&place, 0);
}
