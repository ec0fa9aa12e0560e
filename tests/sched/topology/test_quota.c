/* Reads quotas from copies of /proc and /sys that each test builds. */
#include "sched/topology/topology.h"
#include "tests/support/mangle.h"
#include "tests/support/tasks.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define OTHER_MOUNTS                                          \
    "21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n" \
    "31 25 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
#define V2_MOUNT "30 25 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

struct file {
    const char *path, *text;
};

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void write_file(const char *root, const struct file *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, file->path);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *stream = fopen(path, "we");
    EXPECT(stream);
    fputs(file->text, stream);
    EXPECT_EQ(fclose(stream), 0);
}

static double read_quota(const struct file *files)
{
    char root[] = "/tmp/belay-quota-XXXXXX";
    EXPECT(mkdtemp(root));
    for (; files->path; files++)
        write_file(root, files);
    double quota = belay__quota_read(root);
    EXPECT_EQ(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return quota;
}

static int read_percent(const struct file *files)
{
    return (int)(read_quota(files) * 100);
}

/* The quota, in hundredths of a CPU. */
#define PERCENT(cgroup, mounts, ...)                                                 \
    read_percent((const struct file[]){{"proc/self/cgroup", cgroup},                 \
                                       {"proc/self/mountinfo", OTHER_MOUNTS mounts}, \
                                       __VA_ARGS__,                                  \
                                       {0}})

TEST(v2_gives_quota_over_period)
{
    EXPECT_EQ(PERCENT("0::/\n", V2_MOUNT, {"cg/cpu.max", "250000 100000\n"}), 250);
    EXPECT_EQ(PERCENT("0::/a\n", V2_MOUNT, {"cg/a/cpu.max", "25000 50000\n"}), 50);
    EXPECT_EQ(PERCENT("0::/a\n", V2_MOUNT, {"cg/a/cpu.max", "max 100000\n"}), 0);
}

TEST(the_tightest_ancestor_wins)
{
    EXPECT_EQ(PERCENT("0::/pod/box/app\n", V2_MOUNT, {"cg/pod/cpu.max", "200000 100000\n"},
                      {"cg/pod/box/cpu.max", "max 100000\n"},
                      {"cg/pod/box/app/cpu.max", "800000 100000\n"},
                      {"cg/pod/other/cpu.max", "100000 100000\n"}),
              200);
    EXPECT_EQ(PERCENT("0::/pod/app\n", V2_MOUNT, {"cg/pod/cpu.max", "800000 100000\n"},
                      {"cg/pod/app/cpu.max", "300000 100000\n"}),
              300);
}

TEST(v1_is_found_among_other_controllers_and_beside_v2)
{
    EXPECT_EQ(PERCENT("5:cpuset:/x\n4:cpuacct,cpu:/a/b\n0::/\n",
                      V2_MOUNT "32 25 0:28 / /cg/cpu rw - cgroup cgroup rw,cpuacct,cpu\n",
                      {"cg/cpu/cpu.cfs_quota_us", "-1\n"}, {"cg/cpu/cpu.cfs_period_us", "100000\n"},
                      {"cg/cpu/a/cpu.cfs_quota_us", "150000\n"},
                      {"cg/cpu/a/cpu.cfs_period_us", "50000\n"},
                      {"cg/cpu/a/b/cpu.cfs_quota_us", "-1\n"},
                      {"cg/cpu/a/b/cpu.cfs_period_us", "100000\n"},
                      {"cg/cpuset/a/cpu.cfs_quota_us", "1000\n"},
                      {"cg/cpuset/a/cpu.cfs_period_us", "100000\n"}),
              300);
}

#define SUBTREE_MOUNT "32 25 0:28 /docker/abc /cg ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
#define SUBTREE_FILES                      \
    {"cg/cpu.cfs_quota_us", "400000\n"},   \
    {                                      \
        "cg/cpu.cfs_period_us", "100000\n" \
    }

TEST(a_container_sees_only_its_own_subtree)
{
    EXPECT_EQ(PERCENT("4:cpu,cpuacct:/docker/abc\n", SUBTREE_MOUNT, SUBTREE_FILES), 400);
    EXPECT_EQ(PERCENT("4:cpu,cpuacct:/docker/abc/app\n", SUBTREE_MOUNT, SUBTREE_FILES), 400);
    EXPECT_EQ(PERCENT("4:cpu,cpuacct:/docker/abcd\n", SUBTREE_MOUNT, SUBTREE_FILES), 0);
    EXPECT_EQ(PERCENT("0::/../away\n", V2_MOUNT, {"cg/cpu.max", "100000 100000\n"}), 0);
}

TEST(names_may_hold_spaces_and_colons)
{
    EXPECT_EQ(PERCENT("0::/a b/cri:c\n", "30 25 0:26 /a\\040b /my\\040cg rw - cgroup2 none rw\n",
                      {"my cg/cri:c/cpu.max", "200000 100000\n"}),
              200);
}

TEST(what_cannot_be_read_is_no_quota)
{
    EXPECT_EQ(read_percent((const struct file[]){{0}}), 0);
    EXPECT_EQ(PERCENT("0::/\n", V2_MOUNT, {"cg/cpu.max", ""}), 0);
    EXPECT_EQ(PERCENT("0::/\n", V2_MOUNT, {"cg/cpu.max", "100000 0\n"}), 0);
    EXPECT_EQ(PERCENT("junk\n0::/\n", "junk\n1 - cgroup2 \n", {"cg/cpu.max", "1 1\n"}), 0);
}

TEST(mangled_files_give_a_quota_or_none)
{
    static const char *const cgroups[] = {"0::/a/b\n", "4:cpu,cpuacct:/a\n0::/a\n", NULL};
    static const char *const mounts[] = {
        V2_MOUNT, "32 25 0:28 /a /c\\147 ro master:9 - cgroup cgroup rw,cpu,cpuacct\n", NULL};
    static const char *const limits[] = {"250000 100000\n", "max 100000\n", "-1\n", NULL};
    int found = 0;

    /* Most mangled files give none, so a brief run is not made shorter. */
    for (int round = 0; round < 200 || round < test_rounds(200); round++) {
        char *texts[] = {mangle(cgroups), mangle(mounts), mangle(limits), mangle(limits)};
        double quota = read_quota((const struct file[]){{"proc/self/cgroup", texts[0]},
                                                        {"proc/self/mountinfo", texts[1]},
                                                        {"cg/cpu.max", texts[2]},
                                                        {"cg/cpu.cfs_quota_us", texts[2]},
                                                        {"cg/cpu.cfs_period_us", texts[3]},
                                                        {0}});

        EXPECT(quota >= 0 && quota <= 0x1p63);
        found += quota > 0;
        for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
            free(texts[i]);
    }
    EXPECT_GT(found, 0);
}
