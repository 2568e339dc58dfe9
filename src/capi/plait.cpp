#include "plait/plait.h"

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"
#include "capi/engine_handle.h"
#include "capi/options_json.h"

struct plait_engine : plait::capi::EngineHandle {};

struct plait_answer {
  std::unique_ptr<plait::api::Answer> answer;
  std::mutex reading;  // It keeps other readers from taking the chunk that one has waited for.
};

namespace plait::capi {
namespace {

struct LastError {
  std::string message;
  std::string field;
};

LastError& last_failure() { return thread_instance<LastError>(); }

plait_status note_error(plait_status status, const char* message, const char* field = "") {
  try {
    last_failure() = {message, field};
  } catch (const std::bad_alloc&) {
    last_failure() = {"Out of memory."};  // This is short enough to need no allocation.
  }
  return status;
}

// No exception may reach a caller in another language.
template <class Action>
plait_status guarded(const Action& action) {
  try {
    return action();
  } catch (const RequestError& error) {
    return note_error(PLAIT_REQUEST_ERROR, error.what(), error.field().c_str());
  } catch (const EngineFailure& error) {
    return note_error(PLAIT_ENGINE_FAILURE, error.what());
  } catch (const UsageError& error) {
    return note_error(PLAIT_USAGE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return note_error(PLAIT_ERROR, "Out of memory. Close other programs, or lower memory_limit.");
  } catch (const std::exception& error) {
    return note_error(PLAIT_ERROR, error.what());
  }
}

template <class T>
T* given(T* argument, const char* name) {
  if (!argument) fail<UsageError>("The argument `{}` is null.", name);
  return argument;
}

// Returns an output argument, after setting it to null.
template <class T>
T& cleared(T* argument, const char* name) {
  return *given(argument, name) = T{};
}

plait_status hand_over(const std::optional<std::string>& text, char*& out) {
  if (!text) return PLAIT_END;
  out = new char[text->size() + 1];
  std::copy_n(text->c_str(), text->size() + 1, out);
  return PLAIT_OK;
}

}  // namespace
}  // namespace plait::capi

using plait::capi::cleared;
using plait::capi::given;
using plait::capi::guarded;
using plait::capi::hand_over;

const char* plait_error_message() { return plait::capi::last_failure().message.c_str(); }
const char* plait_error_field() { return plait::capi::last_failure().field.c_str(); }
const char* plait_version() { return PLAIT_VERSION; }

plait_status plait_set_log_level(const char* level) {
  return guarded([&] {
    plait::log::set_level(plait::log::level_named(given(level, "level")));
    return PLAIT_OK;
  });
}

void plait_string_free(char* string) { delete[] string; }

plait_engine* plait_engine_new() {
  try {
    return new plait_engine;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

plait_status plait_engine_load(plait_engine* engine, const char* options) {
  return guarded([&] {
    given(engine, "engine")->load(plait::capi::read_options(given(options, "options")));
    return PLAIT_OK;
  });
}

void plait_engine_close(plait_engine* engine) {
  if (engine) engine->close();
}

void plait_engine_free(plait_engine* engine) { delete engine; }

plait_status plait_engine_query(plait_engine* engine, const char* path, const char* body,
                                char** reply) {
  return guarded([&] {
    char*& out = cleared(reply, "reply");
    return hand_over(given(engine, "engine")->query(given(path, "path"), body ? body : "{}"), out);
  });
}

plait_status plait_engine_request(plait_engine* engine, const char* path, const char* body,
                                  uint64_t tag, plait_answer** answer) {
  return guarded([&] {
    plait_answer*& out = cleared(answer, "answer");
    auto started = given(engine, "engine")->request(given(path, "path"), given(body, "body"), tag);
    out = new plait_answer{std::move(started)};
    return PLAIT_OK;
  });
}

plait_status plait_answer_next(plait_answer* answer, int timeout_ms, char** json) {
  return guarded([&] {
    char*& out = cleared(json, "json");
    plait::api::Answer& source = *given(answer, "answer")->answer;
    const std::lock_guard lock(answer->reading);
    if (timeout_ms >= 0 && !source.wait_for(std::chrono::milliseconds(timeout_ms))) {
      return PLAIT_PENDING;
    }
    return hand_over(source.next(), out);
  });
}

void plait_answer_cancel(plait_answer* answer) {
  if (answer) answer->answer->cancel();
}

void plait_answer_free(plait_answer* answer) { delete answer; }

plait_status plait_engine_wait(plait_engine* engine, uint64_t* tags, size_t capacity,
                               size_t* count) {
  return guarded([&] {
    size_t& out = cleared(count, "count");
    if (capacity == 0) plait::fail<plait::UsageError>("The argument `capacity` is 0.");
    out = given(engine, "engine")->ready_tags().take({given(tags, "tags"), capacity});
    return out > 0 ? PLAIT_OK : PLAIT_END;
  });
}

plait_status plait_engine_add_request(plait_engine* engine, uint64_t id, const char* body) {
  return guarded([&] {
    given(engine, "engine")->add_request(id, given(body, "body"));
    return PLAIT_OK;
  });
}

plait_status plait_engine_abort_request(plait_engine* engine, uint64_t id) {
  return guarded([&] {
    given(engine, "engine")->abort_request(id);
    return PLAIT_OK;
  });
}

plait_status plait_engine_step(plait_engine* engine, char** outputs) {
  return guarded([&] {
    char*& out = cleared(outputs, "outputs");
    return hand_over(given(engine, "engine")->step(), out);
  });
}
