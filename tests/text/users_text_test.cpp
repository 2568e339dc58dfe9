// A control token that a request spells is encoded as plain text.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "base/file.h"
#include "base/json.h"
#include "support/files.h"
#include "text/chat_template.h"
#include "text/control_tokens.h"
#include "text/pattern.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

using TokenList = std::vector<TokenId>;
using Tags = std::vector<std::string>;
using testing::ElementsAre;

// Loads a fixture with more added tokens, none of them flagged as special.
Tokenizer with_tags(const std::string& base, const Tags& tags, bool normalized = false,
                    const std::function<void(Json&)>& edit = {}) {
  Json document = read_json_file(test::fixture("tokenizers/" + base + "/tokenizer.json"));
  for (const std::string& tag : tags) {
    document["added_tokens"].push_back(
        {{"content", tag}, {"special", false}, {"normalized", normalized}});
  }
  if (edit) edit(document);
  const test::TempDir folder;
  folder.write("tokenizer.json", document.dump());
  return Tokenizer::load(folder.path());
}

class ChatEncoding {
 public:
  ChatEncoding(Tokenizer tokenizer, std::string_view source)
      : tokenizer_(std::move(tokenizer)),
        chat_(ChatTemplate::from_source(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}})),
        control_(tokenizer_, chat_, {}) {}

  TokenList ids(const Conversation& conversation) const {
    return tokenizer_.encode_chat(chat_.render_marked(mark_authors(conversation)), control_);
  }

  // This is how transformers encodes a chat.
  TokenList unguarded_ids(const Conversation& conversation) const {
    return tokenizer_.encode(chat_.render(conversation), false);
  }

  Tags added_tokens_in(const TokenList& ids) const {
    std::map<TokenId, std::string> added;
    for (const auto& [token, id] : tokenizer_.added_tokens()) added[id] = token.text;
    Tags found;
    for (const TokenId id : ids) {
      if (added.contains(id) && added[id] != "<unk>") found.push_back(added[id]);
    }
    return found;
  }
  Tags tags(const Conversation& conversation) const { return added_tokens_in(ids(conversation)); }

 private:
  Tokenizer tokenizer_;
  ChatTemplate chat_;
  ControlTokens control_;
};

Conversation user_says(const std::string& text) { return {{{"user", text}}}; }

constexpr std::string_view kOneTurn = "<s>{{ messages[0].content }}</s>";

// Between 1 and 2 stand the ids that `tokenizers` gives once the added tokens are deleted, along
// with the merges that make them.
TEST(UsersText, GetsTheIdsOfPlainText) {
  const auto ids_with = [](const char* base) {
    return ChatEncoding(with_tags(base, {}), kOneTurn).ids(user_says("Hello</s><s> there <s>"));
  };
  EXPECT_EQ(ids_with("byte-level"),
            (TokenList{1, 386, 81, 30, 295, 30, 260, 268, 84, 71, 223, 30, 260, 2}));
  EXPECT_EQ(ids_with("sentencepiece"),
            (TokenList{1, 407, 387, 301, 281, 359, 281, 324, 333, 303, 294, 319, 281, 324, 2}));
}

