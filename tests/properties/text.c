/* Decoders and encoders of drawn shapes. */
#include "properties.h"

#include "base/fpu.h"
#include "check/golden.h"
#include "model/family.h"
#include "samebits/embedding.h"
#include "samebits/generation.h"

#define MOST_TEXTS 4
#define MOST_TOKENS 600
#define MOST_LORAS 2
#define MOST_NEW_TOKENS 12
#define MOST_WIDTH 1280

/* The scalar back end's time goes with the product of these. */
#define MOST_WEIGHTS_BY_TOKENS 60000000U

typedef struct text {
    int32_t tokens[MOST_TOKENS];
    uint32_t count, vocabulary;
    uint64_t hash;
    float lora_scales[MOST_LORAS];
} text;

typedef struct text_job {
    sb_shape shape;
    samebits_file *file;
    samebits_model *model;
    text texts[MOST_TEXTS];
    uint32_t count, loras;
} text_job;

/* Every family of text models takes part by being in the registry. */
static const sb_family *draw_family(sb_random *random, bool embeds) {
    const bool encoder = embeds && !one_in(random, 4);
    const sb_family *drawn = NULL, *family;
    for (uint32_t i = 0, fitting = 0; (family = sb_family_at(i)) != NULL; i++)
        if (family->read && family->embeds_only == encoder && !(embeds && family->generates_only) &&
            one_in(random, ++fitting))
            drawn = family;
    return drawn;
}

/* Only such decoders have grouped heads, windows and scaled RoPE. */
static bool is_llama_like(const sb_family *family) {
    return !family->embeds_only && !family->traits.learned_positions;
}

static void draw_heads(sb_random *random, const sb_family *family, uint32_t unit, sb_shape *shape) {
    const bool rotates = !family->traits.learned_positions;
    shape->head_width = draw_size(random, one_in(random, 2) ? 32 : rotates ? 2 : 1, 256);
    if (is_llama_like(family)) {
        shape->key_heads = draw_size(random, 1, 4);
        shape->heads = shape->key_heads * draw_size(random, 1, 9);
        return;
    }
    /* Here the heads make up the width, which is whole blocks only if a head divides them. */
    if (unit > 1)
        shape->head_width = 1U << between(random, 3, unit > SB_BLOCK ? 8 : 5);
    if (family->traits.distance_buckets) /* each head has a score for every position */
        shape->head_width = SB_MAX(shape->head_width, 32);
    shape->heads = shape->key_heads = SB_MAX(shape->width / shape->head_width, 1);
    shape->width = shape->heads * shape->head_width;
}

static void draw_streams(sb_random *random, uint32_t unit, sb_shape *shape) {
    shape->width = SB_MIN(shape->width, 512);
    shape->streams.count = between(random, 2, 4);
    shape->streams.rank = draw_size(random, unit, 320);
    shape->index.heads = between(random, 1, 5);
    shape->index.head_width = draw_size(random, 32, 256);
    shape->index.head_width = SB_MAX(shape->index.head_width, SB_ROUND_UP(shape->head_width, 32));
    shape->index.budget = draw_size(random, SB_GROUP_KEYS, 100);
    if (one_in(random, 4))
        return;
    shape->ngrams.layer = sb_random_below(random, shape->layers);
    shape->ngrams.longest = between(random, 2, 4);
    shape->ngrams.heads = between(random, 1, 2);
    shape->ngrams.columns = draw_size(random, 8, 160);
    shape->ngrams.rows = between(random, 1, 300);
}

/* A family that writes its own layers takes their further sizes from one of its tiny shapes. */
static const sb_shape *draw_example(sb_random *random, const sb_family *family) {
    const sb_shape *drawn = NULL;
    uint32_t fitting = 0;
    for (const sb_shape *each = family->shapes; family->synthesize_text && each->name; each++)
        if (sb_starts_with(each->name, "tiny") && one_in(random, ++fitting))
            drawn = each;
    return drawn;
}

