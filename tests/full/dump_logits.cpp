// dump_logits MODEL TOKENS POSITIONS: writes f32 logits to stdout. Both files hold int32 values.
#include <cstdio>

#include "../models/forward.h"
#include "backend/cpu/cpu_backend.h"
#include "base/file.h"

namespace {

std::vector<int> read_integers(const char* path) {
  const plait::InputFile file(path);
  std::vector<int> values(file.size() / sizeof(int));
  file.read_at(0, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace

int main(int count, char** arguments) {
  using namespace plait;
  if (count != 4) return 2;
  ThreadPool pool(2);
  const formats::ModelFiles files(arguments[1]);
  const test::FloatRows rows = test::forward(
      *backend::make_cpu_backend(pool), models::record(formats::read_model_config(files)), files,
      read_integers(arguments[2]), read_integers(arguments[3]));
  for (const auto& row : rows) std::fwrite(row.data(), sizeof(float), row.size(), stdout);
}
