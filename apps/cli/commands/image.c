/* `image` makes pictures, and writes each as soon as it is finished. */
#include "cli/claims.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/latents.h"
#include "cli/npy.h"
#include "cli/text_file.h"
#include "common/failure.h"
#include "common/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct image_settings {
    samebits_diffuser_options parts;
    samebits_picture_request request;
    const char *prompt_file, *negative_prompt_file, *latents, *output, *tensor_folder;
    uint32_t count;
    seed_choice seed;
} image_settings;

#define OWN(type, name) OWN_FIELD(type, image_settings, name)

/* clang-format off */
static const cli_flag image_flags[] = {
    {"-m, --model", "FOLDER", OWN(TEXT, parts.folder), .help = "a diffusers pipeline, or hf:OWNER/NAME"},
    {"--diffusion-model", "FILE", OWN(TEXT, parts.transformer), .help = "the transformer, as GGUF or safetensors"},
    {"--llm", "FILE", OWN(TEXT, parts.text_encoder), .help = "the text encoder, as GGUF or a folder"},
    {"--vae", "FILE", OWN(TEXT, parts.vae), .help = "the VAE, such as ae.safetensors"},
    {"-p, --prompt", "TEXT", OWN(TEXT, request.prompt), .help = "what the picture shows"},
    {"-n, --negative-prompt", "TEXT", OWN(TEXT, request.negative_prompt), .help = "what guidance steers away from"},
    {"--prompt-file", "FILE", OWN(TEXT, prompt_file)},
    {"--negative-prompt-file", "FILE", OWN(TEXT, negative_prompt_file)},
    {"-W, --width", "PIXELS", OWN(INTEGER, request.width),
     .help = "a multiple of 16, up to 2048; by default 1024, or as --latents has it", RANGE(NULL, 1, 65536)},
    {"-H, --height", "PIXELS", OWN(INTEGER, request.height), .help = "likewise", RANGE(NULL, 1, 65536)},
    {"--steps", "N", OWN(INTEGER, request.steps),
     .help = "by default 8, or 28 for base", RANGE(NULL, 1, 1000)},
    {"--cfg-scale", "X", OWN(REAL, request.cfg_scale),
     .help = "1 is no guidance; by default 1, or 5 for base", RANGE(NULL, 1, 100)},
    {"--flow-shift", "X", OWN(REAL, request.flow_shift),
     .help = "raise it for more steps at high noise; by default the model's", RANGE(NULL, 0.01, 100)},
    {"-s, --seed", "N", OWN(SEED, seed), .help = "-1 draws a seed and reports it", .preset = "-1"},
    {"--latents", "IN.npy", OWN(TEXT, latents), .help = "the noise, as f32 [16][height / 8][width / 8]"},
    {"--batch-count", "N", OWN(INTEGER, count),
     .help = "pictures to make, with seeds that count up, as OUT.png, OUT_2.png, ...; a -b without this flag means it", RANGE("1", 1, 1000)},
    {"--low-memory", NULL, OWN(SWITCH, parts.low_memory),
     .help = "hold one part at a time for several pictures too; none is written until all are sampled"},
    {"-o, --output", "OUT.png", OWN(TEXT, output),
     .help = "the file to write, whole or not at all", .preset = "output.png"},
    {"--save-tensors", "FOLDER", OWN(TEXT, tensor_folder), .help = "also write each stage's results there"},
    {0},
};
/* clang-format on */

typedef struct image_run {
    cli_engine *engine;
    const image_settings *settings;
    samebits_error *error;
    latents_file latents;
    char *prompt, *negative_prompt; /* from their files */
    samebits_picture **pictures;
    size_t written;
    bool prints_picture, tensor_failed;
} image_run;

/* ---- Files ---- */

static void name_picture(const image_settings *settings, size_t index, char path[PATH_MAX]) {
    const char *output = settings->output;
    const char *name = sb_file_name(output), *percent = strchr(name, '%');
    const size_t digits = percent ? strspn(percent + 1, "0123456789") : 0;
    /* As in stable-diffusion.cpp, %d or %03d counts from 0. */
    if (percent && digits <= 2 && percent[1 + digits] == 'd') {
        snprintf(path, PATH_MAX, "%.*s%0*zu%s", (int)(percent - output), output,
                 (int)strtol(percent + 1, NULL, 10), index, percent + digits + 2);
        return;
    }
    const char *extension = strrchr(name, '.');
    const int stem = (int)(extension ? (size_t)(extension - output) : strlen(output));
    if (index)
        snprintf(path, PATH_MAX, "%.*s_%zu%s", stem, output, index + 1, output + stem);
    else
        snprintf(path, PATH_MAX, "%s", output);
}

