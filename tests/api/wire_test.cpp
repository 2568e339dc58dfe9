// Wire JSON to requests and outputs to wire JSON, with no model.
#include <gmock/gmock.h>

#include "api/openai/reply.h"
#include "base/json.h"

namespace plait::api::openai {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

CompletionRequest completion(const std::string& fields) {
  return parse_request(Endpoint::completions, "{" + fields + "}");
}

CompletionRequest chat(const std::string& fields) {
  return parse_request(Endpoint::chat,
                       R"({"messages":[{"role":"user","content":"Hi"}],)" + fields + "}");
}

// Gives the error as "field: message".
std::string refusal(CompletionRequest (*parse)(const std::string&), const std::string& fields) {
  try {
    parse(fields);
  } catch (const RequestError& error) {
    return error.field() + ": " + error.what();
  }
  return "(accepted)";
}

Json json(std::string_view text) { return parse_json(text, "The text"); }

TEST(Request, PutsEachSettingInItsPlace) {
  const GenerationConfig config =
      completion(
          R"("prompt":"", "n":2, "best_of":3, "max_tokens":4.0, "temperature":0.5, "top_p":0.25,
          "top_k":5, "min_p":0.125, "repetition_penalty":1.5, "presence_penalty":-1,
          "frequency_penalty":2, "logit_bias":{"7":-100,"8":null}, "seed":-1, "stop":"x",
          "stop_token_ids":[9], "debug_config":{"ignore_eos":true}, "logprobs":6, "echo":true,
          "cache_salt":"salt")")
          .config;
  EXPECT_EQ(std::tuple(config.n, config.best_of, config.max_tokens, config.top_k),
            std::tuple(2, 3, 4, 5));
  EXPECT_EQ(std::tuple(config.temperature, config.top_p, config.min_p),
            std::tuple(0.5F, 0.25F, 0.125F));
  EXPECT_EQ(
      std::tuple(config.repetition_penalty, config.presence_penalty, config.frequency_penalty),
      std::tuple(1.5F, -1.0F, 2.0F));
  EXPECT_EQ(config.logit_bias, (std::map<TokenId, float>{{7, -100}}));
  EXPECT_EQ(config.seed, UINT64_MAX);
  EXPECT_THAT(config.stop, ElementsAre("x"));
  EXPECT_THAT(config.stop_token_ids, ElementsAre(9));
  EXPECT_EQ(std::tuple(config.ignore_eos, config.logprobs, config.prompt_logprobs),
            std::tuple(true, 6, 6));
  EXPECT_EQ(config.cache_salt, "salt");
}

TEST(Request, KeepsPastToolCallsInBothDialects) {
  const Message message = chat(R"("messages":[{"role":"assistant", "content":null, "tool_calls":[
      {"id":"a", "function":{"name":"f", "arguments":"{\"x\": 1}"}},
      {"function":{"name":"g", "arguments":{"y": 2}}}]}])")
                              .conversation.messages.at(0);
  EXPECT_EQ(message.content, std::nullopt);
  EXPECT_EQ(message.tool_calls.at(0).arguments_json, R"({"x": 1})");
  EXPECT_EQ(message.tool_calls.at(1).arguments_json, R"({"y":2})");
}

TEST(Request, SaysWhatWasExpectedAndWhatCame) {
  EXPECT_EQ(refusal(chat, R"("stop":["a",5])"), "stop[1]: stop[1] must be a string, not 5.");
  EXPECT_EQ(refusal(chat, R"("n":"2")"), R"(n: n must be an integer, not the string "2".)");
  EXPECT_EQ(refusal(chat, R"("messages":[{"content":""}])"),
            "messages[0].role: messages[0].role is missing. It must be a string.");
  EXPECT_THAT(refusal(completion, R"("prompt":[[1],[2,2.5]])"), StartsWith("prompt[1][1]: "));
  EXPECT_THAT(refusal(chat, R"("seed":1e30)"), StartsWith("seed: "));
}

