// A C++ callable as a template's function.
#pragma once
#include "text/jinja/value.h"

namespace plait::text::jinja {

// `body` must hold no Value that has depth: what it captures is not counted.
template <class Body>
Value make_function(Body body) {
  class Function final : public Object {
   public:
    explicit Function(Body held) : body_(std::move(held)) {}
    std::string_view type_name() const override { return "function"; }
    bool is_callable() const override { return true; }
    Value call(const Arguments& arguments) override { return body_(arguments); }

   private:
    Body body_;
  };
  return Value(std::make_shared<Function>(std::move(body)));
}

}  // namespace plait::text::jinja
