#include "base/open_beneath.h"

#include "base/descriptors.h"

namespace plait {

Descriptor open_beneath(const std::filesystem::path& folder,
                        const std::filesystem::path& relative) {
  return open_file(folder / relative, OpenMode::read);
}

}  // namespace plait
