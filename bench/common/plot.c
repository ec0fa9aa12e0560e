#include "bench/common/plot.h"

#include "bench/common/terminal.h"

#include <errno.h>
#include <libgen.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *terminal_for(const char *path)
{
    const char *extension = strrchr(path, '.');

    if (extension && strcasecmp(extension, ".svg") == 0)
        return "svg";
    if (extension && strcasecmp(extension, ".png") == 0)
        return "pngcairo";
    die_of_usage("--plot takes a file name that ends in .svg or .png, not \"%s\"", path);
}

static FILE *new_script(void)
{
    FILE *script = tmpfile();

    if (!script)
        die("cannot make a temporary file for gnuplot: %m");
    return script;
}

static bool can_write(const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0) {
        errno = EISDIR;
        return !S_ISDIR(status.st_mode) && access(path, W_OK) == 0;
    }
    char *copy = allocated(strdup(path));
    bool writable = errno == ENOENT && access(dirname(copy), W_OK) == 0;
    free(copy);
    return writable;
}

void check_writable(const char *path)
{
    if (!can_write(path))
        die("cannot write \"%s\": %m", path);
}

void plot_check(const char *path)
{
    terminal_for(path);
    check_writable(path);
    if (!plot_finish(new_script()))
        exit(EXIT_FAILURE);
}

/* In octal, since gnuplot runs what it finds between backquotes and expands macros after an @. */
static void write_escaped(FILE *script, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fprintf(script, *c < ' ' || strchr("\"'\\`@", *c) ? "\\%03o" : "%c", *c);
}

void plot_quote(FILE *script, const char *text)
{
    fputc('"', script);
    write_escaped(script, text);
    fputc('"', script);
}

FILE *plot_begin(const char *path, int width, int height)
{
    FILE *script = new_script();

    fprintf(script,
            "set encoding utf8\n"
            "set terminal %s size %d,%d noenhanced font 'sans,11' background 'white'\n",
            terminal_for(path), width, height);
    /* To gnuplot, a name that starts with | is a command, and one with ~ is in the home. */
    fprintf(script, "set output \"%s", path[0] == '/' ? "" : "./");
    write_escaped(script, path);
    fputs("\"\n", script);
    return script;
}

bool plot_finish(FILE *script)
{
    char *arguments[] = {"gnuplot", "--default-settings", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status;

    if (fseek(script, 0, SEEK_SET) != 0)
        die("cannot write the script for gnuplot: %m");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(script), STDIN_FILENO);
    int error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    fclose(script);

    if (error) {
        complain("--plot needs gnuplot (in Debian, gnuplot-nox): %s", strerror(error));
        return false;
    }
    if (waitpid(child, &status, 0) < 0 || status != 0) {
        complain("gnuplot could not draw the plot");
        return false;
    }
    return true;
}
