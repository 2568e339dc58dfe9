// Small programs that between them use every op, weight format and attention shape.
#pragma once
#include <string>
#include <vector>

#include "program/program.h"

namespace plait::backend {

struct Case {
  std::string name;
  program::Program recorded;  // Its one output is "out".
};

std::vector<Case> row_cases();
std::vector<Case> matmul_cases();  // Each is a single matmul in one format.
std::vector<Case> expert_cases();
std::vector<Case> attention_cases();
std::vector<Case> encoder_cases();                     // Their attention sees later tokens too.
Case whole_images_case();                              // No step may end within an image.
Case tower_case(const program::WeightFormat& format);  // It can only run in passes.
std::vector<Case> recurrent_cases();
std::vector<Case> low_rank_cases();

// Gives the adapters 1, 2 and 23 updates of several ranks. Each leaves some matrices out.
Case with_updates(Case plain);

}  // namespace plait::backend
