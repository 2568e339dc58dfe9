#include "base/log.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <string>
#include <utility>

#include "base/stderr_writer.h"

namespace plait {
namespace {

// Makes stderr a pipe for the length of a test.
class PipedLog : public testing::Test {
 protected:
  PipedLog() {
    EXPECT_EQ(::pipe(ends_.data()), 0);
    ::dup2(ends_[1], STDERR_FILENO);
    ::close(ends_[1]);
  }

  ~PipedLog() override {
    restore();
    ::close(saved_);
    if (ends_[0] >= 0) ::close(ends_[0]);
  }

  void start_reading() {
    text_ = std::async(std::launch::async, [this] {
      std::string text;
      std::array<char, 4096> block{};
      for (ssize_t count = 0; (count = ::read(ends_[0], block.data(), block.size())) > 0;) {
        text.append(block.data(), count);
      }
      return text;
    });
  }

  void restore() const {
    flush_stderr();
    ::dup2(saved_, STDERR_FILENO);
  }

  std::string all_text() {
    restore();
    return text_.get();
  }

  std::array<int, 2> ends_{};
  int saved_ = ::dup(STDERR_FILENO);
  std::future<std::string> text_;
};

TEST_F(PipedLog, LosesNoLineWhileItIsRead) {
  start_reading();
  std::string expected;
  for (int line = 0; line < 300; ++line) {
    const std::string text = fmt::format("{:>1000}\n", line);
    write_to_stderr(text);
    expected += text;
  }
  EXPECT_TRUE(all_text() == expected);
}

TEST_F(PipedLog, GoesOnWhileItIsBlockedAndThenSaysHowMuchItDropped) {
  constexpr int kLines = 900;
  for (int line = 0; line < kLines; ++line) write_to_stderr(std::string(4000, 'x') + "\n");
  start_reading();
  const std::string text = all_text();
  const auto kept = std::ranges::count(text, '\n') - 1;
  EXPECT_LT(text.size(), 2 << 20);
  EXPECT_THAT(text.substr(text.size() - 100),
              testing::HasSubstr(fmt::format("Dropped {} log lines", kLines - kept)));
}

TEST_F(PipedLog, RaisesNoSigpipeOnceItsReaderHasGone) {
  struct sigaction before {};
  ::sigaction(SIGPIPE, nullptr, &before);
  ::close(std::exchange(ends_[0], -1));
  log::error("Nobody reads this.");
  flush_stderr();  // The signal would have ended the test program by now.
  struct sigaction action {};
  ::sigaction(SIGPIPE, nullptr, &action);
  EXPECT_EQ(action.sa_handler, before.sa_handler);
}

TEST_F(PipedLog, SpellsOutControlCharactersAndIndentsFurtherLines) {
  start_reading();
  log::error("{}", "a\x1b[2J\r\xc2\x9b\xff é\n12:00:00 info    forged\n  a table");
  EXPECT_THAT(all_text(), testing::EndsWith("error   a\\u001b[2J\\u000d\\u009b\xef\xbf\xbd é\n"
                                            "  12:00:00 info    forged\n  a table\n"));
}

}  // namespace
}  // namespace plait
