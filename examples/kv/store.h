/*
 * The keys, for every worker. A key holds a string or a list, and a list is a channel of
 * `struct blob *`: so waiting for a job is an ordinary receive. Keys and values are hiredis
 * strings.
 */
#ifndef EXAMPLES_STORE_H
#define EXAMPLES_STORE_H

#include "blob.h"
#include "resp.h"

#include <belay.h>

/* The error for a key of the other type. The only other error is -ENOMEM. */
#define WRONG_TYPE (-EPROTOTYPE)

void store_init(void);

/* Stores a reference to the value, or NULL. */
int store_get(const redisReply *key, struct blob **value);
int store_set(const redisReply *key, const redisReply *value);
bool store_delete(const redisReply *key);

/* Adds any number of jobs to a list, and returns its length. */
int store_push(const redisReply *key, redisReply *const *jobs, size_t count);

/* Stores the first job, or NULL. */
int store_pop(const redisReply *key, struct blob **job);

/* Keeps a key's list in being, even while it is empty, until store_unwatch(). */
int store_watch(const redisReply *key, belay_channel **list);
void store_unwatch(const redisReply *key);

/* Returns a job to the front of a watched list. */
void store_put_back(const redisReply *key, struct blob *job);

#endif
