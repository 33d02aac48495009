#include "model/blocks/feed_forward.h"

#include "base/sizes.h"

enum { SOFTMAX_GATING = 1, SIGMOID_GATING };

typedef struct feed_forward_block {
    sb_block base;
    sb_feed_forward weights;
    sb_product shared_hidden[2], shared_down,
        shared_gate; /* those of a shared expert, if there is one; its gate is optional */
} feed_forward_block;

static void refuse_other_routing(sb_reader *reader, const sb_traits *traits) {
    const float scale = sb_read_float(reader, "expert_weights_scale", SB_OPTIONAL, 0);
    const struct {
        const char *key;
        const char *feature;
        bool present;
    } features[] = {
        {"expert_shared_count", "shared experts",
         sb_read_number(reader, "expert_shared_count", 0) > traits->shared_expert},
        {"expert_group_count", "groups of experts", sb_read_number(reader, "expert_group_count", 0) > 1},
        {"expert_gating_func", "routers without a softmax",
         sb_read_number(reader, "expert_gating_func", 0) > SOFTMAX_GATING},
        {"expert_weights_norm", "expert weights that are not normalised",
         !sb_read_flag(reader, "expert_weights_norm", true)},
        {"expert_weights_scale", "scaled expert weights", scale != 0 && scale != 1},
    };
    for (size_t i = 0; i < SB_COUNT(features); i++)
        sb_require(reader, !features[i].present, SAMEBITS_ERROR_UNSUPPORTED, "%s (%s.%s) are not supported",
                   features[i].feature, reader->architecture, features[i].key);
}

void sb_read_expert_counts(sb_reader *reader, sb_layer_shape *shape) {
    shape->experts = sb_read_count(reader, "expert_count", 0, SB_MAX_EXPERTS);
    shape->choices = sb_read_count(reader, "expert_used_count", 0, SB_MIN(shape->experts, SB_MAX_CHOICES));
    sb_require(reader,
               shape->hidden_width % SB_EXPERT_ROW_UNIT == 0 && shape->width % SB_EXPERT_ROW_UNIT == 0,
               SAMEBITS_ERROR_UNSUPPORTED,
               "experts of %u by %u are not supported; both widths must be multiples of %d",
               shape->hidden_width, shape->width, SB_EXPERT_ROW_UNIT);
    if (!shape->traits->any_routing)
        refuse_other_routing(reader, shape->traits);
}

void sb_read_feed_forward_shape(sb_reader *reader, sb_layer_shape *shape) {
    const bool has_experts = sb_read_number(reader, "expert_count", 0) > 0;
    const bool has_own_width = has_experts && sb_read_number(reader, "expert_feed_forward_length", 0) > 0;
    shape->hidden_width = sb_read_count(
        reader, has_own_width ? "expert_feed_forward_length" : "feed_forward_length", 0, SB_MAX_WIDTH);
    if (!has_experts)
        return;
    sb_read_expert_counts(reader, shape);
    sb_require(reader, shape->traits->norms == SB_PRE_NORM, SAMEBITS_ERROR_UNSUPPORTED,
               "experts (%s.expert_count) are not supported in this architecture", reader->architecture);
}

/* GLM's first files do not name their sigmoid, but only such a router has a bias. */
static sb_route_op read_routing(sb_reader *reader, const sb_layer_shape *shape) {
    const sb_matrix *bias = sb_read_tensor(reader, "exp_probs_b", "bias", SB_OPTIONAL, 1, shape->experts);
    const uint32_t stated = sb_read_number(reader, "expert_gating_func", 0);
    const uint32_t gating = stated ? stated : bias ? SIGMOID_GATING : SOFTMAX_GATING;
    sb_require(reader, gating == SIGMOID_GATING || (gating == SOFTMAX_GATING && !bias),
               SAMEBITS_ERROR_UNSUPPORTED,
               "%s.expert_gating_func is %u; supported: 1 (a softmax, without a bias) and 2 (a sigmoid)",
               reader->architecture, gating);
    const float scale = sb_read_float(reader, "expert_weights_scale", SB_OPTIONAL, 0);
    sb_route_op route = {.sigmoid = gating == SIGMOID_GATING,
                         .unnormalized = !sb_read_flag(reader, "expert_weights_norm", false),
                         .bias = sb_keep_vector(reader, bias)};
    if (scale != 0 && scale != 1)
        route.scales = sb_keep_scaled_vector(reader, NULL, shape->experts, scale);
    const uint32_t groups = sb_read_number(reader, "expert_group_count", 0);
    const uint32_t kept = sb_read_number(reader, "expert_group_used_count", groups);
    if (kept < groups) {
        route.groups = groups;
        route.kept_groups = kept;
    }
    return route;
}

