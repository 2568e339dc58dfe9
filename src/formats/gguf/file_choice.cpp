#include "formats/gguf/file_choice.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/strings.h"
#include "formats/gguf/parts.h"
#include "formats/json_file.h"

namespace plait::formats::gguf {
namespace {

constexpr std::string_view kExtension = ".gguf";

std::string in_case(std::string_view text, bool upper) {
  std::string result;
  for (const unsigned char c : text) {
    result += static_cast<char>(upper ? std::toupper(c) : std::tolower(c));
  }
  return result;
}

// Gives the "-00001-of-00003.gguf" that a part's name ends in, or nothing for a whole file.
std::string_view part_ending_of(std::string_view file) {
  constexpr std::string_view kShape = "-#####-of-#####.gguf";
  const std::string_view ending = file.substr(file.size() - std::min(file.size(), kShape.size()));
  const auto fits = [](unsigned char c, unsigned char wanted) {
    return wanted == '#' ? std::isdigit(c) != 0 : c == wanted;
  };
  return std::ranges::equal(ending, kShape, fits) ? ending : "";
}

std::string upper_stem(std::string_view file) {
  if (file.ends_with(kExtension)) {
    file.remove_suffix(std::max(part_ending_of(file).size(), kExtension.size()));
  }
  return in_case(file, true);
}

std::string_view base_name_of(std::string_view file) { return file.substr(file.rfind('/') + 1); }

bool is_mmproj(std::string_view file) {
  return file.ends_with(kExtension) && upper_stem(base_name_of(file)).find("MMPROJ") != file.npos;
}

bool starts_word(std::string_view stem, size_t at) {
  return at == 0 || std::string_view("-./_").find(stem[at - 1]) != std::string_view::npos;
}

// Finds the last word of the stem that is spelled like a type. The name of a model may have
// another before it, as in "gemma-qat-q4_0-Q8_0".
std::string_view last_type_in(std::string_view stem) {
  for (size_t at = stem.size(); at-- > 0;) {
    if (!starts_word(stem, at)) continue;
    for (const std::string_view start : {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"}) {
      const size_t digit = at + start.size();
      if (stem.substr(at).starts_with(start) && digit < stem.size() && stem[digit] >= '1' &&
          stem[digit] <= '9') {
        return stem.substr(at, stem.find_first_of("-./", at) - at);
      }
    }
  }
  return "";
}

// Lower is better: a type that ends the name, then a file that is not Unsloth's "UD" variant of
// the type, then a whole file rather than parts.
using Fit = std::tuple<bool, bool, bool>;

std::optional<Fit> fit_of(std::string_view file, std::string_view upper_type) {
  const std::string stem = upper_stem(file);
  for (size_t at = stem.rfind(upper_type); at != stem.npos;
       at = at == 0 ? stem.npos : stem.rfind(upper_type, at - 1)) {
    const std::string_view after = std::string_view(stem).substr(at + upper_type.size());
    if (!starts_word(stem, at) || (!after.empty() && after.find_first_of("-./") != 0)) continue;
    if (!last_type_in(after).empty()) return std::nullopt;
    return Fit{!after.empty(), stem.substr(0, at).ends_with("UD-"), !part_ending_of(file).empty()};
  }
  return std::nullopt;
}

template <class Names>
std::string quote_some(const Names& names) {
  constexpr size_t kMaxQuoted = 40;
  std::string text;
  size_t count = 0;
  for (const auto& name : names) {
    if (++count > kMaxQuoted) return text + " and more";
    text += (text.empty() ? "" : ", ") + text_excerpt(name);
  }
  return text;
}

std::optional<std::string> find_file_of_type(std::string_view repository,
                                             std::span<const std::string> models,
                                             std::string_view type) {
  for (const std::string& name : usual_file_names(repository, type)) {
    if (std::ranges::count(models, name) > 0) return name;
  }
  const std::string upper_type = in_case(type, true);
  std::optional<Fit> best_fit;
  std::vector<std::string> best;
  for (const std::string& file : models) {
    const std::optional<Fit> fit = fit_of(file, upper_type);
    if (!fit || (best_fit && *best_fit < *fit)) continue;
    if (fit != best_fit) best.clear();
    best_fit = fit;
    best.push_back(file);
  }
  if (best.size() > 1) {
    fail("{0} has several files of the type {1}: {2}. Name one as {0}:FILE.gguf.", repository, type,
         quote_some(best));
  }
  return best.empty() ? std::nullopt : std::optional(best[0]);
}

}  // namespace

std::vector<std::string> usual_file_names(std::string_view repository, std::string_view type) {
  constexpr int kMaxGuessedParts = 4;
  std::string stem(repository.substr(repository.find('/') + 1));
  for (const std::string_view ending : {"-gguf", ".gguf", "_gguf"}) {
    if (in_case(stem, false).ends_with(ending)) stem.resize(stem.size() - ending.size());
  }
  const std::string small_stem = in_case(stem, false);
  const std::string large_type = in_case(type, true);
  const std::string small_type = in_case(type, false);

  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  };
  for (const char separator : {'-', '.', '_'}) {
    for (const std::string& start : {stem, small_stem}) {
      for (const std::string& end : {large_type, small_type}) {
        add(fmt::format("{}{}{}.gguf", start, separator, end));
      }
    }
  }
  for (int count = 2; count <= kMaxGuessedParts; ++count) {
    const std::string ending = part_ending(0, count);
    add(fmt::format("{}-{}{}", stem, large_type, ending));
    add(fmt::format("{}-{}{}", small_stem, small_type, ending));
    add(fmt::format("{1}/{0}-{1}{2}", stem, large_type, ending));
    add(fmt::format("{0}-{1}/{0}-{1}{2}", stem, large_type, ending));
  }
  return names;
}

std::vector<std::string> model_files_among(std::vector<std::string> files) {
  std::erase_if(files, [](const std::string& file) {
    if (!file.ends_with(kExtension)) return true;
    const std::string_view ending = part_ending_of(file);
    if (!ending.empty() && !ending.starts_with("-00001-")) return true;
    const std::string name = upper_stem(base_name_of(file));
    const auto starts = [&](std::string_view kind) { return name.starts_with(kind); };
    // Some models have "imatrix" in their names, but those also have a type.
    return is_mmproj(file) || (name.find("IMATRIX") != name.npos && last_type_in(name).empty()) ||
           std::ranges::any_of(std::array{"MTP-", "DFLASH-", "EAGLE3-", "DSPARK-"}, starts);
  });
  return files;
}

std::vector<std::string> mmproj_files_among(std::vector<std::string> files, bool prefers_f32) {
  std::erase_if(files, [](const std::string& file) { return !is_mmproj(file); });
  const std::array<std::string_view, 6> types = {
      prefers_f32 ? "F32" : "F16", "F16", "FP16", "BF16", "F32", "Q8_0"};
  std::ranges::sort(files, {}, [&](const std::string& file) {
    const std::string stem = upper_stem(base_name_of(file));
    return std::pair(std::ranges::find(types, last_type_in(stem)) - types.begin(), file);
  });
  return files;
}

std::vector<std::string> usual_mmproj_names(std::string_view model_file) {
  const std::string_view base = base_name_of(model_file);
  const std::string upper = upper_stem(base);
  const std::string_view type = last_type_in(upper);
  const std::string_view stem = base.substr(
      0, type.empty() ? upper.size() : std::max<size_t>(type.data() - upper.data(), 1) - 1);
  return {fmt::format("mmproj-{}-f16.gguf", stem), "mmproj-F16.gguf", "mmproj-model-f16.gguf",
          fmt::format("mmproj-{}-F16.gguf", stem), fmt::format("mmproj-{}-Q8_0.gguf", stem)};
}

std::string model_name_in(std::string_view file) {
  constexpr std::string_view kEmptyWords[] = {"GGML",  "GGUF",   "I1",   "MMPROJ",
                                              "MODEL", "VISION", "TEXT", "UD"};
  std::string stem = upper_stem(base_name_of(file));
  if (const std::string_view type = last_type_in(stem); !type.empty()) {
    stem.erase(type.data() - stem.data(), type.size());
  }
  std::ranges::replace_if(
      stem, [](char c) { return c == '.' || c == '_' || c == ' '; }, '-');
  std::string name;
  for (const std::string& word : split_list(stem, '-')) {
    if (std::ranges::count(kEmptyWords, word) == 0) name += word + '-';
  }
  return name;
}

std::string choose_file(std::string_view repository, std::span<const std::string> models,
                        std::string_view type) {
  if (models.empty()) {
    fail("{} has no GGUF files. Name it with no type, or name a repository that has.", repository);
  }
  if (auto file = find_file_of_type(repository, models, type.empty() ? kDefaultType : type))
    return *file;
  if (type.empty()) {
    if (auto file = find_file_of_type(repository, models, "Q8_0")) return *file;
    if (models.size() == 1) return models[0];
  }
  std::set<std::string> choices;
  for (const std::string& file : models) {
    const std::string stem = upper_stem(file);
    const std::string_view own = last_type_in(stem);
    choices.emplace(own.empty() ? file : own);
  }
  fail("{0} has no file of the type {1}. It has {2}. Name one as {0}:TYPE or {0}:FILE.gguf.",
       repository, type.empty() ? kDefaultType : type, quote_some(choices));
}

}  // namespace plait::formats::gguf
