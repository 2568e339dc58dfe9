// The exports of the WebAssembly module, which js/core/core.js calls one at a time.
//
// Strings are UTF-8 and end with a zero. Each export gives {"result": ...} or {"error": ...}, in a
// string that lasts until the next call.
#include <emscripten/em_js.h>
#include <emscripten/em_macros.h>
#include <emscripten/threading.h>

#include <string>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/web/host.h"
#include "capi/web/replies.h"
#include "capi/web/session.h"
#include "formats/hub/gguf_lookup.h"

// Gives false to stop the load.
// clang-format off
EM_JS(bool, plait_report_progress, (double done, double total), {
  return Module["onProgress"](done, total);
});
// clang-format on

namespace plait::capi {
namespace {

constexpr const char* kNoResult = "null";

Session& the_session() {
  static Session session;
  return session;
}

const char* reply_with(const std::function<std::string()>& action) {
  static std::string reply;
  std::string().swap(reply);  // Its memory is freed too.
  try {
    reply = R"({"result":)" + action() + '}';
  } catch (const std::exception&) {
    reply = R"({"error":)" + error_json(std::current_exception()) + '}';
  }
  return reply.c_str();
}

void report_progress(std::int64_t done, std::int64_t total) {
  // Only the main thread has the callback, and it does its share of every load.
  if (emscripten_is_main_runtime_thread() && !plait_report_progress(done, total)) {
    throw Interrupted();
  }
}

}  // namespace

extern "C" {

// Call it first. The result is the version.
EMSCRIPTEN_KEEPALIVE const char* plait_web_start(int threads, double memory_bytes) {
  return reply_with([&] {
    set_host({threads, static_cast<std::int64_t>(memory_bytes)});
    return json_string(PLAIT_VERSION);
  });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_set_log_level(const char* level) {
  return reply_with([&] {
    log::set_level(log::level_named(level));
    return kNoResult;
  });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_parse_name(const char* text, const char* endpoint) {
  return reply_with([&] {
    const auto name = formats::hub::parse_model_name(text, endpoint);
    return name ? name_json(*name) : kNoResult;
  });
}

// `files` is a JSON list of all the paths in the repository.
EMSCRIPTEN_KEEPALIVE const char* plait_web_choose_gguf(const char* text, const char* endpoint,
                                                       const char* files) {
  return reply_with([&] {
    const auto name = formats::hub::parse_model_name(text, endpoint);
    if (!name) fail<UsageError>("{} is no Hugging Face name or link.", json_string(text));
    const auto file = formats::hub::find_gguf(
        parse_json(files, "The list of files").get<std::vector<std::string>>(), *name);
    return file ? json_string(*file) : kNoResult;
  });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_plan(const char* options) {
  return reply_with([&] { return the_session().plan(options); });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_load(const char* options) {
  return reply_with([&] {
    const ProgressScope progress(report_progress);
    return the_session().load(options);
  });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_unload() {
  return reply_with([] {
    the_session().unload();
    return kNoResult;
  });
}

// The result is the answer's id.
EMSCRIPTEN_KEEPALIVE const char* plait_web_request(const char* path, const char* body) {
  return reply_with([&] { return std::to_string(the_session().request(path, body)); });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_cancel(std::uint32_t id) {
  return reply_with([&] {
    the_session().cancel(id);
    return kNoResult;
  });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_step() {
  return reply_with([] { return the_session().step(); });
}

EMSCRIPTEN_KEEPALIVE const char* plait_web_query(const char* path, const char* body) {
  return reply_with([&] { return the_session().query(path, body); });
}

}  // extern "C"

}  // namespace plait::capi
