// The items of a response's input or output, as messages.
#pragma once
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/field.h"
#include "api/media/image_reader.h"
#include "api/responses/store.h"
#include "api/responses/tools.h"

namespace plait::api::responses {

// An output item's id names its response, so that an item_reference needs no index of its own.
std::string item_id(std::string_view prefix, std::string_view response_id, size_t index);

class ItemReader {
 public:
  // `store`, which may be null, resolves references. `tools` takes those that items add.
  ItemReader(Store* store, std::string_view owner, ToolReader& tools, ImageReader& images)
      : store_(store), owner_(owner), tools_(tools), images_(images) {}

  void add_all(const Field& items);  // It may also be a user's text. Throws RequestError.

  std::vector<Message> take_messages() { return std::move(messages_); }
  bool ends_unfinished() const { return ends_unfinished_; }  // The answer continues the last one.

 private:
  void add(const Field& item);
  void add_message(const Field& item);
  void add_reasoning(const Field& item);
  void add_call(const Field& item, const std::string& type);
  void add_output(const Field& item);
  void add_referenced(const Field& id);
  void read_parts(const Field& content, Message& to);
  void read_image(const Field& part, Message& to);
  Message& assistant_turn(bool is_call);

  Store* store_;
  std::string_view owner_;
  ToolReader& tools_;
  ImageReader& images_;
  std::vector<Message> messages_;
  bool ends_unfinished_ = false;
};

}  // namespace plait::api::responses