static sb_shape draw_shape(sb_random *random, const sb_family *family, uint32_t unit) {
    static const float bases[] = {100, 1e4f, 1e6f};
    sb_shape shape = {"drawn", family->architecture, .context = 1024, .rope_base = PICK(random, bases),
                      .tied = true};
    const sb_shape *example = draw_example(random, family);
    if (example)
        unit = SB_MAX(unit, SB_BLOCK);
    if (example ? example->experts
                : is_llama_like(family) && family->traits.norms == SB_PRE_NORM &&
                      one_in(random, family->traits.shared_expert ? 1 : 4)) {
        shape.experts = 1 + draw_size(random, 1, 40);
        shape.choices = draw_size(random, 1, SB_MIN(shape.experts, 8));
        unit = SB_MAX(unit, SB_EXPERT_ROW_UNIT);
    }
    shape.layers = one_in(random, 8) ? 5 : draw_size(random, 1, 3);
    shape.width = draw_size(random, unit, one_in(random, 4) ? MOST_WIDTH : 512);
    shape.feed_forward = draw_size(random, unit, one_in(random, 4) && !shape.experts ? 2304 : 512);
    shape.vocabulary = 1 + draw_size(random, 1, 1100);
    shape.tied = family->embeds_only || one_in(random, 2);
    draw_heads(random, family, unit, &shape);
    if (example) {
        shape.sizes = example->sizes;
        shape.head_width = SB_ROUND_UP(shape.head_width, SB_BLOCK);
        shape.heads = shape.key_heads * SB_MIN(shape.heads / shape.key_heads, 3);
    }
    if (family->shapes && family->shapes->delta.heads) {
        shape.delta.key_heads = between(random, 1, 2);
        shape.delta.heads = shape.delta.key_heads * between(random, 1, 3);
        shape.has_mtp = one_in(random, 2);
        shape.delta.interval = between(random, 2, 4);
        if (family->traits.streams)
            draw_streams(random, unit, &shape);
        return shape;
    }
    if (is_llama_like(family) && one_in(random, 3))
        shape.original_context = 256;
    const bool slides =
        is_llama_like(family) || (family->embeds_only && family->traits.norms != SB_POST_NORM);
    if (slides && one_in(random, 2)) {
        shape.window = draw_size(random, 1, 200);
        shape.window_period = between(random, 2, 3);
    }
    return shape;
}

/* A text may start as the one before, so that caches are shared. */
static void draw_texts(trial *run, text_job *work) {
    sb_random *random = &run->content;
    const sb_shape *shape = &work->shape;
    const uint32_t columns =
        3 * shape->feed_forward * SB_MAX(shape->choices, 1) + 4 * shape->heads * shape->head_width +
        4 * shape->streams.count * shape->streams.rank + (shape->index.heads + 1) * shape->index.head_width;
    const uint32_t weights = shape->width * (shape->layers * columns + shape->vocabulary) +
                             shape->layers * shape->delta.heads * 400000;
    work->count = between(random, 1, MOST_TEXTS);
    const uint32_t most = SB_MIN(MOST_WEIGHTS_BY_TOKENS / weights + 40, MOST_TOKENS);
    for (text *own = work->texts; own < work->texts + work->count; own++) {
        own->count = draw_size(random, 1, most);
        own->vocabulary = shape->vocabulary;
        draw_tokens(random, own->tokens, MOST_TOKENS, shape->vocabulary);
        if (own > work->texts && one_in(random, 2))
            memcpy(own->tokens, own[-1].tokens, between(random, 1, own->count) * sizeof *own->tokens);
        tell(run, "%u tokens", own->count);
    }
}

static sb_status open_job(trial *run, const sb_family *family, text_job *work) {
    static const char *const mixes[] = {"mixed", "mixed", "q4_k_m", "q5_k_m"};
    sb_random *random = &run->content;
    const sb_encoding *encoding = one_in(random, 4) ? NULL : draw_encoding(random);
    const char *type = encoding ? encoding->name : PICK(random, mixes);
    const sb_shape *shape = &work->shape;
    const uint32_t unit = encoding ? encoding->block_weights : SB_SPAN;
    work->shape = draw_shape(random, family, unit);
    while (run->has_experts && !shape->experts)
        work->shape = draw_shape(random, draw_family(random, false), unit);
    tell(run, "%s %s, %u layers, widths %u and %u, %u and %u heads of %u", shape->architecture, type,
         shape->layers, shape->width, shape->feed_forward, shape->heads, shape->key_heads, shape->head_width);
    tell(run, "vocabulary %u, window %u, %u of %u experts", shape->vocabulary, shape->window, shape->choices,
         shape->experts);
    draw_texts(run, work);
    SB_TRY(sb_synthesize_shape(shape, type, sb_random_next(random), &work->file, run->error));
    const bool narrow =
        one_in(random, 3) && strcmp(shape->architecture, "deepseek2") != 0; /* it has latents */
    tell(run, "%s cache", narrow ? "q8" : "f16");
    const samebits_model_options options = {.size = sizeof options,
                                            .cache_type = narrow ? SAMEBITS_CACHE_Q8 : SAMEBITS_CACHE_F16};
    return samebits_model_load_with(work->file, run->device, &options, &work->model, run->error);
}

