/* Verifies a receipt. A choice depends only on its logits and the tokens before it, so one prefill checks
 * them all. */
#include "task/generate/receipt.h"

#include "base/memory.h"

typedef struct replay {
    sb_receipt_follower follower;
    sb_model model; /* the caller's loaded weights, under the receipt's rotation */
    sb_session session;
    sb_error failure;
} replay;

sb_status sb_receipt_check_origin(const sb_receipt *receipt, samebits_hash model, sb_error *error) {
    if (receipt->numerics != samebits_numerics_version())
        return SB_FAIL(error, MISMATCH,
                       "the receipt has numerics version %u, but this library has %u; use a later release",
                       receipt->numerics, samebits_numerics_version());
    if (strcmp(receipt->model.hex, model.hex) != 0)
        return SB_FAIL(error, MISMATCH,
                       "the receipt is of another model or quantization: it names %s, but this one is %s",
                       receipt->model.hex, model.hex);
    return SAMEBITS_OK;
}

sb_status sb_receipt_find_pictures(sb_receipt *receipt, const sb_model *model,
                                   const samebits_verify_options *options, sb_error *error) {
    samebits_request *request = &receipt->request;
    if (strcmp(receipt->tower.hex, model->vision->hash.hex) != 0)
        return SB_FAIL(error, MISMATCH,
                       "the receipt is of another vision tower: it names %s, but this one is %s; check "
                       "--mmproj and --image-max-tokens",
                       receipt->tower.hex, model->vision->hash.hex);
    const sb_bitmap **found = sb_allocate(request->image_count, sizeof(sb_bitmap *), error);
    SB_TRY_MEMORY(request->images = found);
    for (size_t i = 0; i < request->image_count; i++) {
        const char *wanted = json_string_value(json_array_get(receipt->picture_hashes, i));
        for (size_t given = 0; given < options->image_count; given++) {
            SB_NEED(options->images && options->images[given], "a bitmap for each picture", error);
            if (strcmp(sb_digest_in_hex(options->images[given]->digest).hex, wanted) == 0)
                found[i] = options->images[given];
        }
        if (!found[i])
            return SB_FAIL(
                error, MISMATCH,
                "the receipt's picture %zu is not among the %zu given (--image); its pixels have the "
                "hash %s",
                i + 1, options->image_count, wanted);
    }
    return sb_vision_check_request(model, request, error);
}

sb_status sb_receipt_find_loras(sb_receipt *receipt, const sb_model *model, sb_error *error) {
    const sb_loras *loaded = &model->loras;
    for (const sb_lora *named = receipt->loras.items; named < receipt->loras.items + receipt->loras.count;
         named++) {
        size_t index = 0;
        while (index < loaded->count && strcmp(loaded->items[index].hash.hex, named->hash.hex) != 0)
            index++;
        if (index == loaded->count)
            return SB_FAIL(error, MISMATCH,
                           "the receipt's LoRA adapter %s is not among the %zu given (--lora)",
                           named->hash.hex, loaded->count);
        receipt->lora_scales[index] = named->scale;
    }
    receipt->request.lora_scales = receipt->lora_scales;
    receipt->request.lora_scale_count = loaded->count;
    return SAMEBITS_OK;
}

sb_status sb_receipt_check_token(sb_receipt_follower *follower, sb_sampler *sampler, uint32_t position,
                                 const float *logits, sb_error *error) {
    const sb_receipt *receipt = follower->receipt;
    const int32_t *tokens = receipt->request.tokens;
    const size_t index = follower->matching;
    const sb_digest digest = sb_sha256_of(logits, follower->chain.vocabulary * sizeof *logits);
    const samebits_hash hash = sb_digest_in_hex(digest);
    if (memcmp(hash.hex, receipt->token_hashes + index * SB_SHORT_HASH_DIGITS, SB_SHORT_HASH_DIGITS) != 0)
        return SB_FAIL(error, MISMATCH,
                       "position %u (output token %zu) differs: its logits have another hash", position,
                       index);
    sb_choice choice;
    SB_TRY(sb_choose(&follower->chain, sampler, logits, -1, tokens, position, &choice, error));
    if (choice.token != tokens[position])
        return SB_FAIL(
            error, MISMATCH,
            "position %u (output token %zu) differs: the receipt has token %d, but sampling gives %d",
            position, index, tokens[position], choice.token);
    sb_sha256_add(&follower->digests, &digest, sizeof digest);
    if (++follower->matching < receipt->output_count && choice.finish)
        return SB_FAIL(error, MISMATCH,
                       "position %u (output token %zu) differs: the output has ended before it", position + 1,
                       index + 1);
    return SAMEBITS_OK;
}

