/* The stages before and after sampling: from tokens to the text encoder's states, and from latents to pixels.
 */
#include "base/memory.h"
#include "base/sizes.h"
#include "image/flow.h"
#include "model/family.h"
#include "task/diffuser.h"

#include <stdlib.h>

/* ---- Prompts ---- */

static sb_status prepare_encoding(sb_diffuser *diffuser, uint32_t tokens, sb_error *error) {
    const sb_limits limits = sb_image_limits(SB_ROUND_UP(tokens, SB_BLOCK_KEYS), 1);
    if (sb_image_machine_fits(&diffuser->encoding, limits))
        return SAMEBITS_OK;
    sb_builder builder =
        sb_image_machine_begin(&diffuser->encoding, &diffuser->encoder.weights, limits, error);
    builder.precise = true;
    diffuser->encoded = sb_keep(&builder, sb_llama_record_layers(&diffuser->encoder, &builder));
    return sb_diffuser_compile(diffuser, &diffuser->encoding, &builder);
}

static sb_status encode_branch(sb_diffuser *diffuser, sb_branch *branch, sb_error *error) {
    sb_image_machine *machine = &diffuser->encoding;
    const uint32_t count = branch->token_count;
    SB_TRY(prepare_encoding(diffuser, count, error));
    /* With rows of zeros where the caption will have its pads. */
    branch->states =
        sb_allocate(SB_ROUND_UP(count, SB_Z_ROW_UNIT), diffuser->encoder.width * sizeof(float), error);
    if (!branch->states)
        return SAMEBITS_ERROR_MEMORY;
    sb_image_machine_add(machine, count);
    memcpy(machine->tokens, branch->tokens, count * sizeof *branch->tokens);
    SB_TRY(sb_image_machine_run(machine, 0, SIZE_MAX, error));
    return sb_image_machine_read(machine, diffuser->encoded, count, branch->states, error);
}

sb_status sb_encode_prompts(sb_diffuser *diffuser, sb_image_job *picture, sb_error *error) {
    sb_image_job_accept_latents(picture, "noise", picture->latents);
    for (uint32_t i = 0; i < picture->branch_count && !picture->finish; i++) {
        sb_branch *branch = &picture->branches[i];
        SB_TRY(encode_branch(diffuser, branch, error));
        sb_image_job_accept(picture, SB_ENCODING,
                            (samebits_picture_tensor){.name = i ? "negative" : "caption",
                                                      .rank = 2,
                                                      .shape = {branch->token_count, diffuser->encoder.width},
                                                      .values = branch->states});
    }
    return SAMEBITS_OK;
}

/* ---- Pixels ---- */

static sb_status prepare_decoding(sb_diffuser *diffuser, const sb_image_job *picture, sb_error *error) {
    const sb_limits limits = sb_image_limits(picture->latent_height * picture->latent_width, 1);
    if (sb_image_machine_fits(&diffuser->decoding, limits) &&
        diffuser->decoding_line == picture->latent_width)
        return SAMEBITS_OK;
    sb_builder builder = sb_image_machine_begin(&diffuser->decoding, &diffuser->vae.weights, limits, error);
    diffuser->decoding_line = picture->latent_width;
    diffuser->decoded = sb_vae_record(&diffuser->vae, picture->latent_width, &builder, &diffuser->latents);
    return sb_diffuser_compile(diffuser, &diffuser->decoding, &builder);
}

/* `values` holds the VAE's input, and then its output. */
static sb_status run_vae(sb_diffuser *diffuser, const sb_image_job *picture, float *values, sb_error *error) {
    sb_image_machine *machine = &diffuser->decoding;
    const sb_vae *vae = &diffuser->vae;
    const uint32_t rows = picture->latent_height * picture->latent_width;
    const float inverse = sb_reciprocal(vae->latent_factor);
    SB_TRY(prepare_decoding(diffuser, picture, error));
    sb_image_machine_add(machine, rows);
    for (size_t row = 0; row < rows; row++) {
        machine->extents[row] = picture->request.height;
        for (size_t channel = 0; channel < vae->channels; channel++)
            values[row * vae->channels + channel] =
                sb_flush(picture->latents[channel * rows + row] * inverse + vae->latent_shift);
    }
    SB_TRY(sb_image_machine_write(machine, diffuser->latents, rows, values, error));
    SB_TRY(sb_image_machine_run(machine, 0, SIZE_MAX, error));
    const uint32_t pixels = picture->request.height * picture->request.width;
    return sb_image_machine_read(machine, diffuser->decoded, pixels / vae->output.run, values, error);
}

static sb_status make_pixels(sb_diffuser *diffuser, sb_image_job *picture, float *values, size_t count,
                             sb_error *error) {
    const samebits_picture_tensor decoded = {
        "decoded", 0, 3, {picture->request.height, picture->request.width, SB_COLOURS}, values};
    SB_TRY(run_vae(diffuser, picture, values, error));
    if (!sb_image_job_accept(picture, SB_DECODING, decoded))
        return SAMEBITS_OK;
    picture->pixels = sb_allocate(count, 1, error);
    if (!picture->pixels)
        return SAMEBITS_ERROR_MEMORY;
    sb_round_pixels(values, count, picture->pixels);
    sb_image_job_finish(picture, SAMEBITS_FINISH_STOP, NULL);
    return SAMEBITS_OK;
}

sb_status sb_decode_latents(sb_diffuser *diffuser, sb_image_job *picture, sb_error *error) {
    const size_t count = (size_t)picture->request.height * picture->request.width * SB_COLOURS;
    float *values = sb_allocate(SB_MAX(count, sb_latent_count(picture)), sizeof *values, error);
    const sb_status status =
        values ? make_pixels(diffuser, picture, values, count, error) : SAMEBITS_ERROR_MEMORY;
    free(values);
    return status;
}
