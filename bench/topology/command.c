/*
 * belay-bench topology: where the workers would run, and why.
 * Private to belay: the plan and the table of settings, since showing them is the purpose.
 */
#include "bench/topology/topology.h"

#include "bench/commands.h"
#include "bench/common/options.h"
#include "bench/common/plot.h"
#include "bench/common/terminal.h"

#include <stdlib.h>

const char *const distance_names[BELAY__DISTANCES] = {"sibling", "cache", "node", "remote"};

static json_t *index_or_null(int index)
{
    return index < 0 ? json_null() : json_integer(index);
}

static json_t *cpu_json(const struct belay__cpu *cpu)
{
    return json_pack("{si so so so so si}", "cpu", cpu->id, "core",
                     index_or_null(cpu->group[BELAY__LEVEL_CORE]), "cache",
                     index_or_null(cpu->group[BELAY__LEVEL_CACHE]), "node",
                     index_or_null(cpu->group[BELAY__LEVEL_NODE]), "package",
                     index_or_null(cpu->group[BELAY__LEVEL_PACKAGE]), "tier", cpu->tier);
}

static json_t *worker_json(const struct belay__place *place)
{
    json_t *worker = place->hardware ? cpu_json(place->hardware) : json_pack("{sn}", "cpu");
    json_t *order = json_array();
    json_t *distances = json_array();
    json_t *names[BELAY__DISTANCES];
    for (int i = 0; i < BELAY__DISTANCES; i++)
        names[i] = json_string(distance_names[i]);
    for (unsigned i = 0; i < place->victim_count; i++) {
        json_array_append_new(order, json_integer(place->victims[i].worker));
        json_array_append(distances, names[place->victims[i].distance]);
    }
    for (int i = 0; i < BELAY__DISTANCES; i++)
        json_decref(names[i]);
    json_object_set_new(worker, "steal_order", order);
    json_object_set_new(worker, "steal_distances", distances);
    return worker;
}

static json_t *plan_json(const belay_config *config, const struct belay__plan *plan)
{
    json_t *workers = json_array();
    for (unsigned i = 0; i < plan->workers; i++)
        json_array_append_new(workers, worker_json(&plan->places[i]));
    json_t *cpus = json_array();
    for (unsigned i = 0; i < plan->machine.cpu_count; i++)
        json_array_append_new(cpus, cpu_json(&plan->machine.cpus[i]));
    json_t *settings = json_object();
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++)
        json_object_set_new(settings, setting->name, json_string(setting_text(setting, config)));

    return allocated(json_pack(
        "{so ss sb ss sb so so so}", "workers", workers, "count_reason", plan->count_reason,
        "pinned", plan->places[0].cpu >= 0, "pinning_reason", plan->pinning_reason, "imaginary",
        plan->machine.imaginary, "quota", plan->quota > 0 ? json_real(plan->quota) : json_null(),
        "cpus", cpus, "settings", settings));
}

static void print_plan(const belay_config *config, const struct belay__plan *plan)
{
    print_machine_tree(plan);
    printf("\n%u worker%s: %s.\n", plan->workers, plan->workers == 1 ? "" : "s",
           plan->count_reason);
    printf("%s: %s.\n", plan->places[0].cpu >= 0 ? "Pinned" : "Not pinned", plan->pinning_reason);
    if (plan->places[0].cpu < 0 && plan->places[0].victim_count > 0)
        puts("Each steals from all the others, starting with the next.");
    if (plan->oversubscribed && !plan->machine.imaginary)
        puts("The workers outnumber the CPUs or the quota, so they will wait for each other.");

    const char *heading = "From the environment:";
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        if (!getenv(setting->variable))
            continue;
        printf("%s %s=%s", heading, setting->variable, setting_text(setting, config));
        heading = "";
    }
    if (!*heading)
        putchar('\n');
}

static void print_variables(void)
{
    puts("\nSet HWLOC_SYNTHETIC (such as \"pack:2 [numa] l3:2 core:4 pu:2\") or HWLOC_XMLFILE to "
         "plan\n"
         "for another machine.\n\nEvery belay program reads these variables:");
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        char allowed[BELAY__SETTING_TEXT_SIZE];
        printf("  %s: %s (default %s)\n      %s\n", setting->variable,
               belay__setting_allowed(setting, allowed), setting->preset, setting->help);
    }
}

int topology_command(int argc, char **argv)
{
    bool json = false;
    bool measure = false;
    const char *plot = NULL;
    int64_t rounds = 101;
    const struct option_spec options[] = {
        {"json", NULL, "Print one line of JSON", .flag = &json},
        {"measure", NULL, "Time a wake and a cancel between each pair of workers",
         .flag = &measure},
        {"rounds", "R", "Samples for each pair (default 101)", COUNT(&rounds), .min = 1,
         .max = 1000000},
        {"plot", "FILE", "Measure, and draw heat maps into an .svg or .png", .text = &plot},
        {0},
    };
    const struct usage usage = {
        .synopsis = "topology [OPTION]...",
        .summary = "Shows the machine, where the workers would run and steal, and why.",
        .options = options,
        .print_more = print_variables,
    };
    parse_command_line(&usage, argc, argv);

    belay_config config;
    struct belay__plan plan;
    plan_or_die(NULL, &config, &plan);
    measure = measure || plot;
    if (measure && plan.machine.imaginary)
        die_of_usage("only this machine can be measured: unset HWLOC_SYNTHETIC and HWLOC_XMLFILE");
    if (plot)
        plot_check(plot);

    if (!json)
        print_plan(&config, &plan);
    struct latencies latencies = {0};
    if (measure)
        latencies = latencies_measure(&config, &plan, (int)rounds);
    if (json) {
        json_t *all = plan_json(&config, &plan);
        if (measure)
            json_object_set_new(all, "latency_ns", latencies_json(&latencies));
        print_json(all);
        json_decref(all);
    } else if (measure) {
        latencies_print(&latencies);
    }
    bool plotted = !plot || latencies_plot(&latencies, plot);
    latencies_free(&latencies);
    belay__plan_free(&plan);
    return plotted ? EXIT_SUCCESS : EXIT_FAILURE;
}
