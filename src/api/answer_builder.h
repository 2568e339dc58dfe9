// Gathers one sample's events into an answer of parts, and has a protocol write that: whole, or as
// a stream in which each part opens, grows and closes before the next.
#pragma once
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/task.h"
#include "chat/event_reader.h"

namespace plait::api {

struct AnswerPart {
  enum class Kind { reasoning, text, call };

  Kind kind;
  std::string text;  // A call's is its arguments.
  std::string call_id;
  std::string name;
  std::vector<Logprobs> logprobs;

  // Gives a call's arguments as compact JSON, or nothing if they are no whole object.
  std::optional<std::string> whole_arguments() const;
};

struct ChatAnswer {
  std::vector<AnswerPart> parts;
  std::vector<TokenId> tokens;
  std::optional<ChatFinish> finish;
  Usage usage;  // It has only prompt_tokens until the answer is finished.

  bool is_cut_short() const { return finish && finish->reason == FinishReason::length; }
};

// What a part has gained since it was last written.
struct PartDelta {
  size_t index;
  std::string_view text;
  std::span<const Logprobs> logprobs;
};

// One protocol's reply. A whole one uses only body(), and a stream only the rest.
class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  virtual std::string id() const = 0;  // The log calls the reply this.
  virtual std::string body(const ChatAnswer& answer) = 0;

  virtual void open_stream(const ChatAnswer& /*answer*/, StreamEvents& /*out*/) {}
  virtual void open_part(const ChatAnswer& /*answer*/, size_t /*index*/, StreamEvents& /*out*/) {}
  virtual void extend_part(const ChatAnswer& answer, const PartDelta& delta, StreamEvents& out) = 0;
  virtual void close_part(const ChatAnswer& answer, size_t index, StreamEvents& out) = 0;
  virtual void close_stream(const ChatAnswer& answer, StreamEvents& out) = 0;
  // These two are as in Task.
  virtual void keep_alive(StreamEvents& out) = 0;
  virtual void break_off(const Failure& failure, StreamEvents& out) = 0;
};

class AnswerBuilder {
 public:
  AnswerBuilder(std::shared_ptr<const chat::AnswerForm> form, int prompt_tokens);

  void add(const RequestOutput& output);
  // Streams all that is not written yet. To call it less often makes fewer, larger events.
  void write(AnswerWriter& writer, StreamEvents& out);

  const ChatAnswer& answer() const { return answer_; }
  size_t bytes() const { return bytes_; }  // Estimates the answer's size as JSON.

 private:
  AnswerPart& part_of(AnswerPart::Kind kind, bool is_new);

  chat::EventReader reader_;
  ChatAnswer answer_;
  std::vector<Logprobs> unplaced_logprobs_;  // Their tokens have not added to a part yet.
  size_t bytes_ = 0;

  // The stream has come this far.
  size_t part_ = 0;
  bool is_part_open_ = false;
  size_t written_text_ = 0;
  size_t written_logprobs_ = 0;
};

}  // namespace plait::api
