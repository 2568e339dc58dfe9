#include "api/answer_builder.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <variant>

#include "base/json.h"
#include "base/overloaded.h"

namespace plait::api {

std::optional<std::string> AnswerPart::whole_arguments() const {
  try {
    const Json arguments = parse_json(text.empty() ? "{}" : text, "The arguments");
    if (!arguments.is_object()) return std::nullopt;
    // The model's own spelling keeps numbers that a double cannot hold, but may have line ends.
    return text.empty() || text.find_first_of("\r\n") != text.npos ? dump_json(arguments) : text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

AnswerBuilder::AnswerBuilder(std::shared_ptr<const chat::AnswerForm> form, int prompt_tokens)
    : reader_(std::move(form)), answer_{.usage = {.prompt_tokens = prompt_tokens}} {}

AnswerPart& AnswerBuilder::part_of(AnswerPart::Kind kind, bool is_new) {
  constexpr size_t kPartBytes = 256;
  if (is_new || answer_.parts.empty() || answer_.parts.back().kind != kind) {
    answer_.parts.push_back({kind});
    bytes_ += kPartBytes;
  }
  return answer_.parts.back();
}

void AnswerBuilder::add(const RequestOutput& output) {
  constexpr size_t kLogprobBytes = 64;
  using Kind = AnswerPart::Kind;
  std::vector<ChatEvent> events;
  for (const SampleOutput& sample : output.samples) {
    reader_.read(sample, events);
    std::ranges::copy(sample.tokens, std::back_inserter(answer_.tokens));
    std::ranges::copy(sample.logprobs, std::back_inserter(unplaced_logprobs_));
    bytes_ += sample.text.size() + sample.tokens.size() * sizeof(TokenId);
    for (const Logprobs& entry : sample.logprobs) bytes_ += (1 + entry.top.size()) * kLogprobBytes;
  }
  const plait::Overloaded take{
      [&](ReasoningDelta& delta) { part_of(Kind::reasoning, false).text += delta.text; },
      [&](TextDelta& delta) { part_of(Kind::text, false).text += delta.text; },
      [&](ToolCallDelta& delta) {
        AnswerPart& call = part_of(Kind::call, !delta.name.empty());
        call.call_id += delta.id;
        call.name += delta.name;
        call.text += delta.arguments;
      },
      [&](ChatFinish& finish) { answer_.finish = std::move(finish); }, [](Usage&) {}};
  for (ChatEvent& event : events) std::visit(take, event.value);
  if (!events.empty() && !answer_.parts.empty()) {
    std::ranges::move(unplaced_logprobs_, std::back_inserter(answer_.parts.back().logprobs));
    unplaced_logprobs_.clear();
  }
  if (output.finished) answer_.usage = output.usage;
}

void AnswerBuilder::write(AnswerWriter& writer, StreamEvents& out) {
  for (; part_ < answer_.parts.size(); ++part_) {
    const AnswerPart& part = answer_.parts[part_];
    if (!std::exchange(is_part_open_, true)) writer.open_part(answer_, part_, out);
    const PartDelta delta{
        part_, std::string_view(part.text).substr(std::exchange(written_text_, part.text.size())),
        std::span(part.logprobs).subspan(std::exchange(written_logprobs_, part.logprobs.size()))};
    if (!delta.text.empty() || !delta.logprobs.empty()) writer.extend_part(answer_, delta, out);
    if (part_ + 1 == answer_.parts.size() && !answer_.finish) return;

    writer.close_part(answer_, part_, out);
    is_part_open_ = false;
    written_text_ = written_logprobs_ = 0;
  }
}

}  // namespace plait::api
