// What users type to name a model, and what the hub answers about it.
#include "base/error.h"
#include "formats/gguf/file_choice.h"
#include "formats/hub/listing.h"
#include "formats/hub/model_name.h"
#include "formats/hub/retry.h"
#include "targets.h"

namespace plait::fuzz {

// The first line is a model's name and a header's value, and the rest is a listing.
void hub(std::string_view input) {
  const std::string line(input.substr(0, input.find('\n')));
  formats::hub::requested_wait({429, {{"retry-after", line}, {"ratelimit", line}}});

  std::vector<std::string> files;
  if (const auto listing = formats::hub::parse_listing(input.substr(line.size()))) {
    for (const auto& entry : *listing) files.push_back(entry.first);
  }
  may_refuse([&] {
    const auto name = formats::hub::parse_model_name(line, "http://mirror");
    if (!name) return;
    // Both become paths in the cache.
    const std::string path = fmt::format("/{}/{}/", name->repository, name->revision);
    PLAIT_CHECK(path.find("/.") == path.npos && path.find("//") == path.npos);
    // A request's name reaches the loader as a link, which must mean the same model.
    const auto linked = formats::hub::parse_model_name(name->to_link(), "");
    PLAIT_CHECK(linked && linked->repository == name->repository);
    formats::gguf::choose_file(name->repository, formats::gguf::model_files_among(files),
                               name->gguf);
  });
}

}  // namespace plait::fuzz
