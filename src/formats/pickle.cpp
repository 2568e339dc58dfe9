#include "formats/pickle.h"

#include <cstring>
#include <map>

#include "base/error.h"
#include "formats/json_file.h"

namespace plait::formats {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kOrderedDict = "collections.OrderedDict";
constexpr int kMaxInstructions = 1 << 20;  // A tensor takes about 35.

// The opcodes of protocols 2 to 5 that a dictionary of tensors can have, named as in pickletools.
enum class Opcode : unsigned char {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8A,
  short_binunicode = 0x8C,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

class Parser {
 public:
  Parser(std::string_view bytes, std::string_view file_name, KnownGlobals is_known)
      : rest_(bytes), file_name_(file_name), is_known_(is_known) {}

  Pickle parse() && {
    for (int count = 0; count < kMaxInstructions; ++count) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode != Opcode::stop) {
        follow(opcode);
        continue;
      }
      pickle_.root = top();
      return std::move(pickle_);
    }
    fail("{} has a pickle of over {} instructions, which no model needs.", file_name_,
         kMaxInstructions);
  }

 private:
  void follow(Opcode opcode) {
    switch (opcode) {
      case Opcode::proto:
        return skip(1);
      case Opcode::frame:
        return skip(8);
      case Opcode::mark:
        return marks_.push_back(stack_.size());

      case Opcode::binfloat:
        skip(8);
        [[fallthrough]];
      case Opcode::none:
      case Opcode::newtrue:
      case Opcode::newfalse:
        return push({Kind::other});
      case Opcode::binint:
        return push({Kind::integer, signed_number(4)});
      case Opcode::binint1:
        return push({Kind::integer, number(1)});
      case Opcode::binint2:
        return push({Kind::integer, number(2)});
      case Opcode::long1:
        return push({Kind::integer, signed_number(number(1))});
      case Opcode::binunicode:
        return push({Kind::text, 0, std::string(take(number(4)))});
      case Opcode::short_binunicode:
        return push({Kind::text, 0, std::string(take(number(1)))});

      case Opcode::empty_tuple:
        return gather(Kind::tuple, 0);
      case Opcode::tuple1:
        return gather(Kind::tuple, 1);
      case Opcode::tuple2:
        return gather(Kind::tuple, 2);
      case Opcode::tuple3:
        return gather(Kind::tuple, 3);
      case Opcode::tuple:
        return gather(Kind::tuple, close_mark());
      case Opcode::empty_list:
        return gather(Kind::list, 0);
      case Opcode::append:
        return extend(Kind::list, 1);
      case Opcode::appends:
        return extend(Kind::list, close_mark());
      case Opcode::empty_dict:
        return gather(Kind::dict, 0);
      case Opcode::setitem:
        return extend(Kind::dict, 2);
      case Opcode::setitems:
        return extend(Kind::dict, close_mark());

      case Opcode::binput:
        return remember(number(1));
      case Opcode::long_binput:
        return remember(number(4));
      case Opcode::memoize:
        return remember(std::ssize(memo_));
      case Opcode::binget:
        return recall(number(1));
      case Opcode::long_binget:
        return recall(number(4));

      case Opcode::global:
        return push_global_from_lines();
      case Opcode::stack_global:
        return push_global_from_stack();
      case Opcode::reduce:
        return push_call();
      case Opcode::binpersid:
        return gather(Kind::persistent_id, 1);
      case Opcode::build:
        pop(1);
        return;  // This drops a state dict's `_metadata`.
      default:
        fail(
            "{} has the pickle instruction 0x{:02x}, which a dictionary of tensors never needs. "
            "Save the weights again as safetensors.",
            file_name_, static_cast<int>(opcode));
    }
  }

  void push(Pickled object) {
    stack_.push_back(static_cast<int>(pickle_.objects.size()));
    pickle_.objects.push_back(std::move(object));
  }

  void gather(Kind kind, size_t count) { push({.kind = kind, .items = pop(count)}); }

  void extend(Kind kind, size_t count) {
    const std::vector<int> items = pop(count);
    Pickled& container = pickle_.objects[top()];
    check(container.kind == kind && (kind != Kind::dict || count % 2 == 0));
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void push_global(std::string_view module, std::string_view name) {
    constexpr size_t kMax = 48;
    const std::string global = fmt::format("{}.{}", module.substr(0, kMax), name.substr(0, kMax));
    if (global != kOrderedDict && !is_known_(global)) {
      fail(
          "{} refers to {}. plait runs no pickled code, and reads only a dictionary of tensors. "
          "Save the model's state_dict() as safetensors.",
          file_name_, text_excerpt(global));
    }
    push({Kind::global, 0, global});
  }

  void push_global_from_lines() {
    const std::string_view module = line();
    push_global(module, line());
  }

  void push_global_from_stack() {
    const std::vector<int> parts = pop(2);
    push_global(pickle_.objects[parts[0]].text, pickle_.objects[parts[1]].text);
  }

  void push_call() {
    gather(Kind::call, 2);
    Pickled& call = pickle_.objects.back();
    if (pickle_.objects[call.items[0]].text != kOrderedDict) return;
    check(pickle_.objects[call.items[1]].items.empty());
    call = {Kind::dict};
  }

  void remember(std::int64_t key) { memo_[key] = top(); }

  void recall(std::int64_t key) {
    check(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  int top() const {
    check(!stack_.empty());
    return stack_.back();
  }

  std::vector<int> pop(size_t count) {
    check(count <= stack_.size());
    std::vector<int> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  // Gives the number of objects since the mark.
  size_t close_mark() {
    check(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void skip(size_t count) {
    check(count <= rest_.size());
    rest_.remove_prefix(count);
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    skip(count);
    return taken;
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    skip(1);
    return text;
  }

  std::int64_t number(size_t bytes) {
    std::int64_t value = 0;
    check(bytes <= sizeof value);
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  std::int64_t signed_number(size_t bytes) {
    const std::int64_t value = number(bytes);
    const size_t unused_bits = (64 - 8 * bytes) % 64;
    return value << unused_bits >> unused_bits;
  }

  void check(bool holds) const {
    if (!holds) fail("{} is damaged: its pickle is malformed. Download it again.", file_name_);
  }

  std::string_view rest_;
  std::string_view file_name_;
  KnownGlobals is_known_;
  Pickle pickle_;
  std::vector<int> stack_;
  std::vector<size_t> marks_;
  std::map<std::int64_t, int> memo_;
};

}  // namespace

Pickle parse_pickle(std::string_view bytes, std::string_view file_name, KnownGlobals is_known) {
  return Parser(bytes, file_name, is_known).parse();
}

}  // namespace plait::formats
