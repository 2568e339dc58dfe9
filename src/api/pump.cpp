#include "api/pump.h"

#include <utility>

namespace plait::api {

class Pump::Collector final : public Recipient {
 public:
  Collector(Pump& pump, AnswerId id, bool is_streamed)
      : pump_(pump), id_(id), is_streamed_(is_streamed) {}

  bool is_behind() const override { return false; }

  void write(StreamEvents events) override {
    for (StreamEvent& event : events) pump_.news_[id_].chunks.push_back(std::move(event.data));
  }

  void finish(TaskResult result) override {
    News& news = pump_.news_[id_];
    news.has_ended = true;
    news.failure = std::move(result.failure);
    if (news.failure) return;
    is_streamed_ ? write(std::move(result.events)) : news.chunks.push_back(std::move(result.body));
  }

 private:
  Pump& pump_;
  AnswerId id_;
  bool is_streamed_;
};

Pump::Pump(engine::Runtime& runtime) : runtime_(runtime), dispatcher_(runtime, {}) {}

Pump::AnswerId Pump::start(const TaskRoute& route, std::string_view body) {
  MemoryCharge working_memory(runtime_.ledger(), MemoryUse::preparation);
  const WorkingMemory working(working_memory);
  const auto models = std::make_shared<ModelChoice>(runtime_);
  const std::shared_ptr<Task> task = prepare_task(route, body, {*models});
  working_memory.shrink_to(task->queued_bytes());
  const AnswerId id = ++last_id_;
  const auto collector = std::make_shared<Collector>(*this, id, task->is_streamed());
  tickets_.emplace(id, dispatcher_.start(task, collector));
  return id;
}

void Pump::cancel(AnswerId id) {
  if (const auto entry = tickets_.extract(id)) dispatcher_.cancel(entry.mapped());
  news_.erase(id);
}

bool Pump::has_work() const { return !news_.empty() || runtime_.lone_engine()->has_work(); }

std::map<Pump::AnswerId, Pump::News> Pump::step() {
  dispatcher_.step();
  for (const auto& [id, news] : news_) {
    if (news.has_ended) tickets_.erase(id);
  }
  return std::exchange(news_, {});
}

}  // namespace plait::api