/* A picture can take an hour, so a path that cannot be written is refused first. */
static bool claim_pictures(image_run *run) {
    const image_settings *settings = run->settings;
    sb_output first;
    struct stat existing;
    if (sb_output_locate(&first, settings->output, run->error))
        return false;
    run->prints_picture = first.descriptor == STDOUT_FILENO;
    const bool is_stream =
        first.descriptor >= 0 || (stat(settings->output, &existing) == 0 && !S_ISREG(existing.st_mode));
    if (is_stream && settings->count > 1)
        return FAIL(run->error, ARGUMENT, "%s is a stream, which takes one picture; name a file for -o",
                    settings->output);
    if (!is_stream && access(dirname(first.target), W_OK | X_OK) != 0)
        return FAIL(run->error, FILE, "cannot create %s: %s; choose another path for -o", settings->output,
                    strerror(errno));
    for (size_t i = 0; i < settings->count; i++) {
        char path[PATH_MAX];
        name_picture(settings, i, path);
        if (!claim_output(path, run->error))
            return false;
    }
    return true;
}

static void save_tensor(void *context, const samebits_picture_tensor *tensor) {
    image_run *run = context;
    char path[PATH_MAX];
    snprintf(path, sizeof path, tensor->step ? "%s/%s-%u.npy" : "%s/%s.npy", run->settings->tensor_folder,
             tensor->name, tensor->step);
    npy_file file = {.planes = tensor->rank == 3 ? tensor->shape[0] : 0};
    const size_t rows = tensor->shape[tensor->rank - 2], width = tensor->shape[tensor->rank - 1];
    bool healthy = !run->tensor_failed && npy_create(&file, path, rows, width, run->error);
    for (size_t row = 0; healthy && row < rows * (file.planes ? file.planes : 1); row++)
        healthy = npy_append(&file, tensor->values + row * width, run->error);
    run->tensor_failed = !npy_close(&file, healthy, run->error);
}

static bool write_picture(image_run *run) {
    char path[PATH_MAX];
    name_picture(run->settings, run->written, path);
    if (samebits_picture_write_png(run->pictures[run->written], path, run->error))
        return false;
    samebits_picture_free(run->pictures[run->written++]);
    if (!run->prints_picture)
        puts(path);
    return flush_results(run->error);
}

/* ---- Requests ---- */

static bool use_latents(const image_run *run, const samebits_diffuser_info *info,
                        samebits_picture_request *request) {
    const latents_file *latents = &run->latents;
    const uint32_t width = latents->width * info->latent_scale, height = latents->height * info->latent_scale;
    request->width = request->width ? request->width : width;
    request->height = request->height ? request->height : height;
    request->latents = latents->values;
    request->latent_count = (size_t)latents->channels * latents->height * latents->width;
    return (latents->channels == info->latent_channels && request->width == width &&
            request->height == height) ||
           FAIL(run->error, ARGUMENT, "%s has the shape (%u, %u, %u), but %u x %u pixels need (%u, %u, %u)",
                run->settings->latents, latents->channels, latents->height, latents->width, request->width,
                request->height, info->latent_channels, request->height / info->latent_scale,
                request->width / info->latent_scale);
}

static bool read_prompt(const char *path, char **text, samebits_error *error) {
    return !path || read_message_file(path, text, error);
}

static bool check_adapters(const char *prompt, samebits_error *error) {
    return !prompt || !strstr(prompt, "<lora:") ||
           FAIL(error, ARGUMENT,
                "<lora:...> in a prompt is not supported: give the LoRA adapter with --lora-scaled "
                "FILE:SCALE");
}

static bool submit_pictures(image_run *run) {
    const image_settings *settings = run->settings;
    samebits_diffuser_info info = {.size = sizeof info};
    samebits_diffuser_get_info(run->engine->diffuser, &info);
    const bool draws_seed = !settings->seed.given && !settings->latents;
    uint64_t seed = settings->seed.value;
    if (draws_seed && !draw_seed(&seed, run->error))
        return false;
    samebits_picture_request request = settings->request;
    request.size = sizeof request;
    request.prompt = run->prompt ? run->prompt : request.prompt;
    request.negative_prompt = run->negative_prompt ? run->negative_prompt : request.negative_prompt;
    request.cfg_scale = request.cfg_scale > 0 ? request.cfg_scale : info.cfg_scale;
    request.seed = seed;
    request.trace = settings->tensor_folder ? save_tensor : NULL;
    request.trace_context = run;
    run->pictures = sb_allocate(settings->count, sizeof(samebits_picture *), run->error);
    if (!run->pictures || (settings->latents && !use_latents(run, &info, &request)))
        return false;
    for (uint32_t i = 0; i < settings->count; i++, request.seed++)
        if (samebits_diffuser_submit(run->engine->diffuser, &request, &run->pictures[i], run->error))
            return false;
    if (draws_seed)
        fprintf(stderr, "seed: %" PRIu64 "\n", seed);
    if (request.cfg_scale == 1 && request.negative_prompt && request.negative_prompt[0])
        fputs("samebits: warning: the negative prompt does nothing unless --cfg-scale is above 1\n", stderr);
    return true;
}

