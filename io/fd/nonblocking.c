#include "io/fd/nonblocking.h"

#include <belay/list.h>

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Descriptors that share an open file agree in these, though others may too. */
struct identity {
    uint64_t device, inode;
};

struct file {
    struct identity identity; /* first, so that a file is its own key */
    belay_list users;
};

struct user {
    belay_link link;
    int fd;
    bool restores; /* it found the open file blocking, or has taken over from one that did */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the tree and all in it */
static void *files;                                      /* for tsearch() */

static struct user *user_of(belay_link *link)
{
    return BELAY_CONTAINER_OF(link, struct user, link);
}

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
    *identity = (struct identity){status.st_dev, status.st_ino};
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
    if (file->users.first)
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

    struct user *user = malloc(sizeof *user);
    int error = user ? 0 : -ENOMEM;
    if (!error && fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        error = -errno;
    if (!error) {
        *user = (struct user){.fd = fd, .restores = !(flags & O_NONBLOCK)};
        belay_list_append(&file->users, &user->link);
    } else {
        free(user);
    }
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

/* O_APPEND means nothing to a pipe, socket or terminal, so it can show who shares the flags. */
static bool shares_flags(int fd, int flags, int other)
{
    int before = fcntl(other, F_GETFL);

    fcntl(fd, F_SETFL, flags ^ O_APPEND);
    bool shares = fcntl(other, F_GETFL) != before;
    fcntl(fd, F_SETFL, flags);
    return shares;
}

static void restore_or_hand_over(const struct file *file, int fd, int flags)
{
    belay_link *sharer = file->users.first;

    while (sharer && !shares_flags(fd, flags, user_of(sharer)->fd))
        sharer = sharer->next;
    if (sharer)
        user_of(sharer)->restores = true;
    else
        fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
}

static void end(int fd)
{
    struct identity identity;
    int flags = identify(fd, &identity);
    struct file *file = flags < 0 ? NULL : find(&identity);
    belay_link *link = file ? file->users.first : NULL;

    while (link && user_of(link)->fd != fd)
        link = link->next;
    if (!link)
        return; /* the program has closed or replaced the descriptor under its stream */
    belay_list_remove(&file->users, link);
    if (user_of(link)->restores)
        restore_or_hand_over(file, fd, flags);
    free(user_of(link));
    forget_if_unused(file);
}

void belay__nonblocking_end(int fd)
{
    pthread_mutex_lock(&lock);
    end(fd);
    pthread_mutex_unlock(&lock);
}
