#include "twrun/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

#include "base/error.h"

const char twrun_help[] =
    "usage: twrun MODEL.twp INPUT.npy... -o FOLDER\n"
    "       twrun MODEL.twp --info\n"
    "       twrun MODEL.twp [INPUT.npy...] --bench\n"
    "\n"
    "Runs a saved Tilework program on one .npy file for each of its inputs.\n"
    "\n"
    "  -o, --output FOLDER  write output0.npy, output1.npy and so on there\n"
    "      --cast           convert inputs of another dtype: floats are rounded, integers must "
    "fit\n"
    "      --info           show the inputs, the outputs and what the card needs\n"
    "      --bench          time the program; without input files, on made-up values\n"
    "      --seconds N      how long --bench goes on (default 2)\n"
    "      --card NAME      the card that the program must fit (default TILEWORK_CARD, or n150)\n"
    "      --threads N      (default TILEWORK_THREADS, or the usable cores)\n"
    "      --seed N         for a program that draws random values (default 0)\n"
    "  -h, --help           show this\n"
    "      --version        show the version\n"
    "\n"
    "The exit status is 0 for success, 1 for an error, 2 for a wrong command line, and 3 if the\n"
    "program does not fit the card.\n";

enum {
    CAST = 256,
    INFO,
    BENCH,
    SECONDS,
    CARD,
    THREADS,
    SEED,
    VERSION,
};

static const struct option known[] = {
    {"output", required_argument, NULL, 'o'},
    {"cast", no_argument, NULL, CAST},
    {"info", no_argument, NULL, INFO},
    {"bench", no_argument, NULL, BENCH},
    {"seconds", required_argument, NULL, SECONDS},
    {"card", required_argument, NULL, CARD},
    {"threads", required_argument, NULL, THREADS},
    {"seed", required_argument, NULL, SEED},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION},
    {0},
};

static tw_status read_number(int code, twrun_options *options, tw_error *err)
{
    char *end;
    if (code == SECONDS) {
        options->seconds = strtod(optarg, &end);
        if (*end || !(options->seconds > 0 && options->seconds <= 86400))
            return tw_fail(err, TW_ERR_INVALID, "--seconds must be above 0 and at most 86400");
        return TW_OK;
    }
    if (code == SEED) {
        errno = 0;
        options->seed = strtoull(optarg, &end, 10);
        if (*end || errno || optarg[0] < '0' || optarg[0] > '9')
            return tw_fail(err, TW_ERR_INVALID, "--seed must be from 0 to 2^64 - 1");
        return TW_OK;
    }
    long threads = strtol(optarg, &end, 10);
    if (*end || threads < 1 || threads > TW_MAX_THREADS)
        return tw_fail(err, TW_ERR_INVALID, "--threads must be from 1 to %d", TW_MAX_THREADS);
    options->threads = (int)threads;
    return TW_OK;
}

static tw_status read_flags(int argc, char **argv, twrun_options *options, tw_error *err)
{
    for (int code; (code = getopt_long(argc, argv, ":o:h", known, NULL)) != -1;) {
        if (code == ':')
            return tw_fail(err, TW_ERR_INVALID, "%.100s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < CAST)
            return tw_fail(err, TW_ERR_INVALID, "-%c is not an option", optopt);
        if (code == '?')
            return tw_fail(err, TW_ERR_INVALID, "%.100s is not an option", argv[optind - 1]);
        if (code == SECONDS || code == THREADS || code == SEED)
            TW_TRY(read_number(code, options, err));
        options->folder = code == 'o' ? optarg : options->folder;
        options->card = code == CARD ? optarg : options->card;
        options->cast |= code == CAST;
        options->info |= code == INFO;
        options->bench |= code == BENCH;
        options->help |= code == 'h';
        options->version |= code == VERSION;
    }
    return TW_OK;
}

tw_status twrun_parse(int argc, char **argv, twrun_options *out_options, tw_error *err)
{
    twrun_options *options = out_options;
    *options = (twrun_options){.seconds = 2};
    TW_TRY(read_flags(argc, argv, options, err));
    if (options->help || options->version)
        return TW_OK;
    if (optind >= argc)
        return tw_fail(err, TW_ERR_INVALID, "name a program file");
    options->model = argv[optind];
    options->inputs = argv + optind + 1;
    options->input_count = (size_t)(argc - optind - 1);
    if (options->folder && !options->folder[0])
        return tw_fail(err, TW_ERR_INVALID, "the folder after -o is empty; '.' is this one");
    if (!options->folder && !options->bench && (!options->info || options->input_count > 0))
        return tw_fail(err, TW_ERR_INVALID,
                       "say where the outputs go with -o FOLDER, or use --info or --bench");
    return TW_OK;
}
