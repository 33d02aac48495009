// A GPU that does all its work at once. It refuses the launches that a real one would.
#include "faults.h"
#include "threads.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <utility>
#include <vector>

using emulator::fail;

struct emulated_graph {
    struct Node {
        emulator::Launch work;
        std::vector<uint8_t> arguments;
    };
    std::vector<Node> nodes;
};

struct emulated_event {};

cudaError_t (*emulated_fault)(bool allocates);

struct emulated_stream {
    emulated_graph *capture;
};

namespace {

constexpr size_t PAGE_BYTES = 4096, GUARD_BYTES = 1 << 20, ALIGNMENT = 256, MEMORY_BYTES = size_t(80) << 30;

// The defaults are an H100's or an A100's.
constexpr bool IS_HOPPER = EMULATED_CAPABILITY == 90;
constexpr size_t MULTIPROCESSORS = IS_HOPPER ? 132 : 108, SHARED_KIB = IS_HOPPER ? 227 : 163;

struct Mapping {
    void *start;
    size_t bytes;
};

std::mutex mutex;
std::map<void *, Mapping> mappings;
std::atomic<size_t> other_objects;
thread_local cudaError_t launch_error;
std::map<void (*)(), size_t> allowed_shared_bytes;

size_t setting(const char *name, size_t usual) {
    const char *text = getenv(name);
    return text ? strtoul(text, nullptr, 10) : usual;
}

size_t most_shared_bytes() {
    return setting("EMULATED_SHARED_KIB", SHARED_KIB) * 1024;
}

size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

void run_checked(const emulator::Launch &work, const void *arguments) {
    const std::lock_guard<std::mutex> lock(mutex);
    const dim3 grid = work.grid;
    if (setting("EMULATED_TRACE", 0))
        fprintf(stderr, "launch %u x %u x %u blocks of %u threads, %zu shared bytes\n", grid.x, grid.y,
                grid.z, work.block.x, work.shared_bytes);
    if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535 ||
        grid.x % work.cluster_blocks || work.cluster_blocks > emulator::MOST_CLUSTER_BLOCKS ||
        !work.block.x || work.block.x > emulator::MOST_BLOCK_THREADS || work.block.x % emulator::LANES ||
        work.shared_bytes > most_shared_bytes())
        fail("%u x %u x %u blocks of %u threads with %zu shared bytes cannot be launched", grid.x, grid.y,
             grid.z, work.block.x, work.shared_bytes);
    if (!IS_HOPPER && (work.cluster_blocks > 1 || work.overlaps))
        fail("only Hopper has clusters and kernels that start early");
    const size_t total = work.shared_bytes + emulator::run(work, arguments);
    if (total > (work.shared_bytes <= allowed_shared_bytes[work.kernel] ? most_shared_bytes() : 48 * 1024))
        fail("a kernel may not have %zu bytes of shared memory", total);
}

void require_no_capture(cudaStream_t stream) {
    if (stream->capture)
        fail("only kernels can be part of a graph here");
}

cudaError_t fault(bool allocates = false) {
    return emulated_fault ? emulated_fault(allocates) : cudaSuccess;
}

template <class Object>
cudaError_t create(Object **made, const Object &model = {}) {
    const cudaError_t error = fault(true);
    if (!error)
        *made = new Object(model), other_objects++;
    return error;
}

template <class Object>
cudaError_t destroy(Object *object) {
    delete object;
    other_objects--;
    return cudaSuccess;
}

} // namespace

#define MAY_FAIL(...)                                                                                        \
    if (const cudaError_t error = fault(__VA_ARGS__))                                                        \
    return error

size_t emulated_objects() {
    return mappings.size() + other_objects;
}

void emulator::enqueue(cudaStream_t stream, const Launch &work, const void *arguments, size_t bytes) {
    const auto *first = static_cast<const uint8_t *>(arguments);
    if (const cudaError_t error = fault())
        launch_error = error;
    else if (stream->capture)
        stream->capture->nodes.push_back({work, {first, first + bytes}});
    else
        run_checked(work, arguments);
}