sb_status sb_receipt_check_end(sb_receipt_follower *follower, sb_error *error) {
    if (strcmp(sb_digest_in_hex(sb_sha256_finish(&follower->digests)).hex,
               follower->receipt->logits_hash.hex) != 0)
        return SB_FAIL(error, MISMATCH, "the tokens match, but the hash over all their logits differs");
    return SAMEBITS_OK;
}

static bool check_row(void *context, size_t position, const float *logits) {
    replay *work = context;
    return sb_receipt_check_token(&work->follower, work->session.samplers[0], (uint32_t)position + 1, logits,
                                  &work->failure) == SAMEBITS_OK;
}

static sb_status prefill(replay *work, sb_model *model, const samebits_verify_options *options,
                         sb_error *error) {
    const samebits_request *claimed = &work->follower.receipt->request;
    const samebits_request request = {.tokens = claimed->tokens,
                                      .token_count =
                                          claimed->token_count + work->follower.receipt->output_count - 1,
                                      .on_logits = check_row,
                                      .logits_context = work,
                                      .logits_from = claimed->token_count - 1,
                                      .images = claimed->images,
                                      .image_count = claimed->image_count,
                                      .image_token = claimed->image_token,
                                      .lora_scales = claimed->lora_scales,
                                      .lora_scale_count = claimed->lora_scale_count};
    const samebits_session_options limits = {.context = (uint32_t)request.token_count,
                                             .batch_rows = options->batch_rows,
                                             .draft_tokens = SAMEBITS_NO_DRAFTS};
    sb_sequence *sequence = NULL;
    SB_TRY(sb_text_model_read(model->source, work->follower.receipt->rope, &work->model.text, error));
    /* Release 0.1.0 let a sequence pass the trained context. */
    work->model.text.positions.most_context = UINT32_MAX;
    SB_TRY(sb_session_open(&work->session, &work->model, limits, error));
    SB_TRY(sb_session_submit(&work->session, &request, &sequence, error));
    while (!sequence->finish) {
        if (options->progress &&
            !options->progress(options->progress_context, sequence->lease.computed, request.token_count))
            return SB_FAIL(error, CANCELLED, "the replay was cancelled");
        SB_TRY(sb_session_step(&work->session, error));
    }
    const sb_error *failure = work->failure.status ? &work->failure : &sequence->error;
    if (error && failure->status)
        *error = *failure;
    return failure->status;
}

static sb_status check_output(replay *work, sb_model *model, const samebits_verify_options *options,
                              sb_error *error) {
    const sb_receipt *receipt = work->follower.receipt;
    const samebits_request *request = &receipt->request;
    const uint32_t vocabulary = model->text.vocabulary;
    SB_TRY(sb_check_tokens(request->tokens, request->token_count, vocabulary, "prompt", error));
    SB_TRY(sb_check_tokens(request->tokens + request->token_count, receipt->output_count, vocabulary,
                           "output", error));
    SB_TRY(sb_sampler_chain_open(&work->follower.chain, request, vocabulary, error));
    if (receipt->output_count)
        SB_TRY(prefill(work, model, options, error));
    return sb_receipt_check_end(&work->follower, error);
}

sb_status sb_receipt_replay(const sb_receipt *receipt, sb_model *model,
                            const samebits_verify_options *options, size_t *matching, sb_error *error) {
    replay work = {{receipt, .digests = sb_sha256_start()}, *model, .session.model = model};
    work.model.text = (sb_text_model){0};
    work.model.narrow_cache = receipt->narrow_cache;
    const sb_status status = check_output(&work, model, options, error);
    *matching = work.follower.matching;
    sb_sampler_chain_close(&work.follower.chain);
    sb_session_close(&work.session);
    sb_text_model_free(&work.model.text);
    return status;
}
