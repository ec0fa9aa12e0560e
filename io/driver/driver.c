#include "io/driver/driver.h"
#include "sched/state/hooks.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RESERVED_DESCRIPTORS = 65536 }; /* 8 bytes of kernel memory each */

/*
 * Once a process has threads, each doubling of its descriptor table stalls the call that causes it
 * for 10 ms or so. Taking one high number now, before the workers start, does all the growing. If
 * that fails, only the stalls remain.
 */
static void grow_descriptor_table(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    int low = eventfd(0, EFD_CLOEXEC);
    if (low < 0)
        return;
    rlim_t count = limit.rlim_cur < RESERVED_DESCRIPTORS ? limit.rlim_cur : RESERVED_DESCRIPTORS;
    int high = fcntl(low, F_DUPFD_CLOEXEC, (int)count - 1);
    if (high >= 0)
        close(high);
    close(low);
}

const struct belay__driver_type *const *belay__driver_choices(const belay_config *settings)
{
    static const struct belay__driver_type *const choices[][3] = {
        [BELAY_DRIVER_AUTO] = {&belay__uring_type.driver, &belay__epoll_type.driver},
        [BELAY_DRIVER_IO_URING] = {&belay__uring_type.driver},
        [BELAY_DRIVER_EPOLL] = {&belay__epoll_type.driver},
    };

    grow_descriptor_table();
    return choices[settings->driver];
}

void *belay__io_new(size_t size, const struct belay__io_type *type, char *why, size_t why_size)
{
    struct belay__io *io = calloc(1, size);

    if (io)
        *io = (struct belay__io){.driver.type = &type->driver, .timer.fd = -1, .doorbell.fd = -1};
    else
        snprintf(why, why_size, "no memory for the %s driver", type->driver.name);
    return io;
}

void belay__io_free(struct belay__io *io)
{
    if (io->timer.fd >= 0)
        close(io->timer.fd);
    if (io->doorbell.fd >= 0)
        close(io->doorbell.fd);
    belay__table_free(&io->table);
    free(io);
}

void belay__io_wake(struct belay__driver *driver)
{
    belay__doorbell_ring(&((struct belay__io *)driver)->doorbell);
}

size_t belay__io_in_flight(struct belay__driver *driver)
{
    struct belay__io *io = (struct belay__io *)driver;

    belay__spin_lock(&io->table_lock);
    size_t count = io->table.count;
    belay__spin_unlock(&io->table_lock);
    return count;
}
