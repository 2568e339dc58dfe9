// What every request meets first: the access rules, the page, and whether there is a model to ask.
#pragma once
#include <memory>
#include <string>

#include "server/access.h"
#include "server/routes.h"

namespace plait::server {

// Only the serving thread uses it. It is closed until the model has loaded.
class Gate final : public http::Handler {
 public:
  explicit Gate(AccessRules rules) : rules_(std::move(rules)) {}

  void open(Routes& routes) { routes_ = &routes; }
  void close(std::string reason);  // Requests then get a 503 with the reason.
  bool is_open() const { return routes_ != nullptr; }

  http::Screening screen(const http::RequestHeader& header) override;
  void handle(http::Request request, std::shared_ptr<http::Exchange> exchange) override;
  http::Response refusal(int status, std::string_view message) override;

 private:
  const AccessRules rules_;
  Routes* routes_ = nullptr;
  std::string why_closed_ = "The model is still loading. Wait for /health to be 200.";
};

}  // namespace plait::server
