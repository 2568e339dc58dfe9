#include "formats/model_settings.h"

#include <algorithm>

#include "base/ignored_names.h"
#include "base/json.h"
#include "formats/converted/manifest.h"
#include "formats/generation_config.h"
#include "formats/json_file.h"
#include "formats/mlc/model.h"
#include "formats/packed/scheme.h"
#include "formats/unread_keys.h"

namespace plait::formats {
namespace {

// The one list of keys that may go unread. To add a key, check that transformers gives the same
// logits whatever its value, in every family that does not read it.
// clang-format off
constexpr HarmlessKey kHarmlessModelKeys[] = {
    // A switch that is off asks for nothing, unless it is on by default. Those are all read.
    {"*", "false"},

    // Notes about the file, and what tools leave in it.
    {"_*"}, {"*_version"}, {"*name_or_path"}, {"architectures"}, {"auto_map"}, {"base_model"},
    {"author"}, {"base_model_*_plan"}, {"created_date"}, {"custom_pipelines"}, {"is_llama_config"},
    {"keys_to_ignore_at_inference"}, {"language"}, {"library_name"}, {"license"}, {"pipeline_tag"},
    {"model_name"}, {"model_type"}, {"name"}, {"neuron"}, {"num_steps"}, {"pre_trained"},
    {"sentence_transformers"}, {"task_specific_params"}, {"tokenizer_class"},
    {"tokenizer_padding_side"}, {"total_flos"}, {"transformers.js_config"}, {"unsloth*"},
    {"version"}, {"is_composition"},
    {"transformers_weights", R"("model.safetensors")"},
    {"transformers_weights", R"("model.safetensors.index.json")"},

    // How transformers runs the model, and what it returns.
    {"*attn_implementation"}, {"cache_implementation"}, {"chunk_size_feed_forward"}, {"*dtype"},
    {"experts_implementation"}, {"bf16"}, {"fp16"}, {"output_attentions"},
    {"output_hidden_states"}, {"output_past"}, {"output_router_logits"}, {"pretraining_tp"},
    {"reorder_and_upcast_attn"}, {"return_dict"}, {"tf_legacy_loss"}, {"torchscript"},
    {"use_bfloat16"}, {"use_cache"}, {"use_flash_att*"}, {"xla_device"}, {"flash_attn"},
    {"use_memory_efficient_attention"},

    // Training, and the output stages of other tasks.
    {"*dropout*"}, {"*pdrop"}, {"*_loss_coef"}, {"directionality"}, {"finetuning_task"},
    {"gradient_checkpointing"}, {"id2label"}, {"initializer_*"}, {"is_matryoshka"}, {"label2id"},
    {"loss_type"}, {"matryoshka_dimensions"}, {"num_labels"}, {"pooler_*"},
    {"predict_special_tokens"}, {"problem_type"}, {"router_jitter_noise"}, {"summary_*"},
    {"type_sequence_label_size"}, {"value_head_prefix"}, {"init_method"}, {"neftune_noise_alpha"},
    {"aux_loss_alpha"}, {"ep_size"}, {"seq_aux"},

    // Token ids, which generation_config.cpp reads where they matter, and notes of what the
    // tokenizer's own files decide.
    {"*_token_id"}, {"*_token_ids"}, {"*_token_index"}, {"bos_token"}, {"eos_token"}, {"pad_token"},
    {"unk_token"}, {"chat_template"}, {"padding_side"},

    // Images, whose keys a tower reads for itself; sound, which does not run; and multi-token
    // prediction, which only drafts.
    {"audio_*"}, {"downsample_ratio"}, {"ignore_index"}, {"image_*"}, {"language_model_only"},
    {"mm_*"}, {"mtp_*"}, {"multimodal_*"}, {"num_nextn_predict_layers"}, {"projector_*"},
    {"spatial_*"}, {"use_image_newline_parameter"}, {"video_*"}, {"vision_*"},
    {"perceiver_config"}, {"pixel_shuffle_factor"}, {"scale_factor"},
    {"num_mtp_*"}, {"out_hidden_size"}, {"projection_hidden_size"}, {"projection_layer_norm_eps"},
    {"use_mtp"}, {"use_unified_vision_chunk"},
    {"do_image_splitting"}, {"downsample_factor"}, {"encoder_patch_size"}, {"m*_image_tokens"},
    {"max_num_patches"}, {"max_pixels_tolerance"}, {"m*_tiles"}, {"tile_size"}, {"use_thumbnail"},
    {"use_image_special_tokens"}, {"embd_layer*"}, {"img_processor*"}, {"max_image_size"},
    {"use_reentrant_checkpointing"},

    // Settings of some family. Each family reads all that its class in transformers uses, so the
    // rest have no effect on it, and neither has any of these outside `text_config`.
    {"activation_function"}, {"add_cross_attention"}, {"attention_bias"}, {"attention_multiplier"},
    {"attn_logit_softcapping"}, {"decoder_sparse_step"}, {"embedding_multiplier"},
    {"final_logit_softcapping"}, {"full_attention_interval"}, {"head_dim"}, {"hidden_act"},
    {"hidden_activation"}, {"hidden_size"}, {"intermediate_size"}, {"is_decoder"},
    {"layer_norm_eps"}, {"layer_norm_epsilon"}, {"layer_types"}, {"linear_conv_kernel_dim"},
    {"linear_*_head_dim"}, {"linear_num_*_heads"}, {"logits_scaling"}, {"max_position_embeddings"},
    {"max_window_layers"}, {"mlp_bias"}, {"mlp_only_layers"}, {"moe_intermediate_size"},
    {"n_embd"}, {"n_head"}, {"n_inner"}, {"n_layer"}, {"n_positions"}, {"no_rope_layer_interval"},
    {"no_rope_layers"}, {"norm_topk_prob"}, {"num_attention_heads"}, {"num_experts"},
    {"num_experts_per_tok"}, {"num_hidden_layers"}, {"num_key_value_heads"}, {"num_local_experts"},
    {"original_max_position_embeddings"}, {"partial_rotary_factor"}, {"position_embedding_type"},
    {"qkv_bias"}, {"quantization_config"}, {"query_pre_attn_scalar"}, {"residual_multiplier"},
    {"rms_norm_eps"}, {"rope_local_base_freq"}, {"rope_parameters"}, {"rope_scaling"},
    {"rope_theta"}, {"rotary_emb_base"}, {"rotary_pct"}, {"scale_attn_by_inverse_layer_idx"},
    {"scale_attn_weights"}, {"shared_expert_intermediate_size"}, {"sliding_window"},
    {"sliding_window_pattern"}, {"swiglu_alpha"}, {"swiglu_limit"}, {"tie_word_embeddings"},
    {"type_vocab_size"}, {"use_parallel_residual"}, {"use_sliding_window"}, {"vocab_size"},
    {"first_k_dense_replace"}, {"interleave_moe_layer_step"}, {"n_group"}, {"n_routed_experts"},
    {"n_shared_experts"}, {"routed_scaling_factor"}, {"shared_intermediate_size"}, {"topk_group"},
    {"enable_moe_block"}, {"global_head_dim"}, {"hidden_size_per_layer_input"},
    {"num_global_key_value_heads"}, {"top_k_experts"},
    {"is_causal", "true"},

    // Published configs of these families have these, and no family's class uses them.
    {"attn_output_gate"}, {"bias"}, {"dual_chunk_attention_config"}, {"emb_size"},
    {"embedding_size"}, {"experts_per_token"}, {"full_attn_mod"}, {"initial_context_length"},
    {"interleaved_sliding_window"}, {"interpolate_factor"}, {"lm_head_bias"}, {"max_seq_len*"},
    {"max_sequence_length"}, {"model_max_length"}, {"n_ctx"}, {"n_special"}, {"rope_interleaved"},
    {"seq_length"}, {"sliding_window_size"}, {"tie_embeddings"}, {"tokenizer_model_max_length"},
    {"ffn_dim_multiplier"}, {"multiple_of"}, {"use_qk_norm"}, {"expert_intermediate_size"},
    {"qk_head_dim"}, {"moe_layer_freq", "1"}, {"topk_method", R"("noaux_tc")"},
    {"topk_method", R"("greedy")"}, {"scoring_func", R"("sigmoid")"},
    {"scoring_func", R"("softmax")"},
    // These are MiniMax M2's, and describe what its class always does.
    {"attn_type_list"}, {"layernorm_*_beta", "1"}, {"mlp_intermediate_size"},
    {"qk_norm_type", R"("per_layer")"}, {"shared_moe_mode"}, {"use_routing_bias"},
    {"output_gate_type", R"("silu")"}, {"output_gate_type", R"("swish")"},

    // The encoders' heads for masked words and scores, and nomic-bert's kernels and training.
    {"classifier_*"}, {"decoder_bias"}, {"sparse_pred*"}, {"repad_logits_with_grad"},
    {"reference_compile"}, {"deterministic_flash_attn"}, {"sbert_ce_default_activation_function"},
    {"dense_seq_output"}, {"fused_*"}, {"pad_vocab_size_multiple"}, {"use_xentropy"},
    {"max_trained_positions"}, {"rotary_scaling_factor"}, {"global_attn_every_n_layers"},
    // These are StarCoder's, StarCoder2's and the first Qwen's, and change no result.
    {"*softmax_in_fp32"}, {"inference_runner"}, {"max_batch_size"}, {"pad_key_length"},
    {"pre_allocate_kv_cache"}, {"runner_max_sequence_length"}, {"validate_runner_input"},
    {"mlp_type", R"("default")"}, {"norm_type", R"("layer_norm")"}, {"fp32"},
    // An indexer picks every token of a context that plait allows, whatever its settings.
    {"index_*"}, {"indexer_*"},
    // These are MiniMax M3's, and describe what its class always does, or its vision tower.
    {"qk_norm_type", R"("per_head")"}, {"use_gemma_norm"}, {"merged_hidden_size"},
    {"img_token_compression_config"}, {"process_image_mode"}, {"num_reward_heads"},
    // Qwen4's table of n-grams has these. It is refused if any layer uses it.
    {"*ngram*"}, {"number_of_conv_states"}, {"ple_*"}, {"seed"},

    // In RoPE's section: the settings of other types than the one named, and of none.
    {"rope_*.attention_factor"}, {"rope_*.attn_factor"}, {"rope_*.beta_fast"}, {"rope_*.beta_slow"},
    {"rope_*.extrapolation_factor"}, {"rope_*.factor"}, {"rope_*.finetuned"},
    {"rope_*.high_freq_factor"}, {"rope_*.long_factor"}, {"rope_*.low_freq_factor"},
    {"rope_*.mrope_interleaved"}, {"rope_*.mrope_section"}, {"rope_*.mscale"},
    {"rope_*.mscale_all_dim"}, {"rope_*.original_max_position_embeddings"},
    {"rope_*.short_factor"}, {"rope_*.truncate"}, {"rope_*.type"},
    // MLC repeats this in Phi-3's section.
    {"rope_*.max_position_embeddings"},

    // A whole model may have Medusa's heads inside.
    {"medusa_num_heads"}, {"medusa_num_layers"},
};
// clang-format on

struct MissingFamily {
  std::string_view model_type;
  std::string_view in_gguf;
  std::string_view needs;
};

constexpr MissingFamily kMissingFamilies[] = {
    {"deepseek_v4", "deepseek4",
     "compressed attention, hashed routing, and hyper-connections with Sinkhorn's normalization"},
    {"glm5_next", "glm5-next", "hyper-connections with Sinkhorn's normalization"},
    // A folder of it runs unless its config asks for them.
    {"qwen4exp", "qwen4exp", "layers that look up hashed n-grams of tokens"},
};

// A multimodal model's text model is built from `text_config` alone, except for these.
bool applies_to_text_model(std::string_view key) {
  return key == "architectures" || key == "is_causal" || key == "quantization_config" ||
         is_generation_key(key);
}

// transformers leaves out of `text_config` whatever equals its class's default, even sizes.
std::string_view omitted_sizes_of(std::string_view model_type) {
  if (model_type == "llama") {
    return R"({"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
               "num_hidden_layers": 32, "num_attention_heads": 32})";
  }
  if (model_type == "mistral") {
    return R"({"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336,
               "num_hidden_layers": 32, "num_attention_heads": 32})";
  }
  if (model_type == "qwen2") {
    return R"({"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
               "num_hidden_layers": 32, "num_attention_heads": 32})";
  }
  return "{}";
}

