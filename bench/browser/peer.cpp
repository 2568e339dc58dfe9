// What llama-bench times, as functions for JavaScript: llama.cpp's own steps, with no sampling.
#include <emscripten.h>
#include <ggml-cpu.h>
#include <llama.h>

#include <numeric>
#include <vector>

namespace {
llama_model* model = nullptr;
llama_context* context = nullptr;
ggml_threadpool* pool = nullptr;
}  // namespace

extern "C" {

EMSCRIPTEN_KEEPALIVE bool peer_load(int threads) {
  llama_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  llama_backend_init();
  llama_model_params options = llama_model_default_params();
  options.load_mode = LLAMA_LOAD_MODE_NONE;
  model = llama_model_load_from_file("/model.gguf", options);
  ggml_threadpool_params workers = ggml_threadpool_params_default(threads);
  pool = ggml_threadpool_new(&workers);
  return model != nullptr;
}

// Starts an empty sequence.
EMSCRIPTEN_KEEPALIVE bool peer_start(int threads, int tokens, bool flash_attention,
                                     bool f32_cache) {
  llama_free(context);
  llama_context_params options = llama_context_default_params();
  options.n_ctx = tokens;
  options.n_threads = options.n_threads_batch = threads;
  options.flash_attn_type =
      flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  options.type_k = options.type_v = f32_cache ? GGML_TYPE_F32 : GGML_TYPE_F16;
  context = llama_init_from_model(model, options);
  if (context != nullptr) llama_attach_threadpool(context, pool, pool);
  return context != nullptr;
}

// Adds tokens to the sequence, and computes the logits of the last.
EMSCRIPTEN_KEEPALIVE bool peer_step(int count) {
  std::vector<llama_token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 1000);
  return llama_decode(context, llama_batch_get_one(tokens.data(), count)) == 0 &&
         llama_get_logits(context) != nullptr;
}
}
