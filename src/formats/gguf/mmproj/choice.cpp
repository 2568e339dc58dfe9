#include "formats/gguf/mmproj/choice.h"

#include <algorithm>
#include <exception>
#include <filesystem>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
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

// llama.cpp's converter leaves the model's size out of an mmproj's name.
bool is_shortening_of(const std::string& name, const std::string& whole) {
  const std::vector<std::string> words = split_list(name, '-');
  auto next = words.begin();
  for (const std::string& word : split_list(whole, '-')) {
    if (next != words.end() && *next == word) ++next;
  }
  return next == words.end();
}

std::string folder_of_file(const std::string& file) { return file.substr(0, file.rfind('/') + 1); }

class NameJudge {
 public:
  NameJudge(const ModelFiles& model, const std::vector<std::string>& files)
      : own_(model_name_in(model.gguf_headers()[0].view.file)),
        folder_(folder_of_file(model.gguf_headers()[0].view.file)),
        is_published_together_(!model.repository().empty()) {
    for (const std::string& file : model_files_among(files)) {
      others_.insert(model_name_in(file));
      if (!folder_.starts_with(folder_of_file(file))) other_folders_.insert(folder_of_file(file));
    }
    others_.erase(own_);
  }

  Owner owner_of(const std::string& mmproj) const {
    const Owner by_name = owner_by_name(model_name_in(mmproj));
    const bool lies_with_another = other_folders_.contains(folder_of_file(mmproj));
    return by_name == Owner::likely_this_model && lies_with_another ? Owner::unknown : by_name;
  }

  // Lower is better.
  std::pair<Owner, bool> rank_of(const std::string& mmproj) const {
    return {owner_of(mmproj), folder_of_file(mmproj) != folder_};
  }

 private:
  Owner owner_by_name(const std::string& name) const {
    if (!name.empty() && name == own_) return Owner::this_model;
    if (!name.empty() && others_.contains(name)) return Owner::another_model;
    const bool is_unnamed = name.empty() || own_.empty();
    const bool is_vague = is_unnamed || is_shortening_of(name, own_);
    if (is_published_together_ ? is_unnamed || others_.empty() : is_vague && others_.empty()) {
      return Owner::likely_this_model;
    }
    return is_vague || is_shortening_of(own_, name) ? Owner::unknown : Owner::another_model;
  }

  std::string own_;
  std::string folder_;
  std::set<std::string> others_;
  std::set<std::string> other_folders_;  // They have models, and this one is not inside them.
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
  std::ranges::stable_sort(candidates, {}, [&](const auto& file) { return judge.rank_of(file); });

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
