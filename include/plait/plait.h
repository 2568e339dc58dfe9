// The C API: opaque handles, and JSON in and out. docs/library.md shows it in use.
//
// Strings are UTF-8 and end with a zero. Arguments are only borrowed. What comes back through a
// pointer is the caller's to free, and is null unless the status is PLAIT_OK. Any thread may call
// any function at any time, except that nothing may use a handle while or after it is freed.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "plait/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum plait_status {
  PLAIT_OK = 0,
  PLAIT_PENDING = 1,  // The time ran out first.
  PLAIT_END = 2,      // There is nothing more.

  PLAIT_ERROR = -1,
  PLAIT_USAGE_ERROR = -2,     // An option or an argument is wrong, or the call is out of place.
  PLAIT_REQUEST_ERROR = -3,   // The request cannot be served. Others are unaffected.
  PLAIT_ENGINE_FAILURE = -4,  // The engine is closed, or has lost its device. Make another.
} plait_status;

typedef struct plait_engine plait_engine;
typedef struct plait_answer plait_answer;

// These describe this thread's last negative status, and last until its next. Neither is null.
PLAIT_API const char* plait_error_message(void);
PLAIT_API const char* plait_error_field(void);  // The request's field at fault, or empty.

PLAIT_API const char* plait_version(void);
// Sets the level for all engines: "debug", "info" (the default), "warning", "error" or "off".
PLAIT_API plait_status plait_set_log_level(const char* level);
PLAIT_API void plait_string_free(char* string);  // Every _free function accepts null.

// ---- Engines

PLAIT_API plait_engine* plait_engine_new(void);  // Null if there is no memory.
// Call it once, with the options of docs/options.md, as in {"model": "org/name", "threads": 4}.
// With a list as "model", or "on_demand", it serves several: see docs/several-models.md.
PLAIT_API plait_status plait_engine_load(plait_engine* engine, const char* options);
// Unloads the model, once the step under way is over. Unfinished answers and later calls fail, and
// so does a load that is under way, soon after.
PLAIT_API void plait_engine_close(plait_engine* engine);
PLAIT_API void plait_engine_free(plait_engine* engine);  // Closes it first.

// Answers "/tokenize" and "/detokenize" as the server does, "/stats" with the counts of
// plait::EngineStats, and "/models" with a list of
//   {"name", "is_loaded", "max_model_len", "pooling", "takes_images", "is_encoder"}
PLAIT_API plait_status plait_engine_query(plait_engine* engine, const char* path, const char* body,
                                          char** reply);

// ---- OpenAI's API, on an engine that steps itself

// `path` is "/v1/chat/completions", "/v1/completions", "/v1/embeddings" or "/v1/rerank". `tag` is
// for plait_engine_wait(), or 0. Among several models, this call waits for that of the request.
PLAIT_API plait_status plait_engine_request(plait_engine* engine, const char* path,
                                            const char* body, uint64_t tag, plait_answer** answer);

// Gives the reply, or a stream's next chunk, and then PLAIT_END. A negative time has no limit.
// Threads that read one answer take turns.
PLAIT_API plait_status plait_answer_next(plait_answer* answer, int timeout_ms, char** json);
PLAIT_API void plait_answer_cancel(plait_answer* answer);  // From now on it gives PLAIT_END.
PLAIT_API void plait_answer_free(plait_answer* answer);    // Cancels it. It may outlive its engine.

// Lets one thread follow many answers. Waits until some have stopped being PLAIT_PENDING, and
// writes up to `capacity` of their tags. Read each until it is pending again, or its tag will not
// come again. Gives PLAIT_END once the engine is closed and no tags are left.
PLAIT_API plait_status plait_engine_wait(plait_engine* engine, uint64_t* tags, size_t capacity,
                                         size_t* count);

// ---- Step by step, as with plait::Engine. One engine cannot be driven in both ways.

// `body` is that of /v1/completions, with one prompt and no echo. It may also have
//   "prompt_images": [{"url": DATA_URL, "offset": N}], each of which goes after N of the tokens.
PLAIT_API plait_status plait_engine_add_request(plait_engine* engine, uint64_t id,
                                                const char* body);
PLAIT_API plait_status plait_engine_abort_request(plait_engine* engine, uint64_t id);

// Runs the model once, or gives PLAIT_END if there is no work. `outputs` is a list, perhaps empty:
//   {"id", "samples": [{"index", "text", "tokens", "logprobs", "finish_reason"}], "usage", "error"}
// "logprobs" is null or as in a chat reply. "usage" is null until a request's last output. "error"
// is null, or {"message", "field"} if the request broke off.
PLAIT_API plait_status plait_engine_step(plait_engine* engine, char** outputs);

#ifdef __cplusplus
}
#endif
