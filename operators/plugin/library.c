/* Finds a library, and checks the function that it describes. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <unistd.h>

#include "dataplane/disk.h"
#include "operators/plugin/plugin.h"

#define KNOWN_FLAGS (WEIR_BLOCKING | WEIR_TAKES_NULLS | WEIR_NONDETERMINISTIC)
#define STATE_LIMIT 256
/* A thousand years: a time plus this cannot overflow. */
#define TTL_LIMIT_MS (INT64_C(365250) * SECONDS_PER_DAY * 1000)

/* Plugins in use depend on these. A later version's members go after them. */
static_assert(sizeof(struct weir_value) == 24 && sizeof(struct weir_state) == 24 &&
                  offsetof(struct weir_function, on_timer) == 72,
              "the layouts of version 1 never change");

static atomic_bool any_loaded;

bool plugins_are_loaded(void)
{
    return any_loaded;
}

static const char *program_folder(struct arena *arena)
{
    char *path = arena_zalloc(arena, PATH_MAX + 1);
    return readlink("/proc/self/exe", path, PATH_MAX) > 0 ? dirname(path) : "/usr/bin";
}

static const char *find_library(struct arena *arena, const char *library, const char *script_folder,
                                struct error *error)
{
    if (strchr(library, '/')) {
        const char *path = disk_path_of(arena, library, error);
        if (!path || access(path, R_OK) == 0)
            return path;
        error_set_errno(error, errno, "cannot read the library '%s'", path);
        return NULL;
    }
    const char *program = program_folder(arena);
    const char *folders[] = {
        script_folder,
        arena_printf(arena, "%s/lib/weir/plugins", dirname(arena_strdup(arena, program))),
        arena_printf(arena, "%s/plugins", program),
    };
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *path = arena_printf(arena, "%s/%s", folders[i], library);
        if (access(path, F_OK) == 0)
            return path;
    }
    error_set(error, "the library '%s' is not in '%s', '%s' or '%s'; build it, or give its path",
              library, folders[0], folders[1], folders[2]);
    return NULL;
}

static bool refuse_library(const char *path, const char *reason, struct error *error)
{
    error_set(error, "cannot load the library '%s': %s", path, reason);
    if (strstr(reason, "undefined symbol: weir_"))
        return error_append(error,
                            "; it needs a later weir, or to be built with this one's weir.h");
    if (strstr(reason, "undefined symbol"))
        return error_append(error, "; link it with the libraries that it uses");
    return error_append(error, "; a plugin is built with cc -shared -fPIC");
}

/* The bytes of the variable at `address`, or zero if something else is there. */
static size_t variable_size(const void *address)
{
    Dl_info info;
    const Elf64_Sym *symbol = NULL;
    if (!dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return 0;
    return ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT ? symbol->st_size : 0;
}

static bool check_states(struct plugin *plugin, struct error *error)
{
    const struct weir_state *states = plugin->function.states;
    for (uint32_t i = 0; states && states[i].name; plugin->state_count = ++i) {
        const struct weir_state *state = &states[i];
        if (i == STATE_LIMIT)
            return error_set(error, "has over %d states; end `states` with {0}", STATE_LIMIT);
        if (state->kind < WEIR_VALUE || state->kind > WEIR_LIST)
            return error_set(error, "must make the state '%s' a WEIR_VALUE, WEIR_MAP or WEIR_LIST",
                             state->name);
        if (state->ttl_ms < 0 || state->ttl_ms > TTL_LIMIT_MS)
            return error_set(error, "must give the state '%s' a ttl_ms from 0 to 1,000 years",
                             state->name);
        for (uint32_t other = 0; other < i; other++) {
            if (strcmp(states[other].name, state->name) == 0)
                return error_set(error, "has two states called '%s'", state->name);
        }
    }
    return true;
}

static bool check_function(struct plugin *plugin, struct error *error)
{
    const struct weir_function *function = &plugin->function;
    if (!!function->scalar + !!function->process + !!function->table != 1)
        return error_set(error, "must set one of `scalar`, `process` and `table`");
    if (!function->result)
        return error_set(error, "must declare its `result`");
    if (function->flags & ~(uint32_t)KNOWN_FLAGS)
        return error_set(error, "has unknown flags (0x%x)", function->flags);
    if (!function->process && (function->input || function->states || function->on_timer))
        return error_set(error,
                         "is a %s function, so it has no `input`, `states` or "
                         "`on_timer`; set `process` for those",
                         function->table ? "table" : "scalar");
    if (function->table && function->flags & ~(uint32_t)WEIR_TAKES_NULLS)
        return error_set(error,
                         "is a table function, whose only flag is WEIR_TAKES_NULLS; wait, or "
                         "draw a random value, in a scalar function that gives its argument");
    if (function->process && function->flags & WEIR_BLOCKING)
        return error_set(error, "is a process function, which cannot be WEIR_BLOCKING; wait in a "
                                "scalar function, on its input or its output");
    if (function->process && function->flags)
        return error_set(error, "is a process function, which takes no flags");
    return check_states(plugin, error);
}

static bool read_function(struct plugin *plugin, const struct weir_function *found,
                          struct error *error)
{
    size_t size = variable_size(found);
    if (size < sizeof found->abi_version)
        return error_set(error, "is not a struct weir_function");
    if (found->abi_version == 0)
        return error_set(error, "must start with WEIR_ABI_VERSION");
    if (found->abi_version > WEIR_ABI_VERSION)
        return error_set(error,
                         "has ABI version %u, and this weir knows versions up to %d; upgrade weir, "
                         "or build the plugin with this one's weir.h",
                         found->abi_version, WEIR_ABI_VERSION);
    size_t known = found->abi_version == 1 ? offsetof(struct weir_function, table) : sizeof *found;
    if (size < known)
        return error_set(error, "is not a struct weir_function");
    plugin->function = (struct weir_function){0};
    memcpy(&plugin->function, found, known);
    return check_function(plugin, error);
}

bool plugin_load(struct arena *arena, struct plugin *plugin, const char *library,
                 const char *symbol, const char *script_folder, struct error *error)
{
    const char *path = find_library(arena, library, script_folder, error);
    if (!path)
        return false;
    /* dlopen would search the system's folders for a path without a slash. */
    void *handle = dlopen(path[0] == '/' ? path : arena_printf(arena, "./%s", path), RTLD_NOW);
    if (!handle)
        return refuse_library(path, dlerror(), error);
    any_loaded = true;
    const struct weir_function *found = dlsym(handle, symbol);
    if (!found)
        return error_set(error,
                         "the library '%s' has no symbol '%s'; define it as WEIR_EXPORT const "
                         "struct weir_function %s",
                         path, symbol, symbol);
    return read_function(plugin, found, error) ||
           error_prefix(error, "'%s' in '%s' ", symbol, path);
}
