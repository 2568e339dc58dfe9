#include "formats/experts.h"

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "base/units.h"
#include "formats/json_file.h"
#include "formats/mxfp4.h"
#include "formats/raw_tensor.h"
#include "formats/tensor_edits.h"

namespace plait::formats {
namespace {

using Shape = std::vector<std::int64_t>;

constexpr std::string_view kExperts = ".experts.";
constexpr std::string_view kSharedGateUp = ".shared_mlp.input_linear.weight";

// A view of another tensor's elements from `first` on: all of them, or every other one.
class Slice final : public StoredTensor {
 public:
  Slice(TensorPointer whole, Shape shape, std::int64_t first, bool alternate = false)
      : whole_(std::move(whole)), shape_(std::move(shape)), first_(first), alternate_(alternate) {}

  const Shape& shape() const override { return shape_; }
  void check_readable() const override { whole_->check_readable(); }
  std::vector<std::int64_t> read_integers() const override {
    fail("An expert's tensor cannot be read as integers.");
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    if (!alternate_) return whole_->read(first_ + first_element, out);
    constexpr size_t kStep = 512;
    std::array<float, 2 * kStep> both;  // NOLINT(*-member-init): filled before each use.
    for (size_t done = 0; done < out.size(); done += kStep) {
      const size_t count = std::min(kStep, out.size() - done);
      whole_->read(first_ + 2 * (first_element + static_cast<std::int64_t>(done)),
                   std::span(both).first(2 * count - 1));
      for (size_t at = 0; at < count; ++at) out[done + at] = both[2 * at];
    }
  }

  std::optional<program::WeightFormat> own_format() const override {
    return alternate_ ? std::nullopt : whole_->own_format();
  }
  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    whole_->read_panel(first_ / shape_.back() + first_row, rows, panel);
  }

 private:
  TensorPointer whole_;
  Shape shape_;
  std::int64_t first_;
  bool alternate_;
};

// A view of some neighbouring columns of another tensor, which start at its element `first`. Each
// is an output.
class Columns final : public StoredTensor {
 public:
  Columns(TensorPointer whole, Shape shape, std::int64_t first)
      : whole_(std::move(whole)), shape_(std::move(shape)), first_(first) {}

  const Shape& shape() const override { return shape_; }
  void check_readable() const override { whole_->check_readable(); }
  bool is_input_major() const override { return true; }
  std::vector<std::int64_t> read_integers() const override { return whole_->read_integers(); }

  void read(std::int64_t at, std::span<float> out) const override {
    const std::int64_t width = shape_.back();
    while (!out.empty()) {
      const std::int64_t count = std::min<std::int64_t>(std::ssize(out), width - at % width);
      whole_->read(first_ + at / width * whole_->shape().back() + at % width, out.first(count));
      at += count;
      out = out.subspan(count);
    }
  }