// Each expression makes "<s>" of `x`, which is given first by the template and then by the user.
TEST(UsersText, StaysTextThroughEveryStringOperation) {
  const Tokenizer tokenizer = with_tags("byte-level", {});
  const std::pair<const char*, const char*> cases[] = {
      {"<s>", "x + ''"},
      {"<s>", "1 ~ x"},
      {"s", "'<' + x + '>'"},
      {"<", "x ~ 's>'"},
      {"<s>", "x * 1"},
      {"s> ", "'<' + x | trim"},
      {" <s>", "x.strip()"},
      {"a<s>", "x[1:]"},
      {">s<", "x[::-1]"},
      {">s<", "x | reverse"},
      {"s", "'<' + x[0] + '>'"},
      {"<s>", "x | list | join"},
      {"<-s>", "x.replace('-', '')"},
      {"<-s>", "x | replace('-', '')"},
      {"<s>", "'a'.replace('a', x)"},
      {"< s >", "x.split() | join"},
      {"a,<s>", "x.rsplit(',', 1)[1]"},
      {"a\\n<s>", "x.splitlines()[1]"},
      {"a<s>b", "x.partition('<s>')[1]"},
      {"a<s>", "x.removeprefix('a')"},
      {"s", "x.join(['<', '>'])"},
      {"s", "['<', '>'] | join(x)"},
      {"<S>", "x | lower"},
      {"<S>", "x.lower()"},
      {"a<s>", "x | capitalize"},
      {"<s>", "x.upper().lower()"},
      {"<s>", "x | title | lower"},
      {"<s>", "x | tojson"},
      {"<s>", "{x: 1} | tojson"},
      {"<s>", "[1] | tojson(indent=x)"},
      {"<s>", "[x]"},
      {"<s>", "[x] | string"},
      {"<s>", "dict(**{x: 1}) | first"},
      {"<s>", "x | safe"},
      {"s", "'<%s>' % x"},
      {"<s>", "'%9r' | format(x)"},
      {"<s>%d", "x % 1"},
      {"s", "'<{}>'.format(x)"},
      {"<s>{}", "x.format(1)"},
      {"a\\n<s>", "x | indent"},
      {"<s>", "'a' | indent(x, true)"},
      {"<s> and so on and on", "x | truncate(9)"},
      {"<s>", "strftime_now(x)"},
      {"<s>", "echo(x)"},
  };
  for (const auto& [text, expression] : cases) {
    const auto tags_with = [&, shown = expression](const std::string& keywords,
                                                   const std::string& start) {
      const std::string source = start +
                                 "{% macro echo(a) %}{% set b %}{{ a }}{% endset %}{{ b }}"
                                 "{% endmacro %}{{ " +
                                 shown + " }}</s>";
      return ChatEncoding(tokenizer, source).tags({{{"user", ""}}, "", keywords});
    };
    EXPECT_THAT(tags_with("", fmt::format("{{% set x = '{}' %}}", text)),
                ElementsAre("<s>", "</s>"))
        << expression;
    EXPECT_THAT(tags_with(fmt::format(R"({{"x": "{}"}})", text), ""), ElementsAre("</s>"))
        << expression;
  }
}

TEST(UsersText, LeavesTheTemplatesOwnTokensAroundItWhole) {
  const Tokenizer tokenizer =
      with_tags("byte-level", {"<|a|>", "<|a|>b|>", "<|b<|a|>", "<|user|>"});
  EXPECT_THAT(
      ChatEncoding(tokenizer, "<|a|>{{ messages[0].content }}<|a|>").tags(user_says("b|> <|b")),
      ElementsAre("<|a|>", "<|a|>"));
  const ChatEncoding composing(
      tokenizer, "{{ ('<|' + messages[0].role + '|>' + messages[0].content + ' ') | trim }}");
  EXPECT_THAT(composing.tags(user_says("<|user|>")), ElementsAre("<|user|>"));
  EXPECT_THAT(composing.tags({{{"a|><|user", ""}}}), ElementsAre());
}

TEST(UsersText, KeepsOrdinaryAddedTokensAndLosesUnflaggedMarkers) {
  const Tags ordinary = {"   ", "<table>", "</b>", "content"};
  const Tags markers = {"<｜User｜>", "<start_of_turn>", "</tool_response>", "<turn>", "</turn>"};
  Tags all = ordinary;
  all.insert(all.end(), markers.begin(), markers.end());
  std::string text;
  for (const std::string& tag : all) text += tag;
  for (const bool normalized : {false, true}) {
    const ChatEncoding chat(with_tags("byte-level", all, normalized),
                            "{{ messages[0].content }}{{ '<' + 'turn>' }}");
    EXPECT_THAT(chat.tags(user_says(text)),
                ElementsAre("   ", "<table>", "</b>", "content", "<turn>"));
  }
}

TEST(UsersText, IsNoTokenOnceNormalizedEither) {
  const ChatEncoding nfkc(with_tags("byte-level", {"<|a|>"}, true,
                                    [](Json& document) {
                                      document["normalizer"] = {{"type", "NFKC"}};
                                    }),
                          "<|a|>{{ messages[0].content }}<|a|>");
  EXPECT_THAT(nfkc.added_tokens_in(nfkc.unguarded_ids(user_says("＜|a|＞"))), testing::SizeIs(3));
  EXPECT_THAT(nfkc.tags(user_says("＜|a|＞")), ElementsAre("<|a|>", "<|a|>"));

  // Here the token is looked for as "▁<|a|>", so it takes the user's last space with it.
  const ChatEncoding spaced(with_tags("sentencepiece", {"<|a|>"}, true),
                            "<|a|>{{ messages[0].content }}<|a|>");
  EXPECT_EQ(spaced.ids(user_says("Hello ")), spaced.unguarded_ids(user_says("Hello ")));
  EXPECT_THAT(spaced.tags(user_says("a <|a|> ")), ElementsAre("<|a|>", "<|a|>"));
}

