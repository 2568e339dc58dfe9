// The tiny models in tests/fixtures. Tests find them there, so a new family is listed nowhere.
#pragma once
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

namespace plait::test {

// The names in a folder of tests/fixtures that have this extension, without it and in order.
std::vector<std::string> fixtures_in(std::string_view folder, std::string_view extension = "");

// The folders of tests/fixtures/models.
std::vector<std::string> every_family();

// A few that differ the most, for slow tests. With PLAIT_TEST_EVERY_FAMILY set, it gives them all.
std::vector<std::string> each_kind_of_family();

// Names a test after its fixture, with _ for each character that a name cannot have.
std::string named_by_fixture(const testing::TestParamInfo<std::string>& test);

}  // namespace plait::test
