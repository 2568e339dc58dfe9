// Engines on the tiny models that see, and invented images for them.
#pragma once
#include <string>
#include <vector>

#include "engine/rig.h"

namespace plait::test {

EngineConfig seeing(const std::string& model, const std::string& overrides = "");

// A PNG file of noise. One that is `damaged` passes for sound until its pixels are decoded.
Image noise_image(int width, int height, int seed, bool is_damaged = false);

// The images come after `lead`, and before the question.
Request question_about(const Engine& engine, const std::vector<Image>& images,
                       const std::string& question = "What is it? Say all that you see in it.",
                       const std::string& lead = "");

// Between them, these share prefixes, differ only in an image, and use every kind of setting.
std::vector<Request> image_requests(const Engine& engine);

// Runs each alone, with no cache.
std::vector<Result> answers_alone(EngineConfig config, const std::vector<Request>& requests);
void expect_answers(const std::vector<Result>& results, const std::vector<Result>& expected);

}  // namespace plait::test
