/*
 * The limit that cgroups put on the process's CPU time. hwloc does not look at it.
 */
#ifndef BELAY_SCHED_TOPOLOGY_QUOTA_H
#define BELAY_SCHED_TOPOLOGY_QUOTA_H

/*
 * The tightest quota, in CPUs, of the process's cgroup and its visible ancestors, under cgroup v1
 * or v2. 0 if there is none or it cannot be read. `root` prefixes every path; only tests set one.
 */
double belay__quota_read(const char *root);

#endif
