// The functions of cuda.h that plait calls.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "backend/cuda/arguments.h"
#include "backend/cuda/stand_in/stand_in.h"
#include "backend/cuda/stand_in/threads.h"
#include "base/types.h"

using plait::backend::cuda::Arguments;
using plait::stand_in::expect;
using plait::stand_in::machine;

struct CUctx_st {};
struct CUmod_st {};
struct CUgraphNode_st {
  std::function<void()> work;
  int depth;  // This counts the longest chain of nodes before it.
};
struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
};
struct CUgraphExec_st {
  std::vector<CUgraphNode_st> nodes;  // They are in the order in which they run.
  int launches_pending = 0;
};
struct CUstream_st {
  std::vector<CUgraphExec> pending;
  size_t ended = 0;  // This many launches have run.
};
struct CUevent_st {
  CUstream stream = nullptr;
  size_t launches = 0;  // It follows this many of the stream's.
};

plait::stand_in::Machine& plait::stand_in::machine() {
  static Machine the_machine;
  return the_machine;
}

namespace {

struct Block {
  size_t bytes;
  bool is_on_host;
};

std::mutex calls;
CUctx_st primary;
thread_local int pushed_contexts = 0;
std::map<CUdeviceptr, Block> blocks;
std::map<CUfunction, unsigned> allowed_shared_bytes;

// The lock is held during each call that needs a context.
std::unique_lock<std::mutex> enter() {
  expect(pushed_contexts > 0, "no context is current");
  return std::unique_lock(calls);
}

template <class Object>
CUresult create(Object** made) {
  *made = new Object;
  ++machine().live_objects;
  return CUDA_SUCCESS;
}

template <class Object>
CUresult destroy(Object* object) {
  const auto lock = enter();
  delete object;
  --machine().live_objects;
  return CUDA_SUCCESS;
}

// A block ends just short of a page that cannot be touched, and starts out full of NaNs.
CUdeviceptr allocate(size_t bytes, bool is_on_host) {
  const size_t page = getpagesize();
  const size_t mapped = plait::round_up(bytes, page);
  auto* start = static_cast<char*>(
      mmap(nullptr, mapped + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  expect(start != MAP_FAILED, "main memory is full");
  mprotect(start + mapped, page, PROT_NONE);
  std::memset(start, 0xFF, mapped);
  const auto address = reinterpret_cast<CUdeviceptr>(start + mapped - plait::round_up(bytes, 256));
  blocks[address] = {bytes, is_on_host};
  machine().used_bytes += is_on_host ? 0 : bytes;
  ++machine().live_objects;
  return address;
}

CUresult release(CUdeviceptr address, bool is_on_host) {
  const auto lock = enter();
  const auto block = blocks.extract(address);
  expect(block && block.mapped().is_on_host == is_on_host, "that was not allocated this way");
  const size_t page = getpagesize();
  const size_t bytes = block.mapped().bytes;
  munmap(reinterpret_cast<void*>(address / page * page), plait::round_up(bytes, page) + page);
  machine().used_bytes -= is_on_host ? 0 : bytes;
  --machine().live_objects;
  return CUDA_SUCCESS;
}

const Block& block_around(CUdeviceptr address, size_t bytes) {
  auto block = blocks.upper_bound(address);
  expect(block != blocks.begin(), "an address is in no allocation");
  --block;
  expect(address + bytes <= block->first + block->second.bytes, "a range leaves its allocation");
  return block->second;
}

void* checked(CUmemorytype type, const void* host, CUdeviceptr device, size_t bytes) {
  const bool is_on_host = type == CU_MEMORYTYPE_HOST;
  const CUdeviceptr address = is_on_host ? reinterpret_cast<CUdeviceptr>(host) : device;
  expect(block_around(address, bytes).is_on_host == is_on_host, "a copy has the wrong type");
  return reinterpret_cast<void*>(address);
}

CUresult add_node(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                  std::function<void()> work) {
  const auto lock = enter();
  expect(std::set(after, after + count).size() == count, "a dependency is given twice");
  int depth = 0;
  for (size_t at = 0; at < count; ++at) depth = std::max(depth, after[at]->depth + 1);
  *node = &graph->nodes.emplace_front(CUgraphNode_st{std::move(work), depth});
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuInit(unsigned /*flags*/) {
  return machine().gpus > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "the stand-in's failure";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = machine().gpus;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  *device = index;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::snprintf(name, room, "CUDA stand-in");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  std::memset(uuid->bytes, device + 1, sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, machine().is_integrated},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, machine().warp_size},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, machine().cores},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, machine().max_shared_bytes},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, machine().capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, machine().capability % 10}};
  *value = known.at(which);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = machine().total_bytes;
  return CUDA_SUCCESS;
}

