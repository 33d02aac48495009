/* Pictures of drawn sizes, prompts and schedules from the tiny pipeline. */
#include "properties.h"

#include "samebits/image.h"

#define MOST_PICTURES 2
#define MOST_TOKENS 40
#define VOCABULARY 515

/* Eight bits of a pixel would hide most differences. */
static void absorb_tensor(void *context, const samebits_picture_tensor *tensor) {
    const size_t count = tensor->shape[0] * tensor->shape[1] * (tensor->rank > 2 ? tensor->shape[2] : 1);
    absorb(context, tensor->values, count * sizeof *tensor->values);
}

static sb_status submit(trial *run, samebits_diffuser *diffuser, uint64_t *hash, samebits_picture **picture) {
    static const float scales[] = {1, 1, 3.3f}, shifts[] = {0, 1.7f};
    sb_random *random = &run->content;
    int32_t tokens[MOST_TOKENS + 1];
    draw_tokens(random, tokens, SB_COUNT(tokens), VOCABULARY);
    samebits_picture_request request = {
        .size = sizeof request, .tokens = tokens, .negative_tokens = tokens + 1, .trace = absorb_tensor};
    request.trace_context = hash;
    request.width = draw_size(random, 16, 80);
    request.height = draw_size(random, 16, 48);
    request.steps = between(random, 1, 2);
    request.cfg_scale = PICK(random, scales);
    request.flow_shift = PICK(random, shifts);
    request.seed = sb_random_next(random);
    request.token_count = draw_size(random, 1, MOST_TOKENS);
    request.negative_token_count = draw_size(random, 1, MOST_TOKENS);
    tell(run, "%u x %u from %zu tokens", request.width, request.height, request.token_count);
    return samebits_diffuser_submit(diffuser, &request, picture, run->error);
}

static sb_status draw(trial *run, samebits_diffuser *diffuser) {
    samebits_picture *pictures[MOST_PICTURES];
    uint64_t hashes[MOST_PICTURES] = {0};
    const uint32_t count = between(&run->content, 1, MOST_PICTURES);
    for (uint32_t i = 0; i < count; i++) {
        SB_TRY(submit(run, diffuser, &hashes[i], &pictures[i]));
        uint32_t steps = run->plain || i + 1 == count ? UINT32_MAX : between(&run->arrangement, 0, 2);
        for (; steps && samebits_diffuser_busy(diffuser); steps--)
            SB_TRY(samebits_diffuser_step(diffuser, run->error));
    }
    for (uint32_t i = 0; i < count; i++) {
        samebits_picture_output output = {.size = sizeof output};
        SB_TRY(samebits_picture_read(pictures[i], &output, run->error));
        absorb(&run->hash, output.pixels, (size_t)output.width * output.height * 3);
    }
    absorb(&run->hash, hashes, sizeof hashes);
    return SAMEBITS_OK;
}

sb_status draw_pictures(trial *run) {
    static const char *const types[] = {"f16", "bf16", "q8_0", "q8_row", "q8_2f", "q6_k", "q4_k_m", "q4_0"};
    const char *type = PICK(&run->content, types);
    samebits_diffuser_options options = {.size = sizeof options,
                                         .batch_rows = draw_option(run, "batch", 1000)};
    options.low_memory = draw_switch(run, "low memory");
    tell(run, "%s", type);
    samebits_diffuser *diffuser;
    SB_TRY(samebits_diffuser_synthesize(run->device, "tiny-z-image", type, sb_random_next(&run->content),
                                        &options, &diffuser, run->error));
    const sb_status status = draw(run, diffuser);
    samebits_diffuser_close(diffuser);
    return status;
}
