/* The public functions that write and verify receipts. */
#include "task/generate/receipt.h"
#include "api/hash.h"
#include "api/sized.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "text/tokenizer/tokenizer.h"

samebits_status samebits_sequence_receipt(const samebits_sequence *sequence, size_t token_count,
                                          char **receipt, samebits_error *error) {
    SB_NEED(sequence && receipt, "a sequence and a place for the result", error);
    *receipt = NULL;
    if (!sequence->digests)
        return SB_FAIL(error, ARGUMENT, "this sequence has no receipt; set `receipt` in its request");
    samebits_hash hash;
    SB_TRY(samebits_model_hash(sequence->session->model, &hash, error));
    if (sequence->pictures)
        SB_TRY(samebits_model_vision_hash(sequence->session->model, &hash, error));
    const size_t count = SB_MIN(token_count, sb_sequence_shown_length(sequence) - sequence->prompt_length);
    if (sequence->unrecorded && sequence->unrecorded < sequence->prompt_length + count && count) {
        sb_sequence_catch_up(sequence);
        sb_session_schedule(sequence->session);
        if (sequence->unrecorded) /* the digests were lost with the device */
            return SB_FAIL(error, DEVICE, "%s", sequence->error.message);
    }
    SB_RETURN_WITH_DEFAULT_FPU(sb_receipt_write(sequence, count, receipt, error));
}

static sb_status replay_in_grammar(sb_receipt *receipt, sb_model *model, sb_import_scope scope,
                                   const samebits_verify_options *options, size_t *matching,
                                   sb_error *error) {
    samebits_tokenizer *tokenizer = NULL;
    samebits_grammar *grammar = NULL;
    sb_status status = sb_tokenizer_create_in(model->source, scope, &tokenizer, error);
    if (status == SAMEBITS_OK)
        status = samebits_grammar_create(tokenizer, &receipt->grammar, &grammar, error);
    /* Earlier releases had no budget for a schema's masks, and their receipts must verify. */
    if (status == SAMEBITS_OK && receipt->grammar.schema)
        grammar->budget *= 256;
    receipt->request.grammar = grammar;
    if (status == SAMEBITS_OK)
        status = sb_receipt_replay(receipt, model, options, matching, error);
    samebits_grammar_free(grammar);
    samebits_tokenizer_close(tokenizer);
    return status;
}

/* A receipt of release 0.1.0 names a folder by the hash that it had when fewer of its files were read. */
static sb_status check_origin(const sb_receipt *receipt, sb_model *model, sb_import_scope *scope,
                              sb_error *error) {
    samebits_hash hash;
    *scope = SB_IMPORT_ALL_FILES;
    sb_status status = samebits_model_hash(model, &hash, error);
    if (status == SAMEBITS_OK)
        status = sb_receipt_check_origin(receipt, hash, error);
    if (status == SAMEBITS_OK || status == SAMEBITS_ERROR_MEMORY || !sb_source_folder(model->source))
        return status;
    *scope = SB_IMPORT_FIRST_RELEASE;
    SB_TRY(sb_file_hash(model->source, *scope, model->device->threads, &hash, error));
    return sb_receipt_check_origin(receipt, hash, NULL) == SAMEBITS_OK ? SAMEBITS_OK : status;
}

static sb_status verify(sb_model *model, sb_text text, const samebits_verify_options *options,
                        sb_receipt *receipt, samebits_verdict *verdict, sb_error *error) {
    samebits_verify_options ours;
    sb_import_scope scope;
    SB_TRY(sb_read_options(&ours, sizeof ours, options, error));
    SB_TRY(sb_receipt_read(text, receipt, error));
    verdict->prompt_tokens = receipt->request.token_count;
    verdict->output_tokens = receipt->output_count;
    SB_TRY(check_origin(receipt, model, &scope, error));
    SB_TRY(sb_receipt_find_loras(receipt, model, error));
    if (receipt->request.image_count) {
        SB_TRY(samebits_model_vision_hash(model, &(samebits_hash){""}, error));
        SB_TRY(sb_receipt_find_pictures(receipt, model, &ours, error));
    }
    if (receipt->grammar.size)
        return replay_in_grammar(receipt, model, scope, &ours, &verdict->matching_tokens, error);
    return sb_receipt_replay(receipt, model, &ours, &verdict->matching_tokens, error);
}

samebits_status samebits_receipt_verify(samebits_model *model, const char *receipt, size_t length,
                                        const samebits_verify_options *options, samebits_verdict *verdict,
                                        samebits_error *error) {
    SB_NEED(model && (receipt || !length), "a model and a receipt", error);
    if (verdict)
        SB_TRY(SB_CHECK_SIZE(verdict, samebits_verdict, matching_tokens, error));
    sb_receipt claims = {0};
    samebits_verdict ours = {0};
    sb_status status;
    SB_WITH_DEFAULT_FPU(
        status = verify(model, (sb_text){receipt ? receipt : "", length}, options, &claims, &ours, error));
    sb_receipt_free(&claims);
    if (verdict)
        sb_write_sized(verdict, &ours, sizeof ours);
    return status;
}