 private:
  TensorPointer whole_;
  Shape shape_;
  std::int64_t first_;
};

// A tensor that holds one or two projections of every expert.
struct Stack {
  std::string_view name;  // The part of the name after kExperts.
  size_t rank;
  std::array<std::string_view, 2> parts;  // These name each expert's own tensors.
};

constexpr Stack kStacks[] = {
    // transformers saves these.
    {"gate_up_proj", 3, {"gate_proj.weight", "up_proj.weight"}},
    {"gate_up_proj_bias", 2, {"gate_proj.bias", "up_proj.bias"}},
    {"gate_up_proj_blocks", 4, {"gate_proj.weight", "up_proj.weight"}},
    {"up_proj", 3, {"up_proj.weight"}},
    {"down_proj", 3, {"down_proj.weight"}},
    {"down_proj_bias", 2, {"down_proj.bias"}},
    {"down_proj_blocks", 4, {"down_proj.weight"}},
    // GGUF files have these.
    {"gate_up_proj.weight", 3, {"gate_proj.weight", "up_proj.weight"}},
    {"gate_proj.weight", 3, {"gate_proj.weight"}},
    {"gate_proj.bias", 2, {"gate_proj.bias"}},
    {"up_proj.weight", 3, {"up_proj.weight"}},
    {"up_proj.bias", 2, {"up_proj.bias"}},
    {"down_proj.weight", 3, {"down_proj.weight"}},
    {"down_proj.bias", 2, {"down_proj.bias"}},
};

// They apply in this order, to the tensors of an MoE.
constexpr std::pair<std::string_view, std::string_view> kOlderNames[] = {
    // Granite has these.
    {".block_sparse_moe.input_linear.weight", ".mlp.experts.gate_up_proj"},
    {".block_sparse_moe.output_linear.weight", ".mlp.experts.down_proj"},
    {".block_sparse_moe.router.layer.", ".mlp.gate."},
    {".block_sparse_moe.router.", ".mlp.gate."},
    {".shared_mlp.output_linear.", ".shared_mlp.down_proj."},
    // Mixtral has these.
    {".block_sparse_moe.", ".mlp."},
    {".w1.", ".gate_proj."},
    {".w3.", ".up_proj."},
    {".w2.", ".down_proj."}};

std::string with_usual_names(std::string name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  if (!has(kExperts) && !has(".block_sparse_moe.") && !has(".shared_mlp.")) return name;
  for (const auto& [old, ours] : kOlderNames) {
    if (const size_t at = name.find(old); at != name.npos) name.replace(at, old.size(), ours);
  }
  return name;
}

class Unstacker {
 public:
  explicit Unstacker(Checkpoint checkpoint) : checkpoint_(std::move(checkpoint)) {
    stored_.merge(checkpoint_.tensors);
  }

  Checkpoint run() && {
    for (const auto& [stored_name, tensor] : stored_) {
      const std::string name = with_usual_names(stored_name);
      const size_t mark = name.find(kExperts);
      const std::string prefix = mark == name.npos ? "" : name.substr(0, mark + kExperts.size());
      const Stack* stack = std::ranges::find(kStacks, name.substr(prefix.size()), &Stack::name);
      if (!prefix.empty() && stack != std::end(kStacks)) {
        unstack(prefix, *stack, tensor);
        check_tensor_count(checkpoint_);
      } else if (name.ends_with(".shared_expert_gate.weight") && tensor->shape().size() == 1) {
        add(name, std::make_shared<Slice>(tensor, Shape{1, tensor->shape()[0]}, 0));
      } else if (name.ends_with(kSharedGateUp) && tensor->shape().size() == 2) {
        split_gate_up(name.substr(0, name.rfind("input_linear")), tensor);
      } else if (is_of_llama4(prefix) && tensor->shape().size() == 2) {
        // A quantizer that takes the stacks apart transposes them, which a view of rows says.
        add(name, view_rows(tensor, tensor->shape()[0], std::identity()));
      } else if (prefix.empty() || !name.ends_with("_proj_scales")) {
        add(name, tensor);
      }
    }
    return std::move(checkpoint_);
  }

 private:
  void add(const std::string& name, TensorPointer tensor) {
    TensorEdits(checkpoint_).add(name, std::move(tensor));
  }

  bool is_of_llama4(const std::string& prefix) const {
    return prefix.ends_with(".feed_forward.experts.") &&
           stored_.contains(prefix.substr(0, prefix.rfind("experts.")) + "router.weight");
  }

  // Qwen3-VL was published with [inputs, outputs], which transformers no longer saves. The gate and
  // the up projection have twice as many outputs as the down projection has inputs.
  bool has_transposed_stacks(const std::string& prefix) const {
    const auto both = stored_.find(prefix + "gate_up_proj");
    const auto down = stored_.find(prefix + "down_proj");
    if (both == stored_.end() || down == stored_.end() ||
        stored_.contains(prefix + "gate_up_proj_bias")) {
      return false;
    }
    const Shape& shape = both->second->shape();
    return shape.size() == 3 && down->second->shape() == Shape{shape[0], shape[2] / 2, shape[1]};
  }

