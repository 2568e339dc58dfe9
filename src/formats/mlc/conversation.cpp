#include "formats/mlc/conversation.h"

#include <limits>

#include "base/json.h"
#include "formats/config.h"
#include "formats/unread_keys.h"

namespace plait::formats::mlc {
namespace {

constexpr Config::Range kIdRange{-1, std::numeric_limits<TokenId>::max()};

constexpr HarmlessKey kHarmlessConversationKeys[] = {
    {"name"},
    {"use_function_calling"},
    {"image_token_index"},
    // A request cannot have other roles.
    {"roles.*"},
    {"role_templates.*"},
    // read_stops() follows these.
    {"stop_str"},
    {"stop_token_ids"},
};

// MLC's way of making a prompt, in Jinja. make_chat_template() puts the definition of `conv` first.
constexpr std::string_view kTemplate = R"(
{%- if tools and not conv.takes_tools -%}
  {{- raise_exception("The model's conv_template has no place for tools.") -}}
{%- endif -%}
{%- set has_system = messages[0].role == 'system' -%}
{%- set turns = messages[1:] if has_system else messages -%}
{%- set system = conv.system_template.replace('{system_message}',
                                              messages[0].content if has_system else conv.system_message) -%}
{%- set last = namespace(question=0) -%}
{%- for turn in turns if conv.strips_reasoning -%}
  {%- if turn.role == 'user' %}{% set last.question = loop.index0 %}{% endif -%}
{%- endfor -%}
{%- set prompt -%}
  {{- conv.prefix + system -}}
  {%- for turn in turns -%}
    {%- if turn.role not in conv.roles -%}
      {{- raise_exception("The model's conv_template has no place for the role " + turn.role + ".") -}}
    {%- endif -%}
    {%- set role = conv.roles[turn.role] -%}
    {%- set is_reply = turn.role == 'assistant' -%}
    {%- set is_stale = is_reply and loop.index0 < last.question and '</think>' in turn.content -%}
    {%- set content = turn.content.split('</think>')[-1].lstrip('\n') if is_stale else turn.content -%}
    {%- if conv.names_first_role or not system or not loop.first -%}
      {{- role.name + conv.role_content_sep -}}
    {%- endif -%}
    {{- role.form.replace('{' + turn.role + '_message}', content) + conv.seps[-1 if is_reply else 0] -}}
  {%- endfor -%}
  {%- if add_generation_prompt %}{{ conv.roles.assistant.name + conv.role_empty_sep }}{% endif -%}
{%- endset -%}
{%- set parts = prompt.split('{function_string}') if conv.takes_tools else [prompt] -%}
{%- if parts | length > 1 -%}
  {{- parts[:-1] | join -}}
  {{- tools | map(attribute='function') | list | tojson if tools else conv.function_string -}}
{%- endif -%}
{{- parts[-1] -}})";

std::optional<Config> find_conversation(const Config& file) {
  const Json all = file.to_json();
  const auto found = all.find("conv_template");
  return found != all.end() && found->is_string() ? std::nullopt : file.section("conv_template");
}

Json read_roles(const Config& conversation) {
  const std::optional<Config> names = conversation.section("roles");
  if (!names) conversation.refuse("roles", "is missing");
  const std::optional<Config> forms = conversation.section("role_templates");
  Json roles = Json::object();
  for (const std::string role : {"user", "assistant", "tool"}) {
    if (role == "tool" && !names->has(role)) continue;
    const std::string plain = "{" + role + "_message}";
    roles[role] = {{"name", names->text(role)}, {"form", forms ? forms->text(role, plain) : plain}};
  }
  return roles;
}

}  // namespace

std::optional<std::string> make_chat_template(const std::filesystem::path& chat_config,
                                              const std::function<std::string(TokenId)>& spell) {
  const std::optional<Config> found = find_conversation(Config::read(chat_config));
  if (!found) return std::nullopt;
  const Config& stated = *found;
  const std::vector<std::string> separators = stated.texts("seps");
  if (separators.empty() || separators.size() > 2)
    stated.refuse("seps", "must list one or two texts");
  std::string prefix;
  for (const TokenId id : stated.integers("system_prefix_token_ids", kIdRange)) prefix += spell(id);

  Json conv = {{"prefix", prefix},
               {"system_template", stated.text("system_template", "{system_message}")},
               {"roles", read_roles(stated)},
               {"seps", separators},
               {"names_first_role", stated.flag("add_role_after_system_message", true)},
               {"strips_reasoning", stated.flag("strip_reasoning_in_history", false)}};
  for (const char* key :
       {"system_message", "role_content_sep", "role_empty_sep", "function_string"}) {
    conv[key] = stated.text(key, "");
  }
  if (!keeps_unknown_keys(chat_config.parent_path())) {
    refuse_unread_keys(stated, kHarmlessConversationKeys,
                       "You can replace the template with --chat-template");
  }
  const bool takes_tools = dump_json(conv).find("{function_string}") != std::string::npos;
  conv["takes_tools"] = takes_tools;
  return "{%- set conv = " + dump_json(conv) + " -%}" + std::string(kTemplate);
}

Stops read_stops(const std::filesystem::path& chat_config) {
  const Config file = Config::read(chat_config);
  Stops stops{file.integers("eos_token_id", kIdRange)};
  if (const std::optional<Config> conversation = find_conversation(file)) {
    for (const TokenId id : conversation->integers("stop_token_ids", kIdRange))
      stops.ids.push_back(id);
    stops.texts = conversation->texts("stop_str");
  }
  return stops;
}

}  // namespace plait::formats::mlc