void emulator::allow_shared_bytes(void (*kernel)(), size_t bytes) {
    const std::lock_guard<std::mutex> lock(mutex);
    allowed_shared_bytes[kernel] = std::max(allowed_shared_bytes[kernel], bytes);
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = 13000;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *index) {
    *index = 0;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
    return index == 0 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *gpu, int) {
    *gpu = {"Emulated GPU",           EMULATED_CAPABILITY / 10,
            EMULATED_CAPABILITY % 10, int(setting("EMULATED_MULTIPROCESSORS", MULTIPROCESSORS)),
            most_shared_bytes(),      MEMORY_BYTES};
    return cudaSuccess;
}

cudaError_t cudaGetLastError() {
    return std::exchange(launch_error, cudaSuccess);
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorInvalidDevice   ? "the emulator has one device"
           : error == cudaErrorLaunchFailure ? "the emulated GPU is lost"
                                             : "the emulator is out of memory";
}

// An allocation starts full of NaNs, and is followed by pages that fault.
cudaError_t cudaMalloc(void **memory, size_t wanted) {
    MAY_FAIL(true);
    const size_t bytes = round_up(wanted, ALIGNMENT), open = round_up(bytes, PAGE_BYTES);
    void *start = mmap(nullptr, open + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    uint8_t *first = static_cast<uint8_t *>(start) + GUARD_BYTES;
    if (mprotect(first, open, PROT_READ | PROT_WRITE) != 0) {
        munmap(start, open + 2 * GUARD_BYTES);
        return cudaErrorMemoryAllocation;
    }
    *memory = memset(first + open - bytes, 0xff, bytes);
    const std::lock_guard<std::mutex> lock(mutex);
    mappings[*memory] = {start, open + 2 * GUARD_BYTES};
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    const std::lock_guard<std::mutex> lock(mutex);
    if (memory)
        munmap(mappings.at(memory).start, mappings.at(memory).bytes);
    mappings.erase(memory);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    return cudaMalloc(memory, bytes);
}

cudaError_t cudaFreeHost(void *memory) {
    return cudaFree(memory);
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    MAY_FAIL();
    const std::lock_guard<std::mutex> lock(mutex);
    *available = *total = MEMORY_BYTES;
    for (const auto &[memory, mapping] : mappings)
        *available -= std::min(*available, mapping.bytes - 2 * GUARD_BYTES);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, int, cudaStream_t stream) {
    require_no_capture(stream);
    MAY_FAIL();
    memcpy(target, source, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void *target, size_t target_pitch, const void *source, size_t source_pitch,
                              size_t bytes, size_t rows, int, cudaStream_t stream) {
    require_no_capture(stream);
    MAY_FAIL();
    if (bytes > std::min(target_pitch, source_pitch))
        fail("a copy's rows are longer than their pitch");
    for (size_t row = 0; row < rows; row++)
        memcpy(static_cast<uint8_t *>(target) + row * target_pitch,
               static_cast<const uint8_t *>(source) + row * source_pitch, bytes);
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *, size_t, unsigned) {
    MAY_FAIL(true);
    other_objects++;
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *) {
    other_objects--;
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *target, int byte, size_t bytes, cudaStream_t stream) {
    require_no_capture(stream);
    MAY_FAIL();
    memset(target, byte, bytes);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    return create(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return destroy(stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    require_no_capture(stream);
    MAY_FAIL();
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t, unsigned) {
    return cudaStreamSynchronize(stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    return create(event);
}

cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t stream) {
    return cudaStreamSynchronize(stream);
}

cudaError_t cudaEventSynchronize(cudaEvent_t) {
    return fault();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return destroy(event);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
    return create(&stream->capture);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    *graph = stream->capture;
    stream->capture = nullptr;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *instance, cudaGraph_t graph, unsigned) {
    return create(instance, *graph);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t stream) {
    require_no_capture(stream);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t) {
    MAY_FAIL();
    for (const emulated_graph::Node &node : instance->nodes)
        run_checked(node.work, node.arguments.data());
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return destroy(graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
    return cudaGraphDestroy(instance);
}