static void read_experts(sb_reader *reader, const sb_layer_shape *shape, sb_feed_forward *weights) {
    const uint32_t experts = shape->experts, width = shape->width, hidden = shape->hidden_width;
    weights->router = sb_read_linear(reader, "ffn_gate_inp", experts, width);
    if (sb_find_weight(reader, "ffn_gate_up_exps")) {
        sb_read_alternating_linears(reader, "ffn_gate_up_exps", experts, hidden, width, weights->hidden);
    } else {
        weights->hidden[0] = sb_read_stack(reader, "ffn_gate_exps", experts, hidden, width);
        weights->hidden[1] = sb_read_stack(reader, "ffn_up_exps", experts, hidden, width);
    }
    weights->down = sb_read_stack(reader, "ffn_down_exps", experts, width, hidden);
    if (shape->traits->any_routing)
        weights->route = read_routing(reader, shape);
}

static void read_dense(sb_reader *reader, const sb_layer_shape *shape, sb_feed_forward *weights) {
    const uint32_t rows[] = {shape->hidden_width, shape->hidden_width};
    if (shape->traits->ungated) {
        weights->hidden[0] = sb_read_linear(reader, "ffn_up", rows[0], shape->width);
    } else if (shape->traits->fused_gate) {
        sb_read_fused_linears(reader, "ffn_up", rows, shape->width, weights->hidden, 2);
    } else {
        weights->hidden[0] = sb_read_linear(reader, "ffn_gate", rows[0], shape->width);
        weights->hidden[1] = sb_read_linear(reader, "ffn_up", rows[1], shape->width);
    }
    weights->down = sb_read_linear(reader, "ffn_down", shape->width, shape->hidden_width);
}

static void read_shared_expert(sb_reader *reader, uint32_t width, uint32_t hidden, feed_forward_block *self) {
    self->shared_hidden[0] = sb_read_linear(reader, "ffn_gate_shexp", hidden, width);
    self->shared_hidden[0].activation = SB_SILU;
    self->shared_hidden[1] = sb_read_linear(reader, "ffn_up_shexp", hidden, width);
    self->shared_down = sb_read_linear(reader, "ffn_down_shexp", width, hidden);
}

/* The gate's one row is read twice, since the mix op takes its weight from the second of two columns. */
static void read_gated_shared_expert(sb_reader *reader, uint32_t width, feed_forward_block *self) {
    read_shared_expert(reader, width,
                       sb_read_count(reader, "expert_shared_feed_forward_length", 0, SB_MAX_WIDTH), self);
    const sb_matrix *gate = sb_read_tensor(reader, "ffn_gate_inp_shexp", "weight", SB_REQUIRED, 1, width);
    if (!gate)
        return;
    sb_matrix twice = *gate;
    twice.rows = 2;
    twice.row_runs = (sb_runs){.length = 1, .period = 2};
    self->shared_gate =
        (sb_product){.matrix = sb_keep_matrix(reader, &twice, true), .activation = SB_SIGMOID};
}

static sb_input record_hidden(sb_builder *builder, sb_input input, sb_product *hidden, bool second_gates) {
    const bool has_gate = hidden[1].matrix, first_gates = has_gate && !second_gates;
    sb_linears(builder, input, hidden, has_gate ? 2 : 1);
    return (sb_input){
        .rows = hidden[first_gates].output, .gate = hidden[!first_gates].output, .routes = input.routes};
}

static sb_input record_routed_hidden(sb_builder *builder, sb_feed_forward *weights, sb_input input,
                                     sb_id scores) {
    weights->route.scores = scores;
    input.routes = sb_route_by(builder, weights->route, weights->choices);
    return record_hidden(builder, input, weights->hidden, false);
}

static sb_id record_experts(sb_builder *builder, sb_feed_forward weights, sb_input input, sb_id scores,
                            sb_id residual) {
    const sb_input hidden = record_routed_hidden(builder, &weights, input, scores);
    const sb_id results = sb_linear(builder, hidden, weights.down);
    return sb_mix_choices(builder,
                          (sb_mix_op){.input = results, .routes = hidden.routes, .residual = residual});
}

