/* Verifies many receipts in one session. That can only accept them: any other is then replayed alone, which
 * knows the older releases' ways, and words the failure. */
#include "api/sized.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "task/generate/receipt.h"

#include <stdlib.h>

#define MOST_SEQUENCES 256U
#define LEAST_CACHE_TOKENS 8192U

typedef struct entry {
    sb_receipt claims;
    bool can_share, is_reproduced;
    /* These last while it is in the session. */
    sb_sequence *sequence;
    samebits_grammar *grammar;
    sb_receipt_follower follower;
} entry;

typedef struct group {
    samebits_verify_options options;
    entry *entries;
    size_t count, reproduced;
    size_t oldest, next; /* the entries between these may be in the session */
    sb_model model;      /* the caller's loaded weights, under the receipts' rotation */
    sb_session session;
    samebits_tokenizer *tokenizer;
} group;

static bool goes_on(const group *self, size_t done) {
    return !self->options.progress ||
           self->options.progress(self->options.progress_context, done, self->count);
}

/* The last token is only chosen. */
static size_t rows_of(const sb_receipt *claims) {
    return claims->request.token_count + claims->output_count - 1;
}

static bool matches_row(void *context, size_t position, const float *logits) {
    entry *self = context;
    sb_sampler *sampler = self->sequence->session->samplers[0];
    if (sb_receipt_check_token(&self->follower, sampler, (uint32_t)position + 1, logits, NULL))
        return false;
    self->is_reproduced =
        self->follower.matching == self->claims.output_count && !sb_receipt_check_end(&self->follower, NULL);
    return true;
}

static sb_status enter(group *self, entry *next) {
    sb_receipt *claims = &next->claims;
    if (claims->grammar.size) {
        if (!self->tokenizer)
            SB_TRY(samebits_tokenizer_open(self->model.source, &self->tokenizer, NULL));
        SB_TRY(samebits_grammar_create(self->tokenizer, &claims->grammar, &next->grammar, NULL));
        claims->request.grammar = next->grammar;
    }
    next->follower = (sb_receipt_follower){claims, .digests = sb_sha256_start()};
    SB_TRY(sb_sampler_chain_open(&next->follower.chain, &claims->request, self->model.text.vocabulary, NULL));
    const samebits_request request = {.tokens = claims->request.tokens,
                                      .token_count = rows_of(claims),
                                      .on_logits = matches_row,
                                      .logits_context = next,
                                      .logits_from = claims->request.token_count - 1,
                                      .lora_scales = claims->request.lora_scales,
                                      .lora_scale_count = claims->request.lora_scale_count};
    return sb_session_submit(&self->session, &request, &next->sequence, NULL);
}

static void leave(group *self, entry *done) {
    samebits_sequence_free(done->sequence);
    sb_sampler_chain_close(&done->follower.chain);
    samebits_grammar_free(done->grammar);
    self->reproduced += done->is_reproduced;
}

static bool is_same_rope(sb_rope_choice a, sb_rope_choice b) {
    return a.rule == b.rule && a.scaling == b.scaling && a.scale == b.scale &&
           a.original_context == b.original_context;
}

/* The session suits the first receipt that is of this model, and all that have its rotation and cache type.
 * One with pictures is replayed alone. */