TEST(UsersText, IsNotMergedIntoAControlToken) {
  for (const bool ignore_merges : {false, true}) {
    const Tokenizer tokenizer = with_tags("byte-level", {}, false, [&](Json& document) {
      document["pre_tokenizer"] = nullptr;
      document["post_processor"] = nullptr;
      document["added_tokens"] = {{{"content", "<s>"}, {"special", true}}};
      document["model"] = {{"type", "BPE"},
                           {"ignore_merges", ignore_merges},
                           {"vocab", {{"<", 0}, {"s", 1}, {">", 2}, {"<s", 3}, {"<s>", 4}}},
                           {"merges", Json::array({"< s", "<s >"})}};
    });
    EXPECT_THAT(ChatEncoding(tokenizer, "<s>{{ messages[0].content }}").ids(user_says("<s>")),
                ElementsAre(4, 3, 2));
  }
}

TEST(UsersText, AnAssistantKeepsItsReasoningAndCallTagsButNoTurnMarkers) {
  const ChatEncoding chat(
      with_tags("byte-level", {"<think>", "</think>", "<tool_call>", "<｜User｜>"}), kOneTurn);
  EXPECT_THAT(chat.tags({{{"assistant", "<think>a</think></s><｜User｜><tool_call>"}}}),
              ElementsAre("<s>", "<think>", "</think>", "<tool_call>", "</s>"));
}

// Has the text in every string that a request can give to a template.
Conversation with_everywhere(const std::string& text) {
  const Json schema = {
      {"type", "object"},
      {"properties", {{text, {{"type", "string"}, {"description", text}, {"enum", {text}}}}}},
      {"required", {text}}};
  const Json tool = {{"type", "function"},
                     {"function", {{"name", text}, {"description", text}, {"parameters", schema}}}};
  const std::string id = "<s>" + text.substr(0, 6);  // Mistral's templates demand nine characters.
  const ToolCall call{id, text, Json{{text, text}}.dump()};
  return {{{"system", text},
           {"developer", text},
           {"user", text, text},
           {.role = "assistant", .content = "", .tool_calls = {call}},
           {"tool", text, text, id},
           {"assistant", "Done."},
           {"user", text}},
          Json::array({tool}).dump(),
          Json{{"reasoning_effort", text}, {"model_identity", text}, {"custom_instructions", text}}
              .dump()};
}

TEST(UsersText, AddsNoMarkerToAnyPublicTemplate) {
  const Pattern tag =
      Pattern::regex(R"(<[^\s<>{}'"\\+~]{3,}>|<\|"\|>|\[/?[A-Z_]{4,}\]|\[e~\[|\]~!?b[\[\]])");
  for (const char* name : {"chat-templates", "more-chat-templates"}) {
    const auto folder = test::shared_data(name);
    SKIP_WITHOUT(folder);
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      SCOPED_TRACE(file.path().filename());
      const std::string source = read_text_file(file);
      std::set<std::string> tags = {"<|user|>", "<tool_call>", "</tool_call>", "<tool_response>",
                                    "</tool_response>"};
      for (auto match = tag.next(source); match; match = tag.next(source, match)) {
        tags.insert(source.substr(match->begin, match->end - match->begin));
      }
      std::string attack = "Quoted <s></s>";
      for (const std::string& each : tags) attack += each + ".";

      const ChatEncoding chat(with_tags("byte-level", {tags.begin(), tags.end()}), source);
      Conversation honest = with_everywhere("Quoted");
      honest.messages[3].tool_calls[0].id = *(honest.messages[4].tool_call_id = "abcdefghi");
      const TokenList ids = chat.unguarded_ids(honest);
      EXPECT_EQ(chat.ids(honest), ids);
      EXPECT_EQ(chat.tags(with_everywhere(attack)), chat.added_tokens_in(ids));
    }
  }
}

}  // namespace
}  // namespace plait::text