TEST(Request, RefusesWhatItCannotHonourButNotItsDefaults) {
  EXPECT_THAT(refusal(chat, R"("mirostat":2)"), HasSubstr("not supported"));
  EXPECT_THAT(refusal(chat, R"("response_format":{"type":"json_schema"})"),
              HasSubstr("json_schema"));
  EXPECT_THAT(chat(R"("min_tokens":0, "suffix":"", "tools":[], "tool_choice":"auto", "user":"u",
                      "response_format":{"type":"text"}, "top_logprobs":0, "colour":1)")
                  .unknown_fields,
              ElementsAre("colour"));
}

TEST(Request, BoundsWhatAListOfPromptsMultiplies) {
  const auto prompts = [](int count) { return R"("prompt":)" + dump_json(Json(count, "a")); };
  EXPECT_EQ(completion(prompts(kMaxPrompts)).prompts.size(), kMaxPrompts);
  EXPECT_THAT(refusal(completion, prompts(kMaxPrompts + 1)), StartsWith("prompt: "));
  EXPECT_THAT(refusal(completion, prompts(200) + R"(,"n":100)"), StartsWith("n: "));
  EXPECT_THAT(refusal(completion, prompts(2000) + R"(,"stop":")" + std::string(999, 'x') + '"'),
              StartsWith("prompt: "));
}

TEST(Request, NamesTheEnginesFieldsAsTheClientDid) {
  const RequestError error = with_wire_names({"max_tokens", "max_tokens is too large."},
                                             chat(R"("max_completion_tokens":9)"), 0);
  EXPECT_EQ(error.field(), "max_completion_tokens");
  EXPECT_STREQ(error.what(), "max_completion_tokens is too large.");
}

TEST(Request, JoinsTextPartsWithANewline) {
  EXPECT_EQ(chat(R"("messages":[{"role":"user","content":[
                {"type":"text","text":"Item 1"}, {"type":"text","text":"2 apples"}]}])")
                .conversation.messages.at(0)
                .content,
            "Item 1\n2 apples");
}

TEST(Request, RefusesModerationAndOtherServersSamplers) {
  EXPECT_THAT(refusal(chat, R"("moderation":{"model":"m","policy":{"input":{"mode":"block"}}})"),
              StartsWith("moderation: "));
  EXPECT_THAT(refusal(chat, R"("typical_p":0.5)"), StartsWith("typical_p: "));
  EXPECT_EQ(refusal(chat, R"("moderation":null, "typical_p":1, "n_predict":-1)"), "(accepted)");
  EXPECT_EQ(chat(R"("verbosity":"low")").conversation.template_kwargs_json,
            R"({"verbosity":"low"})");
}

TEST(Request, TakesAJsonSchemaWithoutASchemaForAnyObject) {
  const std::string format = R"("response_format":{"type":"json_schema","json_schema":)";
  const auto constraint = chat(format + R"({"name":"a","strict":false}})").config.constraint;
  ASSERT_TRUE(constraint);
  EXPECT_EQ(constraint->source, Constraint::json_object().source);
  EXPECT_THAT(refusal(chat, format + R"({"name":"a","properties":{}}})"),
              StartsWith("response_format.json_schema.schema: "));
}

TEST(Reply, GivesTheErrorCodesThatClientsLookFor) {
  EXPECT_EQ(json(error_json({401, "No."}))["error"]["code"], "invalid_api_key");
  EXPECT_EQ(json(error_json({400, "No.", "n"}))["error"]["code"], nullptr);
}

const Vocabulary kVocabulary{
    .bytes =
        [](TokenId token) { return std::array{"<s>", " a", " \xC3", "\xA9", "b", "b"}.at(token); },
    .is_special = [](TokenId token) { return token == 0; }};

