/* The weir program: finds the subcommand, and turns its outcome into an exit status. */
#include <openssl/crypto.h>
#include <stdio.h>
#include <sysexits.h>

#include "controlplane/cli/command.h"
#include "dataplane/log.h"
#include "dataplane/version.h"

enum { EXIT_OK, EXIT_FAILED, EXIT_USAGE };

extern const struct command RUN_COMMAND;

static void print_usage(FILE *out)
{
    fputs("weir runs Flink SQL jobs on one server, exactly-once, with a flat tail.\n\n"
          "usage: weir COMMAND [OPTION]... [ARGUMENT]...\n\n",
          out);
    for (const struct command *const *command = COMMANDS; *command; command++)
        fprintf(out, "  %-12s %s\n", (*command)->name, (*command)->summary);
    fputs("\n`weir COMMAND --help` says more.\n", out);
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static const struct command *find_command(const char *name)
{
    struct suggestion best = suggestion_for(name);
    for (const struct command *const *command = COMMANDS; *command; command++) {
        if (strcmp(name, (*command)->name) == 0)
            return *command;
        suggestion_offer(&best, (*command)->name);
    }
    struct error error = {0};
    error_set(&error, "unknown command '%s'", name);
    if (strstr(name, ".sql"))
        error_append(&error, "; to run a script, use `weir run %s`", name);
    else if (!best.name)
        error_append(&error, "; `weir --help` lists them");
    error_suggest(&error, &best);
    log_info("%s", error.text);
    return NULL;
}

static int run_command(const struct command *command, int count, char **words)
{
    struct arena arena = {0};
    struct arguments arguments;
    struct error error = {0};
    int status = EXIT_OK;
    if (!arguments_parse(&arena, command, count, words, &arguments, &error)) {
        log_info("%s\n`weir %s --help` lists the options.", error.text, command->name);
        status = EXIT_USAGE;
    } else if (!command->run(&arguments, &error)) {
        if (error_is_set(&error))
            log_info("error: %s", error.text);
        bool may_pass = command == &RUN_COMMAND && error.kind == ERROR_TRANSIENT;
        status = may_pass ? EX_TEMPFAIL : EXIT_FAILED;
    }
    arena_free(&arena);
    return fflush(stdout) == 0 ? status : EXIT_FAILED;
}

int main(int argc, char **argv)
{
    /* A client library's threads may still be using TLS while the process exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    bool wants_help = argc > 1 && (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0);
    if (argc == 1 + wants_help) {
        print_usage(wants_help ? stdout : stderr);
        return wants_help ? EXIT_OK : EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        printf("weir " WEIR_VERSION " (checkpoint format %d)\n", CHECKPOINT_FORMAT_VERSION);
        return EXIT_OK;
    }
    const struct command *command = find_command(argv[1 + wants_help]);
    if (!command)
        return EXIT_USAGE;
    for (int i = 2; i < argc; i++)
        wants_help |= asks_for_help(argv[i]);
    if (!wants_help)
        return run_command(command, argc - 2, argv + 2);
    command_print_help(command);
    return EXIT_OK;
}
