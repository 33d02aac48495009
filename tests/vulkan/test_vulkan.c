/* What the kernel checker does not reach: limits, failures, replay, the probe and the cache on disk. It needs
 * lavapipe as the only driver, so scripts/test_vulkan.sh runs it. */
#include "backend/vulkan/gpu.h"
#include "base/fpu.h"
#include "check/case.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "../unit/checked_device.h"

static samebits_device *scalar;
static sb_vk_gpu *gpu;
static sb_vk_gpu original;
static VkDeviceSize allocated;
static VkPhysicalDeviceType pretended_type;

static void check_product(const sb_encoding *encoding, uint32_t height, uint32_t width,
                          const uint32_t *steps) {
    sb_checker checker = {.device = device, .scalar = scalar, .options.report = keep_failure};
    sb_case check;
    const fenv_t saved = sb_fpu_enter();
    failure[0] = 0;
    sb_case_start(&check, &checker, sb_largest_count(steps), 0, "product");
    const sb_id matrix = sb_case_matrix(&check, encoding, height, width, SB_WEIGHTS_ORDINARY, true);
    sb_linear(&check.builder, (sb_input){.rows = sb_case_rows(&check, width, SB_ROWS_NORMAL)},
              (sb_product){.matrix = matrix});
    sb_case_compare_and_end(&check, steps);
    sb_fpu_leave(&saved);
    assert_int_equal(checker.cases, 1);
    assert_string_equal(failure, "");
}

static VkResult allocate_memory(VkDevice owner, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *callbacks, VkDeviceMemory *memory) {
    allocated += info->allocationSize;
    assert_true(info->allocationSize <= gpu->common.largest_block);
    return ++calls == failing_call ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                   : original.vk.AllocateMemory(owner, info, callbacks, memory);
}

static VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    return ++calls == failing_call ? VK_ERROR_DEVICE_LOST
                                   : original.vk.QueueSubmit(queue, count, info, fence);
}

static VkResult wait_for_fences(VkDevice owner, uint32_t count, const VkFence *fences, VkBool32 all,
                                uint64_t timeout) {
    const VkResult result = original.vk.WaitForFences(owner, count, fences, all, timeout);
    return ++calls == failing_call ? VK_ERROR_DEVICE_LOST : result;
}

static void count_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    calls++;
    original.vk.CmdDispatch(commands, x, y, z);
}

/* Fails each of the counted calls in turn, and then none. */
static void fail_each_call(const char *message) {
    for (failing_call = 1; !passes(SMALL_CASE); failing_call++)
        expect_failure(message);
    assert_true(failing_call > 4);
    assert_true(calls < failing_call);
}

static void auto_leaves_a_software_driver_alone(void **state) {
    (void)state;
    samebits_device *chosen = open_named("auto", NULL, NULL);
    assert_non_null(chosen);
    assert_string_not_equal(samebits_device_kind(chosen), "vulkan");
    samebits_device_close(chosen);
}

static void describe_as_pretended(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all) {
    original.vk.GetPhysicalDeviceProperties2(physical, all);
    all->properties.deviceType = pretended_type;
}

static bool is_chosen(VkPhysicalDeviceType type, bool named) {
    sb_vk_gpu other = {.vk = original.vk};
    samebits_error error;
    other.vk.GetPhysicalDeviceProperties2 = describe_as_pretended;
    pretended_type = type;
    sb_device wanted = {.gpu = SB_DEFAULT_GPU, .named = named};
    const bool chosen = sb_vk_create_device(&other, &wanted, SB_CS_PLAIN, &error) == SAMEBITS_OK;
    if (chosen)
        other.vk.DestroyDevice(other.device, NULL);
    return chosen;
}

static void a_device_has_a_number(void **state) {
    (void)state;
    assert_int_equal(samebits_device_gpu_count("vulkan"), 1);
    assert_string_equal(samebits_device_id(device), "vulkan:0");
    samebits_device *first = open_named("vulkan:0", NULL, NULL);
    assert_non_null(first);
    samebits_device_close(first);
    assert_null(open_named("vulkan:1", NULL, NULL));
    expect_failure("has vulkan:0, ");
}

