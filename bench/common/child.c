#include "bench/common/child.h"

#include "bench/common/terminal.h"

#include <belay.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Seldom enough not to disturb what is being measured. */
enum { POLL_US = 20000, LONGEST_OUTPUT = 1 << 16 };

const char *own_path(void)
{
    static char path[PATH_MAX];

    if (!*path && !realpath("/proc/self/exe", path))
        die("cannot find this program's own file: %m");
    return path;
}

pid_t child_start(const char *const *command, const cpu_set_t *cpus, int output)
{
    pid_t parent = getpid();

    signal(SIGCHLD, SIG_DFL); /* An inherited SIG_IGN would take the child's status away. */
    fflush(stdout);
    pid_t child = fork();
    if (child < 0)
        die("cannot start %s: %m", command[0]);
    if (child > 0)
        return child;

    /* A session of its own is out of reach of the terminal's signals, and of its job control. */
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent ||
        (cpus && sched_setaffinity(0, sizeof *cpus, cpus) != 0) ||
        (output >= 0 && dup2(output, STDOUT_FILENO) < 0))
        die("cannot prepare %s: %m", command[0]);
    execvp(command[0], (char *const *)command);
    die("cannot run %s: %m", command[0]);
}

bool child_is_running(pid_t child)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid;
}

static int reap(pid_t child)
{
    int status = -1;

    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return status;
}

void child_end(pid_t child)
{
    reap(child);
}

static bool succeeds(pid_t child, const char *name, int64_t limit_ns)
{
    int64_t until_ns = belay_now() + limit_ns;

    while (child_is_running(child) && !interrupted() && belay_now() < until_ns)
        usleep(POLL_US);
    if (interrupted()) { /* wrk then reports what it has. */
        kill(child, SIGINT);
        for (until_ns = belay_now() + BELAY_SEC(2);
             child_is_running(child) && belay_now() < until_ns;)
            usleep(POLL_US);
    }
    bool too_slow = child_is_running(child);
    int status = reap(child);

    if (status == 0 || interrupted())
        return status == 0;
    if (too_slow)
        complain("%s was stopped after %s", name, format_figure((double)limit_ns, "ns").text);
    else if (WIFSIGNALED(status))
        complain("%s died of signal %d", name, WTERMSIG(status));
    else
        complain("%s failed with status %d", name, WEXITSTATUS(status));
    return false;
}

char *child_output(const char *const *command, const cpu_set_t *cpus, int64_t limit_ns)
{
    int output = memfd_create("output", MFD_CLOEXEC);
    char *text = NULL;

    if (output < 0)
        die("cannot make a file for the output of %s: %m", command[0]);
    if (succeeds(child_start(command, cpus, output), command[0], limit_ns)) {
        text = allocated(calloc(LONGEST_OUTPUT + 1, 1));
        if (pread(output, text, LONGEST_OUTPUT, 0) < 0)
            die("cannot read the output of %s: %m", command[0]);
    }
    close(output);
    return text;
}
