#include "backend/webgpu/recording.h"

#include "backend/gpu/kernel_interface.h"
#include "backend/webgpu/api.h"
#include "base/types.h"

namespace plait::backend::webgpu {
namespace {
using gpu::Range;

bool is_on_host(const Range& range) { return range.buffer->host() != nullptr; }

std::int64_t address_of(const Range& range) {
  return reinterpret_cast<std::uintptr_t>(range.buffer->host()) + range.offset;
}

int buffer_of(const Range& range) { return static_cast<const Buffer*>(range.buffer)->on_device(); }

class StepWriter {
 public:
  StepWriter(Context& context, std::vector<std::unique_ptr<Buffer>>& temporaries)
      : context_(context), temporaries_(temporaries) {}

  int record(std::span<const gpu::Command> commands) {
    for (const gpu::Command& command : commands) {
      std::visit([this](const auto& each) { this->add(each); }, command);
    }
    return webgpu_record(context_.device(), steps_.data(), static_cast<int>(steps_.size()),
                         uniforms_.data(), static_cast<int>(uniforms_.size()));
  }

 private:
  void append(auto... words) { (steps_.push_back(static_cast<std::uint32_t>(words)), ...); }

  void write(const Range& from, const Range& to, std::int64_t count_at = 0) {
    append(Step::write, address_of(from), buffer_of(to), to.offset, from.bytes, count_at);
  }
  void read(const Range& from, const Range& to) {
    append(Step::read, buffer_of(from), from.offset, address_of(to), from.bytes);
  }

  void add(gpu::Barrier /*barrier*/) {}  // WebGPU puts in its own.

  void add(const gpu::Fill& fill) {
    append(Step::fill, buffer_of(fill.range), fill.range.offset, fill.range.bytes, fill.word);
    if (is_on_host(fill.range)) read(fill.range, fill.range);
  }

  void add(const gpu::Copy& copy) {
    const auto& [from, to] = copy;
    if (is_on_host(from)) {
      write(from, to);
      if (is_on_host(to)) read(to, to);
    } else if (is_on_host(to)) {
      read(from, to);
    } else if (from.buffer != to.buffer) {
      append(Step::copy, buffer_of(from), from.offset, buffer_of(to), to.offset, from.bytes);
    } else {  // No copy may stay within a buffer.
      const Range between = whole(*temporaries_.emplace_back(
          std::make_unique<Buffer>(context_, from.bytes, gpu::Memory::device, "a copy")));
      add(gpu::Copy{from, between});
      add(gpu::Copy{between, to});
    }
  }

  void add(const gpu::Dispatch& dispatch) {
    const std::vector<Range>& bindings = dispatch.bindings;
    // A write does all that this kernel would, and sends only the part that is used.
    if (dispatch.kernel == "upload" && is_on_host(bindings[0]) && !is_on_host(bindings[1])) {
      write(bindings[0], bindings[1], address_of(bindings[0]) + gpu::kStepWords * gpu::kWordBytes);
      return;
    }
    const Shader shader(dispatch);
    for (int at = 0; at < std::ssize(bindings); ++at) {
      if (is_on_host(bindings[at]) && !shader.writes(at)) write(bindings[at], bindings[at]);
    }
    const auto [x, y, z] = dispatch.groups;
    append(Step::dispatch, context_.pipeline_for(shader), x, y, z, shader.ranges().size() + 2);
    for (const auto& [range, is_writable] : shader.ranges()) {
      append(buffer_of(range), range.offset, range.bytes);
    }
    bind_uniform(shader.parameters());
    bind_uniform(shader.addressing());
    for (int at = 0; at < std::ssize(bindings); ++at) {
      if (is_on_host(bindings[at]) && shader.writes(at)) read(bindings[at], bindings[at]);
    }
  }

  // The layers of a model have mostly the same ones.
  void bind_uniform(const std::vector<std::uint32_t>& words) {
    const auto [place, is_new] = uniform_places_.try_emplace(words, uniforms_.size());
    if (is_new) {
      uniforms_.insert(uniforms_.end(), words.begin(), words.end());
      uniforms_.resize(
          round_up(uniforms_.size(), size_t{gpu::kBindingAlignment / gpu::kWordBytes}));
    }
    append(kUniformBuffer, gpu::kWordBytes * place->second, gpu::kWordBytes * words.size());
  }

  Context& context_;
  std::vector<std::unique_ptr<Buffer>>& temporaries_;
  std::vector<std::uint32_t> steps_;
  std::vector<std::uint32_t> uniforms_;
  std::map<std::vector<std::uint32_t>, size_t> uniform_places_;
};

}  // namespace

Recording::Recording(Context& context, std::span<const gpu::Command> commands)
    : handle_(StepWriter(context, temporaries_).record(commands)) {}

}  // namespace plait::backend::webgpu
