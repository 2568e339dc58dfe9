#include "api/cohere/rerank.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "api/embedding_task.h"
#include "api/field.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/math.h"
#include "base/units.h"
#include "engine/core.h"

namespace plait::api::cohere {
namespace {

constexpr size_t kMaxDocuments = 10'000;  // As at Cohere.

class RerankReply final : public EmbeddingWriter {
 public:
  // `documents` is empty unless the reply is to repeat them.
  RerankReply(std::string model, size_t top_n, bool gives_logits,
              std::vector<std::string> documents)
      : model_(std::move(model)),
        top_n_(top_n),
        gives_logits_(gives_logits),
        documents_(std::move(documents)) {
    for (const std::string& text : documents_) document_bytes_ += sizeof(std::string) + text.size();
  }

  void add(const RequestOutput& output) override { logits_.push_back(output.embedding.at(0)); }
  size_t held_back_bytes() const override {
    return document_bytes_ + logits_.size() * sizeof(float);
  }

  // Logits decide the order, since large ones all have a sigmoid of 1. Equals keep theirs.
  std::string take_body(const Usage& usage) override {
    std::vector<size_t> order(logits_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](size_t index) { return logits_[index]; });
    order.resize(std::min(order.size(), top_n_));
    return json_object([&](JsonWriter& json) {
      json.member("object", "list");
      json.member("model", model_);
      json.key("results").array([&] {
        for (const size_t index : order) write_result(index, json);
      });
      json.key("usage").object([&] {
        json.member("prompt_tokens", usage.prompt_tokens);
        json.member("total_tokens", usage.prompt_tokens);
      });
    });
  }

 private:
  void write_result(size_t index, JsonWriter& json) const {
    const float logit = logits_[index];
    json.object([&] {
      json.member("index", index);
      json.member("relevance_score",
                  gives_logits_ ? logit : 1 / (1 + math::exp(std::min(-logit, 80.0F))));
      if (documents_.empty()) return;
      json.key("document").object([&] { json.member("text", documents_[index]); });
    });
  }

  std::string model_;
  size_t top_n_;
  bool gives_logits_;
  std::vector<std::string> documents_;
  size_t document_bytes_ = 0;
  std::vector<float> logits_;
};

// An object has its text under `text`, or under the keys that Cohere's rank_fields lists.
std::string read_document(const Field& document, const Field& rank_fields) {
  if (document.is_string()) return document.as<std::string>();
  if (!document.is_object()) document.reject_as_not("a string, or an object with `text`");
  if (rank_fields.size() == 0) return document["text"].as<std::string>();
  std::string text;
  for (size_t at = 0; at < rank_fields.size(); ++at) {
    const std::string part = document[rank_fields[at].as<std::string>()].as<std::string>();
    WorkingMemory::take(2 * part.size() + 1);
    text.append(at > 0 ? "\n" : "").append(part);
  }
  return text;
}

size_t read_top_n(Body& body) {
  const Field top_k = body["top_k"];
  const Field field = body["top_n"] ? body["top_n"] : top_k;
  const int count = field.maybe<int>().value_or(0);
  if (count < 0) field.reject_as_not("a number of results, or 0 for all");
  return count > 0 ? static_cast<size_t>(count) : kMaxDocuments;
}

}  // namespace

std::unique_ptr<Task> prepare_rerank(std::string_view text, const RequestContext& context) {
  Body body(text);
  const ServedModel& model = context.models.reranker(read_model_name(body));
  const engine::PairEncoder& encoder = engine::Core::of(model.engine).pair_encoder();
  const std::string query = body["query"].as<std::string>();
  const std::optional<std::string> instruction = body["instruction"].maybe<std::string>();
  const Field truncation = body["truncation"];
  TextPair pair{.query = query,
                .instruction = instruction,
                .max_document_tokens = body["max_tokens_per_doc"].maybe<int>(),
                .may_truncate = body["truncate"].maybe<bool>().value_or(
                    truncation.maybe<bool>().value_or(true))};
  const Field documents = body["documents"];
  if (!documents.is_array()) documents.reject_as_not("an array of texts");
  if (documents.size() > kMaxDocuments) {
    reject("documents", "There are {} documents, and the limit is {}. Send several requests.",
           format_count(static_cast<std::int64_t>(documents.size())), format_count(kMaxDocuments));
  }
  const Field rank_fields = body["rank_fields"];
  const size_t top_n = read_top_n(body);
  const bool gives_logits = body["raw_scores"].maybe<bool>().value_or(false);
  const bool repeats = body["return_documents"].maybe<bool>().value_or(false);
  body["user"];
  warn_of_unknown_fields(body.unread_keys());

  const engine::PairEncoder::Query shared = encoder.read_query(pair);
  std::vector<EmbeddingRequest> requests;
  std::vector<std::string> repeated;
  for (size_t index = 0; index < documents.size(); ++index) {
    std::string document = read_document(documents[index], rank_fields);
    pair.document = document;
    try {
      requests.push_back(encoder.encode(shared, pair));
    } catch (const RequestError& error) {
      if (error.field() != "documents") throw;
      const std::string field = documents[index].path();
      throw RequestError(field, fmt::format("{}: {}", field, error.what()), error.code());
    }
    // Every input repeats the query, so together they may be far larger than the body.
    WorkingMemory::take(sizeof(EmbeddingRequest) + requests.back().input.size() * sizeof(TokenId) +
                        (repeats ? document.size() : 0));
    if (repeats) repeated.push_back(std::move(document));
  }
  return make_embedding_task(
      std::move(requests),
      std::make_unique<RerankReply>(model.name, top_n, gives_logits, std::move(repeated)));
}

}  // namespace plait::api::cohere
