#include "text/history/adapter.h"

#include <algorithm>
#include <bitset>

#include "base/error.h"
#include "base/memory_ledger.h"
#include "text/history/image_repairs.h"
#include "text/history/tool_list.h"
#include "text/history/turn_repairs.h"
#include "text/jinja/strings.h"

namespace plait::text::history {
namespace {

// They are tried in this order. RepairSearch::repaired() has the order in which they are applied.
enum Repair {
  kMoveResultImages,
  kMoveSystemImages,
  kMoveAnswerImages,
  kWrapArguments,
  kNormalizeIds,
  kMergeSystem,
  kStartWithUser,
  kMergeTurns,
  kAlternate,
  kFillEmptyTurns,
  kFoldLaterSystem,
  kPlaceResults,
  kSplitCalls,
  kStrayResultsAsText,
  kNameResults,
  kHideTags,
  kHideThinkingTags,
  kAnswerCalls,
  kStartWithSystem,
  kFoldFirstSystem,
  kSplitTextFromCalls,
  kUnknownRolesAsUser,
  kResultsAsText,
  kCallsAsText,
  kImagesAsText,
  kTranscript,
  kRepairCount,
};
using Repairs = std::bitset<kRepairCount>;

// These tidy up after other repairs, and so stay chosen even while they have nothing to do.
bool tidies_up(size_t repair) { return repair >= kStartWithUser && repair <= kFillEmptyTurns; }

// As in transformers, this follows the text to continue, and the prompt is cut where it comes out.
// Its space shows whether the template trims.
constexpr std::string_view kCutMark = "CONTINUE_FINAL_MESSAGE_TAG ";
constexpr std::string_view kTrimmedCutMark = kCutMark.substr(0, kCutMark.size() - 1);

MarkedText cut_at_mark(const MarkedText& prompt) {
  const std::string_view text = prompt.text();
  const size_t at = text.rfind(kTrimmedCutMark);
  if (at == std::string_view::npos) {
    reject("continue_final_message",
           "The chat template does not print the last message, so it cannot be continued.");
  }
  const std::string_view start = text.substr(0, at);
  return prompt.copy_of(text.substr(at).starts_with(kCutMark) ? start : jinja::strip_right(start));
}

size_t bytes_in(const MarkedConversation& conversation) {
  size_t bytes = conversation.tools_json.size();
  for (const MarkedMessage& message : conversation.messages) {
    bytes += sizeof(message) + (message.content ? message.content->text().size() : 0) +
             (message.reasoning_content ? message.reasoning_content->text().size() : 0);
    for (const ToolCall& call : message.tool_calls)
      bytes += sizeof(call) + call.arguments_json.size();
  }
  return bytes;
}

class RepairSearch {
 public:
  RepairSearch(const ParsedTemplate& parsed, const Traits& traits, const MarkedConversation& given,
               Time now, const CallPrinter& print_calls)
      : parsed_(parsed), traits_(traits), given_(given), now_(now), print_calls_(print_calls) {}

  // Gives the rendering that loses least. If all fail, it is that of the conversation as given.
  Rendering run(Repairs certain) const {
    Attempt best = repaired(certain);
    render(best);
    if (best.rendering.is_whole()) return std::move(best.rendering);

    constexpr size_t kCopies = 6;  // Three attempts, each with a conversation and a prompt.
    const size_t held_bytes = kCopies * bytes_in(given_);
    WorkingMemory::take(held_bytes);
    add_repairs(best);
    if (!best.rendering.failed()) take_back_repairs(best, certain);
    WorkingMemory::give_back(held_bytes);
    return std::move(best.rendering);
  }

 private:
  struct Attempt {
    Repairs repairs;
    MarkedConversation conversation;
    HiddenTags hidden = HiddenTags::in_calls;
    bool images_as_text = false;
    Rendering rendering;

    bool has_input_of(const Attempt& other) const {
      return hidden == other.hidden && images_as_text == other.images_as_text &&
             conversation.messages == other.conversation.messages;
    }
  };

  // Some repairs help only together, so one is kept unless it does harm.
  void add_repairs(Attempt& best) const {
    Attempt current = best;
    for (size_t repair = 0; repair < kRepairCount && !best.rendering.is_whole(); ++repair) {
      if (current.repairs[repair]) continue;
      Attempt next = repaired(Repairs(current.repairs).set(repair));
      if (next.has_input_of(current)) {
        current.repairs[repair] = tidies_up(repair);
        continue;
      }
      render(next);
      // The turn that was added for the images may be the user's second in a row.
      if (repair == kMoveResultImages && next.rendering.failed()) {
        next = repaired(next.repairs.set(kAlternate));
        render(next);
      }
      if (next.rendering.lost_bytes > current.rendering.lost_bytes) continue;
      current = std::move(next);
      if (current.rendering.lost_bytes < best.rendering.lost_bytes) best = current;
    }
  }

  void take_back_repairs(Attempt& best, Repairs certain) const {
    for (size_t repair = kRepairCount; repair-- > 0;) {
      if (!best.repairs[repair] || certain[repair]) continue;
      Attempt next = repaired(Repairs(best.repairs).reset(repair));
      if (next.has_input_of(best)) {
        best.repairs.reset(repair);
        continue;
      }
      render(next);
      if (next.rendering.lost_bytes <= best.rendering.lost_bytes) best = std::move(next);
    }
  }

