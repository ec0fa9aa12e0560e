/*
 * Choosing a driver, and readying the process for I/O.
 */
#include "io/driver/operation.h"

#include <fcntl.h>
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
