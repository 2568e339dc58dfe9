#include "engine/image_rig.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <random>

namespace plait::test {
namespace {

std::string big_endian(std::uint32_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16),
          static_cast<char>(number >> 8), static_cast<char>(number)};
}

std::string png_chunk(const std::string& type_and_data) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : type_and_data) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320);
  }
  return big_endian(static_cast<std::uint32_t>(type_and_data.size() - 4)) + type_and_data +
         big_endian(~crc);
}

// A zlib stream with one stored block, so of at most 65,535 bytes.
std::string stored(const std::string& bytes) {
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const unsigned char byte : bytes) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  const std::string length = {static_cast<char>(bytes.size()),
                              static_cast<char>(bytes.size() >> 8)};
  return "\x78\x01\x01" + length + static_cast<char>(~length[0]) + static_cast<char>(~length[1]) +
         bytes + big_endian(high << 16 | low);
}

}  // namespace

EngineConfig seeing(const std::string& model, const std::string& overrides) {
  return config_for("../vision/" + model, overrides);
}

Image noise_image(int width, int height, int seed, bool is_damaged) {
  std::mt19937 random(seed);
  std::string rows;
  for (int row = 0; row < height; ++row) {
    rows += is_damaged && row == height / 2 ? '\x09' : '\0';  // The row's filter.
    for (int value = 0; value < 3 * width; ++value) rows += static_cast<char>(random());
  }
  const std::string header =
      "IHDR" + big_endian(width) + big_endian(height) + std::string{8, 2, 0, 0, 0};
  return Image("\x89PNG\r\n\x1A\n" + png_chunk(header) + png_chunk("IDAT" + stored(rows)) +
                   png_chunk("IEND"),
               fmt::format("noise{}", seed));
}

Request question_about(const Engine& engine, const std::vector<Image>& images,
                       const std::string& question, const std::string& lead) {
  Message message{.role = "user", .content = lead + question};
  for (const Image& image : images) message.images.push_back({image, lead.size()});
  Request request = engine.chat_request({.messages = {message}});
  request.config = {.max_tokens = 12, .seed = 1, .ignore_eos = true, .logprobs = 2};
  return request;
}

std::vector<Request> image_requests(const Engine& engine) {
  const Image wide = noise_image(70, 40, 1);
  const Image also_wide = noise_image(70, 40, 2);
  const Image tall = noise_image(33, 90, 3);
  std::vector<Request> requests = {
      question_about(engine, {wide}),
      question_about(engine, {also_wide}),
      question_about(engine, {wide}, "And this?"),
      question_about(engine, {wide, tall}),
      question_about(engine, {wide, also_wide}, ""),
      question_about(engine, {tall}, "Why?", "Look at this one, here:"),
      question_about(engine, {}),
      question_about(engine, {wide})};
  requests[0].config.n = 3;
  requests[0].config.max_tokens = 30;
  requests[1].config.repetition_penalty = 1.3F;
  requests[1].config.logit_bias = {{70, 100}, {71, 100}};  // This makes n-grams draft.
  requests[2].config.best_of = 2;
  requests[3].config.prompt_logprobs = 1;
  requests[4].config.constraint = Constraint{Constraint::Kind::regex, "[a-f ]{30}"};
  requests[5].config.temperature = 0;
  requests[7].images.clear();  // Its placeholders are then tokens.
  return requests;
}

std::vector<Result> answers_alone(EngineConfig config, const std::vector<Request>& requests) {
  config.prefix_cache_mode = PrefixCacheMode::disable;
  Engine engine(config);
  std::vector<Result> results;
  results.reserve(requests.size());
  for (const Request& request : requests) results.push_back(run(engine, request));
  return results;
}

void expect_answers(const std::vector<Result>& results, const std::vector<Result>& expected) {
  for (size_t index = 0; index < expected.size(); ++index) {
    SCOPED_TRACE(index);
    EXPECT_EQ(results[index].error, "");
    EXPECT_EQ(results[index].answers, expected[index].answers);
    EXPECT_EQ(results[index].prompt_logprobs, expected[index].prompt_logprobs);
  }
}

}  // namespace plait::test
