// A JSON schema as a document: where its parts are, and what its references point to.
#pragma once
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/budget.h"

namespace plait::grammar {

class SchemaDocument {
 public:
  SchemaDocument(std::string_view text, Budget& budget);
  ~SchemaDocument();

  const Json& root() const { return *root_; }
  // In JSON Schema drafts 4 to 7, a schema with a $ref says nothing else.
  bool is_old_draft() const { return is_old_draft_; }
  const Json& target_of(const Json& schema) const;  // Follows its $ref.
  // Refuses references that lead back to a schema for the same value, which no check could finish.
  void refuse_loops(const Json& start) const;

  // Keeps a schema that says something about `source` in other words. It counts as lying where that
  // does, for messages. Equal ones have one address.
  const Json& derive(Json schema, const Json& source) const;
  bool is_derived(const Json& node) const { return derived_nodes_.contains(&node); }
  Json reference_to(const Json& schema) const;        // It may be used only in a derived schema.
  const Json& referent_of(const Json& schema) const;  // Gives any other schema itself.

  // These give the two branches of the anyOf that says the same as a dependency of `key` on
  // `needs`, or as the schema's if, then and else.
  const Json& branches_of_dependency(const std::string& key, const Json& needs) const;
  const Json& branches_of_condition(const Json& schema) const;

  std::string path_of(const Json& node) const;  // Gives a path such as "#/properties/name".
  // Throws an Error that names the keyword and the schema's place.
  [[noreturn]] void refuse(const Json& schema, std::string_view keyword,
                           std::string_view reason) const;

 private:
  void index(const Json& node);
  void note_parents(const Json& node, bool are_derived) const;
  const Json& resolve(const Json& schema) const;
  std::string id_of(const Json& node) const;
  std::vector<const Json*> applied_with(const Json& schema) const;

  std::unique_ptr<const Json> root_;
  Budget& budget_;
  bool is_old_draft_ = false;
  const char* id_keyword_ = "$id";
  mutable std::unordered_map<const Json*, const Json*> parents_;
  std::unordered_map<std::string, const Json*> named_;  // A key is an id, or "#" and an anchor.
  mutable std::unordered_map<const Json*, const Json*> targets_;
  mutable std::map<std::pair<const Json*, std::string>, std::unique_ptr<const Json>> derived_;
  mutable std::unordered_set<const Json*> derived_nodes_;
  mutable std::unordered_map<const Json*, const Json*> branches_;
  mutable std::vector<const Json*> referents_;
  mutable std::unordered_map<const Json*, size_t> referent_indices_;
  mutable std::unordered_map<const Json*, bool> has_no_loop_;  // It is false during the search.
};

const Json* find_member(const Json& object, std::string_view key);  // Gives null if there is none.

}  // namespace plait::grammar
