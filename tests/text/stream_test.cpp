// Generated text on its way out: decoding a token at a time, and stop strings.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "base/utf8.h"
#include "support/files.h"
#include "text/stop_strings.h"
#include "text/stream_decoder.h"

namespace plait::text {
namespace {

class Streaming : public testing::Test {
 protected:
  TokenId id(std::string_view spelling) const { return tokenizer_.find(spelling).value(); }

  const Tokenizer tokenizer_ = Tokenizer::load(test::fixture("tokenizers/sentencepiece"));
};

TEST_F(Streaming, DropsTheSpaceThatBeginsANewText) {
  StreamDecoder decoder(tokenizer_);
  EXPECT_EQ(decoder.push(id("<s>")), "");
  EXPECT_EQ(decoder.push(id("▁the")), "the");
  EXPECT_EQ(decoder.push(id("▁the")), " the");
}

TEST_F(Streaming, KeepsTheSpaceWhenContinuingAText) {
  std::vector<TokenId> prompt = {id("<s>")};
  EXPECT_EQ(StreamDecoder(tokenizer_, prompt).push(id("▁the")), "the");
  prompt.push_back(id("a"));
  EXPECT_EQ(StreamDecoder(tokenizer_, prompt).push(id("▁the")), " the");
}

TEST_F(Streaming, ShowsSpecialTokensOnlyWhenAsked) {
  EXPECT_EQ(StreamDecoder(tokenizer_).push(id("</s>")), "");
  EXPECT_EQ(StreamDecoder(tokenizer_, {}, false).push(id("</s>")), "</s>");
}

TEST_F(Streaming, IgnoresIdsThatHaveNoToken) {
  StreamDecoder decoder(tokenizer_);
  EXPECT_EQ(decoder.push(id("<0xC3>")), "");
  EXPECT_EQ(decoder.push(tokenizer_.size()), "");
  EXPECT_EQ(decoder.push(-1), "");
  EXPECT_EQ(decoder.push(id("<0xA9>")), "é");
}

TEST_F(Streaming, ReplacesACharacterThatIsNeverFinished) {
  StreamDecoder decoder(tokenizer_);
  EXPECT_EQ(decoder.push(id("<0xE6>")), "");
  EXPECT_EQ(decoder.push(id("a")), "\uFFFDa");
  EXPECT_EQ(decoder.push(id("<0xE6>")), "");
  EXPECT_EQ(decoder.push(id("<0x97>")), "");
  EXPECT_EQ(decoder.finish(), "\uFFFD");
  EXPECT_EQ(decoder.finish(), "");
}

TEST(StreamDecoder, SendsASpaceAtOnceAndTheCharacterAfterItWhenWhole) {
  const test::TempDir folder;
  folder.write("tokenizer.json", R"({"model": {"vocab": {"ĠæĹ": 0, "¥": 1}, "merges": []},
                                     "decoder": {"type": "ByteLevel"}})");
  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  StreamDecoder decoder(tokenizer);
  EXPECT_EQ(decoder.push(0), " ");
  EXPECT_EQ(decoder.push(1), "日");
}

TEST(StreamDecoder, GivesValidDeltasThatAddUpToTheRepairedBytes) {
  const Tokenizer tokenizer = Tokenizer::load(test::fixture("tokenizers/byte-level"));
  std::mt19937 random(1);
  StreamDecoder decoder(tokenizer, {}, false);
  std::string bytes;
  std::string text;
  for (int count = 0; count < 20'000; ++count) {
    const auto id = static_cast<TokenId>(random() % tokenizer.size());
    bytes += tokenizer.token_bytes(id);
    const std::string_view delta = decoder.push(id);
    ASSERT_EQ(delta, utf8::repair(delta));
    text += delta;
  }
  text += decoder.finish();
  EXPECT_TRUE(text == utf8::repair(bytes));
}

StopMatcher matcher_for(const std::vector<std::string>& stops) {
  return StopMatcher(StopStrings(stops));
}

TEST(StopMatcher, CutsInsideADeltaAndSaysNoMore) {
  StopMatcher matcher = matcher_for({"\n"});
  const StopMatcher::Result result = matcher.push("x\n import");
  EXPECT_EQ(result.text, "x");
  EXPECT_TRUE(result.stopped);
  EXPECT_EQ(matcher.push("more").text, "");
  EXPECT_EQ(matcher.finish(), "");
}

TEST(StopMatcher, DeliversAFalseStartAtTheEnd) {
  StopMatcher matcher = matcher_for({"three\nfour"});
  EXPECT_EQ(matcher.push("two three").text, "two ");
  EXPECT_EQ(matcher.finish(), "three");
}

TEST(StopMatcher, PassesEverythingWithoutStops) {
  EXPECT_EQ(StopMatcher().push("text").text, "text");
  EXPECT_EQ(matcher_for({""}).push("text").text, "text");
}

TEST(StopMatcher, HoldsBackWholeCharacters) {
  StopMatcher matcher = matcher_for({"é!"});
  EXPECT_EQ(matcher.push("è").text, "è");
  EXPECT_EQ(matcher.push("é").text, "");
  EXPECT_EQ(matcher.push("è").text, "éè");
}

TEST(StopMatcher, FollowsAVeryLongStop) {
  constexpr std::size_t kLength = 200'000;
  StopMatcher matcher = matcher_for({std::string(kLength, 'a') + "b"});
  std::size_t sent = 0;
  for (std::size_t count = 0; count < 3 * kLength; ++count) sent += matcher.push("a").text.size();
  EXPECT_EQ(sent, 2 * kLength);
  EXPECT_TRUE(matcher.push("b").stopped);
}

// Where the first stop begins, and where the first that may yet be completed does.
std::pair<std::size_t, std::size_t> search_plainly(const std::string& text,
                                                   const std::vector<std::string>& stops) {
  std::size_t match = std::string::npos;
  std::size_t undecided = text.size();
  for (const std::string& stop : stops) {
    match = std::min(match, text.find(stop));
    for (std::size_t at = 0; at < undecided; ++at) {
      if (stop.starts_with(text.substr(at))) undecided = at;
    }
  }
  return {match, undecided};
}

TEST(StopMatcher, SendsExactlyWhatAPlainSearchAllows) {
  std::mt19937 random(2);
  const auto some_text = [&](std::size_t least) {
    std::string text(least + random() % 4, ' ');
    for (char& letter : text) letter = "ab\xF0"[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> stops = {some_text(1), some_text(3), some_text(4)};
    StopMatcher matcher = matcher_for(stops);
    std::string text;
    std::string sent;
    for (bool stopped = false; !stopped && text.size() < 40;) {
      const std::string delta = some_text(0);
      const StopMatcher::Result result = matcher.push(delta);
      text += delta;
      sent += result.text;
      stopped = result.stopped;

      const auto [match, undecided] = search_plainly(text, stops);
      ASSERT_EQ(stopped, match != std::string::npos);
      ASSERT_EQ(sent, text.substr(0, stopped ? match : undecided));
    }
  }
}

}  // namespace
}  // namespace plait::text
