// CLI11 with plait's values and messages. It is slow to compile, so only one source includes this.
#pragma once
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "cli/flag_hints.h"
#include "cli/print.h"

namespace plait::cli {

// CLI11 reads "010" as 8, and clamps what does not fit.
template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

template <class Number>
void read_number(std::string_view flag, std::string_view text, Number& number) {
  if (parse_number(text, number)) return;
  if constexpr (std::is_unsigned_v<Number>) {  // As in requests, a seed may be negative.
    if (std::int64_t negative = 0; parse_number(text, negative)) {
      number = negative;
      return;
    }
  }
  if constexpr (std::is_integral_v<Number>) {
    fail<UsageError>("{} takes a whole number of up to {} bits, not \"{}\".", flag,
                     8 * sizeof(Number), text);
  }
  fail<UsageError>("{} takes a number, not \"{}\".", flag, text);
}

template <class Number>
void read_number(std::string_view flag, std::string_view text, std::optional<Number>& number) {
  read_number(flag, text, number.emplace());
}

// Reads "1,2,4".
inline void read_number(std::string_view flag, std::string_view text, std::vector<int>& numbers) {
  for (size_t comma = 0; comma != text.npos; text.remove_prefix(comma + 1)) {
    comma = text.find(',');
    read_number(flag, text.substr(0, comma), numbers.emplace_back());
  }
}

template <class Number>
CLI::Option* add_number(CLI::App& command, const std::string& flag, Number& number,
                        const std::string& help) {
  const CLI::callback_t parse = [flag, &number](const CLI::results_t& values) {
    read_number(flag, values[0], number);
    return true;
  };
  CLI::Option* option = command.add_option(flag, parse, help)->type_name("N");
  if constexpr (std::is_arithmetic_v<Number>) option->default_str(std::to_string(number));
  return option;
}

// Adds a flag that refuses an empty value, so that an unset shell variable is not taken for leaving
// the flag out.
inline CLI::Option* add_name(CLI::App& command, const std::string& flag, std::string& name,
                             const std::string& help) {
  return command.add_option(flag, name, help)->check([](const std::string& text) {
    return text.empty() ? "it is empty" : "";
  });
}

// Reads a,b and, as MLC takes it, ["a", "b"].
inline CLI::Option* add_list(CLI::App& command, const std::string& flag,
                             std::vector<std::string>& list, const std::string& help) {
  const CLI::callback_t parse = [&list](const CLI::results_t& values) {
    list.clear();
    for (std::string text : values) {
      std::erase_if(text, [](char character) { return character == '"' || character == ' '; });
      if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
      for (std::string& item : split_list(text, ',')) list.push_back(std::move(item));
    }
    return true;
  };
  return command.add_option(flag, parse, help)->type_name("A,B")->take_all();
}

// CLI11 would take the word after `--flag=` for its value.
inline void separate_empty_values(const CLI::App& command, std::vector<std::string>& words) {
  const auto takes_value = [&](const std::string& word) {
    const CLI::Option* option = word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
    return option != nullptr && option->get_items_expected_min() > 0;
  };
  for (size_t at = 0; at < words.size(); ++at) {
    if (words[at].ends_with('=') && takes_value(words[at].substr(0, words[at].size() - 1))) {
      words[at].pop_back();
      words.emplace(words.begin() + static_cast<std::ptrdiff_t>(at) + 1);
    }
    if (takes_value(words[at])) ++at;
  }
}

// Says what to write instead of the first flag that only another engine has, or is empty. It runs
// before CLI11, which would read -hf as -h.
inline std::string hint_for_foreign_flag(const CLI::App& command,
                                         const std::vector<std::string>& words) {
  for (size_t at = 0; at < words.size() && words[at] != "--"; ++at) {
    if (!words[at].starts_with('-')) continue;
    const std::string flag = words[at].substr(0, words[at].find('='));
    if (const CLI::Option* option = command.get_option_no_throw(flag)) {
      if (flag == words[at] && option->get_items_expected_min() > 0) ++at;
      continue;
    }
    const std::string ours = own_flag_for(flag);
    if (command.get_option_no_throw(ours) == nullptr) continue;
    return fmt::format("{} has no flag {}. {}", command.get_name(), flag,
                       ours == "MODEL" ? fmt::format("Name the model without one: plait {} MODEL",
                                                     command.get_name())
                                       : fmt::format("Use {}.", ours));
  }
  return {};
}

// CLI11 lists all that is left over, backwards. The first word is the one at fault.
inline std::string describe_leftover(const CLI::App& app, const CLI::App& command) {
  const std::string word = app.remaining(/*recurse=*/true).at(0);
  if (word.starts_with('-')) return fmt::format("{} has no flag {}.", command.get_name(), word);
  if (&command == &app) return fmt::format("There is no command \"{}\".", word);
  return fmt::format("\"{}\" is neither a flag nor the value of one.", word);
}

// Runs the command that the words name, or prints the help or the version that they ask for.
inline void parse_and_run(CLI::App& app, std::vector<std::string> words) {
  const auto named = app.get_subcommands(
      [&](const CLI::App* command) { return !words.empty() && command->get_name() == words[0]; });
  const CLI::App& command = named.empty() ? app : *named[0];
  const auto refuse = [&](std::string_view reason) {
    fail<UsageError>("{}\nSee: plait {}--help", reason,
                     named.empty() ? "" : command.get_name() + " ");
  };
  separate_empty_values(command, words);
  if (const std::string hint = hint_for_foreign_flag(command, words); !hint.empty()) refuse(hint);
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  try {
    app.parse(words);
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream text;
    app.exit(help_or_version, text);
    return print(text.str());
  } catch (const CLI::ExtrasError&) {
    refuse(describe_leftover(app, command));
  } catch (const CLI::ParseError& error) {
    refuse(error.what());
  }
  if (app.get_subcommands().empty()) fail<UsageError>("Name a command.\n\n{}", trim(app.help()));
}

}  // namespace plait::cli
