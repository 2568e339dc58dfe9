// A folder that MLC converted, as the config and the tensors that transformers would have saved.
#pragma once
#include <filesystem>
#include <optional>

#include "formats/checkpoint.h"
#include "formats/config.h"

namespace plait::formats::mlc {

inline constexpr std::string_view kChatConfig = "mlc-chat-config.json";

// Nothing unless the model's weights are in MLC's format.
std::optional<std::filesystem::path> find_chat_config(const ModelFiles& files);

// Sampling defaults are in its section `generation_config`. Throws an Error for a family or a
// quantization that is not supported.
Config make_config(const std::filesystem::path& chat_config);

// Of the settings that only MLC's engine has.
void warn_of_unused_settings(const std::filesystem::path& chat_config);

// Downloads the shards if need be, and checks that they are whole.
Checkpoint open_checkpoint(const ModelFiles& files, const Config& config);

}  // namespace plait::formats::mlc
