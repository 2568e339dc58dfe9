#include "cli/chat.h"

#include <iostream>
#include <utility>

#include "api/service.h"
#include "base/ctrl_c.h"
#include "base/error.h"
#include "base/json.h"
#include "base/line_reader.h"
#include "base/process.h"
#include "base/strings.h"
#include "base/units.h"
#include "chat/prepare.h"
#include "cli/answer_printer.h"
#include "cli/image_files.h"
#include "cli/input_text.h"
#include "cli/line_editor.h"
#include "cli/print.h"
#include "cli/request_fields.h"

namespace plait::cli {
namespace {

constexpr std::chrono::milliseconds kInterruptPollTime(50);
constexpr std::int64_t kMaxMessageBytes = 16 * kMiB;

constexpr std::string_view kChatHelp =
    R"(/set a=1;b=2    Change settings, such as temperature=0.7. Alone, it lists them
/system TEXT    Set the system prompt. Alone, it goes back to the model's
/image FILE     Attach an image to the next message. Alone, it takes them back
/drop           Forget the oldest question and its answer, to make room
/reset          Forget them all
/stats          Show the last answer's speed, and how full the context is
/help           Show this
/exit           Leave, as Ctrl-D does

Ctrl-C stops an answer. )";
constexpr std::string_view kHowToMakeRoom =
    "/drop forgets the oldest question and its answer, and /reset forgets them all.";

// Not every line that starts with a slash is a command: "/usr/bin/env is missing" is a message.
std::string_view command_of(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t\n"));
  return word.starts_with('/') && word.find('/', 1) == word.npos ? word : "";
}

class Chat {
 public:
  Chat(const EngineConfig& config, const ChatSettings& settings)
      : fields_(request_fields(settings.flags)),
        system_(settings.system),
        attached_(read_image_files(settings.image_files)),
        engine_(config),
        service_(engine_, config.model) {
    check_images(attached_);
    try {
      try_out(fields_);
    } catch (const RequestError& error) {
      if (error.field() != "messages") throw;
      throw Error(error.what());  // No flag is at fault, so this is not a usage error.
    }
  }

  bool has_ended() const { return has_ended_; }
  int failed_lines() const { return failed_lines_; }

  void take(const Line& line) {
    try {
      if (line.is_too_long) fail("A line may have at most {}.", format_bytes(kMaxMessageBytes));
      if (const std::string_view command = command_of(line.text); !command.empty()) {
        run(command, trim(std::string_view(line.text).substr(command.size())));
      } else if (const std::string_view question = trim(line.text); !question.empty()) {
        ask({std::string(question), std::exchange(attached_, {})});
      }
    } catch (const Error& error) {
      if (!engine_.failure().empty() || !std::cout) throw;  // No later line could succeed.
      ++failed_lines_;
      std::cerr << "error: " << error.what() << '\n';
    }
  }

  // Nothing reads the answer afterwards, so Ctrl-C is left to end the program.
  void answer_once(const std::string& message) {
    const std::unique_ptr<api::Answer> answer = start(fields_, {}, {message, attached_});
    std::string text;
    note_ending(*answer, stream(*answer, std::nullopt, text), "");
  }

 private:
  struct Question {
    std::string text;
    std::vector<Image> images;

    Json content() const {
      if (images.empty()) return text;
      Json parts;
      for (const Image& image : images) {
        parts.push_back({{"type", "image_url"}, {"image_url", data_url(image)}});
      }
      if (!text.empty()) parts.push_back({{"type", "text"}, {"text", text}});
      return parts;
    }
  };
  struct Turn {
    Question question;
    std::string answer;
  };

  void run(std::string_view command, std::string_view argument) {
    if (command == "/set") return set(argument);
    if (command == "/image") return attach(argument);
    if (command == "/system") {
      system_ = argument;
    } else if (!argument.empty()) {
      fail(
          "Only /set, /system and /image take more. To send a message that starts with {}, put a "
          "space first.",
          command);
    } else if (command == "/drop" || command == "/reset") {
      forget(command == "/drop" ? 1 : turns_.size());
    } else if (command == "/stats" || command == "/metrics") {
      print(stats());
    } else if (command == "/help" || command == "/?") {
      print(fmt::format("{}{}\n", kChatHelp, LineEditor::describe_keys()));
    } else if (command == "/exit" || command == "/quit") {
      has_ended_ = true;
    } else {
      fail("There is no command {}. /help lists them.", command);
    }
  }

  void set(std::string_view assignments) {
    if (assignments.empty()) return print(describe_fields(fields_));
    Json fields = fields_;
    set_fields(fields, assignments);
    try_out(fields);
    fields_ = std::move(fields);
  }

  void check_images(const std::vector<Image>& images) const {
    for (size_t index = 0; index < images.size(); ++index) {
      plait::chat::check_takes_image(engine_, index, images[index].field());
    }
  }

  void attach(std::string_view path) {
    std::vector<Image> images;
    if (!path.empty()) {
      images = attached_;
      images.push_back(read_image_files({typed_path(path)})[0]);
      check_images(images);
    }
    attached_ = std::move(images);
    std::cerr << fmt::format("Images for the next message: {}.\n", attached_.size());
  }

  void forget(size_t count) {
    turns_.erase(turns_.begin(), turns_.begin() + std::min(count, turns_.size()));
    if (turns_.empty()) {
      std::cerr << "The conversation is empty.\n";
    } else {
      std::cerr << fmt::format("Questions left in the conversation: {}.\n", turns_.size());
    }
  }

  // The engine checks a request as it takes it. This one is cancelled at once.
  void try_out(const Json& fields) { start(fields, {}, {"Hello"}); }

