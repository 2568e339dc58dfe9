#include "formats/gguf/mmproj/choice.h"

#include <algorithm>
#include <exception>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "formats/gguf/file_choice.h"
#include "formats/gguf/mmproj/mmproj.h"
#include "formats/json_file.h"

namespace plait::formats::gguf {
namespace {

// What the names of files say about whose an mmproj is.
enum class Owner {
  this_model,
  likely_this_model,  // Nothing speaks against it.
  unknown,            // The headers must tell.
  another_model,
};

class NameJudge {
 public:
  NameJudge(const ModelFiles& model, const std::vector<std::string>& files)
      : own_(model_name_in(model.gguf_headers()[0].view.file)),
        is_published_together_(!model.repository().empty()) {
    for (const std::string& file : model_files_among(files)) others_.insert(model_name_in(file));
    others_.erase(own_);
  }

  Owner owner_of(const std::string& mmproj) const {
    const std::string name = model_name_in(mmproj);
    if (!name.empty() && name == own_) return Owner::this_model;
    if (!name.empty() && others_.contains(name)) return Owner::another_model;
    const bool is_unnamed = name.empty() || own_.empty();
    if (is_published_together_ ? is_unnamed || others_.empty() : is_unnamed && others_.empty()) {
      return Owner::likely_this_model;
    }
    return name.starts_with(own_) || own_.starts_with(name) ? Owner::unknown : Owner::another_model;
  }

 private:
  std::string own_;
  std::set<std::string> others_;
  bool is_published_together_;
};

bool have_one_name(const Header& one, const Header& other) {
  const std::string name = one.metadata.text("general.name", "");
  return !name.empty() && name == other.metadata.text("general.name", "");
}

}  // namespace

std::optional<Mmproj> find_mmproj(const ModelFiles& model, const Config& text, bool prefers_f32) {
  const std::vector<std::string> files = model.files_beside_gguf();
  const NameJudge judge(model, files);
  std::vector<std::string> candidates = mmproj_files_among(files, prefers_f32);
  std::ranges::stable_sort(candidates, {}, [&](const auto& file) { return judge.owner_of(file); });

  const Header& text_header = model.gguf_headers()[0];
  std::exception_ptr first_fault;
  for (const std::string& file : candidates) {
    const Owner owner = judge.owner_of(file);
    if (owner == Owner::another_model) break;
    bool is_its_own = owner != Owner::unknown;
    try {
      const ModelFiles own = model.anew();
      const Header header = own.peek_at_gguf_file(file);
      is_its_own = is_its_own || have_one_name(header, text_header);
      if (is_its_own) return Mmproj{own, file, make_tower_config(header, text_header, text)};
    } catch (const Error&) {
      if (is_its_own && !first_fault) first_fault = std::current_exception();
    }
  }
  if (first_fault) std::rethrow_exception(first_fault);
  return std::nullopt;
}

Mmproj open_named_mmproj(const ModelFiles& model, const Config& text, const std::string& name) {
  const Header& text_header = model.gguf_headers()[0];
  std::error_code ignored;
  if (!std::filesystem::exists(name, ignored) && name.find(':') == name.npos) {
    const ModelFiles own = model.anew();
    return {own, name, make_tower_config(own.peek_at_gguf_file(name), text_header, text)};
  }
  const ModelFiles files(name);
  if (!files.is_gguf()) fail("--mmproj takes a GGUF file, and {} is none.", text_excerpt(name));
  const Header& header = files.gguf_headers()[0];
  return {files, header.view.file, make_tower_config(header, text_header, text)};
}

}  // namespace plait::formats::gguf
