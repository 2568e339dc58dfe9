// Parses a Python pickle into plain data. Names are not looked up, and calls are not made.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace plait::formats {

struct Pickled {
  enum class Kind {
    other,  // None, a truth value or a float.
    integer,
    text,
    tuple,
    list,
    dict,           // `items` are keys and values in turn. An OrderedDict is one too.
    global,         // `text` is "module.name".
    call,           // `items` are the callable and its arguments' tuple.
    persistent_id,  // `items` has the id.
  };

  Kind kind;
  std::int64_t integer = 0;
  std::string text;
  std::vector<int> items;  // These index Pickle::objects. They may form cycles.
};

struct Pickle {
  std::vector<Pickled> objects;
  int root = 0;
};

using KnownGlobals = bool (*)(std::string_view name);

// Throws an Error at the first global that is neither OrderedDict nor known. Time and memory are in
// proportion to the input. `file_name` is for errors.
Pickle parse_pickle(std::string_view bytes, std::string_view file_name, KnownGlobals is_known);

}  // namespace plait::formats