// transformers reads only `rotary_emb_base` and `rotary_pct` for GPT-NeoX. The family still has to
// follow the usual names, which the configs made from GGUF and MLC's files use.
void drop_keys_that_gpt_neox_ignores(Json& document) {
  if (!document.is_object() || document.value("model_type", Json()) != "gpt_neox" ||
      document.contains(converted::kConfigMark)) {
    return;
  }
  document.erase("rope_theta");
  document.erase("partial_rotary_factor");
}

void refuse_unknown_keys_of(const Config& config) {
  const Json all = config.to_json();
  for (const auto& entry : all.items()) {
    if (is_generation_key(entry.key())) config.ignore(entry.key());
  }
  for (const auto key : {packed::kMlcQuantization, mlc::kImposedWindow, mlc::kSinkTokens}) {
    config.ignore(key);
  }
  refuse_unread_keys(config, kHarmlessModelKeys, "The model may give other answers without it");
}

}  // namespace

void refuse_missing_family(const Config& config, std::string_view key) {
  const std::string name = config.text(key, "");
  for (const MissingFamily& family : kMissingFamilies) {
    if (name != family.model_type && name != family.in_gguf) continue;
    config.refuse(
        key, fmt::format("is \"{}\", which plait does not support: it has {}", name, family.needs));
  }
}