RequestOutput last_output(std::vector<SampleOutput> samples) {
  return {.samples = std::move(samples),
          .finished = true,
          .usage = {.prompt_tokens = 4, .cached_tokens = 1, .completion_tokens = 2}};
}

TEST(Reply, IndexesChoicesByPromptThenSampleWhateverFinishesFirst) {
  Reply reply(completion(R"("prompt":["p","q"], "n":2)"), "m", kVocabulary);
  const auto ending = [](int index, const char* text) {
    return SampleOutput{.index = index, .text = text, .finish_reason = FinishReason::stop_token};
  };
  StreamEvents out;
  reply.add(1, last_output({ending(1, "q1"), ending(0, "q0")}), out);
  reply.add(0, {.samples = {{.index = 1, .text = "p"}}}, out);
  EXPECT_TRUE(out.empty());
  reply.add(0, last_output({ending(0, "p0"), ending(1, "1")}), out);

  const Json body = json(reply.take_body());
  std::string texts;
  for (const Json& choice : body["choices"]) texts += choice["text"].get<std::string>();
  EXPECT_EQ(texts, "p0p1q0q1");
  EXPECT_EQ(body["usage"], json(R"({"prompt_tokens":8, "completion_tokens":4, "total_tokens":12,
                                    "prompt_tokens_details":{"cached_tokens":2}})"));
}

TEST(Reply, AlignsEchoedTokensWithATextThatLacksTheirBosAndFirstSpace) {
  CompletionRequest request = completion(R"("prompt":"a é", "echo":true, "logprobs":2)");
  request.prompts[0].tokens = {0, 1, 2, 3};
  RequestOutput output = last_output({{.text = "b",
                                       .logprobs = {{{1, -3}, {{4, -0.5F}, {5, -1}}}},
                                       .finish_reason = FinishReason::length}});
  output.prompt_logprobs = {{{1, -1}}, {{2, -2}}, {{3, -0.25F}}};
  StreamEvents out;
  Reply reply(request, "m", kVocabulary);
  reply.add(0, output, out);

  EXPECT_EQ(json(reply.take_body())["choices"][0]["logprobs"], json(R"({
      "tokens": ["<s>", " a", "bytes:\\x20\\xc3", "bytes:\\xa9", " a"],
      "token_logprobs": [null, -1, -2, -0.25, -3],
      "top_logprobs": [null, {" a":-1}, {"bytes:\\x20\\xc3":-2}, {"bytes:\\xa9":-0.25},
                       {"b":-0.5, " a":-3}],
      "text_offset": [0, 0, 1, 2, 3]})"));
}

TEST(Reply, KeepsAStreamAliveWithChunksOfNoText) {
  Reply reply(chat(R"("stream":true)"), "m", kVocabulary);
  StreamEvents out;
  reply.keep_alive(out);
  reply.keep_alive(out);
  reply.add(0, {.samples = {{.text = "a"}}}, out);
  Json deltas;
  for (const StreamEvent& event : out) deltas.push_back(json(event.data)["choices"][0]["delta"]);
  EXPECT_EQ(deltas,
            json(R"([{"role":"assistant", "content":""}, {"content":""}, {"content":"a"}])"));
}

TEST(Reply, GathersTokensWhileItsReaderIsBehind) {
  Reply reply(chat(R"("stream":true)"), "m", kVocabulary);
  const auto chunks_for = [&](const char* text, bool is_behind) {
    StreamEvents out;
    reply.set_reader_is_behind(is_behind);
    reply.add(0, {.samples = {{.text = text}}}, out);
    return out.empty() ? "" : out.back().data;
  };
  EXPECT_THAT(chunks_for("a", false), HasSubstr(R"("content":"a")"));
  EXPECT_EQ(chunks_for("b", true), "");
  EXPECT_THAT(chunks_for("c", false), HasSubstr(R"("content":"bc")"));
}

}  // namespace
}  // namespace plait::api::openai