static void close_job(text_job *work) {
    samebits_model_free(work->model);
    samebits_file_close(work->file);
}

/* ---- Generation ---- */

static bool absorb_logits(void *context, size_t position, const float *logits) {
    text *own = context;
    absorb(&own->hash, &position, sizeof position);
    absorb(&own->hash, logits, own->vocabulary * sizeof *logits);
    return true;
}

/* The first text always gives its logits. Without them, the others may take the short cuts of decoding. */
static samebits_request draw_request(sb_random *random, text *own, bool first) {
    static const float temperatures[] = {0, 0, 0.7f, 1.9f, 1e-40f}, fractions[] = {0, 0.05f, 0.9f, 1e-40f},
                       penalties[] = {0, 0, 1.3f};
    samebits_request request = {
        .size = sizeof request, .tokens = own->tokens, .token_count = own->count, .logits_context = own};
    request.max_new_tokens = between(random, 0, MOST_NEW_TOKENS);
    request.seed = sb_random_next(random);
    request.temperature = PICK(random, temperatures);
    request.top_k = one_in(random, 2) ? draw_size(random, 1, 100) : 0;
    request.top_p = PICK(random, fractions);
    request.min_p = PICK(random, fractions);
    request.repeat_penalty = PICK(random, penalties);
    request.frequency_penalty = PICK(random, penalties);
    request.score_output = one_in(random, 3);
    request.allowed_tokens = own->tokens;
    request.allowed_count = one_in(random, 4) ? own->count : 0;
    if (first || one_in(random, 2)) {
        request.on_logits = absorb_logits;
        request.logits_from = sb_random_below(random, own->count);
    }
    return request;
}

static samebits_session_options draw_session(trial *run) {
    samebits_session_options options = {.size = sizeof options, .context = MOST_TOKENS + MOST_NEW_TOKENS};
    options.context += draw_switch(run, "room for the window class") ? 400 : 0;
    options.sequences = draw_option(run, "sequences", 2 * MOST_TEXTS);
    options.batch_rows = draw_option(run, "batch", 600);
    if (draw_switch(run, "fixed cache"))
        options.cache_tokens = options.context + draw_option(run, "spare cache", 1000);
    options.draft_tokens =
        draw_switch(run, "drafts") ? draw_option(run, "of", SAMEBITS_MOST_DRAFT_TOKENS) : 0;
    options.keep_cache = draw_switch(run, "kept cache");
    return options;
}

static sb_status absorb_output(trial *run, samebits_sequence *sequence, const text *own) {
    samebits_output output = {.size = sizeof output};
    SB_TRY(samebits_sequence_read(sequence, &output, run->error));
    absorb(&run->hash, &own->hash, sizeof own->hash);
    absorb(&run->hash, output.tokens, output.token_count * sizeof *output.tokens);
    for (size_t i = 0; i < output.score_count * output.score_width; i++)
        absorb(&run->hash, &output.scores[i].log_probability, sizeof(double));
    return SAMEBITS_OK;
}

static sb_status run_steps(trial *run, samebits_session *session, uint32_t most) {
    for (uint32_t step = 0; step < most && samebits_session_busy(session); step++)
        SB_TRY(samebits_session_step(session, run->error));
    return SAMEBITS_OK;
}

static sb_status add_lora(samebits_model *model, uint32_t rank, sb_error *error) {
    SB_RETURN_WITH_DEFAULT_FPU(sb_check_add_lora(model, rank, 1, error));
}

