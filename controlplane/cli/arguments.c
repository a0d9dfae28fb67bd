#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "controlplane/cli/command.h"
#include "controlplane/config/profile.h"
#include "controlplane/job/saved_plan.h"
#include "operators/plugin/plugin.h"

static const struct flag SETTING_FLAGS[] = {
    {"parallelism", 'p', "N", "subtasks of each operator"},
    {"define", 'D', "KEY=VALUE", "a setting; it beats the profile, and the job's SET beats it"},
    {"profile", 0, "NAME|FILE", "default, low-latency, throughput, or a YAML file"},
};

static const struct {
    const char *flag, *setting;
} SHORTHANDS[] = {
    {"parallelism", "parallelism.default"},
    {"from", "execution.state-recovery.path"},
    {"result", RESULT_MODE_KEY},
    {"allow-duplicates", "execution.state-recovery.allow-duplicates"},
};

const struct flag *command_flag(const struct command *command, size_t index)
{
    size_t shared = command->takes_settings ? COUNT_OF(SETTING_FLAGS) : 0;
    if (index < shared)
        return &SETTING_FLAGS[index];
    return command->flags && command->flags[index - shared].name ? &command->flags[index - shared]
                                                                 : NULL;
}

/* `word` is "--name", "--name=value", "-x" or "-xvalue". Sets `*attached` to such a value. */
static const struct flag *find_flag(struct arena *arena, const struct command *command,
                                    const char *word, const char **attached, struct error *error)
{
    bool is_long = word[1] == '-';
    size_t size = is_long ? strcspn(word, "=") : 2;
    const char *name = arena_copy_slice(arena, (struct slice){word, size}).data;
    *attached = word[size] ? word + size + is_long : NULL;
    struct suggestion best = suggestion_for(name);
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        if (is_long ? strcmp(name + 2, flag->name) == 0 : name[1] == flag->letter)
            return flag;
        suggestion_offer(&best, arena_printf(arena, "--%s", flag->name));
    }
    error_set(error, "unknown option '%s'", name);
    error_suggest(error, &best);
    return NULL;
}

bool arguments_parse(struct arena *arena, const struct command *command, int count, char **words,
                     struct arguments *arguments, struct error *error)
{
    *arguments = (struct arguments){.words = ARENA_NEW(arena, const char *, (size_t)count + 1)};
    bool flags_ended = false;
    for (int i = 0; i < count; i++) {
        const char *word = words[i], *value;
        if (flags_ended || word[0] != '-' || !word[1]) {
            arguments->words[arguments->word_count++] = word;
            continue;
        }
        if ((flags_ended = strcmp(word, "--") == 0))
            continue;
        const struct flag *flag = find_flag(arena, command, word, &value, error);
        if (!flag)
            return false;
        if (!flag->value && value)
            return error_set(error, "--%s takes no value", flag->name);
        if (flag->value && !value && i + 1 == count)
            return error_set(error, "%s needs a value: %s", word, flag->value);
        if (!value)
            value = flag->value ? words[++i] : "true";
        const char *where = flag->letter ? arena_printf(arena, "-%c", flag->letter)
                                         : arena_printf(arena, "--%s", flag->name);
        *ARENA_APPEND(arena, arguments->flags, arguments->flag_count) =
            (struct option_pair){flag->name, value, where};
    }
    uint32_t most = *command->words != '\0', optional = 0;
    for (const char *c = command->words; *c; c++) {
        most += *c == ' ';
        optional += *c == '[';
    }
    if (arguments->word_count > most && !strstr(command->words, "]..."))
        return error_set(error, "unexpected argument '%s'", arguments->words[most]);
    return arguments->word_count + optional >= most ||
           error_set(error, "`weir %s` needs %s", command->name, command->words);
}