// The library is also found as libnvidia-ml.so.1. NVIDIA chose these names.
// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {
int nvmlInit_v2() { return machine().has_nvml ? 0 : 1; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid, void** card) {
  *card = nullptr;
  return std::strcmp(uuid, "GPU-02020202-0202-0202-0202-020202020202");  // It knows the second.
}
int nvmlDeviceGetMemoryInfo(void* /*card*/, unsigned long long* bytes) {
  bytes[0] = machine().total_bytes;
  bytes[1] = machine().total_bytes - machine().used_bytes;
  bytes[2] = machine().used_bytes;
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  const std::lock_guard lock(calls);
  ++machine().contexts_opened;
  *context = &primary;
  if (machine().opening == CUDA_SUCCESS) ++machine().live_objects;
  return machine().opening;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  const std::lock_guard lock(calls);
  expect(pushed_contexts == 0, "the context is still current");
  --machine().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  expect(context == &primary, "that is no context");
  ++pushed_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  expect(pushed_contexts-- > 0, "no context is current");
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const auto lock = enter();
  *total = machine().total_bytes;
  *free = *total - machine().used_bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const auto lock = enter();
  if (machine().refused_allocations > 0) {
    --machine().refused_allocations;
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (machine().used_bytes + bytes > machine().total_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = allocate(bytes, false);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned flags) {
  const auto lock = enter();
  expect((flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0, "the GPU could not see that memory");
  *start = reinterpret_cast<void*>(allocate(bytes, true));
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* start, unsigned /*flags*/) {
  *address = reinterpret_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return release(address, false); }
CUresult cuMemFreeHost(void* start) { return release(reinterpret_cast<CUdeviceptr>(start), true); }

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) {
  const auto lock = enter();
  expect(*static_cast<const unsigned*>(image) == 0xBA55ED50, "that is no fatbin");
  return machine().loading == CUDA_SUCCESS ? create(loaded) : machine().loading;
}

CUresult cuModuleUnload(CUmodule loaded) { return destroy(loaded); }

// The same source that the fatbin was made from is part of this library.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*loaded*/, const char* name) {
  *function = static_cast<CUfunction>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name));
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  const auto lock = enter();
  expect(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "an odd attribute");
  if (value > machine().max_shared_bytes) return CUDA_ERROR_INVALID_VALUE;
  allowed_shared_bytes[function] = value;
  return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  const auto lock = enter();
  return create(graph);
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             size_t count) {
  return add_node(node, graph, after, count, [] {});
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* given) {
  expect(given->blockDimX <= 1024 && given->blockDimY * given->blockDimZ == 1, "an odd block");
  Dl_info symbol{};
  dladdr(given->func, &symbol);
  if (const std::string name = symbol.dli_sname;
      name.find("_at_peak") != std::string::npos && given->gridDimX > 1000) {
    const std::chrono::milliseconds taken(name.starts_with(machine().slow_peak) ? 60 : 0);
    return add_node(node, graph, after, count, [taken] { std::this_thread::sleep_for(taken); });
  }
  const auto arguments = *static_cast<const Arguments*>(given->kernelParams[0]);
  return add_node(node, graph, after, count, [launch = *given, arguments] {
    for (const CUdeviceptr binding : arguments.bindings) {
      if (binding != 0) block_around(binding, 4);
    }
    expect(launch.sharedMemBytes <= allowed_shared_bytes[launch.func],
           "a kernel did not ask for its shared memory");
    plait::stand_in::block_size = {launch.blockDimX, 1, 1};
    plait::stand_in::grid_size = {launch.gridDimX, launch.gridDimY, launch.gridDimZ};
    const std::function<void()> kernel = [&] {
      reinterpret_cast<void (*)(Arguments)>(launch.func)(arguments);
    };
    // Blocks run backwards, since nothing may depend on their order.
    for (unsigned block = launch.gridDimX * launch.gridDimY * launch.gridDimZ; block-- > 0;) {
      const unsigned row = block / launch.gridDimX;
      plait::stand_in::block_index = {block % launch.gridDimX, row % launch.gridDimY,
                                      row / launch.gridDimY};
      plait::stand_in::run_block(kernel, launch.sharedMemBytes);
    }
  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMCPY3D* given, CUcontext context) {
  expect(context == &primary && given->Height == 1 && given->Depth == 1, "an odd copy");
  return add_node(node, graph, after, count, [copy = *given] {
    const size_t bytes = copy.WidthInBytes;
    std::memcpy(checked(copy.dstMemoryType, copy.dstHost, copy.dstDevice, bytes),
                checked(copy.srcMemoryType, copy.srcHost, copy.srcDevice, bytes), bytes);
  });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* given,
                              CUcontext context) {
  expect(context == &primary && given->elementSize == 4 && given->height == 1, "an odd fill");
  return add_node(node, graph, after, count, [fill = *given] {
    block_around(fill.dst, 4 * fill.width);
    std::fill_n(reinterpret_cast<unsigned*>(fill.dst), fill.width, fill.value);
  });
}

// Nodes that are free to do so run in the reverse of the order in which they were added.
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  const auto lock = enter();
  create(executable);
  (*executable)->nodes.assign(graph->nodes.begin(), graph->nodes.end());
  std::ranges::stable_sort((*executable)->nodes, {}, &CUgraphNode_st::depth);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  expect(executable->launches_pending == 0, "a graph is still in use");
  return destroy(executable);
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  const auto lock = enter();
  return create(stream);
}

CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }

// Work is put off until someone waits, so that reading a result too early shows.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  const auto lock = enter();
  ++machine().graph_launches;
  ++executable->launches_pending;
  stream->pending.push_back(executable);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  const auto lock = enter();
  return create(event);
}

CUresult cuEventDestroy(CUevent event) { return destroy(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto lock = enter();
  *event = {stream, stream->ended + stream->pending.size()};
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  CUevent_st end;
  cuEventRecord(&end, stream);
  return cuEventQuery(&end);
}

CUresult cuEventQuery(CUevent event) {
  const auto lock = enter();
  if (machine().running == CUDA_ERROR_NOT_READY) return CUDA_ERROR_NOT_READY;
  for (CUstream stream = event->stream; stream->ended < event->launches; ++stream->ended) {
    CUgraphExec executable = stream->pending.front();
    stream->pending.erase(stream->pending.begin());
    for (const CUgraphNode_st& node : executable->nodes) node.work();
    --executable->launches_pending;
  }
  return machine().running;
}