static sb_status open_session(group *self, sb_model *model, const char *const *receipts) {
    samebits_hash hash;
    const sb_receipt *first = NULL;
    size_t longest = 0;
    SB_TRY(samebits_model_hash(model, &hash, NULL));
    for (size_t i = 0; i < self->count; i++) {
        sb_receipt *claims = &self->entries[i].claims;
        if (sb_receipt_read(sb_text_of(receipts[i]), claims, &(sb_error){0}) ||
            sb_receipt_check_origin(claims, hash, NULL) || sb_receipt_find_loras(claims, model, NULL) ||
            !claims->output_count || claims->request.image_count ||
            (first &&
             (!is_same_rope(first->rope, claims->rope) || first->narrow_cache != claims->narrow_cache)))
            continue;
        first = first ? first : claims;
        longest = SB_MAX(longest, rows_of(claims));
        self->entries[i].can_share = true;
    }
    if (!first)
        return SAMEBITS_ERROR_MISMATCH;
    sb_error ignored;
    self->model.narrow_cache = first->narrow_cache;
    SB_TRY(sb_text_model_read(model->source, first->rope, &self->model.text, &ignored));
    const uint32_t context = (uint32_t)SB_MIN(longest, self->model.text.positions.most_context);
    const samebits_session_options limits = {.context = context,
                                             .sequences = (uint32_t)SB_MIN(self->count, MOST_SEQUENCES),
                                             .batch_rows = self->options.batch_rows,
                                             .cache_tokens = SB_MAX(context, LEAST_CACHE_TOKENS),
                                             .keep_cache = true,
                                             .draft_tokens = SAMEBITS_NO_DRAFTS};
    return sb_session_open(&self->session, &self->model, limits, &ignored);
}

static sb_status replay_together(group *self) {
    entry *entries = self->entries;
    while (self->oldest < self->count) {
        if (!goes_on(self, self->reproduced))
            return SAMEBITS_ERROR_CANCELLED;
        for (; self->next < self->count && self->next - self->oldest < MOST_SEQUENCES &&
               !self->session.waiting.count;
             self->next++)
            entries[self->next].can_share =
                entries[self->next].can_share && !enter(self, &entries[self->next]);
        SB_TRY(sb_session_step(&self->session, NULL));
        while (self->oldest < self->next &&
               (!entries[self->oldest].can_share || entries[self->oldest].sequence->finish))
            leave(self, &entries[self->oldest++]);
    }
    return SAMEBITS_OK;
}

static sb_status verify_all(group *self, sb_model *model, const char *const *receipts, sb_error *results) {
    sb_status status = open_session(self, model, receipts);
    self->session.model = &self->model;
    status = status ? status : replay_together(self);
    while (self->oldest < self->next)
        leave(self, &self->entries[self->oldest++]);
    sb_session_close(&self->session);
    const samebits_verify_options alone = {sizeof alone, .batch_rows = self->options.batch_rows,
                                           .images = self->options.images,
                                           .image_count = self->options.image_count};
    for (size_t i = 0, done = self->reproduced; i < self->count; i++) {
        results[i] = (sb_error){0};
        if (self->entries[i].is_reproduced)
            continue;
        if (status == SAMEBITS_ERROR_CANCELLED || !goes_on(self, done++))
            return SAMEBITS_ERROR_CANCELLED;
        results[i].status =
            samebits_receipt_verify(model, receipts[i], strlen(receipts[i]), &alone, NULL, &results[i]);
    }
    return SAMEBITS_OK;
}

samebits_status samebits_receipt_verify_batch(samebits_model *model, const char *const *receipts,
                                              size_t count, const samebits_verify_options *options,
                                              samebits_error *results, samebits_error *error) {
    SB_NEED(model && (!count || (receipts && results)), "a model, receipts and a place for the results",
            error);
    for (size_t i = 0; i < count; i++)
        SB_NEED(receipts[i], "a text for each receipt", error);
    group self = {.count = count, .model = *model};
    self.model.text = (sb_text_model){0};
    SB_TRY(sb_read_options(&self.options, sizeof self.options, options, error));
    SB_TRY_MEMORY(self.entries = sb_allocate(count, sizeof *self.entries, error));
    sb_status status;
    SB_WITH_DEFAULT_FPU(status = verify_all(&self, model, receipts, results));
    for (size_t i = 0; i < count; i++)
        sb_receipt_free(&self.entries[i].claims);
    free(self.entries);
    samebits_tokenizer_close(self.tokenizer);
    sb_text_model_free(&self.model.text);
    return status ? SB_FAIL(error, CANCELLED, "the replay was cancelled") : SAMEBITS_OK;
}
