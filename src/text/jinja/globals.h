// The functions that every template sees: Jinja's, and those that transformers adds.
#pragma once
#include <chrono>

#include "text/jinja/value.h"

namespace plait::text::jinja {

// What `namespace()` makes: the one thing that a template can change from inside a loop.
class Namespace final : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  Value attribute(const Value& self, const Value& name) override;
  const Value* find(const Value& name) const { return find_entry(attributes_, name); }
  void set(const Value& name, Value value);
  void clear() { attributes_.clear(); }

 private:
  Entries attributes_;
  Reservation memory_;
};

// Serves one rendering, and must outlive its values.
class Globals {
 public:
  explicit Globals(std::chrono::system_clock::time_point now) : now_(now) {}
  ~Globals();
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;

  Value find(const Value& name);  // Returns undefined if there is no such function.

 private:
  Value make_namespace(const Arguments& arguments);

  std::chrono::system_clock::time_point now_;
  // Namespaces can form cycles and long chains, so they are kept until all can be emptied at once.
  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace plait::text::jinja