Config read_text_model_config(const std::filesystem::path& config_json) {
  Json document = read_bounded_json(config_json);
  drop_keys_that_gpt_neox_ignores(document);
  Config outer(std::move(document), config_json.string());
  refuse_missing_family(outer, "model_type");
  const std::optional<Config> inner = outer.section("text_config");
  if (!inner) return outer;

  const std::string type = outer.text("model_type", "");
  if (type == "paligemma") {
    outer.refuse(
        "model_type",
        "is \"paligemma\", which plait does not support: it attends both ways in a prompt");
  }
  Config text = inner->with_values_of(outer, applies_to_text_model);
  if (type == "llava" || type == "idefics3" || type == "smolvlm") {
    text = text.with_defaults(R"({"model_type": "llama"})");
  } else if (!inner->has("model_type")) {
    text = text.with_values_of(outer, [](std::string_view key) { return key == "model_type"; });
  }
  text = text.with_defaults(omitted_sizes_of(text.text("model_type", "")));
  // Gemma3ForConditionalGeneration has its own output stage, which does not cap the logits.
  if (type == "gemma3") text = text.with_values(R"({"final_logit_softcapping": null})");
  // Either level may tie the embeddings. If the weights have their own lm_head, they decide.
  if (!outer.flag("tie_word_embeddings", type == "gemma3")) return text;
  return text.with_values(R"({"tie_word_embeddings": true})");
}

