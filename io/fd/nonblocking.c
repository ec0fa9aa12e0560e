/*
 * Making a descriptor non-blocking for as long as a stream needs that.
 *
 * The flag belongs to the open file, which duplicates and other processes share, so it is put back
 * afterwards. Several streams may be on one file, as standard input and output are on a terminal,
 * and only the last to leave puts it back. Any thread.
 */
#include "io/fd/descriptor.h"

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

struct user {
    struct identity identity; /* first, so that a user is its own key */
    struct user *next;        /* with the same identity */
    int fd;
    bool restores; /* it found the open file blocking, or has taken over from one that did */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the tree and all in it */
static void *users; /* a tsearch() tree of the first with each identity */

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

static int begin(int fd)
{
    struct identity identity;
    int flags = identify(fd, &identity);

    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        return flags < 0 ? flags : -errno;

    struct user *user = malloc(sizeof *user);
    if (user)
        *user = (struct user){identity, .fd = fd, .restores = !(flags & O_NONBLOCK)};
    struct user **first = user ? tsearch(user, &users, compare_identities) : NULL;
    if (!first) {
        free(user);
        fcntl(fd, F_SETFL, flags);
        return -ENOMEM;
    }
    user->next = *first == user ? NULL : *first;
    *first = user;
    return 0;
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

static void restore_or_hand_over(struct user *other, int fd, int flags)
{
    while (other && (other->fd == fd || !shares_flags(fd, flags, other->fd)))
        other = other->next;
    if (other)
        other->restores = true;
    else
        fcntl(fd, F_SETFL, flags & ~O_NONBLOCK);
}

static void end(int fd)
{
    struct identity identity;
    int flags = identify(fd, &identity);
    struct user **first = flags < 0 ? NULL : tfind(&identity, &users, compare_identities);
    struct user **link = first;

    while (link && *link && (*link)->fd != fd)
        link = &(*link)->next;
    if (!link || !*link)
        return; /* the program has closed or replaced the descriptor under its stream */

    struct user *user = *link;
    if (user->restores)
        restore_or_hand_over(*first, fd, flags);
    if ((*first)->next)
        *link = user->next;
    else
        tdelete(user, &users, compare_identities);
    free(user);
}

void belay__nonblocking_end(int fd)
{
    pthread_mutex_lock(&lock);
    end(fd);
    pthread_mutex_unlock(&lock);
}