/* The handles of this mock point to their properties. */
static VkPhysicalDeviceProperties mock_gpus[] = {
    {.apiVersion = VK_API_VERSION_1_2,
     .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
     .deviceName = "old"},
    {.apiVersion = VK_API_VERSION_1_3, .deviceType = VK_PHYSICAL_DEVICE_TYPE_CPU, .deviceName = "software"},
    {.apiVersion = VK_API_VERSION_1_3,
     .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
     .deviceName = "first"},
    {.apiVersion = VK_API_VERSION_1_3,
     .deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
     .deviceName = "small"},
    {.apiVersion = VK_API_VERSION_1_3,
     .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
     .deviceName = "second"}};

static VkResult list_mock_gpus(VkInstance instance, uint32_t *count, VkPhysicalDevice *all) {
    (void)instance;
    *count = sizeof mock_gpus / sizeof *mock_gpus;
    for (uint32_t i = 0; i < *count; i++)
        all[i] = (VkPhysicalDevice)&mock_gpus[i];
    return VK_SUCCESS;
}

static void describe_mock_gpu(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all) {
    all->properties = *(VkPhysicalDeviceProperties *)physical;
}

static VkResult list_no_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                   VkExtensionProperties *all) {
    (void)physical, (void)layer, (void)count, (void)all;
    return VK_ERROR_INITIALIZATION_FAILED;
}

static void the_best_gpus_get_the_lowest_numbers(void **state) {
    (void)state;
    const char *const names[] = {"first", "second", "small", "software", "old"};
    const sb_sighting sightings[] = {SB_SAW_GPU, SB_SAW_GPU, SB_SAW_INTEGRATED_GPU, SB_SAW_NOTHING,
                                     SB_SAW_GPU};
    for (int i = 0; i < 5; i++) {
        sb_vk_gpu other = {.vk = {.EnumeratePhysicalDevices = list_mock_gpus,
                                  .GetPhysicalDeviceProperties2 = describe_mock_gpu,
                                  .EnumerateDeviceExtensionProperties = list_no_extensions}};
        sb_device wanted = {.gpu = i, .named = true};
        assert_int_equal(sb_vk_create_device(&other, &wanted, SB_CS_PLAIN, NULL), SAMEBITS_ERROR_DEVICE);
        assert_string_equal(other.properties.deviceName, names[i]);
        assert_int_equal(wanted.sighting, sightings[i]);
    }
}

static void an_integrated_gpu_must_be_named(void **state) {
    (void)state;
    assert_true(is_chosen(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, false));
    assert_false(is_chosen(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, false));
    assert_true(is_chosen(VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, true));
}

static void an_unknown_tier_is_refused(void **state) {
    (void)state;
    assert_null(open_named("vulkan", "vk-turbo", NULL));
    expect_failure("vk-plain, vk-dot, vk-matrix");
}

static void a_matrix_may_exceed_the_binding_limit(void **state) {
    (void)state;
    const uint32_t width = 4096, limit = gpu->properties.limits.maxStorageBufferRange;
    assert_true(limit <= 1U << 27);
    check_product(&sb_encoding_q8_row, limit / width + 100, width, SB_COUNTS(1));
}

static void rows_may_exceed_an_axis_of_the_grid(void **state) {
    (void)state;
    check_product(&sb_encoding_q8_0, 1, 32, SB_COUNTS(65539));
}

static void a_model_may_exceed_the_largest_allocation(void **state) {
    (void)state;
    gpu->vk.AllocateMemory = allocate_memory;
    gpu->common.largest_block = 400 << 10;
    allocated = 0;
    assert_true(passes(SMALL_MODEL));
    assert_true(allocated > 4 * gpu->common.largest_block);
    gpu->common.largest_block = 4 << 10;
    assert_false(passes(SMALL_MODEL));
    expect_failure("the Vulkan driver allocates at most");
}

static void exhausted_memory_is_an_error(void **state) {
    (void)state;
    gpu->vk.AllocateMemory = allocate_memory;
    fail_each_call("out of GPU memory");
}

static void a_lost_device_is_an_error(void **state) {
    (void)state;
    gpu->vk.QueueSubmit = submit;
    gpu->vk.WaitForFences = wait_for_fences;
    fail_each_call("device was lost");
}

