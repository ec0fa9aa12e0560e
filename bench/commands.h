/* The commands of belay-bench. Each gets its own name as argv[0], and returns the exit status. */
#ifndef BENCH_COMMANDS_H
#define BENCH_COMMANDS_H

int run_command(int argc, char **argv);
int compare_command(int argc, char **argv);
int serve_command(int argc, char **argv);
int soak_command(int argc, char **argv);
int topology_command(int argc, char **argv);
int tune_command(int argc, char **argv);

#endif