  Attempt repaired(Repairs repairs) const {
    Attempt attempt{repairs, given_};
    Messages& messages = attempt.conversation.messages;
    if (repairs[kWrapArguments]) wrap_arguments(messages);
    if (repairs[kNormalizeIds]) normalize_ids(messages);
    if (repairs[kAnswerCalls]) answer_calls(messages);
    if (repairs[kNameResults]) name_results(messages);
    if (repairs[kPlaceResults]) place_results(messages);
    if (repairs[kSplitCalls]) split_calls(messages);
    if (repairs[kMoveResultImages]) images_to_user(messages, "tool");
    if (repairs[kMoveSystemImages]) images_to_user(messages, "system");
    if (repairs[kMoveAnswerImages]) images_to_user(messages, "assistant");
    if (repairs[kUnknownRolesAsUser]) unknown_roles_as_user(messages);
    if (repairs[kMergeSystem]) merge_system(messages);
    if (repairs[kFoldLaterSystem]) fold_later_system(messages);
    if (repairs[kStartWithSystem]) start_with_system(messages);
    if (repairs[kStartWithUser]) start_with_user(messages);
    if (repairs[kStrayResultsAsText]) stray_results_as_text(messages);
    if (repairs[kResultsAsText]) results_as_text(messages);
    if (repairs[kCallsAsText]) calls_as_text(messages, print_calls_);
    if (repairs[kMergeTurns] || repairs[kAlternate]) merge_turns(messages);
    if (repairs[kFoldFirstSystem]) fold_first_system(messages, traits_.system_joins_last_user);
    if (repairs[kAlternate]) alternate(messages);
    if (repairs[kSplitTextFromCalls]) split_text_from_calls(messages);
    if (repairs[kFillEmptyTurns]) fill_empty_turns(messages);
    if (repairs[kTranscript]) {
      calls_as_text(messages, print_calls_);
      as_transcript(messages);
    }
    if (repairs[kHideTags]) attempt.hidden = HiddenTags::outside_thinking;
    if (repairs[kHideThinkingTags]) attempt.hidden = HiddenTags::all;
    attempt.images_as_text = repairs[kImagesAsText] && !given_.image_marker.token.empty();
    return attempt;
  }

  void render(Attempt& attempt) const {
    Rendering& rendering = attempt.rendering;
    rendering = parsed_.render(attempt.conversation, {.now = now_,
                                                      .hidden = attempt.hidden,
                                                      .call_opener = traits_.call_opener,
                                                      .images_as_text = attempt.images_as_text});
    if (given_.continue_final_message && !rendering.failed() &&
        rendering.prompt.text().rfind(kTrimmedCutMark) == std::string::npos) {
      rendering.lost_bytes += kCutMark.size();
    }
  }

  const ParsedTemplate& parsed_;
  const Traits& traits_;
  const MarkedConversation& given_;
  Time now_;
  const CallPrinter& print_calls_;
};

// What the probes already show to be needed.
Repairs certain_repairs(const MarkedConversation& conversation, const Traits& traits) {
  Repairs repairs;
  // Or the images would come out in another order than they went in.
  repairs[kMoveSystemImages] =
      traits.system_joins_last_user && !conversation.image_marker.token.empty();
  if (conversation.tools_json.empty() &&
      std::ranges::all_of(conversation.messages, [](const MarkedMessage& message) {
        return message.tool_calls.empty();
      })) {
    return repairs;
  }
  repairs[kCallsAsText] = !traits.prints_calls;
  // A template that knows nothing of tools may print any role, but its model has never seen this
  // one.
  repairs[kResultsAsText] =
      !traits.prints_results || (!traits.prints_calls && !traits.prints_tools);
  return repairs;
}

}  // namespace

MarkedText Adapter::render(MarkedConversation conversation, Time now,
                           const CallPrinter& print_calls) const {
  const Repairs certain = certain_repairs(conversation, traits_);
  Messages& messages = conversation.messages;
  if (conversation.continue_final_message) {
    conversation.add_generation_prompt = false;
    std::optional<MarkedText>& content = messages.back().content;
    (content ? *content : content.emplace()).append(kCutMark);
  } else if (traits_.pairs_results_by_order) {
    sort_results(messages);  // Or the model would take one call's result for another's.
  }
  if (!parsed_.words().quotes("developer")) developer_as_system(messages);
  adapt_tool_list(conversation, parsed_, traits_);

  Rendering rendering = RepairSearch(parsed_, traits_, conversation, now, print_calls).run(certain);
  if (rendering.failed()) reject_messages(rendering.error);
  if (conversation.continue_final_message) {
    const size_t images = images_in(rendering.prompt).size();
    rendering.prompt = cut_at_mark(rendering.prompt);
    rendering.loses_images |= images_in(rendering.prompt).size() != images;
  }
  if (rendering.loses_images) {
    reject_messages(
        fmt::format("it does not write {} once for each image.", conversation.image_marker.token));
  }
  return std::move(rendering.prompt);
}

MarkedText Adapter::render_exact(const MarkedConversation& conversation, Time now) const {
  Rendering rendering = parsed_.render(conversation, {.now = now});
  if (rendering.failed()) reject_messages(rendering.error);
  return std::move(rendering.prompt);
}

}  // namespace plait::text::history
