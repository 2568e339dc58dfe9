// The tensors of an MLC model, under the names and in the shapes that families ask for.
#include <algorithm>

#include "base/error.h"
#include "formats/json_file.h"
#include "formats/mlc/families/family.h"
#include "formats/mlc/faster_transformer.h"
#include "formats/mlc/model.h"
#include "formats/mlc/shards.h"
#include "formats/packed/matrix.h"
#include "formats/packed/scheme.h"
#include "formats/raw_tensor.h"
#include "formats/row_view.h"

namespace plait::formats::mlc {
namespace {

using Stored = std::shared_ptr<const StoredTensor>;

// These are read with the weights that they belong to, or serve only MLC's FP8 activations.
constexpr std::string_view kScaleSuffixes[] = {
    ".q_scale",         ".scales", ".qzeros", ".weight_scale_inv", ".q_calibration_scale",
    ".activation_scale"};

class Translator {
 public:
  Translator(Checkpoint shards, const Family& family, const Config& config)
      : shards_(std::move(shards)),
        result_{shards_.name},
        family_(family),
        sizes_(config),
        scheme_(packed::mlc_scheme(config, packed::kMlcQuantization)) {}

  Checkpoint run() && {
    for (const auto& [name, tensor] : shards_.tensors) {
      if (!family_.repeated.empty() && name.find(family_.repeated) != name.npos) continue;
      const std::string ours = renamed(name);
      const std::string module = ours.substr(0, ours.rfind('.'));
      const std::string suffix = ours.substr(module.size());
      const bool has_fp8 = !scheme_.blocks.empty();
      if ((has_fp8 || scheme_.packing) && std::ranges::count(kScaleSuffixes, suffix) > 0) continue;
      if (scheme_.packing && (suffix == ".q_weight" || suffix == ".qweight")) {
        add(module, ".weight", unpacked(name, module));
      } else if (raw_type(*tensor).starts_with("F8_")) {
        add(module, ".weight", scaled(name, module));
      } else {
        add(module, suffix, tensor);
      }
    }
    TensorEdits edits(result_);
    if (family_.undo) family_.undo(sizes_, edits);
    return std::move(result_);
  }

 private:
  std::string renamed(std::string name) const {
    for (const auto& [theirs, ours] : family_.renames) {
      if (const size_t at = name.find(theirs); at != name.npos)
        name.replace(at, theirs.size(), ours);
    }
    return name;
  }

  std::int64_t inputs_of(const std::string& module) const {
    const std::int64_t inputs = family_.inputs_of ? family_.inputs_of(sizes_, module) : 0;
    return inputs > 0 ? inputs : usual_inputs_of(sizes_, module);
  }

  std::string label(const std::string& tensor) const {
    return fmt::format("{}: {}", shards_.name, text_excerpt(tensor));
  }

  Stored sibling(const std::string& tensor, const char* suffix) const {
    const std::string name = tensor.substr(0, tensor.rfind('.')) + suffix;
    const auto found = shards_.tensors.find(name);
    if (found != shards_.tensors.end()) return found->second;
    fail("{} lacks the tensor {}. Download it again.", shards_.name, text_excerpt(name));
  }

  Stored unpacked(const std::string& name, const std::string& module) const {
    using Layout = packed::Packing::Layout;
    const Stored& quants = shards_.tensors.at(name);
    if (raw_type(*quants) == "I8") {
      return make_ft_matrix(label(name), quants, sibling(name, ".q_scale"));
    }
    packed::Packing packing = scheme_.packing.value();
    if (packing.layout == Layout::shuffled) {
      const packed::Parts parts{quants, sibling(name, ".scales"), sibling(name, ".qzeros")};
      return std::make_shared<packed::Matrix>(label(name), packing, parts, 0, chunks_);
    }
    for (const char* untransposed :
         {"embed_tokens", "embed_in", "embeddings", ".wte", ".wpe", ".moe_"}) {
      if (module.find(untransposed) != module.npos) packing.layout = Layout::rows;
    }
    const auto columns = static_cast<int>(std::min<std::int64_t>(inputs_of(module), 1 << 20));
    return std::make_shared<packed::Matrix>(
        label(name), packing, packed::Parts{quants, sibling(name, ".q_scale")}, columns, chunks_);
  }

  Stored scaled(const std::string& name, const std::string& module) const {
    const Stored& weights = shards_.tensors.at(name);
    if (scheme_.name == "e5m2_e5m2_f16" && raw_type(*weights) == "F8_E5M2") return weights;
    const char* suffix = name.ends_with(".q_weight") ? ".q_scale" : ".weight_scale_inv";
    return apply_scales(label(name), weights, sibling(name, suffix), scheme_.blocks,
                        module.find(".moe_") == module.npos ? 1 : sizes_.experts());
  }

  // A view of rows says that a matrix is [outputs, inputs], as a module's own weight is.
  void add(const std::string& module, const std::string& suffix, const Stored& tensor) {
    const std::vector<std::int64_t>& shape = tensor->shape();
    const bool has_rows = shape.size() == 1 || (shape.size() == 2 && suffix == ".weight" &&
                                                !module.ends_with(".experts"));
    result_.tensors[module + suffix] =
        has_rows ? view_rows(tensor, shape[0], std::identity()) : tensor;
  }

  Checkpoint shards_;
  Checkpoint result_;
  const Family& family_;
  Sizes sizes_;
  packed::Scheme scheme_;
  std::shared_ptr<packed::RowChunks> chunks_ = std::make_shared<packed::RowChunks>();
};

}  // namespace

Checkpoint open_checkpoint(const ModelFiles& files, const std::filesystem::path& chat_config) {
  const Family& family = find_family(Config::read(chat_config));
  return Translator(open_shards(files), family, make_config(chat_config)).run();
}

}  // namespace plait::formats::mlc
