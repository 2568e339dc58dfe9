#include "grammar/schema_document.h"

#include <charconv>

#include "base/json.h"
#include "base/percent_encoding.h"
#include "base/utf8.h"

namespace plait::grammar {
namespace {

std::string text_member(const Json& object, std::string_view key) {
  const Json* member = find_member(object, key);
  return member != nullptr && member->is_string() ? member->get<std::string>() : "";
}

// One step of a JSON pointer in a URI, without its escapes.
std::string pointer_step(std::string_view written) {
  const std::string decoded = percent_decode(written);
  std::string step;
  for (size_t at = 0; at < decoded.size(); ++at) {
    const std::string_view rest = std::string_view(decoded).substr(at);
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      step += decoded[++at] == '0' ? '~' : '/';
    } else {
      step += rest[0];
    }
  }
  return step;
}

const Json* child_at(const Json& node, const std::string& step) {
  if (!node.is_array()) return find_member(node, step);
  size_t index = node.size();
  const char* end = step.data() + step.size();
  return std::from_chars(step.data(), end, index).ptr == end && index < node.size() ? &node[index]
                                                                                    : nullptr;
}

}  // namespace

const Json* find_member(const Json& object, std::string_view key) {
  if (!object.is_object()) return nullptr;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == key) return &value;
  }
  return nullptr;
}

SchemaDocument::SchemaDocument(std::string_view text, Budget& budget)
    : root_(std::make_unique<const Json>(parse_json(text, "The schema"))), budget_(budget) {
  const std::string dialect = text_member(*root_, "$schema");
  is_old_draft_ = dialect.find("/draft-0") != std::string::npos;
  if (dialect.find("/draft-04") != std::string::npos) id_keyword_ = "id";
  note_parents(*root_, false);
  index(*root_);
}

SchemaDocument::~SchemaDocument() = default;

std::string SchemaDocument::id_of(const Json& node) const {
  std::string id = text_member(node, id_keyword_);
  if (id.ends_with('#')) id.pop_back();
  return id;
}

void SchemaDocument::index(const Json& node) {
  if (const std::string id = id_of(node); !id.empty()) named_.emplace(id, &node);
  if (const std::string anchor = text_member(node, "$anchor"); !anchor.empty()) {
    named_.emplace("#" + anchor, &node);
  }
  if (!node.is_structured()) return;
  for (const Json& child : node) index(child);
}

void SchemaDocument::note_parents(const Json& node, bool are_derived) const {
  if (are_derived) derived_nodes_.insert(&node);
  if (!node.is_structured()) return;
  for (const Json& child : node) {
    budget_.spend(8);
    parents_[&child] = &node;
    note_parents(child, are_derived);
  }
}

const Json& SchemaDocument::derive(Json schema, const Json& source) const {
  std::string text = schema.dump();
  budget_.spend(32 + std::ssize(text));
  std::unique_ptr<const Json>& kept = derived_[{&source, std::move(text)}];
  if (!kept) {
    kept = std::make_unique<const Json>(std::move(schema));
    parents_[kept.get()] = &source;
    note_parents(*kept, true);
  }
  return *kept;
}

// Its $ref is an index into referents_.
Json SchemaDocument::reference_to(const Json& schema) const {
  const auto [entry, is_new] =
      referent_indices_.try_emplace(&referent_of(schema), referents_.size());
  if (is_new) referents_.push_back(entry->first);
  return {{"$ref", entry->second}};
}

const Json& SchemaDocument::referent_of(const Json& schema) const {
  const Json* index = is_derived(schema) ? find_member(schema, "$ref") : nullptr;
  return index == nullptr ? schema : *referents_[index->get<size_t>()];
}

const Json& SchemaDocument::branches_of_dependency(const std::string& key,
                                                   const Json& needs) const {
  const Json*& branches = branches_[&needs];
  if (branches != nullptr) return *branches;
  Json missing;
  missing["properties"][key] = false;
  Json present;
  present["required"] = needs.is_array() ? needs : Json::array();
  present["required"].push_back(key);
  if (!needs.is_array()) present["allOf"].push_back(reference_to(needs));
  branches = &derive(Json::array({std::move(missing), std::move(present)}), needs);
  return *branches;
}