static VkResult answer_late(VkDevice owner, uint32_t count, const VkFence *fences, VkBool32 all,
                            uint64_t timeout) {
    calls += timeout == 0;
    return timeout ? original.vk.WaitForFences(owner, count, fences, all, timeout) : VK_TIMEOUT;
}

static void only_a_real_gpu_is_polled_and_not_for_ever(void **state) {
    (void)state;
    gpu->vk.WaitForFences = answer_late;
    assert_true(passes(SMALL_CASE));
    assert_int_equal(calls, 0);
    gpu->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    assert_true(passes(SMALL_CASE));
    assert_true(calls > 0);
}

static void steps_of_one_shape_are_recorded_once(void **state) {
    (void)state;
    gpu->vk.CmdDispatch = count_dispatch;
    check_product(&sb_encoding_q4_k, 33, 256, SB_COUNTS(1, 2, 1, 2, 1));
    assert_int_equal(calls, 2 * 2); /* a quantize and a matmul for each shape */
}

/* Only a software driver gets its loops rolled. */
static void unrolled_shaders_give_the_same_bits(void **state) {
    (void)state;
    samebits_device *usual = device;
    device = open_named("vulkan", "vk-matrix", NULL);
    assert_non_null(device);
    ((sb_vk_gpu *)device->state)->common.style.rolled = false;
    const bool same = passes("matmul q4_k 7x256") && passes("matmul f16 7x172");
    samebits_device_close(device);
    device = usual;
    assert_true(same);
}

/* Without the marks lavapipe reorders sums, as a driver that ignored them would. */
static void the_probe_refuses_inexact_floats(void **state) {
    (void)state;
    samebits_error error;
    sb_cs_forget_pipelines(&gpu->common);
    gpu->marks.no_contraction = false;
    assert_int_equal(sb_vk_probe_device(gpu, &error), SAMEBITS_ERROR_DEVICE);
    assert_non_null(strstr(error.message, "would give other bits"));
    sb_cs_forget_pipelines(&gpu->common);
}

static unsigned count_fmas(const uint32_t *words, size_t count, bool fused) {
    enum { OP_EXTENDED = 12, EXTENDED_FMA = 50, OP_FMA = 4427 };
    unsigned found = 0;
    for (size_t at = 5; at < count; at += words[at] >> 16)
        found += fused ? words[at] == (6 << 16 | OP_FMA)
                       : (words[at] & 0xffff) == OP_EXTENDED && words[at + 4] == EXTENDED_FMA;
    return found;
}

static unsigned expect_all_fused(const sb_vk_shader *shader) {
    const unsigned ordinary = count_fmas(shader->words, shader->count, false);
    size_t count;
    uint32_t *words = sb_vk_mark_module(shader, (sb_vk_marks){.fused = true}, &count, NULL);
    assert_int_equal(count_fmas(words, count, true), ordinary);
    assert_int_equal(count_fmas(words, count, false), 0);
    free(words);
    return ordinary;
}

static void the_extension_replaces_every_fma(void **state) {
    (void)state;
    unsigned replaced = 0;
    for (size_t i = 0; i < SB_CS_SHADER_COUNT; i++)
        replaced += expect_all_fused(&sb_vk_shaders[i]);
    assert_true(replaced > 0);
}

static void a_device_need_not_offer_to_keep_nans(void **state) {
    (void)state;
    samebits_error error;
    size_t count;
    gpu->marks.may_lose_non_finite = true;
    free(sb_vk_mark_module(&sb_vk_shaders[sb_cs_shader_probe], (sb_vk_marks){.may_lose_non_finite = true},
                           &count, &error));
    assert_int_equal(count, sb_vk_shaders[sb_cs_shader_probe].count - 2 - 4); /* a capability and a mode */
    sb_cs_forget_pipelines(&gpu->common);
    assert_true(passes(SMALL_CASE));
    sb_cs_forget_pipelines(&gpu->common);
}

static void skip_later_dispatches(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (calls++ == 0)
        original.vk.CmdDispatch(commands, x, y, z);
}

