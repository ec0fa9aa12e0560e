/*
 * /proc/self/cgroup gives our path in each hierarchy, and /proc/self/mountinfo says where, and from
 * which path down, each hierarchy can be seen. A container often sees only its own subtree.
 */
#include "sched/topology/topology.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The process's cgroup in each hierarchy, or NULL. */
struct cgroups {
    char *v1, *v2;
};

static FILE *open_in(const char *directory, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path)
        return NULL;
    return fopen(path, "re");
}

/* Returns a file's first number, or its second. What is missing, or a word such as "max", is 0. */
static long long read_number(const char *directory, const char *name, bool second)
{
    FILE *file = open_in(directory, name);
    if (!file)
        return 0;
    char word[32];
    bool found = fscanf(file, second ? "%*s %31s" : "%31s", word) == 1;
    fclose(file);
    return found ? strtoll(word, NULL, 10) : 0;
}

/* One cgroup's own quota, in CPUs, or 0. Version 2 has the quota and the period in one file. */
static double read_quota(const char *directory, bool v2)
{
    long long quota_us = read_number(directory, v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    long long period_us = read_number(directory, v2 ? "cpu.max" : "cpu.cfs_period_us", v2);
    return quota_us > 0 && period_us > 0 ? (double)quota_us / (double)period_us : 0;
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
static void find_paths(const char *root, struct cgroups *own)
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
        char **path = *controllers ? &own->v1 : &own->v2;
        if (!*path && (!*controllers || lists_cpu(controllers)))
            *path = strdup(strsep(&rest, "\n"));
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
static double read_upwards(const char *root, const char *mount_point, const char *path, bool v2)
{
    char directory[PATH_MAX];
    if (snprintf(directory, sizeof directory, "%s%s%s", root, mount_point, path) >= PATH_MAX)
        return 0;
    char *below_mount = directory + strlen(root) + strlen(mount_point);
    double quota = read_quota(directory, v2);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = tighter(quota, read_quota(directory, v2));
    }
    return quota;
}

/* Lines read "id parent device top mount-point options [tags] - type source options". */
static double read_mount(char *line, const char *root, const struct cgroups *own)
{
    bool v2 = strstr(line, " - cgroup2 ") != NULL;
    bool v1 = strstr(line, " - cgroup ") && lists_cpu(strrchr(line, ' ') + 1);
    const char *cgroup = v2 ? own->v2 : own->v1;
    if (!(v1 || v2) || !cgroup)
        return 0;

    char *fields[5];
    for (int i = 0; i < 5; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return 0;
    const char *path = path_below(unescape(fields[3]), cgroup);
    return path ? read_upwards(root, unescape(fields[4]), path, v2) : 0;
}

double belay__quota_read(const char *root)
{
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return 0;
    struct cgroups own = {0};
    find_paths(root, &own);

    double quota = 0;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, mounts) > 0;)
        quota = tighter(quota, read_mount(line, root, &own));
    free(line);
    free(own.v1);
    free(own.v2);
    fclose(mounts);
    return quota;
}
