// How an engine is set up. docs/options.md explains each option.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plait {

enum class Mode { local, interactive, server };
enum class Quantization { f32, f16, q8, q4, q2, q3, q5, q6 };
enum class KvCacheDtype { f32, f16, q8 };
enum class PrefixCacheMode { radix, disable };
enum class SpeculativeMode { disable, small_draft, eagle, medusa, ngram, mtp };

// Values for requests that leave them unset. They override the model's own defaults.
struct RequestDefaults {
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> max_tokens;
  std::optional<int> thinking_token_budget;
  std::optional<bool> enable_thinking;
  std::string template_kwargs_json;  // A JSON object, or empty. A request's own keys win.
};

// A PEFT adapter that a request chooses by its name.
struct LoraModule {
  std::string name;
  std::string path;  // A folder or a Hugging Face name.
};

// Options that are set are honoured or refused. The mode fills in the rest, shrinking them to fit.
struct EngineConfig {
  std::string model;  // A folder, a GGUF file, or a Hugging Face name or link.
  Mode mode = Mode::local;
  std::string device = "auto";
  std::optional<Quantization> quantization;
  std::string lora;  // The folder or Hugging Face name of a PEFT adapter to merge, if any.
  std::optional<KvCacheDtype> kv_cache_dtype;  // The default is f16, or f32 with f32 weights.

  std::optional<int> max_num_sequence;           // Samples that run at once.
  std::optional<int> max_total_sequence_length;  // The KV cache, in tokens.
  std::optional<int> context_window_size;        // A prompt and its answer, in tokens.
  std::optional<int> prefill_chunk_size;         // Tokens in one step.
  std::optional<int> gpu_layers;                 // By default, as many as fit.
  std::optional<int>
      cpu_experts;  // Layers whose experts stay on the CPU. By default, as few as must.
  std::optional<double> gpu_memory_utilization;
  std::optional<std::int64_t> memory_limit;  // In bytes.
  std::optional<int> threads;
  PrefixCacheMode prefix_cache_mode = PrefixCacheMode::radix;

  std::optional<SpeculativeMode> speculative_mode;  // By default it suits the models.
  std::vector<std::string> additional_models;
  int spec_draft_length = 0;  // At 0, the length adapts to the acceptance rate.
  int tensor_parallel_shards = 1;

  std::string embedding_model;  // Served beside `model`, which must then generate text.
  std::string chat_template;    // A Jinja file or its text, which replaces the model's own.
  // Where the sampling defaults come from: "auto" for the model's own, "none", or the path of a
  // generation_config.json or of its folder.
  std::string generation_config = "auto";
  RequestDefaults request_defaults;
  bool auto_truncate = false;  // Cuts an embedding's input to fit, unless its request forbids that.

  std::vector<LoraModule> lora_modules;  // They share the model's weights.
  std::string prefix_cache_dir;          // Unless it is empty, prefixes are also kept there.
  std::optional<std::int64_t> prefix_cache_size;  // That folder's limit, in bytes.

  // A token sees at most this many, the sequence's first `attention_sink_size` among them. -1 is
  // for none. By default, they are as an MLC folder says, or none.
  std::optional<int> sliding_window_size;
  std::optional<int> attention_sink_size;

  // The most paths in a tree of drafts. 1 is a chain, and at 0 the engine chooses.
  int spec_tree_width = 0;

  bool text_only = false;               // Leaves out the model's vision tower, and refuses images.
  std::optional<int> max_image_tokens;  // An image that would take more is scaled down.
  std::optional<int> max_images;        // In one request.
  // A GGUF model's vision tower: a file, or the name of one beside the model. By default it is
  // found.
  std::string mmproj;
};

}  // namespace plait
