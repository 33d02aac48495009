/* The start-up probe, and timing the same shaders for the device's peaks. */
#include "num/probe.h"

#include "backend/compute/stream.h"
#include "base/os/clock.h"

#define COPY_BYTES ((size_t)256 << 20)
#define PEAK_WORKGROUPS 2048U
#define PEAK_SECONDS 0.02
#define MOST_ROUNDS 16384U

static sb_cs_kernel matrix_probe(const sb_cs_gpu *gpu, bool wide) {
    const sb_cs_shader narrow =
        sb_cs_are_shallow(gpu->bytes) ? sb_cs_shader_probe_few_bytes : sb_cs_shader_probe_bytes;
    return (sb_cs_kernel){wide ? sb_cs_shader_probe_halves : narrow,
                          .matrices = wide ? gpu->halves : gpu->bytes};
}

typedef struct prober {
    sb_cs_stream stream;
    sb_cs_block block;
} prober;

static sb_status open_prober(prober *probe, sb_cs_gpu *gpu, size_t bytes, sb_error *error) {
    *probe = (prober){0};
    SB_TRY(sb_cs_open_stream(&probe->stream, gpu, error));
    SB_TRY(sb_cs_reserve_staging(&probe->stream, sizeof(uint32_t), error));
    return sb_cs_allocate(gpu, bytes, false, "the probe", &probe->block, error);
}

static void close_prober(prober *probe) {
    sb_cs_close_stream(&probe->stream);
    sb_cs_free(probe->stream.gpu, &probe->block);
}

/* The report is the first word of the block. */
static sb_status run_probe(prober *probe, sb_cs_kernel kernel, uint32_t rounds, bool wide, uint32_t *fault,
                           sb_error *error) {
    sb_cs_stream *stream = &probe->stream;
    const sb_cs_place report = sb_cs_place_in(&probe->block, 0);
    const sb_cs_probe arguments = {report.address, SB_PROBE_INPUT, rounds, wide};
    sb_cs_recorder recorder = sb_cs_begin(stream, &stream->transfer, error);
    sb_cs_clear(&recorder, report, sizeof *fault);
    sb_cs_barrier(&recorder);
    sb_cs_dispatch(&recorder, kernel, &arguments, sizeof arguments, rounds ? PEAK_WORKGROUPS : 1, 1);
    sb_cs_barrier(&recorder);
    sb_cs_copy(&recorder, report, sb_cs_place_in(&stream->staging, 0), sizeof *fault);
    SB_TRY(sb_cs_run_now(&recorder));
    *fault = *(const uint32_t *)stream->staging.mapped - 1;
    return SAMEBITS_OK;
}

static sb_status find_fault(sb_cs_gpu *gpu, sb_cs_kernel kernel, uint32_t *fault, sb_error *error) {
    prober probe;
    sb_status status = open_prober(&probe, gpu, sizeof *fault, error);
    if (status == SAMEBITS_OK)
        status = run_probe(&probe, kernel, 0, false, fault, error);
    close_prober(&probe);
    return status;
}

sb_status sb_cs_probe_floats(sb_cs_gpu *gpu, sb_error *error) {
    uint32_t fault;
    SB_TRY(find_fault(gpu, (sb_cs_kernel){.shader = sb_cs_shader_probe}, &fault, error));
    if (!fault)
        return SAMEBITS_OK;
    const char *reason = fault == SB_CS_PROBE_LOSES_NAN ? "it loses NaNs" : "it does not run the probe";
    if (fault <= SB_PROBE_ROUNDING)
        reason = sb_probe_fault_text((sb_probe_fault)fault);
    return SB_FAIL(error, DEVICE, "%s would give other bits: %s; update its driver or use --device cpu",
                   gpu->name, reason);
}

sb_status sb_cs_probe_styles(sb_cs_gpu *gpu, bool *remedy, sb_error *error) {
    if (sb_cs_probe_floats(gpu, NULL) == SAMEBITS_OK)
        return SAMEBITS_OK;
    sb_cs_forget_pipelines(gpu);
    *remedy = true;
    return sb_cs_probe_floats(gpu, error);
}

