/* Private to belay: the calls with which a runtime plans, so that the two cannot disagree. */
#include "bench/common/plan.h"

#include "bench/common/terminal.h"

void plan_or_die(const belay_config *config, belay_config *resolved, struct belay__plan *plan)
{
    char why[256];
    if (belay__settings_resolve(config, resolved, why, sizeof why) != 0 ||
        belay__plan_make(resolved, plan, why, sizeof why) != 0)
        die_of_usage("%s", why);
}

const char *setting_text(const struct belay__setting *setting, const belay_config *config)
{
    static char text[BELAY__MAX_CPUS * sizeof "8191"];
    struct belay__cpuset cpus;
    if (setting->kind == BELAY__SETTING_CPUS && config->cpus &&
        belay__cpuset_parse(&cpus, config->cpus))
        return belay__cpuset_format(&cpus, text, sizeof text);
    return belay__setting_format(setting, config, text);
}