static sb_id record(const sb_block *block, sb_builder *builder, sb_id rows) {
    feed_forward_block self = *(const feed_forward_block *)block;
    if (!self.shared_down.matrix)
        return sb_record_feed_forward(builder, self.weights, rows);
    const sb_input input = {.rows = rows, .norm = self.weights.norm};
    const bool has_gate = self.shared_gate.matrix;
    sb_product gates[] = {self.weights.router, self.shared_gate};
    sb_linears(builder, input, gates, 1 + has_gate);
    self.shared_down.residual = has_gate ? SB_NONE : rows;
    /* Like ops stand side by side, so that a GPU can launch them together. */
    const sb_input shared_hidden = record_hidden(builder, input, self.shared_hidden, false);
    const sb_input hidden = record_routed_hidden(builder, &self.weights, input, gates[0].output);
    const sb_id shared = sb_linear(builder, shared_hidden, self.shared_down);
    sb_mix_op mix = {.input = sb_linear(builder, hidden, self.weights.down), .routes = hidden.routes};
    mix.residual =
        !has_gate ? shared
                  : sb_mix_choices(builder, (sb_mix_op){.input = shared,
                                                        .routes = gates[1].output,
                                                        .residual = self.weights.is_bare ? SB_NONE : rows});
    return sb_mix_choices(builder, mix);
}

sb_feed_forward sb_read_feed_forward_products(sb_reader *reader, const sb_layer_shape *shape) {
    sb_feed_forward weights = {.choices = shape->choices};
    (shape->experts ? read_experts : read_dense)(reader, shape, &weights);
    weights.hidden[0].activation = shape->traits->activation ? shape->traits->activation : SB_SILU;
    if (shape->traits->activation == SB_CLAMPED_SWISH)
        weights.hidden[1].activation = SB_CLAMPED_LINEAR;
    return weights;
}

sb_block *sb_read_feed_forward(sb_reader *reader, const sb_layer_shape *shape) {
    feed_forward_block *self = sb_read_allocate(reader, sizeof *self);
    if (!self)
        return NULL;
    const sb_traits *traits = shape->traits;
    *self = (feed_forward_block){{"feed-forward", .record = record},
                                 .weights = sb_read_feed_forward_products(reader, shape)};
    sb_feed_forward *weights = &self->weights;
    if (shape->experts && traits->shared_expert)
        read_gated_shared_expert(reader, shape->width, self);
    if (shape->experts && traits->any_routing && sb_read_number(reader, "expert_shared_count", 0))
        read_shared_expert(
            reader, shape->width,
            sb_read_count(reader, "expert_shared_count", 0, SB_MAX_CHOICES) * shape->hidden_width, self);
    weights->is_bare = traits->streams;
    weights->second_gates = traits->norms == SB_POST_NORM;
    if (traits->norms == SB_POST_NORM)
        self->base.post_norm = sb_read_layer_norm(reader, shape, "layer_output_norm");
    else
        weights->norm = sb_read_layer_norm(reader, shape, traits->ffn_norm ? traits->ffn_norm : "ffn_norm");
    if (traits->norms == SB_SANDWICH_NORM)
        weights->result_norm = sb_read_layer_norm(reader, shape, "post_ffw_norm");
    return &self->base;
}

const sb_feed_forward *sb_feed_forward_of(const sb_block *block) {
    return &((const feed_forward_block *)block)->weights;
}

sb_id sb_add_feed_forward(sb_builder *builder, sb_feed_forward weights, sb_id rows, sb_id residual) {
    const sb_input input = {.rows = rows, .norm = weights.norm};
    if (!weights.choices) {
        const sb_input gated = record_hidden(builder, input, weights.hidden, weights.second_gates);
        return sb_add_linear(builder, gated, weights.down, weights.result_norm, residual);
    }
    const sb_input routed = {.rows = rows,
                             .norm = weights.router_norm.kind ? weights.router_norm : weights.norm};
    const sb_id scores = sb_linear(builder, routed, weights.router);
    if (!weights.result_norm.kind)
        return record_experts(builder, weights, input, scores, residual);
    const sb_id mixed = record_experts(builder, weights, input, scores, SB_NONE);
    return sb_normalize_rows(builder,
                             (sb_norm_op){.input = mixed, .norm = weights.result_norm, .residual = residual});
}

sb_id sb_record_feed_forward(sb_builder *builder, sb_feed_forward weights, sb_id rows) {
    return sb_add_feed_forward(builder, weights, rows, weights.is_bare ? SB_NONE : rows);
}