  void split_gate_up(const std::string& prefix, const TensorPointer& both) {
    const Shape each{both->shape()[0] / 2, both->shape()[1]};
    add(prefix + "gate_proj.weight", std::make_shared<Slice>(both, each, 0));
    add(prefix + "up_proj.weight",
        std::make_shared<Slice>(both, Shape{both->shape()[0] - each[0], each[1]},
                                each[0] * each[1]));
  }

  void unstack(const std::string& prefix, const Stack& stack, const TensorPointer& whole) {
    const std::string name = prefix + std::string(stack.name);
    const int parts = stack.parts[1].empty() ? 1 : 2;
    // gpt-oss, which alone has these biases, interleaves the outputs of gate and up.
    const bool interleaved = parts == 2 && stored_.contains(prefix + "gate_up_proj_bias");
    const bool is_mxfp4 = name.ends_with("_blocks");
    const Shape& shape = whole->shape();
    // Llama 4 and Qwen3-VL have [inputs, outputs] too, with the gate's columns first.
    const bool has_columns = (stack.name == "gate_up_proj" || stack.name == "down_proj") &&
                             (is_of_llama4(prefix) || has_transposed_stacks(prefix));
    // This indexes the shape.
    const size_t outputs = (interleaved && !is_mxfp4) || has_columns ? stack.rank - 1 : 1;
    if (shape.size() != stack.rank || element_count(shape) == 0 || shape[0] > kMaxExperts ||
        shape[outputs] % parts != 0) {
      fail("{}: tensor {} does not have the shape of a stack of up to {} experts.",
           checkpoint_.name, text_excerpt(name), kMaxExperts);
    }

    Shape each = shape;
    each[outputs] /= parts;
    each.erase(each.begin());
    const std::int64_t size = element_count(each).value_or(0);
    const TensorPointer scales = is_mxfp4 ? scales_of(name, shape) : nullptr;
    for (std::int64_t expert = 0; expert < shape[0]; ++expert) {
      for (int part = 0; part < parts; ++part) {
        const std::int64_t first = expert * parts * size + part * (interleaved ? 1 : size);
        const std::string own = fmt::format("{}{}.{}", prefix, expert, stack.parts[part]);
        if (is_mxfp4) {
          add(own, make_mxfp4_tensor(whole, scales, {expert * shape[1] + part, parts, each[0]}));
        } else if (has_columns) {
          add(own, std::make_shared<Columns>(whole, each, expert * parts * size + part * each[1]));
        } else {
          add(own, std::make_shared<Slice>(whole, each, first, interleaved));
        }
      }
    }
  }

  TensorPointer scales_of(const std::string& blocks, Shape shape) const {
    const std::string name = blocks.substr(0, blocks.rfind('_')) + "_scales";
    const bool has_whole_blocks = shape.back() == kMxfp4BlockBytes;
    shape.pop_back();
    const auto found = stored_.find(name);
    if (!has_whole_blocks || found == stored_.end() || found->second->shape() != shape) {
      fail("{} lacks a tensor {} with one scale for every {} bytes of {}. Download it again.",
           checkpoint_.name, text_excerpt(name), kMxfp4BlockBytes, text_excerpt(blocks));
    }
    return found->second;
  }

  Checkpoint checkpoint_;
  decltype(Checkpoint::tensors) stored_;
};

}  // namespace

void check_tensor_count(const Checkpoint& checkpoint) {
  constexpr std::int64_t kMaxTensors = 1 << 18;  // 60 layers of 512 experts have 92,160.
  if (std::ssize(checkpoint.tensors) <= kMaxTensors) return;
  fail("{} has over {} tensors, counting each expert's, which is more than plait reads.",
       checkpoint.name, format_count(kMaxTensors));
}

Checkpoint unstack_experts(Checkpoint stored) { return Unstacker(std::move(stored)).run(); }

}  // namespace plait::formats
