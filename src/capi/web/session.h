// What is behind the module's exports: at most one loaded model, and its answers.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/pump.h"
#include "engine/device/device.h"

namespace plait::capi {

// Each result is JSON, which js/core/core.d.ts describes.
class Session {
 public:
  // Opens every file that load() would, but reads only the small ones and the headers.
  std::string plan(std::string_view options);
  std::string load(std::string_view options);
  void unload() { loaded_.reset(); }

  api::Pump::AnswerId request(std::string_view path, std::string_view body);
  void cancel(api::Pump::AnswerId id);
  std::string step();
  std::string query(std::string_view path, std::string_view body);

 private:
  struct Loaded {
    Loaded(Engine started, std::string name)
        : engine(std::move(started)), runtime(engine, std::move(name)), pump(runtime) {}

    Engine engine;
    engine::Runtime runtime;
    api::Pump pump;
  };

  Loaded& loaded();

  // It is kept between calls, since starting threads and checking a GPU take time.
  std::shared_ptr<engine::Device> device_;
  std::optional<Loaded> loaded_;
};

}  // namespace plait::capi