/* ---- Running ---- */

/* Pictures finish in order, and each is written at once. */
static bool advance(image_run *run, progress_bar *bar) {
    if (!interruption_check(run->error) || samebits_diffuser_step(run->engine->diffuser, run->error) ||
        run->tensor_failed)
        return false;
    const size_t count = run->settings->count;
    samebits_picture_output output = {.size = sizeof output};
    uint64_t left = 0;
    for (size_t i = count; i-- > run->written; left += output.total - output.done)
        if (samebits_picture_read(run->pictures[i], &output, run->error))
            return false;
    if (!output.pixels)
        return progress_update(bar, count * output.total - left, count * output.total);
    progress_finish(bar);
    return write_picture(run);
}

static bool make_pictures(image_run *run) {
    const image_settings *settings = run->settings;
    samebits_diffuser_options wanted = settings->parts;
    wanted.batch_rows = run->engine->options->batch_rows;
    /* One picture needs each part once, so nothing is gained by keeping them all. */
    wanted.low_memory |= settings->count == 1;
    if (settings->tensor_folder && mkdir(settings->tensor_folder, 0777) != 0 && errno != EEXIST)
        return FAIL(run->error, FILE, "%s: cannot make it: %s; choose another folder for --save-tensors",
                    settings->tensor_folder, strerror(errno));
    bool healthy = claim_pictures(run) && read_prompt(settings->prompt_file, &run->prompt, run->error) &&
                   read_prompt(settings->negative_prompt_file, &run->negative_prompt, run->error) &&
                   check_adapters(run->prompt, run->error) &&
                   (!settings->latents || read_latents(settings->latents, &run->latents, run->error)) &&
                   engine_open_device(run->engine) && engine_open_diffuser(run->engine, wanted) &&
                   submit_pictures(run);
    progress_bar bar = {.label = "painting"};
    progress_update(&bar, 0, 0);
    interruption_defer();
    while (healthy && samebits_diffuser_busy(run->engine->diffuser))
        healthy = advance(run, &bar);
    progress_finish(&bar);
    return healthy;
}

static bool run_image(cli_engine *engine) {
    image_run run = {engine, engine->options->own, .error = engine->error};
    const bool done = make_pictures(&run);
    free(run.pictures);
    free(run.prompt);
    free(run.negative_prompt);
    free(run.latents.values);
    return done;
}

static bool check_image(const cli_options *options, samebits_error *error) {
    const image_settings *settings = options->own;
    const samebits_diffuser_options *parts = &settings->parts;
    const char *missing = !parts->transformer    ? "--diffusion-model"
                          : !parts->text_encoder ? "--llm"
                                                 : "--vae";
    if (!parts->folder && !(parts->transformer && parts->text_encoder && parts->vae))
        return FAIL(error, ARGUMENT, "%s is missing; give -m FOLDER, or --diffusion-model, --llm and --vae",
                    missing);
    if (!settings->request.prompt && !settings->prompt_file)
        return FAIL(error, ARGUMENT, "describe the picture with -p");
    if (!settings->output[0] || sb_output_check_ending(settings->output, ".png", NULL))
        return FAIL(error, ARGUMENT, "-o must name a PNG file");
    if (settings->count > 1 && (settings->latents || settings->tensor_folder))
        return FAIL(error, ARGUMENT,
                    "--latents and --save-tensors are for one picture; leave out --batch-count");
    return check_adapters(settings->request.prompt, error);
}

const cli_command image_command = {.name = "image",
                                   .bit = WITH_DEVICE | WITH_LORAS,
                                   .run = run_image,
                                   .synopsis = "-m FOLDER -p TEXT [-o OUT.png]",
                                   .summary = "Make a picture from a prompt, with Z-Image",
                                   .own_flags = image_flags,
                                   .own_bytes = sizeof(image_settings),
                                   .check = check_image};