void command_print_help(const struct command *command)
{
    bool has_flags = command_flag(command, 0);
    printf("usage: weir %s%s %s\n\n%s.\n", command->name, has_flags ? " [OPTION]..." : "",
           command->words, command->summary);
    if (command->details)
        printf("%s\n", command->details);
    if (has_flags)
        putchar('\n');
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        char left[64];
        snprintf(left, sizeof left, "%c%c%c --%s %s", flag->letter ? '-' : ' ',
                 flag->letter ? flag->letter : ' ', flag->letter ? ',' : ' ', flag->name,
                 flag->value ? flag->value : "");
        printf("  %-26s %s\n", left, flag->help);
    }
}

void command_print_json(json_t *value, int digits)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(digits));
    putchar('\n');
    json_decref(value);
}

static const struct option_pair *last_given(const struct arguments *arguments, const char *name)
{
    return options_pair((struct options){arguments->flag_count, arguments->flags}, NULL, name);
}

const char *argument(const struct arguments *arguments, const char *name)
{
    const struct option_pair *pair = last_given(arguments, name);
    return pair ? pair->value : NULL;
}

bool argument_count(const struct arguments *arguments, const char *name, int64_t least,
                    int64_t most, int64_t *value, struct error *error)
{
    const struct option_pair *pair = last_given(arguments, name);
    if (!pair)
        return true;
    char text[64], *end;
    size_t size = 0;
    for (const char *c = pair->value; *c && size < sizeof text - 1; c++) {
        if (*c != '_')
            text[size++] = *c;
    }
    text[size] = '\0';
    double number = strtod(text, &end);
    const char *suffixes = "kKmMgG", *suffix = *end && end > text ? strchr(suffixes, *end) : NULL;
    for (long i = 0; suffix && i <= (suffix - suffixes) / 2; i++)
        number *= 1000;
    if (end == text || end[suffix != NULL] ||
        !(number >= (double)least && number <= (double)most) || fabs(number - round(number)) > 1e-6)
        return error_set(error,
                         "%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64,
                         pair->where, pair->value, least, most);
    *value = llround(number);
    return true;
}

static bool apply_define(const struct option_pair *flag, struct settings *settings,
                         struct error *error)
{
    const char *equals = strchr(flag->value, '=');
    if (!equals)
        return error_set(error, "-D needs KEY=VALUE, but got '%.*s'",
                         option_shown_size(flag->value), flag->value);
    struct slice key = {flag->value, (size_t)(equals - flag->value)};
    return settings_set(settings, arena_copy_slice(&settings->arena, key).data, equals + 1, "-D",
                        error);
}

bool arguments_apply_settings(const struct arguments *arguments, struct settings *settings,
                              struct error *error)
{
    if (!profile_load(settings, "default", error))
        return false;
    for (uint32_t i = 0; i < arguments->flag_count; i++) {
        const struct option_pair *flag = &arguments->flags[i];
        if (strcmp(flag->key, "profile") == 0 && !profile_load(settings, flag->value, error))
            return false;
    }
    for (uint32_t i = 0; i < arguments->flag_count; i++) {
        const struct option_pair *flag = &arguments->flags[i];
        if (strcmp(flag->key, "define") == 0 && !apply_define(flag, settings, error))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(SHORTHANDS); i++) {
        const struct option_pair *flag = last_given(arguments, SHORTHANDS[i].flag);
        if (flag && !settings_set(settings, SHORTHANDS[i].setting, flag->value, flag->where, error))
            return false;
    }
    return true;
}

bool arguments_plan_job(const struct arguments *arguments, struct job *job, struct error *error)
{
    if (!arguments_apply_settings(arguments, &job->settings, error) ||
        !job_plan_file(job, arguments->words[0], error))
        return false;
    job->config.fresh = argument(arguments, "fresh") != NULL;
    /* It beats a path in the script or the profile. */
    job->config.fresh_skips_from = !argument(arguments, "from");
    if (job->plan.bound->statement_count)
        job_fit_saved_state(job);
    return true;
}

void command_leave_job(struct job *job)
{
#ifdef WEIR_SYSTEM_MALLOC
    job_free(job);
#else
    if (plugins_are_loaded())
        job_free(job);
#endif
}
