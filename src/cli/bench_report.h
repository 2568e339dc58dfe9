// The results of `plait bench`, for people and as JSON. Each ends with a newline.
#pragma once
#include <string>

#include "cli/load_test.h"
#include "engine/tools/speed.h"

namespace plait::cli {

struct SpeedReport {
  std::string model;
  engine::SpeedSettings settings;
  engine::SpeedResult result;
  backend::Roofline roofline;

  std::string text() const;
  std::string json() const;
};

struct LoadReport {
  LoadSettings settings;
  LoadResult result;

  std::string text() const;
  std::string json() const;
  std::string failures() const;  // The commonest reasons, with no final newline.
};

}  // namespace plait::cli