void refuse_unknown_settings(const ModelFiles& files, const Config& config) {
  // The reader of GGUF accounts for its own keys, and convert has checked its source.
  if (files.is_gguf() || converted::is_converted(config)) {
    return;
  }
  const Config whole = config.root();
  if (const auto model = whole.section("text_config")) refuse_unknown_keys_of(*model);
  whole.ignore("text_config");
  refuse_unknown_keys_of(whole);
}

void refuse_stray_window(const Config& config, int context_tokens) {
  constexpr std::string_view kKey = "sliding_window";
  constexpr std::string_view kFamiliesWithoutWindows[] = {
      "cohere",  "gemma", "glm",      "gpt2", "gpt_bigcode", "gpt_neox", "gptj",
      "granite", "llama", "nemotron", "olmo", "olmo2",       "phi",      "stablelm"};
  if (std::ranges::count(kFamiliesWithoutWindows, config.text("model_type", "")) == 0 ||
      converted::is_converted(config) || is_ignored_by_user(kKey)) {
    return;
  }
  const Json window = config.to_json().value(kKey, Json());
  if (!window.is_number() || window <= 0 || window >= context_tokens) return;
  const std::vector<std::string> layers = config.texts("layer_types");
  if (!layers.empty() && std::ranges::count(layers, "sliding_attention") == 0) return;
  config.refuse(kKey, fmt::format("is {}, but this family has no sliding window, and transformers "
                                  "applies it only to generated tokens. To attend to the whole "
                                  "text, set it to null, or set PLAIT_IGNORE to \"{}\"",
                                  excerpt(window), kKey));
}

}  // namespace plait::formats