/* A driver that cannot compile what it offers has failed too. */
static bool passes(sb_cs_gpu *gpu, sb_cs_kernel kernel) {
    uint32_t fault;
    sb_error ignored;
    return find_fault(gpu, kernel, &fault, &ignored) == SAMEBITS_OK && !fault;
}

void sb_cs_probe_tiers(sb_cs_gpu *gpu) {
    gpu->dot = gpu->dot && passes(gpu, (sb_cs_kernel){.shader = sb_cs_shader_probe_dot});
    if (gpu->bytes.m && !passes(gpu, matrix_probe(gpu, false)))
        gpu->bytes = (sb_cs_matrices){0};
    if (gpu->halves.m && !passes(gpu, matrix_probe(gpu, true)))
        gpu->halves = (sb_cs_matrices){0};
}

static sb_status time_copy(prober *probe, sb_cs_block *target, double *bytes, double *seconds,
                           sb_error *error) {
    const int copies = 8;
    sb_cs_stream *stream = &probe->stream;
    const size_t size = probe->block.bytes;
    SB_TRY(sb_cs_allocate(stream->gpu, size, false, "measuring copies", target, error));
    const sb_cs_probe_copy arguments = {probe->block.address, target->address};
    for (int run = 0; run < 2; run++) {
        sb_cs_recorder recorder = sb_cs_begin(stream, &stream->transfer, error);
        for (int i = 0; i < (run ? copies : 1); i++) {
            sb_cs_dispatch(&recorder, (sb_cs_kernel){.shader = sb_cs_shader_probe_copy}, &arguments,
                           sizeof arguments, (uint32_t)(size / SB_CS_COPY_UNIT), 1);
            sb_cs_barrier(&recorder);
        }
        const double start = sb_seconds();
        SB_TRY(sb_cs_run_now(&recorder));
        *seconds = sb_seconds() - start;
    }
    *bytes = 2.0 * copies * (double)size;
    return SAMEBITS_OK;
}

/* Devices differ a thousandfold, so the rounds grow until a run takes long enough. */
static sb_status time_products(prober *probe, bool wide, double *operations, double *seconds,
                               sb_error *error) {
    const sb_cs_gpu *gpu = probe->stream.gpu;
    sb_cs_kernel kernel = matrix_probe(gpu, wide);
    const sb_cs_matrices size = kernel.matrices;
    const uint32_t products = size.m ? SB_CS_MATMUL_THREADS / size.subgroup * size.m * size.n * size.k
                                     : SB_CS_ROW_THREADS * SB_CS_PEAK_CHAINS * 4;
    if (!size.m)
        kernel.shader = gpu->dot ? sb_cs_shader_probe_dot : sb_cs_shader_probe;
    *seconds = 0;
    for (uint32_t rounds = 16, ignored; rounds <= MOST_ROUNDS && *seconds < PEAK_SECONDS; rounds *= 4) {
        const double start = sb_seconds();
        SB_TRY(run_probe(probe, kernel, rounds, wide, &ignored, error));
        *seconds = sb_seconds() - start;
        *operations = 2.0 * products * rounds * PEAK_WORKGROUPS;
    }
    return SAMEBITS_OK;
}

sb_status sb_cs_measure_peak(sb_device *device, sb_peak peak, double *work, double *seconds,
                             sb_error *error) {
    sb_cs_gpu *gpu = device->state;
    const size_t bytes = peak == SB_PEAK_COPY ? SB_MIN(COPY_BYTES, gpu->largest_block) : sizeof(uint32_t);
    prober probe;
    sb_cs_block target = {0};
    sb_status status = open_prober(&probe, gpu, bytes, error);
    if (status == SAMEBITS_OK)
        status = peak == SB_PEAK_COPY ? time_copy(&probe, &target, work, seconds, error)
                                      : time_products(&probe, peak == SB_PEAK_WIDE, work, seconds, error);
    close_prober(&probe);
    sb_cs_free(gpu, &target);
    return status;
}
