#include "backend/cuda/graph.h"

#include <algorithm>
#include <utility>

#include "backend/cuda/arguments.h"
#include "backend/cuda/memory.h"

namespace plait::backend::cuda {
namespace {

static_assert(sizeof(Arguments::bindings) == sizeof(CUdeviceptr) * gpu::kMaxBindings);
static_assert(sizeof(Arguments::parameters) == gpu::kMaxParameterBytes);
static_assert(sizeof(Arguments::constants) == sizeof(std::uint32_t) * gpu::kMaxConstants);

constexpr std::string_view kRecording = "record a step";

class GraphBuilder {
 public:
  GraphBuilder(Context& context, Modules& modules)
      : cu_(context.cu), context_(context.handle()), modules_(modules) {
    CUgraph graph = nullptr;
    cu_.require(cu_.cuGraphCreate(&graph, 0), kRecording);
    graph_ = context.own(graph, cu_.cuGraphDestroy);
  }

  CUgraph graph() const { return graph_.get(); }

  void operator()(const gpu::Dispatch& dispatch) {
    Arguments arguments{};
    std::ranges::transform(dispatch.bindings, arguments.bindings, Allocation::address_of);
    std::ranges::copy(dispatch.parameters, reinterpret_cast<std::byte*>(arguments.parameters));
    std::ranges::copy(dispatch.constants, arguments.constants);
    void* list = &arguments;  // The node takes a copy.
    CUDA_KERNEL_NODE_PARAMS launch{};
    launch.func = modules_.function_for(dispatch);
    launch.gridDimX = dispatch.groups[0];
    launch.gridDimY = dispatch.groups[1];
    launch.gridDimZ = dispatch.groups[2];
    launch.blockDimX = dispatch.threads;
    launch.sharedMemBytes = dispatch.shared_bytes;
    launch.blockDimY = launch.blockDimZ = 1;
    launch.kernelParams = &list;
    add(cu_.cuGraphAddKernelNode, &launch);
  }

  void operator()(const gpu::Copy& copy) {
    CUDA_MEMCPY3D region{};
    const auto locate = [](const gpu::Range& range, CUmemorytype& type, auto& host,
                           CUdeviceptr& device) {
      if (range.buffer->host() != nullptr) {
        type = CU_MEMORYTYPE_HOST;
        host = range.buffer->host() + range.offset;
      } else {
        type = CU_MEMORYTYPE_DEVICE;
        device = Allocation::address_of(range);
      }
    };
    locate(copy.from, region.srcMemoryType, region.srcHost, region.srcDevice);
    locate(copy.to, region.dstMemoryType, region.dstHost, region.dstDevice);
    region.WidthInBytes = region.srcPitch = region.dstPitch = copy.to.bytes;
    region.Height = region.Depth = region.srcHeight = region.dstHeight = 1;
    add(cu_.cuGraphAddMemcpyNode, &region, context_);
  }

  void operator()(const gpu::Fill& fill) {
    const auto bytes = static_cast<size_t>(fill.range.bytes);
    const CUDA_MEMSET_NODE_PARAMS region{.dst = Allocation::address_of(fill.range),
                                         .pitch = bytes,
                                         .value = fill.word,
                                         .elementSize = 4,
                                         .width = bytes / 4,
                                         .height = 1};
    add(cu_.cuGraphAddMemsetNode, &region, context_);
  }

  void operator()(gpu::Barrier /*barrier*/) {
    // A node gets at most this many edges. More go through an empty node.
    constexpr size_t kMaxEdges = 4;
    if (latest_.empty()) return;
    earlier_ = std::exchange(latest_, {});
    if (earlier_.size() <= kMaxEdges) return;
    add(cu_.cuGraphAddEmptyNode);
    earlier_ = std::exchange(latest_, {});
  }

 private:
  template <class Add, class... Details>
  void add(Add add_node, Details... details) {
    CUgraphNode node = nullptr;
    const CUgraphNode* after = earlier_.empty() ? nullptr : earlier_.data();
    cu_.require(add_node(&node, graph(), after, earlier_.size(), details...), kRecording);
    latest_.push_back(node);
  }

  const Api& cu_;
  CUcontext context_;
  Modules& modules_;
  Owned<CUgraph> graph_;
  std::vector<CUgraphNode> earlier_;  // These nodes lie between the last two barriers.
  std::vector<CUgraphNode> latest_;   // These nodes follow the last barrier.
};

}  // namespace

Graph::Graph(Context& context, gpu::Device& device, Modules& modules,
             std::span<const gpu::Command> commands)
    : context_(context), device_(device) {
  const Api& cu = context.cu;
  const Context::Scope scope(context);
  GraphBuilder builder(context, modules);
  for (const gpu::Command& command : commands) std::visit(builder, command);
  CUgraphExec executable = nullptr;
  cu.require(cu.cuGraphInstantiateWithFlags(&executable, builder.graph(), 0), kRecording);
  executable_ = context.own(executable, cu.cuGraphExecDestroy);
}

Graph::~Graph() { gpu::wait_to_free(device_, context_.health); }

}  // namespace plait::backend::cuda
