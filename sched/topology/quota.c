/*
 * /proc/self/cgroup gives our path in each hierarchy, and /proc/self/mountinfo says where, and from
 * which path down, each hierarchy can be seen. A container often sees only its own subtree.
 */
#include "sched/topology/quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where the process is in one hierarchy. */
struct hierarchy {
    char *path; /* NULL if it is in none */
    double (*read_quota)(const char *directory);
};

static FILE *open_in(const char *directory, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path)
        return NULL;
    return fopen(path, "re");
}

/* Reads the first two numbers of a file. What is missing, or is a word such as "max", is 0. */
static void read_numbers(const char *directory, const char *name, long long numbers[2])
{
    char line[64] = "";
    FILE *file = open_in(directory, name);
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static double in_cpus(long long quota_us, long long period_us)
{
    return quota_us > 0 && period_us > 0 ? (double)quota_us / (double)period_us : 0;
}

static double read_v1(const char *directory)
{
    long long quota[2];
    long long period[2];
    read_numbers(directory, "cpu.cfs_quota_us", quota);
    read_numbers(directory, "cpu.cfs_period_us", period);
    return in_cpus(quota[0], period[0]);
}

static double read_v2(const char *directory)
{
    long long max[2];
    read_numbers(directory, "cpu.max", max);
    return in_cpus(max[0], max[1]);
}

static double tighter(double a, double b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ",\n"), "cpu") == 0)
            return true;
    return false;
}

/* Lines read "4:cpu,cpuacct:/path" for v1, and "0::/path" for v2. */
static void find_paths(const char *root, struct hierarchy *v1, struct hierarchy *v2)
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        struct hierarchy *hierarchy = *controllers ? v1 : v2;
        if (!hierarchy->path && (hierarchy == v2 || lists_cpu(controllers)))
            hierarchy->path = strdup(strsep(&rest, "\n"));
    }
    free(line);
    fclose(file);
}

/* mountinfo writes a space, tab, newline or backslash as a backslash and three octal digits. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return path;
}

/* The rest of `path` below `top`, or NULL if it lies elsewhere. */
static const char *path_below(const char *top, const char *path)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(top, path, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    path += length;
    bool outside_namespace = strcmp(path, "/..") == 0 || strncmp(path, "/../", 4) == 0;
    return outside_namespace ? NULL : path;
}

/* Walks from our cgroup up to the mount point. */
static double read_upwards(const struct hierarchy *hierarchy, const char *root,
                           const char *mount_point, const char *path)
{
    char directory[PATH_MAX];
    if (snprintf(directory, sizeof directory, "%s%s%s", root, mount_point, path) >= PATH_MAX)
        return 0;
    char *below_mount = directory + strlen(root) + strlen(mount_point);
    double quota = hierarchy->read_quota(directory);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = tighter(quota, hierarchy->read_quota(directory));
    }
    return quota;
}

/* Lines read "id parent device top mount-point options [tags] - type source options". */
static double read_mount(char *line, const char *root, const struct hierarchy *v1,
                         const struct hierarchy *v2)
{
    char *type = strstr(line, " - ");
    if (!type)
        return 0;
    const struct hierarchy *hierarchy = NULL;
    if (strncmp(type, " - cgroup2 ", strlen(" - cgroup2 ")) == 0)
        hierarchy = v2;
    if (strncmp(type, " - cgroup ", strlen(" - cgroup ")) == 0 && lists_cpu(strrchr(type, ' ') + 1))
        hierarchy = v1;
    if (!hierarchy || !hierarchy->path)
        return 0;

    char *fields[5];
    for (int i = 0; i < 5; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return 0;
    const char *path = path_below(unescape(fields[3]), hierarchy->path);
    return path ? read_upwards(hierarchy, root, unescape(fields[4]), path) : 0;
}

double belay__quota_read(const char *root)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return 0;
    struct hierarchy v1 = {.read_quota = read_v1};
    struct hierarchy v2 = {.read_quota = read_v2};
    find_paths(root, &v1, &v2);

    double quota = 0;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, mounts) > 0;)
        quota = tighter(quota, read_mount(line, root, &v1, &v2));
    free(line);
    free(v1.path);
    free(v2.path);
    fclose(mounts);
    return quota;
}