static void tiers_that_fail_the_probe_are_dropped(void **state) {
    (void)state;
    samebits_device *other = open_named("vulkan", NULL, NULL);
    assert_non_null(other);
    sb_vk_gpu *failing = other->state;
    samebits_error error;
    assert_true(failing->common.dot && failing->common.bytes.m && failing->common.halves.m);
    failing->vk.CmdDispatch = skip_later_dispatches;
    assert_int_equal(sb_vk_probe_device(failing, &error), SAMEBITS_OK);
    assert_false(failing->common.dot || failing->common.bytes.m || failing->common.halves.m);
    samebits_device_close(other);
}

/* Opens and closes a device. Returns the bytes that it took from its cache, and names the file. */
static size_t visit_cache(const char *folder, char *path, size_t capacity) {
    samebits_device *visitor = open_named("vulkan", "vk-plain", folder);
    assert_non_null(visitor);
    const sb_vk_gpu *state = visitor->state;
    const size_t bytes = state->cache_bytes;
    snprintf(path, capacity, "%s", state->cache_path);
    samebits_device_close(visitor);
    return bytes;
}

static void the_cache_is_kept_and_a_damaged_one_replaced(void **state) {
    (void)state;
    char root[] = "/tmp/samebits-XXXXXX", folder[64], path[256], unused[512];
    assert_non_null(mkdtemp(root));
    snprintf(folder, sizeof folder, "%s/new", root);
    assert_int_equal(visit_cache(folder, path, sizeof path), 0);
    assert_true(visit_cache(folder, path, sizeof path) > 0);
    assert_int_equal(truncate(path, 20), 0);
    assert_int_equal(visit_cache(folder, path, sizeof path), 0);
    assert_true(visit_cache(folder, path, sizeof path) > 0);
    assert_int_equal(visit_cache(path, unused, sizeof unused), 0); /* a file is no folder */
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
    assert_int_equal(rmdir(root), 0);
}

static int open_devices(void **state) {
    (void)state;
    device = open_named("vulkan", "vk-dot", NULL);
    scalar = open_named("scalar", NULL, NULL);
    if (!device || !scalar) {
        fprintf(stderr, "%s\n", failure);
        return 1;
    }
    gpu = device->state;
    original = *gpu;
    return 0;
}

static int close_devices(void **state) {
    (void)state;
    samebits_device_close(device);
    samebits_device_close(scalar);
    return 0;
}

static int restore(void **state) {
    (void)state;
    gpu->vk = original.vk;
    gpu->common.largest_block = original.common.largest_block;
    gpu->marks = original.marks;
    gpu->properties = original.properties;
    calls = failing_call = 0;
    return 0;
}

static void the_loader_outlives_the_last_device(void **state) {
    (void)state;
    samebits_device_close(open_named("vulkan", NULL, NULL));
    assert_non_null(dlopen("libvulkan.so.1", RTLD_NOW | RTLD_NOLOAD));
}

#define TEST(name) cmocka_unit_test_teardown(name, restore)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(auto_leaves_a_software_driver_alone),
        TEST(an_integrated_gpu_must_be_named),
        TEST(a_device_has_a_number),
        TEST(the_best_gpus_get_the_lowest_numbers),
        TEST(an_unknown_tier_is_refused),
        TEST(a_matrix_may_exceed_the_binding_limit),
        TEST(rows_may_exceed_an_axis_of_the_grid),
        TEST(a_model_may_exceed_the_largest_allocation),
        TEST(exhausted_memory_is_an_error),
        TEST(a_lost_device_is_an_error),
        TEST(only_a_real_gpu_is_polled_and_not_for_ever),
        TEST(steps_of_one_shape_are_recorded_once),
        TEST(unrolled_shaders_give_the_same_bits),
        TEST(the_probe_refuses_inexact_floats),
        TEST(the_extension_replaces_every_fma),
        TEST(a_device_need_not_offer_to_keep_nans),
        TEST(tiers_that_fail_the_probe_are_dropped),
        TEST(the_cache_is_kept_and_a_damaged_one_replaced),
    };
    const struct CMUnitTest without_a_device[] = {cmocka_unit_test(the_loader_outlives_the_last_device)};
    return cmocka_run_group_tests(without_a_device, NULL, NULL) +
           cmocka_run_group_tests(tests, open_devices, close_devices);
}