  std::unique_ptr<api::Answer> start(Json body, std::span<const Turn> turns,
                                     const Question& question) {
    const auto add = [&](const char* role, Json content) {
      body["messages"].push_back({{"role", role}, {"content", std::move(content)}});
    };
    if (!system_.empty()) add("system", system_);
    for (const Turn& turn : turns) {
      add("user", turn.question.content());
      add("assistant", turn.answer);
    }
    add("user", question.content());
    body["stream"] = true;
    return service_.start(api::Route::chat_completions, dump_json(body));
  }

  void ask(const Question& question) {
    std::optional<CtrlC> ctrl_c;
    if (stdin_is_terminal()) ctrl_c.emplace();
    std::unique_ptr<api::Answer> answer;
    try {
      answer = start(fields_, turns_, question);
    } catch (const RequestError& error) {
      attached_ = question.images;
      if (turns_.empty()) throw;
      fail("{}\nThe message was not sent, and the conversation is as it was. {}", error.what(),
           kHowToMakeRoom);
    }
    std::string text;
    const std::string ending = stream(*answer, ctrl_c, text);
    if (!ending.empty() || !text.empty()) turns_.push_back({question, text});
    if (!ending.empty()) note_ending(*answer, ending, fmt::format(" {}", kHowToMakeRoom));
  }

  void note_ending(api::Answer& answer, const std::string& ending, std::string_view cure) {
    usage_ = answer.usage();
    if (ending == "length" && context_used() >= context_tokens()) {
      std::cerr << fmt::format(
          "The answer was cut off, because the context of {} tokens is full.{}\n",
          format_count(context_tokens()), cure);
    } else if (ending == "length") {
      std::cerr << "The answer was cut off at max_tokens.\n";
    }
  }

  // Gives the finish reason, which is empty after Ctrl-C.
  static std::string stream(api::Answer& answer, const std::optional<CtrlC>& ctrl_c,
                            std::string& text) {
    AnswerPrinter printer;
    std::string ending;
    while (!ctrl_c || !ctrl_c->was_pressed() || !ending.empty()) {
      if (!answer.wait_for(kInterruptPollTime)) continue;
      const std::optional<std::string> chunk = answer.next();
      if (!chunk) break;
      const Json choice = parse_json(*chunk, "A chunk").at("choices").at(0);
      const auto read = [](const Json& object, const char* key) {
        const Json value = object.value(key, Json());
        return value.is_string() ? value.get<std::string>() : "";
      };
      printer.add_reasoning(read(choice.at("delta"), "reasoning_content"));
      const std::string delta_text = read(choice.at("delta"), "content");
      printer.add_text(delta_text);
      text += delta_text;
      ending = read(choice, "finish_reason");
    }
    printer.finish();
    return ending;
  }

  int context_tokens() const { return engine_.memory_plan().max_single_sequence_length; }
  std::int64_t context_used() const { return usage_->prompt_tokens + usage_->completion_tokens; }

  std::string stats() const {
    if (!usage_) return "No answer has finished yet.\n";
    const Usage& usage = *usage_;
    const double prefill_speed = (usage.prompt_tokens - usage.cached_tokens) /
                                 (usage.first_token_seconds - usage.queue_seconds);
    return fmt::format(
        "prefill: {} tokens ({} cached), {:.1f} tokens/s\ndecode:  {} tokens{}\n"
        "context: {} of {} tokens\n",
        format_count(usage.prompt_tokens), format_count(usage.cached_tokens), prefill_speed,
        format_count(usage.completion_tokens),
        usage.seconds_per_token > 0 ? fmt::format(", {:.1f} tokens/s", 1 / *usage.seconds_per_token)
                                    : "",
        format_count(context_used()), format_count(context_tokens()));
  }

  Json fields_;
  std::string system_;
  std::vector<Image> attached_;  // They go with the next message.
  Engine engine_;
  api::Service service_;
  std::vector<Turn> turns_;
  std::optional<Usage> usage_;  // It describes the last answer that finished.
  bool has_ended_ = false;
  int failed_lines_ = 0;
};

void chat_in_terminal(Chat& conversation, LineEditor& editor) {
  std::cerr << "\n/help lists the commands. Ctrl-D leaves.\n";
  while (!conversation.has_ended()) {
    std::cerr << '\n';
    std::optional<std::string> text = editor.read();
    if (!text) return;
    conversation.take({.text = std::move(*text)});
  }
}

void chat_through_pipes(Chat& conversation) {
  LineReader lines(kMaxMessageBytes);
  while (!conversation.has_ended()) {
    const std::optional<Line> line = lines.next();
    if (!line) break;
    conversation.take(*line);
  }
  if (const int failed = conversation.failed_lines()) fail("{} of the lines failed.", failed);
}

}  // namespace

void chat(const EngineConfig& config, const ChatSettings& settings) {
  std::optional<LineEditor> editor;  // It sets the locale, so it comes before any thread.
  if (stdin_is_terminal()) editor.emplace();
  Chat conversation(config, settings);
  editor ? chat_in_terminal(conversation, *editor) : chat_through_pipes(conversation);
}

void chat_once(const EngineConfig& config, const ChatSettings& settings,
               const std::string& prompt) {
  // The text comes first, so that several questions about it share a cached prefix.
  std::string message = read_piped_text(kMaxMessageBytes);
  message.erase(message.find_last_not_of(" \t\n") + 1);
  if (const std::string_view question = trim(prompt); !question.empty() && question != "-") {
    message += fmt::format("{}{}", message.empty() ? "" : "\n\n", question);
  }
  if (message.empty() && settings.image_files.empty())
    fail<UsageError>("There is no message. Give a PROMPT, or pipe some text in.");
  Chat(config, settings).answer_once(message);
}

}  // namespace plait::cli