/* Few scales are drawn, so that texts which start alike have the same ones as often as others. */
static sb_status draw_loras(trial *run, text_job *work) {
    static const float scales[] = {0, 1, -0.6f};
    sb_random *random = &run->content;
    work->loras = one_in(random, 3) ? between(random, 1, MOST_LORAS) : 0;
    tell(run, "%u adapters", work->loras);
    for (uint32_t i = 0; i < work->loras; i++) {
        SB_TRY(add_lora(work->model, draw_size(random, 1, 40), run->error));
        for (text *own = work->texts; own < work->texts + work->count; own++)
            own->lora_scales[i] = PICK(random, scales);
    }
    return SAMEBITS_OK;
}

/* The texts arrive in a drawn order, at drawn steps. */
static sb_status generate(trial *run, text_job *work, samebits_session *session) {
    samebits_request requests[MOST_TEXTS];
    samebits_sequence *sequences[MOST_TEXTS] = {0};
    for (uint32_t i = 0; i < work->count; i++) {
        requests[i] = draw_request(&run->content, &work->texts[i], i == 0);
        requests[i].lora_scales = work->texts[i].lora_scales;
        requests[i].lora_scale_count = work->loras;
    }
    const uint32_t first = sb_random_below(&run->arrangement, work->count);
    for (uint32_t i = 0; i < work->count; i++) {
        const uint32_t next = (first + i) % work->count;
        SB_TRY(samebits_session_submit(session, &requests[next], &sequences[next], run->error));
        SB_TRY(run_steps(run, session, between(&run->arrangement, 0, 3)));
    }
    SB_TRY(run_steps(run, session, UINT32_MAX));
    for (uint32_t i = 0; i < work->count; i++)
        SB_TRY(absorb_output(run, sequences[i], &work->texts[i]));
    return SAMEBITS_OK;
}

sb_status generate_text(trial *run) {
    const samebits_session_options options = draw_session(run);
    text_job work = {0};
    samebits_session *session = NULL;
    sb_status status = open_job(run, draw_family(&run->content, false), &work);
    if (status == SAMEBITS_OK)
        status = draw_loras(run, &work);
    if (status == SAMEBITS_OK)
        status = samebits_session_create(work.model, &options, &session, run->error);
    if (status == SAMEBITS_OK)
        status = generate(run, &work, session);
    samebits_session_free(session);
    close_job(&work);
    return status;
}

/* ---- Embedding ---- */

static sb_status embed(trial *run, text_job *work, samebits_embedder *embedder) {
    samebits_embed_input inputs[MOST_TEXTS];
    float vectors[MOST_TEXTS * MOST_WIDTH];
    const bool has_types = sb_source_tensor(work->file, "token_types.weight");
    for (uint32_t i = 0; i < work->count; i++) {
        text *own = &work->texts[i];
        inputs[i] = (samebits_embed_input){own->tokens, own->count,
                                           has_types ? sb_random_below(&run->content, own->count) : 0, 0};
    }
    for (uint32_t done = 0, count; done < work->count; done += count) {
        count = run->plain ? 1 : between(&run->arrangement, 1, work->count - done);
        SB_TRY(samebits_embedder_run(embedder, inputs + done, count, vectors, run->error));
        absorb(&run->hash, vectors, sizeof *vectors * count * work->shape.width);
    }
    return SAMEBITS_OK;
}

sb_status embed_texts(trial *run) {
    samebits_embedder_options options = {.size = sizeof options};
    options.pooling = between(&run->content, SAMEBITS_POOLING_MEAN, SAMEBITS_POOLING_LAST);
    options.normalization = between(&run->content, SAMEBITS_NORMALIZE_NONE, SAMEBITS_NORMALIZE_UNIT);
    options.batch_rows = draw_option(run, "batch", 1000);
    text_job work = {0};
    samebits_embedder *embedder = NULL;
    sb_status status = open_job(run, draw_family(&run->content, true), &work);
    if (status == SAMEBITS_OK)
        status = samebits_embedder_create(work.model, &options, &embedder, run->error);
    if (status == SAMEBITS_OK)
        status = embed(run, &work, embedder);
    samebits_embedder_free(embedder);
    close_job(&work);
    return status;
}