const Json& SchemaDocument::branches_of_condition(const Json& schema) const {
  const Json& condition = *find_member(schema, "if");
  const Json*& branches = branches_[&condition];
  if (branches != nullptr) return *branches;
  Json both = Json::array();
  both[0]["allOf"].push_back(reference_to(condition));
  both[1]["not"] = reference_to(condition);
  for (const size_t index : {0, 1}) {
    const Json* outcome = find_member(schema, index == 0 ? "then" : "else");
    if (outcome != nullptr) both[index]["allOf"].push_back(reference_to(*outcome));
  }
  branches = &derive(std::move(both), condition);
  return *branches;
}

const Json& SchemaDocument::target_of(const Json& schema) const {
  const Json*& target = targets_[&schema];
  if (target == nullptr) target = is_derived(schema) ? &referent_of(schema) : &resolve(schema);
  return *target;
}

const Json& SchemaDocument::resolve(const Json& schema) const {
  const std::string reference = text_member(schema, "$ref");
  if (const auto entry = named_.find(reference); entry != named_.end()) return *entry->second;

  const size_t hash = std::min(reference.find('#'), reference.size());
  const Json* node = nullptr;
  if (reference.starts_with('#')) {  // It starts at the nearest schema with an id of its own.
    node = is_old_draft_ && &schema != root_.get() ? parents_.at(&schema) : &schema;
    for (; node != root_.get(); node = parents_.at(node)) {
      budget_.spend(std::ssize(*node) / 8);
      if (const std::string id = id_of(*node); !id.empty() && id[0] != '#') break;
    }
  } else if (const auto entry = named_.find(reference.substr(0, hash)); entry != named_.end()) {
    node = entry->second;
  }
  for (size_t at = hash + 1; node != nullptr && at < reference.size();) {
    const size_t end = std::min(reference.find('/', at + 1), reference.size());
    budget_.spend(1 + std::ssize(*node) / 8);
    const std::string step = pointer_step(std::string_view(reference).substr(at + 1, end - at - 1));
    node = reference[at] == '/' ? child_at(*node, step) : nullptr;
    at = end;
  }
  if (node == nullptr) refuse(schema, "$ref", "points to nothing in this schema.");
  return *node;
}

// Gives the schemas that it applies to the value itself, and not to a part of it.
std::vector<const Json*> SchemaDocument::applied_with(const Json& schema) const {
  std::vector<const Json*> applied;
  budget_.spend(8 + std::ssize(schema));
  if (find_member(schema, "$ref") != nullptr) {
    applied.push_back(&target_of(schema));
    if (is_old_draft_) return applied;
  }
  for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
    const Json* branches = find_member(schema, keyword);
    if (branches == nullptr || !branches->is_array()) continue;
    for (const Json& branch : *branches) applied.push_back(&branch);
  }
  for (const char* keyword : {"not", "if", "then", "else"}) {
    if (const Json* inner = find_member(schema, keyword)) applied.push_back(inner);
  }
  return applied;
}

void SchemaDocument::refuse_loops(const Json& start) const {
  struct Visit {
    const Json* schema;
    bool is_leaving;
  };
  for (std::vector<Visit> pending = {{&start, false}}; !pending.empty();) {
    const Visit visit = pending.back();
    pending.pop_back();
    const auto [entry, is_new] = has_no_loop_.try_emplace(visit.schema, false);
    if (is_new) {
      pending.push_back({visit.schema, true});
      for (const Json* next : applied_with(*visit.schema)) pending.push_back({next, false});
    } else if (visit.is_leaving) {
      entry->second = true;
    } else if (!entry->second) {
      fail(
          "The schema at {} refers to itself for the same value. Move that $ref into properties or "
          "items.",
          path_of(*visit.schema));
    }
  }
}

std::string SchemaDocument::path_of(const Json& node) const {
  if (&node == root_.get()) return "#";
  const Json& parent = *parents_.at(&node);
  for (const auto& item : parent.items()) {
    if (&item.value() == &node)
      return path_of(parent) + "/" + utf8::repair(item.key().substr(0, 60));
  }
  return path_of(parent);
}

void SchemaDocument::refuse(const Json& schema, std::string_view keyword,
                            std::string_view reason) const {
  fail("The keyword {} at {} {}", keyword, path_of(schema), reason);
}

}  // namespace plait::grammar
