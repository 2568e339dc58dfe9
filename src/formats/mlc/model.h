// A folder that MLC converted, as the config and the tensors that transformers would have saved.
#pragma once
#include <filesystem>
#include <optional>

#include "formats/checkpoint.h"
#include "formats/config.h"

namespace plait::formats::mlc {

inline constexpr std::string_view kChatConfig = "mlc-chat-config.json";

// A config that is made from it has these keys if MLC's cache would keep only some tokens.
inline constexpr std::string_view kImposedWindow = "mlc_sliding_window_size";
inline constexpr std::string_view kSinkTokens = "mlc_attention_sink_size";
inline constexpr int kEndlessContext = 131072;  // MLC then has no limit, but a plan needs one.

// Returns nothing unless the model's weights are in MLC's format.
std::optional<std::filesystem::path> find_chat_config(const ModelFiles& files);

// Throws an Error for a family, a quantization or a setting that is not supported.
Config make_config(const std::filesystem::path& chat_config);

// Gives TowerFiles::config, if the family has a vision tower.
std::optional<Config> make_tower_config(const std::filesystem::path& chat_config);

// The mlc-chat-config.json of a model whose config was made from one, converted or not.
std::optional<std::filesystem::path> chat_config_of(const ModelFiles& files, const Config& config);

// The file's sampling defaults, with the names that generation_config.json has for them.
Json generation_settings(const std::filesystem::path& chat_config);

// Downloads the shards if need be, and checks that they are whole.
Checkpoint open_checkpoint(const ModelFiles& files, const std::filesystem::path& chat_config);

}  // namespace plait::formats::mlc
