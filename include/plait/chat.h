// A conversation, as a model's chat template takes it. All text is UTF-8.
#pragma once
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "plait/image.h"

namespace plait {

// A function call that the assistant made in an earlier turn.
struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments_json;  // A JSON object.
};

struct MessageImage {
  Image image;
  std::size_t offset = 0;  // The image comes after this many bytes of the message's content.
};

struct Message {
  std::string role;                    // "system", "developer", "user", "assistant", "tool", ...
  std::optional<std::string> content;  // A turn that only calls tools has none.
  std::optional<std::string> name;
  std::optional<std::string> tool_call_id;  // The call that a "tool" message answers.
  std::optional<std::string> reasoning_content;
  std::vector<ToolCall> tool_calls;
  std::vector<MessageImage> images;  // In the order in which they appear.
  // The offsets of the newlines that only join two text parts. In a message with images, a template
  // that takes parts gets them apart, and without the newline.
  std::vector<std::size_t> part_breaks;
};

struct Conversation {
  std::vector<Message> messages;
  std::string tools_json;            // A JSON array of tools in OpenAI's form, or empty.
  std::string template_kwargs_json;  // A JSON object, such as {"enable_thinking": false}, or empty.
  bool add_generation_prompt = true;  // Whether to end by opening the assistant's turn.
  // Leaves the last message open, so that the answer goes on from its text. It takes the place of
  // the generation prompt.
  bool continue_final_message = false;
};

// A gap in a file, for a model that was trained to fill in the middle (FIM).
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;       // The text before the gap.
  std::string suffix;       // The text after it.
  std::string middle;       // How the answer starts, if that is known.
  std::vector<File> files;  // Other files, which the model reads first.
};

}  // namespace plait
