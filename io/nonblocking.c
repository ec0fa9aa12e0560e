#include "io/nonblocking.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The kernel does not say which descriptors share an open file. Those that do agree in these. */
struct identity {
    uint64_t device, inode, access_mode;
};

struct file {
    struct identity identity; /* first, so that a file is its own key */
    unsigned streams;
    bool was_blocking;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the tree and all in it */
static void *files;                                      /* for tsearch() */

static int compare_identities(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity));
}

/* Returns the descriptor's flags, or an error. */
static int identify(int fd, struct identity *identity)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || fstat(fd, &status) < 0)
        return -errno;
    *identity = (struct identity){status.st_dev, status.st_ino, flags & O_ACCMODE};
    return flags;
}

static struct file *find(const struct identity *identity)
{
    struct file **found = tfind(identity, &files, compare_identities);

    return found ? *found : NULL;
}

static struct file *add(const struct identity *identity)
{
    struct file *file = malloc(sizeof *file);

    if (!file)
        return NULL;
    *file = (struct file){.identity = *identity};
    if (tsearch(file, &files, compare_identities))
        return file;
    free(file);
    return NULL;
}

static void forget_if_unused(struct file *file)
{
    if (file->streams)
        return;
    tdelete(file, &files, compare_identities);
    free(file);
}

static int begin(int fd)
{
    struct identity identity;
    int flags = identify(fd, &identity);

    if (flags < 0)
        return flags;
    struct file *file = find(&identity) ?: add(&identity);
    if (!file)
        return -ENOMEM;

    int error = fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
    file->streams += !error;
    file->was_blocking |= !(flags & O_NONBLOCK);
    forget_if_unused(file);
    return error;
}

int belay__nonblocking_begin(int fd)
{
    pthread_mutex_lock(&lock);
    int error = begin(fd);
    pthread_mutex_unlock(&lock);
    return error;
}

void belay__nonblocking_end(int fd)
{
    struct identity identity;

    pthread_mutex_lock(&lock);
    int flags = identify(fd, &identity);
    struct file *file = flags < 0 ? NULL : find(&identity);
    if (file && --file->streams == 0) {
        if (file->was_blocking)
            fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
        forget_if_unused(file);
    }
    pthread_mutex_unlock(&lock);
}
