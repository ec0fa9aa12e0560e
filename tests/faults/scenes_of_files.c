/* A scene of files, whose audit is that only the operations that gave their result had effect. */
#include "tests/faults/scene.h"

#include <stdio.h>
#include <sys/mman.h>

enum { CONTENT_BYTES = 70000 }; /* too many to be read on the worker */

static struct disk {
    char directory[32];
    char first[48], second[48];
    const char *existing; /* one of those two, or NULL */
    int content;          /* in memory, so that syncing it is quick */
    off_t content_bytes;
} disk;

static void prepare_disk(void)
{
    strcpy(disk.directory, "/tmp/belay-scene-XXXXXX");
    EXPECT(mkdtemp(disk.directory));
    snprintf(disk.first, sizeof disk.first, "%s/first", disk.directory);
    snprintf(disk.second, sizeof disk.second, "%s/second", disk.directory);
    disk.content = memfd_create("content", MFD_CLOEXEC);
}

static void audit_disk(int status)
{
    (void)status;
    if (!*disk.directory)
        return;
    EXPECT(!disk.existing || unlink(disk.existing) == 0);
    EXPECT_EQ(rmdir(disk.directory), 0);
    EXPECT_EQ(lseek(disk.content, 0, SEEK_END), disk.content_bytes);
    close(disk.content);
    disk = (struct disk){0};
}

struct write_and_read {
    char *loan;
    struct stat info;
};

BELAY_STATIC_TASK(write_and_read)
{
    BELAY_BEGIN;
    self->loan = loan_take(CONTENT_BYTES);
    BELAY_DEFER(loan_return(self->loan, CONTENT_BYTES));
    pattern_fill(self->loan, CONTENT_BYTES, 0);
    BELAY_AWAIT(belay_file_write(disk.content, self->loan, CONTENT_BYTES, 0));
    disk.content_bytes = CONTENT_BYTES;
    BELAY_AWAIT(belay_file_sync(disk.content));
    BELAY_AWAIT(belay_file_fstat(disk.content, &self->info));
    EXPECT_EQ(self->info.st_size, CONTENT_BYTES);
    AWAIT_GIVING(belay_file_read(disk.content, self->loan, CONTENT_BYTES, 1), CONTENT_BYTES - 1);
    pattern_expect(self->loan, CONTENT_BYTES - 1, 1);
    BELAY_END;
}

struct files {
    int fd;
    struct stat info;
};

SCENE(files, audit_disk)
{
    BELAY_BEGIN;
    prepare_disk();
    BELAY_AWAIT(belay_call(write_and_read));

    BELAY_AWAIT_INTO(self->fd, belay_file_open(disk.first, O_WRONLY | O_CREAT, 0600));
    BELAY_DEFER(close(self->fd));
    disk.existing = disk.first;
    BELAY_AWAIT(belay_file_close(&self->fd));
    BELAY_AWAIT(belay_file_rename(disk.first, disk.second));
    disk.existing = disk.second;
    BELAY_AWAIT(belay_file_stat(disk.second, &self->info));
    BELAY_AWAIT_INTO(self->fd, belay_file_open(disk.second, O_RDONLY, 0));
    BELAY_AWAIT(belay_file_unlink(disk.second));
    disk.existing = NULL;
    BELAY_END;
}
